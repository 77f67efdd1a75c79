"""What changing each variable does, through every term that holds it.

Each effect is the difference between two made-up rows. Where it depends on other variables,
it is given at several of their values.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice, product
from math import ceil, floor, log10
from typing import Literal

import numpy as np

from oddsmith.design.columns import Level
from oddsmith.design.cuts import is_cut
from oddsmith.design.encoding import encode
from oddsmith.design.expressions import (
    COMPARISONS,
    Call,
    Chain,
    Constant,
    Expression,
    Name,
    columns_in,
    label,
    walk,
)
from oddsmith.design.formula import Term
from oddsmith.design.schema import Part
from oddsmith.design.variables import Range
from oddsmith.engine.data.arrays import to_host
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.errors import OddsmithError
from oddsmith.inference.estimates import Estimates
from oddsmith.inference.predictors import Categories, Input, Quantity, Setting, as_read, frame_at
from oddsmith.model.encoder import offset_of, offset_terms
from oddsmith.model.model import Model

Kind = Literal["step", "doubling", "between", "levels", "condition"]
# `estimate, low, high` for rows of weights on the coefficients
Intervals = Callable[[np.ndarray], dict[str, np.ndarray]]

_MOST_CONTEXTS = 6
_MOST_LEVELS = 12
_MOST_CLASSES = 20
_LARGEST_LOG_ODDS = 7


@dataclass(frozen=True)
class Comparison:
    """One change, in one context. The figures are on the coefficients' scale, for each class."""

    start: Level
    end: Level
    context: dict[str, Level]  # the values of the variables that the effect depends on
    estimate: np.ndarray  # NaN if aliasing or separation leaves it without a finite value
    low: np.ndarray
    high: np.ndarray
    is_entangled: bool  # whether the change breaks a relation that held in every training row


@dataclass(frozen=True)
class Finding:
    name: str
    kind: Kind
    comparisons: list[Comparison]  # empty if the terms have no value at the made-up rows
    partners: list[str]
    more_levels: int = 0  # that are not compared


def notable_columns(model: Model) -> np.ndarray:
    """The design's columns but the intercept, by the size of their statistic or their effect."""
    schema, estimates = model.schema, Estimates.of(model)
    sizes = np.abs(estimates.by_predictor(estimates.values))
    if model.root is None:
        ranges = (schema.variables.get(name) for name in schema.names)
        sizes = sizes * [r.high - r.low if isinstance(r, Range) else 1.0 for r in ranges]
    else:
        errors = estimates.by_predictor(estimates.errors)
        with np.errstate(over="ignore"):
            sizes = np.divide(sizes, errors, out=sizes, where=errors > 0)
    order = np.argsort(-np.nan_to_num(sizes).max(axis=0), kind="stable")
    return order[order >= schema.formula.intercept]


def notable_variables(model: Model) -> list[str]:
    """The predictors, in the order of their most notable column."""
    term_at = {at: term for term, own in model.schema.term_columns.items() for at in own.tolist()}
    terms = dict.fromkeys(term_at[at] for at in notable_columns(model).tolist())
    return columns_in(*(part for term in terms for part in term))


def findings(
    model: Model,
    inputs: Mapping[str, Input],
    names: list[str],
    intervals: Intervals,
    steps: Mapping[str, float],
) -> list[Finding]:
    """`steps` are those asked for, by column of the design; others are chosen to suit."""
    terms_with = defaultdict(list)
    offsets = [(term,) for term in offset_terms(model.schema, model.options)]
    for term in [*model.schema.formula.terms, *offsets]:
        for name in columns_in(*term):
            terms_with[name].append(term)
    found: dict[str, Finding] = {}
    for name in names:
        (term, *others) = terms_with[name]
        is_apart = all(terms_with[other] == [term] for other in columns_in(*term))
        if not others and is_apart and len(term) == 1 and _is_own_variable(term[0]):
            found[label(term[0])] = _of_term(model, term, intervals, steps)
        else:
            found[name] = _of_variable(
                model, inputs, inputs[name], terms_with[name], intervals, steps.get(name)
            )
    return list(found.values())


def _is_own_variable(part: Expression) -> bool:
    """Whether a part, such as I(x > 60) or I(weight / height^2), is what a reader thinks of."""
    return not Part(part).is_basis and (len(columns_in(part)) > 1 or _has_comparison(part))


def _has_comparison(part: Expression) -> bool:
    inner = (at for at in walk(part) if isinstance(at, Chain))
    return is_cut(part) or any(at.operators[0] in COMPARISONS for at in inner)


def _of_term(model: Model, term: Term, intervals: Intervals, steps: Mapping[str, float]) -> Finding:
    (part,), columns = term, model.schema.term_columns[term]
    inner = (
        part.arguments[0] if isinstance(part, Call) and part.function in ("I", "C", "cut") else part
    )
    factor = model.schema.factor_of(part)
    kind: Kind
    if factor is None:
        step = float(steps.get(label(part), 1))
        changes: list[tuple[Level, Level]] = [(0, step)]
        is_condition = isinstance(inner, Chain) and inner.operators[0] in (*COMPARISONS, "&", "|")
        kind, codes = "condition" if is_condition else "step", np.full((1, 1), step)
    else:
        others = [at for at in range(len(factor.levels)) if at != factor.reference]
        kind, codes = "levels", np.eye(len(factor.levels))[others]
        changes = [(factor.levels[factor.reference], factor.levels[at]) for at in others]
        codes[:, factor.reference] = -1
        codes = codes[:, others] if len(columns) == len(others) else codes
    weights = np.zeros((len(changes), model.schema.n_columns))
    weights[:, columns] = codes
    cases = [(start, end, dict[str, Level]()) for start, end in changes]
    return Finding(label(inner), kind, _compared(model, cases, weights, 0.0, intervals), [])


def _of_variable(
    model: Model,
    inputs: Mapping[str, Input],
    found: Input,
    terms: list[Term],
    intervals: Intervals,
    step: float | None,
) -> Finding:
    partners = [name for name in columns_in(*sum(terms, ())) if name != found.name]
    kind, changes = _changes(found, terms, step)
    more_levels, changes = max(0, len(changes) - _MOST_LEVELS), changes[:_MOST_LEVELS]
    cases = list(product(changes, _contexts([inputs[name] for name in partners])))
    try:
        weights, shift = _differences(model, inputs, found.name, terms, cases)
    except OddsmithError:
        return Finding(found.name, kind, [], partners)
    if kind == "step" and step is None and model.response.has_ratios:
        # Outliers or a steep slope would otherwise make for odds ratios of a million.
        largest = np.abs(weights @ model.solution.coef.T).max() / _LARGEST_LOG_ODDS
        shrink = 10.0 ** -ceil(log10(np.clip(largest, 1, 1e300)))
        weights, shift = weights * shrink, shift * shrink
        cases = [((0.0, end * shrink), at) for (_, end), at in cases]
    described = [
        (as_read(found, start), as_read(found, end), {n: as_read(inputs[n], at[n]) for n in at})
        for (start, end), at in cases
    ]
    comparisons = _compared(model, described, weights, shift, intervals)
    return Finding(found.name, kind, comparisons, partners, more_levels)


def _differences(
    model: Model,
    inputs: Mapping[str, Input],
    name: str,
    terms: list[Term],
    cases: list[tuple[tuple[float, float], Setting]],
) -> tuple[np.ndarray, np.ndarray | float]:
    """How each case moves the columns of the design, and the offset."""
    schema = model.schema
    if terms == [(Name(name),)] and not schema.factor_of(Name(name)):
        # The usual case needs no rows, which would be slow to make for a very wide model.
        weights = np.zeros((len(cases), schema.n_columns))
        weights[:, schema.term_columns[terms[0]]] = [[end - start] for (start, end), _ in cases]
        return weights, 0.0
    varied = {partner: [at[partner] for _, at in cases] * 2 for partner in cases[0][1]}
    varied[name] = [change[end] for end in (0, 1) for change, _ in cases]
    frame = frame_at(inputs, {other: each.typical for other, each in inputs.items()}, varied)
    with steady_arithmetic():
        before, after = np.split(to_host(encode(schema, frame).dense()), 2)
        offsets = offset_of(schema, model.options, frame)
    return after - before, 0.0 if offsets is None else offsets[len(cases) :] - offsets[: len(cases)]


def _changes(
    found: Input, terms: list[Term], step: float | None
) -> tuple[Kind, list[tuple[float, float]]]:
    if isinstance(found, Categories):
        values = found.values
        reference = values.pop(found.reference)
        return "levels", [(reference, value) for value in values]
    own = [[part for part in term if found.name in columns_in(part)] for term in terms]
    parts, name = {part for some in own for part in some}, Name(found.name)
    if all(len(some) == 1 for some in own):
        straight = {Call(function, (name,)) for function in ("scale", "center", "I")}
        if parts <= {name, Call("poly", (name, Constant(1))), *straight}:
            return "step", [(0.0, float(step or _step(found)))]
        if parts <= {Call(function, (name,)) for function in ("log", "log2", "log10")}:
            return "doubling", [(1.0, 2.0)]
    stops = found.landmarks
    if any(map(_has_comparison, parts)):
        stops = sorted({*found.inner_range, found.typical})
    return "between", list(zip(stops, stops[1:] or [stops[0] + 1], strict=False))


def _step(found: Quantity) -> float:
    """One unit, unless that is a sliver of the range or more than all of it."""
    spread = found.high - found.low
    if spread == 0 or 1 <= spread <= 100:
        return 1.0
    return 10.0 ** floor(log10(spread / 10 if spread > 100 else spread / 2))


def _contexts(partners: list[Input]) -> list[Setting]:
    """A few combinations of the partners' values; with many partners, fewer values of each."""
    choices = [each.values if isinstance(each, Categories) else each.landmarks for each in partners]
    if np.prod([float(len(values)) for values in choices]) > _MOST_CONTEXTS:
        choices = [
            values if isinstance(each, Categories) else [each.typical]
            for each, values in zip(partners, choices, strict=True)
        ]
    names = [each.name for each in partners]
    return [dict(zip(names, at, strict=True)) for at in islice(product(*choices), _MOST_CONTEXTS)]


def _compared(
    model: Model,
    cases: list[tuple[Level, Level, dict[str, Level]]],
    weights: np.ndarray,
    shift: np.ndarray | float,
    intervals: Intervals,
) -> list[Comparison]:
    """`weights` has a row for each case, to multiply each class's coefficients."""
    m, p = model.solution.coef.shape
    by_class = np.kron(np.eye(min(m, _MOST_CLASSES), m), weights[:, None]).reshape(-1, m * p)
    estimates = Estimates.of(model)
    found = intervals(by_class)
    # A column that others follow exactly has an estimate, but not one with those held fixed.
    is_entangled = estimates.is_aliased(by_class, model.solution.dependencies)
    estimate, low, high = (
        np.where(is_entangled, np.nan, found[key]).reshape(len(cases), -1)
        + np.reshape(shift, (-1, 1))
        for key in ("estimate", "low", "high")
    )
    entangled = list(map(any, is_entangled.reshape(len(cases), -1)))
    return [
        Comparison(*case, estimate[at], low[at], high[at], entangled[at])
        for at, case in enumerate(cases)
    ]
