"""A report's last section: the command, or the Python, that makes it again."""

from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from oddsmith.design.expressions import Name
from oddsmith.model.imputation.simple_fill import without_indicators
from oddsmith.model.model import Model
from oddsmith.model.options import Options
from oddsmith.model.pictures import LOCAL_PREFIX
from oddsmith.report.analysis import Analysis, AnalysisOptions
from oddsmith.report.document import Heading, Paragraph
from oddsmith.report.html.estimates_section import advice
from oddsmith.report.html.page_blocks import Block, Code, Section

_LONGEST_FORMULA = 5_000  # characters


def reproduction_section(analysis: Analysis, command: str | None) -> Section:
    """`command` is the command line that made the fit, if one did."""
    where = "In the folder that holds the data:" if command else "In Python, with the same data:"
    code = command or f"{python_call(analysis.trained.model)}\n{_report_call(analysis)}"
    blocks: list[Block] = [Paragraph([where]), Code(code)]
    if hints := advice(analysis.model):
        blocks += [Heading("Notes for the analyst"), Paragraph(hints)]
    return Section("reproduce", "To reproduce", blocks)


def _report_call(analysis: Analysis) -> str:
    usual = Analysis(analysis.trained)
    asked = {name: getattr(analysis, name) for name in AnalysisOptions.__annotations__}
    asked["test"] = None if analysis.test is None else "(test)"
    asked = {name: _plain(value) for name, value in asked.items()}
    changed = {name: v for name, v in asked.items() if v != _plain(getattr(usual, name))}
    return f"fit.report({_arguments([repr('report.html')], changed)})"


def _plain(value: Any) -> Any:
    """The same value in types whose `repr` is Python that needs no import."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, str | np.generic) or not np.iterable(value):
        return value.item() if isinstance(value, np.generic) else value
    return list(map(_plain, value))


def python_call(model: Model) -> str:
    lines = _image_call(model) if model.pictures else _table_call(model)
    return "\n".join(lines)


def without_folders(model: Model) -> Model:
    """The model, with a network that was read from a folder known by that folder's own name."""
    pictures = model.pictures
    if not (pictures and pictures.network and pictures.network.name.startswith(LOCAL_PREFIX)):
        return model
    name = LOCAL_PREFIX + Path(pictures.network.name.removeprefix(LOCAL_PREFIX)).name
    return replace(model, pictures=replace(pictures, network=replace(pictures.network, name=name)))


def _image_call(model: Model) -> Iterator[str]:
    pictures, penalty = without_folders(model).pictures, model.options.penalty
    assert pictures is not None and penalty is not None
    keywords: dict[str, Any] = {"size": pictures.shape[:2]}
    if pictures.network:
        keywords = {"features": pictures.network.name.removeprefix(LOCAL_PREFIX)}
    keywords |= {} if penalty.ridge == "validation" else {"ridge": penalty.ridge}
    yield "from oddsmith import images\n"
    yield f"fit = images.fit({_arguments(['data'], keywords)})"


def _table_call(model: Model) -> Iterator[str]:
    options, selected = model.options, model.selected
    formula = model.schema.formula if selected is None else selected.scope
    formula = without_indicators(formula) if options.impute == "fill" else formula
    keywords = _changed_options(options)
    data = [repr(str(formula)), "data"]
    is_plain = all(len(term) == 1 and isinstance(term[0], Name) for term in formula.terms)
    if options.array_width or (is_plain and len(data[0]) > _LONGEST_FORMULA):
        data, keywords = ["X", "y"], keywords | ({} if formula.intercept else {"intercept": False})
    yield "import oddsmith as om\n"
    call = f"om.{options.kind}({_arguments(data, keywords)})"
    is_supplied = model.pooled and not options.impute
    yield f"fit = om.pool([{call} for data in completions])" if is_supplied else f"fit = {call}"
    if selected is not None:
        request = selected.request
        usual = {"method": "exact", "top": 5, "keep": (), "time_limit": 60}
        asked = {name: getattr(request, name) for name in usual}
        asked = {name: value for name, value in asked.items() if value != usual[name]}
        asked |= {"time_limit": None} if request.time_limit == float("inf") else {}
        search = _arguments(["fit", repr(request.criterion)], asked)
        yield f"fit = om.select({search}).best{'.refit()' * selected.is_refitted}"
    yield from (f"# {adjustment.describe()}" for adjustment in model.adjustments)


def _changed_options(options: Options) -> dict[str, Any]:
    changed = {
        field.name: value
        for field in fields(options)
        if field.default is not MISSING and field.name not in ("penalty", "array_width")
        if (value := getattr(options, field.name)) is not field.default and value != field.default
    }
    if options.class_weight:  # which made the weights
        del changed["weights"], changed["weight_kind"]
    if penalty := options.penalty:
        strengths = {"ridge": penalty.ridge, "lasso": penalty.lasso}
        changed |= {name: strength for name, strength in strengths.items() if strength}
        changed |= {} if penalty.standardize else {"standardize": False}
    return changed


def _arguments(positional: list[str], keywords: dict[str, Any]) -> str:
    # What was passed as an array is recorded as "(weights)" and so on, and stands as a variable.
    named = [f"{k}={k if value == f'({k})' else repr(value)}" for k, value in keywords.items()]
    return ", ".join([*positional, *named])
