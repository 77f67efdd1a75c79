"""Gather a report's sections into one page that needs nothing outside itself."""

import os
from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from oddsmith.design.expressions import Call
from oddsmith.inference.row_groups import SMALLEST_GROUP
from oddsmith.io.atomic import atomic_write
from oddsmith.io.training_files import refuse_protected
from oddsmith.report.analysis import Analysis
from oddsmith.report.figures import counted, value_text
from oddsmith.report.html.calculator import calculator_section
from oddsmith.report.html.choice_section import choice_section
from oddsmith.report.html.diagnostics_section import diagnostics_section
from oddsmith.report.html.estimates_section import estimates_section, modelled_section
from oddsmith.report.html.findings_section import findings_section, kept_variables
from oddsmith.report.html.image_sections import image_report
from oddsmith.report.html.page_blocks import Calculator, Section
from oddsmith.report.html.performance_section import performance_section, verdict
from oddsmith.report.html.reproduction_section import reproduction_section
from oddsmith.report.plots.plot import Plot
from oddsmith.report.progress_line import showing_progress
from oddsmith.version import __version__

# Each is a function of an analysis, in a file of its own.
_SECTIONS = (
    modelled_section,
    findings_section,
    estimates_section,
    calculator_section,
    choice_section,
    performance_section,
    diagnostics_section,
)


def write_report(
    analysis: Analysis, path: str | os.PathLike[str], command: str | None = None
) -> None:
    """`command` is the command line that made the fit, if one did."""
    refuse_protected(path)
    with atomic_write(path) as temporary, showing_progress():
        title, lead, sections = (image_report if analysis.model.pictures else _report)(analysis)
        sections.append(reproduction_section(analysis, command))
        page = page_html(title, lead, sections, _closing(analysis))
        temporary.write_text(page, "utf-8", errors="replace")


def _report(analysis: Analysis) -> tuple[str, str, list[Section]]:
    model, sections = analysis.model, [section(analysis) for section in _SECTIONS]
    variables = counted(len(analysis.once(kept_variables)), "variable")
    size = f"A model of {variables}, fitted to {counted(model.census.n_rows, 'row')}."
    return model.response.title, f"{size} {verdict(analysis)}".strip(), sections


def _closing(analysis: Analysis) -> str:
    if analysis.include_rows:
        return "This report shows individual rows. Share it only as you would share the data."
    closing = (
        "This report shows no individual rows: observed values are plotted in groups of "
        f"{SMALLEST_GROUP} or more."
    )
    parts = analysis.model.schema.formula.parts
    if any(isinstance(part, Call) and part.function == "ns" for part in parts):
        closing += " The calculator holds each spline's knots, which include its range's two ends."
    return closing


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
        version=__version__,
        style=Markup(_asset("page.css")),
        script=Markup(script),
        # The page's policy lets no other script run, and nothing be fetched or sent.
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def _asset(name: str) -> str:
    return files("oddsmith.report.html").joinpath(name).read_text("utf-8")


def _picture(plot: Plot) -> str:
    return f"data:image/svg+xml;base64,{b64encode(plot.svg()).decode()}"
