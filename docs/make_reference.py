"""Write reference.md from the docstrings of the public names: `python docs/make_reference.py`."""

import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

PAGE = Path(__file__).with_name("reference.md")
# Each module, with how its names are written.
MODULES = {
    "oddsmith": "om.",
    "oddsmith.fit.plots": "",
    "oddsmith.images": "images.",
    "oddsmith.sklearn": "",
}
INSTANCES = {"FitPlots": "fit.plot", "SelectionPlots": "selection.plot", "Fit": "fit"}
INSTANCES["Images"] = "some_images"  # or its methods would read as those of the module
OPENING = """\
# Reference

Every public name, after `import oddsmith as om`. For the command line, run `oddsmith --help`, or
`oddsmith logistic --help`. `python docs/make_reference.py` writes this page from the docstrings.
"""


def entries() -> Iterator[tuple[str, str]]:
    """Each name's heading with its signature, and its description."""
    from oddsmith.report.analysis import AnalysisOptions

    for name, prefix in MODULES.items():
        module = import_module(name)
        own = [n for n, found in vars(module).items() if getattr(found, "__module__", "") == name]
        names = [n for n in getattr(module, "__all__", own) if not n.startswith("_")]
        public = {n: getattr(module, n) for n in names}
        functions = {n: found for n, found in public.items() if inspect.isfunction(found)}
        if functions:
            yield f"## Functions of `{name}`", ""
        for own_name, function in functions.items():
            yield f"### `{prefix}{own_name}`\n\n`{own_name}{_arguments(function)}`", _text(function)
        classes = {n: found for n, found in public.items() if inspect.isclass(found)}
        errors = {n: found for n, found in classes.items() if issubclass(found, Exception)}
        for own_name, found in classes.items():
            if own_name not in errors:
                yield from _class(prefix + own_name, found)
        if errors:
            yield "## Errors and warnings", ""
        for own_name, error in errors.items():
            yield f"- `{prefix}{own_name}` (`{error.__base__.__name__}`):", _text(error)
    yield "## The `**options` of reports and plots", _text(AnalysisOptions)


def _class(title: str, found: type) -> Iterator[tuple[str, str]]:
    is_estimator = found.__module__.startswith("oddsmith.sklearn")
    call = f"\n\n`{found.__name__}{_arguments(found.__init__)}`" * is_estimator
    yield f"## `{title}`{call}", _text(found)
    words = re.findall("[A-Z][a-z]+", found.__name__)
    instance = "estimator" if is_estimator else INSTANCES.get(found.__name__, words[-1].lower())
    bases = [base for base in found.__mro__ if base.__module__.startswith("oddsmith")]
    bases = [base for base in bases if base is found or base.__name__ not in INSTANCES]
    members = {name: member for base in reversed(bases) for name, member in vars(base).items()}
    documented = {
        name: member
        for name, member in members.items()
        if not name.startswith("_") and hasattr(member, "__get__") and member.__doc__
        if not isinstance(member, classmethod) and "sklearn" not in type(member).__module__
    }
    for name, member in documented.items():
        if not inspect.isfunction(member):
            yield f"- `{instance}.{name}`:", " ".join(_text(member).split())
    for name, member in documented.items():
        if inspect.isfunction(member):
            yield f"### `{instance}.{name}`\n\n`{name}{_arguments(member)}`", _text(member)


def _arguments(function: Any) -> str:
    signature = inspect.signature(function)
    kept = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
    ]
    return str(signature.replace(parameters=kept, return_annotation=signature.empty))


def _text(found: Any) -> str:
    """A docstring as Markdown: its sections of arguments become lists."""
    text = inspect.cleandoc(found.__doc__ or "")
    text = re.sub(r"(?m)^Returns:\n +(\S)", lambda start: f"Returns {start[1].lower()}", text)
    text = re.sub(r"(?m)^(Args|Attributes):\n", "", text)
    text = re.sub(r"(?m)^ {4}(\*{0,2}\w+): ", r"- `\1`: ", text)
    return re.sub(r"(?m)^ {4,}", "  ", text)


def page() -> str:
    parts = [OPENING]
    for heading, text in entries():
        is_item, follows_item = heading.startswith("- "), parts[-1].lstrip().startswith("- ")
        gap = "" if is_item and follows_item else "\n"
        body = " ".join(text.split()) if is_item else text
        parts.append(gap + (" " if is_item else "\n\n").join(filter(None, [heading, body])) + "\n")
    return "".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
