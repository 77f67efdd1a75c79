"""Turn sections into one page that needs nothing outside itself."""

from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.metadata import version
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from oddsmith.report.html.page_blocks import Calculator, Section
from oddsmith.report.naming import value_text
from oddsmith.report.plots.plot import Plot


def page_html(title: str, lead: str, sections: Sequence[Section], closing: str) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"allow_nan": False, "separators": (",", ":")}
    environment.filters |= {
        "kind": lambda block: type(block).__name__,
        "picture": _picture,
        "value_text": value_text,
    }
    has_form = any(isinstance(block, Calculator) for each in sections for block in each.blocks)
    script = f'"use strict";\n{_asset("predict.js")}\n{_asset("form.js")}' if has_form else ""
    return environment.from_string(_asset("page.html")).render(
        title=title,
        lead=lead,
        sections=sections,
        closing=closing,
        version=version("oddsmith"),
        style=Markup(_asset("page.css")),
        script=Markup(script),
        # The page's policy lets no other script run, and nothing be fetched or sent.
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def _asset(name: str) -> str:
    return files("oddsmith.report.html").joinpath(name).read_text("utf-8")


def _picture(plot: Plot) -> str:
    return f"data:image/svg+xml;base64,{b64encode(plot.svg()).decode()}"
