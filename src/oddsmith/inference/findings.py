"""What changing each variable does, through every term that holds it.

Each effect is the difference between two made-up rows. Where it depends on other variables,
it is given at several of their values.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import islice, product
from math import ceil, floor, log10, prod
from typing import Literal

import numpy as np

from oddsmith.design.columns import Level
from oddsmith.design.cuts import is_cut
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
from oddsmith.errors import OddsmithError
from oddsmith.inference.estimates import Estimates
from oddsmith.inference.predictors import Categories, Input, Quantity, Setting, as_read
from oddsmith.inference.variable_effects import Change, design_changes
from oddsmith.model.encoder import offset_terms
from oddsmith.model.model import Model

Kind = Literal["step", "doubling", "between", "levels", "condition"]
# `estimate, low, high` for rows of weights on the coefficients
Intervals = Callable[[np.ndarray], dict[str, np.ndarray]]

MOST_CLASSES = 20  # that get a figure
_MOST_CONTEXTS, _MOST_TABLED_CONTEXTS = 6, 36
_MOST_LEVELS = 12
_MOST_PAIRED_LEVELS = 1_000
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
    subject: Expression  # a variable, or the part of a term that stands for one
    terms: list[Term]  # all that hold it
    kind: Kind
    comparisons: list[Comparison]  # empty if the terms have no value at the made-up rows
    partners: list[str]
    levels: tuple[Level, ...] = ()  # all of them, in order
    more_levels: int = 0  # that are not compared
    more_contexts: int = 0
    clearest: Comparison | None = None  # of all pairs of levels, unless it has the reference

    @property
    def name(self) -> str:
        return label(bare(self.subject))


def bare(part: Expression) -> Expression:
    """A part without the call that only says how to code it."""
    is_wrapped = isinstance(part, Call) and part.function in ("I", "C", "cut")
    return part.arguments[0] if is_wrapped and isinstance(part, Call) else part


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


def findings(
    model: Model,
    inputs: Mapping[str, Input],
    names: list[str],
    intervals: Intervals,
    steps: Mapping[str, float],
    *,
    for_table: bool = False,
) -> list[Finding]:
    """`steps` are those asked for, by column of the design; others are chosen to suit.

    A table has every level, and gives a lone term in the term's own units.
    """
    terms_with = defaultdict(list)
    offsets = [(term,) for term in offset_terms(model.schema, model.options)]
    for term in [*model.schema.formula.terms, *offsets]:
        for name in columns_in(*term):
            terms_with[name].append(term)
    found: dict[Expression, Finding] = {}
    for name in names:
        term = terms_with[name][0]
        part, is_apart = term[0], all(terms_with[other] == [term] for other in columns_in(*term))
        is_lone = is_apart and len(term) == 1 and not Part(part).is_basis
        is_number = not isinstance(inputs[name], Categories) or part != Name(name)
        if is_lone and (
            model.schema.factor_of(part) or _is_own_variable(part) or (for_table and is_number)
        ):
            found[part] = _of_term(model, term, intervals, steps, for_table)
        else:
            step = steps.get(name, 1 if for_table else None)
            found[Name(name)] = _of_variable(
                model, inputs, inputs[name], terms_with[name], intervals, step, for_table
            )
    return list(found.values())


def finding_like(
    other: Finding,
    model: Model,
    inputs: Mapping[str, Input],
    intervals: Intervals,
    steps: Mapping[str, float],
) -> Finding:
    """The changes of another model's tabled finding, in a model of that variable alone."""
    name = columns_in(other.subject)[0]
    if not other.partners:
        return findings(model, inputs, [name], intervals, steps, for_table=True)[0]
    terms, step = list(model.schema.formula.terms), steps.get(name, 1)
    return _of_variable(model, inputs, inputs[name], terms, intervals, step, True, other.terms)


def _is_own_variable(part: Expression) -> bool:
    """Whether a part, such as I(x > 60) or I(weight / height^2), is what a reader thinks of."""
    return len(columns_in(part)) > 1 or _has_comparison(part)


def _has_comparison(part: Expression) -> bool:
    inner = (at for at in walk(part) if isinstance(at, Chain))
    return is_cut(part) or any(at.operators[0] in COMPARISONS for at in inner)


def _of_term(
    model: Model, term: Term, intervals: Intervals, steps: Mapping[str, float], for_table: bool
) -> Finding:
    (part,), columns = term, model.schema.term_columns[term]

    def compared(changes: list[tuple[Level, Level]], codes: np.ndarray) -> list[Comparison]:
        weights = np.zeros((len(changes), model.schema.n_columns))
        weights[:, columns] = codes
        return _compared(model, [(*change, {}) for change in changes], weights, 0.0, intervals)

    if (factor := model.schema.factor_of(part)) is None:
        inner = bare(part)
        if isinstance(inner, Chain) and inner.operators[0] in (*COMPARISONS, "&", "|"):
            found = compared([(False, True)], np.ones(1))
            return Finding(part, [term], "condition", found, [], (False, True))
        step = float(steps.get(label(part), 1))
        return Finding(part, [term], "step", compared([(0, step)], np.full(1, step)), [])

    levels, reference = factor.levels, factor.reference
    others = np.delete(np.arange(len(levels)), reference)
    coded = others if len(columns) == len(others) else np.arange(len(levels))

    def between(start: int, ends: np.ndarray) -> list[Comparison]:
        codes = (ends[:, None] == coded) - np.equal(start, coded).astype(float)
        return compared([(levels[start], levels[end]) for end in ends], codes)

    if for_table or not 2 < len(levels) <= _MOST_PAIRED_LEVELS:
        shown = others if for_table else others[:_MOST_LEVELS]
        found = between(reference, shown)
        return Finding(part, [term], "levels", found, [], levels, len(others) - len(shown))
    clarity = _clarity(model, columns, coded, len(levels))
    shown = np.sort(others[np.argsort(-clarity[reference, others], kind="stable")[:_MOST_LEVELS]])
    finding = Finding(
        part, [term], "levels", between(reference, shown), [], levels, len(others) - len(shown)
    )
    start, end = divmod(int(clarity.argmax()), len(levels))
    if reference in (start, end) or clarity.max() <= 0:
        return finding
    return replace(finding, clearest=between(start, np.array([end]))[0])


def _clarity(model: Model, columns: np.ndarray, coded: np.ndarray, n_levels: int) -> np.ndarray:
    """For each pair of levels, the largest z of their difference over the classes.

    A penalised fit has just the difference. `coded` are the levels that have the `columns`.
    """
    estimates, clarity = Estimates.of(model), np.zeros((n_levels, n_levels))
    m, p = model.solution.coef.shape
    for at in (k * p + columns for k in range(min(m, MOST_CLASSES))):
        effects, variances = np.zeros(n_levels), np.ones((n_levels, n_levels))
        # Infinite levels may still differ by a finite amount, when the reference is to blame.
        effects[coded] = model.solution.parameters[at]
        if estimates.root is not None:
            cov = np.zeros((n_levels, n_levels))
            cov[np.ix_(coded, coded)] = estimates.root[at] @ estimates.root[at].T
            variances = cov.diagonal() + cov.diagonal()[:, None] - 2 * cov
        is_known = variances > 0
        if (separation := model.solution.separation) is not None:
            for way in separation.null[:, at]:
                moves = np.zeros(n_levels)
                moves[coded] = way
                is_known &= np.isclose(moves, moves[:, None])
        gaps = np.abs(effects - effects[:, None])
        clarity = np.fmax(clarity, is_known * gaps / np.sqrt(np.where(is_known, variances, 1)))
    return clarity


def _of_variable(
    model: Model,
    inputs: Mapping[str, Input],
    found: Input,
    terms: list[Term],
    intervals: Intervals,
    step: float | None,
    for_table: bool,
    shaped_by: list[Term] | None = None,
) -> Finding:
    partners = [name for name in columns_in(*sum(terms, ())) if name != found.name]
    kind, changes = _changes(found, shaped_by or terms, step)
    shown = changes if for_table else changes[:_MOST_LEVELS]
    most = _MOST_TABLED_CONTEXTS if for_table else _MOST_CONTEXTS
    contexts, more_contexts = _contexts([inputs[name] for name in partners], most)
    cases, subject = list(product(shown, contexts)), Name(found.name)
    try:
        asked = [Change(end, start, at) for (start, end), at in cases]
        weights, shift = design_changes(model, inputs, found.name, asked)
    except OddsmithError:
        return Finding(subject, terms, kind, [], partners)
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
    more_levels = len(changes) - len(shown)
    levels = found.levels if isinstance(found, Categories) else ()
    return Finding(subject, terms, kind, comparisons, partners, levels, more_levels, more_contexts)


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


def _contexts(partners: list[Input], most: int) -> tuple[list[Setting], int]:
    """Some combinations of the partners' values, and how many more there are."""
    choices = [each.values if isinstance(each, Categories) else each.landmarks for each in partners]
    if prod(map(len, choices)) > _MOST_CONTEXTS:
        choices = [
            values if isinstance(each, Categories) else [each.typical]
            for each, values in zip(partners, choices, strict=True)
        ]
    names = [each.name for each in partners]
    contexts = [dict(zip(names, at, strict=True)) for at in islice(product(*choices), most)]
    return contexts, prod(map(len, choices)) - len(contexts)


def _compared(
    model: Model,
    cases: list[tuple[Level, Level, dict[str, Level]]],
    weights: np.ndarray,
    shift: np.ndarray | float,
    intervals: Intervals,
) -> list[Comparison]:
    """`weights` has a row for each case, to multiply each class's coefficients."""
    m, p = model.solution.coef.shape
    by_class = np.kron(np.eye(min(m, MOST_CLASSES), m), weights[:, None]).reshape(-1, m * p)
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
