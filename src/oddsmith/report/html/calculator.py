"""A model as the plain data that the page's calculator interprets.

In the page every value is a number: an input that holds labels is a position among its levels.
"""

from base64 import b64encode
from collections.abc import Mapping

import numpy as np

from oddsmith.design.schema import Part
from oddsmith.inference.estimates import Estimates
from oddsmith.inference.predictors import Categories, Input, held_values
from oddsmith.inference.variable_ranking import removed_variables
from oddsmith.model.encoder import offset_terms
from oddsmith.model.model import Model
from oddsmith.report.analysis import Analysis
from oddsmith.report.compiled_parts import Compiler, Node
from oddsmith.report.html.findings_section import report_inputs
from oddsmith.report.html.page_blocks import Block, Calculator, Omission, Section

_MOST_INPUTS = 300
_MOST_PARTS = 5_000  # of terms, with those that a lasso removed
_MOST_NUMBERS = 500_000  # in one array, which then takes 5 MB of the page


def _why_no_calculator(model: Model) -> str | None:
    if reason := model.response.why_no_predictions:
        return reason
    if model.pictures is not None:
        return "This model reads images. To score new ones, save it and use oddsmith predict."
    if (
        count := len(model.schema.formula.predictors) - len(removed_variables(model))
    ) > _MOST_INPUTS:
        return (
            f"The model has {count:,} variables, too many for a form. "
            "To score new rows, save it and use oddsmith predict."
        )
    if model.solution.coef.size > _MOST_NUMBERS or len(model.schema.formula.parts) > _MOST_PARTS:
        return "The model is too large for this page. Save it and use oddsmith predict."
    return None


def _why_no_interval(model: Model) -> str | None:
    if model.root is None:
        return f"A {model.shrinkage} fit has no standard errors, so there is no interval."
    if model.df_errors == 0:
        return "There are too few clusters for an interval."
    if model.root.size > _MOST_NUMBERS:
        return "The model's covariance is too large for this page, so there is no interval."
    return None


def calculator_section(analysis: Analysis) -> Section:
    model = analysis.model
    block = calculator(model, analysis.once(report_inputs), analysis.level)
    title = "Risk calculator" if model.response.has_classes else "Calculator"
    return Section("calculator", title, [block])


def calculator(model: Model, inputs: Mapping[str, Input], level: float) -> Block:
    if reason := _why_no_calculator(model):
        return Omission(reason)
    data, response = _model_data(model, inputs, level), model.response
    if not response.has_classes:
        results = [(0, f"Mean {model.response}"), (1, "For one individual")]
        results = results[: 1 if data["sigma"] is None else 2]
    elif response.has_event:
        results = [(1, f"Probability of {model.response.event()}")]
    else:
        results = [(at, response.class_titles[at]) for at in response.reported]
    notes = [
        "The form starts at typical values. Under each number is the range of the training rows, "
        "rounded outwards. Nothing that you enter leaves this page.",
        _why_no_interval(model)
        or "An interval reflects sampling error only, and assumes that the model is right.",
        *["The intervals ignore the search for terms, so they are too narrow."]
        * (model.selected is not None and not _why_no_interval(model)),
        "Predictions hold for cases like the training rows.",
    ]
    fields, interval_name = _form_fields(model, inputs), f"{level * 100:g}% interval"
    return Calculator(fields, results, response.has_classes, interval_name, " ".join(notes), data)


def _model_data(model: Model, inputs: Mapping[str, Input], level: float) -> Node:
    schema, solution, separation = model.schema, model.solution, model.solution.separation
    compiler = Compiler(schema, {name: at for at, name in enumerate(inputs)})
    part_at = {part: at for at, part in enumerate(schema.formula.parts)}
    root = None if _why_no_interval(model) else model.root
    null = np.zeros(0) if separation is None or root is None else separation.null
    has_spread = model.family.n_dispersions and model.options.weight_kind != "precision"

    def placed(part: Part) -> Node:
        left_out = part.factor.reference if part.factor and part.is_reduced else None
        return {"part": part_at[part.expression], "width": part.width, "leftOut": left_out}

    return {
        "typical": list(held_values(model, inputs, {}).values()),
        "parts": [compiler.part(part) for part in part_at],
        "offsets": [compiler.part(term) for term in offset_terms(schema, model.options)],
        "groups": [{"start": g.start, "parts": list(map(placed, g.parts))} for g in schema.groups],
        "intercept": schema.formula.intercept,
        "columns": schema.n_columns,
        "isLinear": not model.response.has_classes,
        "coef": _packed(solution.coef),
        "thresholds": None if solution.thresholds is None else solution.thresholds.tolist(),
        "root": None if root is None else _packed(root.T),
        "dependencies": [_nonzero(row) for row in solution.dependencies],
        "direction": None if separation is None else _packed(separation.direction),
        "separating": [_nonzero(row) for row in null.reshape(-1, solution.by_predictor.shape[1])],
        "reach": None if root is None else Estimates.of(model).critical_value(level),
        "sigma": model.sigma if has_spread and root is not None else None,
    }


def _form_fields(model: Model, inputs: Mapping[str, Input]) -> list[Node]:
    typical, removed = held_values(model, inputs, {}), set(removed_variables(model))

    def field(at: int, found: Input) -> Node:
        common = {"at": at, "name": found.name, "value": typical[found.name]}
        if isinstance(found, Categories):
            options = list(zip(found.values, found.levels, strict=True))
            return common | {"options": options, "length": max(len(str(k)) for k in found.levels)}
        return common | {"range": found.outer_range if found.low < found.high else None}

    return [field(at, each) for at, each in enumerate(inputs.values()) if each.name not in removed]


def _packed(rows: np.ndarray) -> Node:
    """Eight bytes for each number are exact, and take half the room of decimals."""
    return {"rows": len(rows), "bytes": b64encode(rows.astype("<f8").tobytes()).decode()}


def _nonzero(values: np.ndarray) -> list[tuple[int, float]]:
    return [(int(at), float(values[at])) for at in np.flatnonzero(values)]
