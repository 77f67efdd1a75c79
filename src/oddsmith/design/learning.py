"""Learn a schema from the complete rows of a table."""

from collections.abc import Callable, Collection, Sequence
from math import isfinite
from typing import Any

import numpy as np

from oddsmith.design.columns import Numbers, as_number, find_levels, plain_level
from oddsmith.design.deferred import StoredNumbers
from oddsmith.design.evaluation import Transforms, evaluate, evaluate_numbers, require_finite
from oddsmith.design.expressions import Call, Chain, Constant, Expression, Name, label, spell, walk
from oddsmith.design.formula import Formula
from oddsmith.design.frame import Frame
from oddsmith.design.functions import BASES, FACTORS, basis_size, keyword_of, list_of
from oddsmith.design.names import spelling_variants
from oddsmith.design.schema import Factor, Schema
from oddsmith.design.tables import Table
from oddsmith.design.transforms import (
    Summing,
    Transform,
    learn_centring,
    learn_polynomial,
    learn_scaling,
    learn_spline,
    spline_with_knots,
)
from oddsmith.design.variables import Levels, Range, Tally, Variable, tally
from oddsmith.engine.data.sources import add_each
from oddsmith.errors import OddsmithError, listing, suggestion

Weights = Callable[[Frame], np.ndarray | None]  # how many rows each row stands for


def learn_schema(formula: Formula, table: Table, weights: Weights, own: Collection[str]) -> Schema:
    """`own` are the table's separate columns; its others lie in one array of numbers."""
    computed = [] if formula.is_plain else [p for p in formula.parts if not isinstance(p, Name)]
    transforms: dict[str, Transform] = {}
    for outer in [*computed, formula.response, *formula.offsets]:
        for call in walk(outer):
            if isinstance(call, Call) and spell(call) not in transforms:
                transforms |= _learn_transform(call, _summing(call, table, weights, transforms))

    names = formula.predictors_among(own)
    surveyed = [
        part for part in computed if isinstance(part, Call) and part.function in (*FACTORS, "I")
    ]
    expressions: list[Expression] = [*map(Name, names), *surveyed]
    found = dict(zip(expressions, survey(expressions, table, weights, transforms), strict=True))
    variables = {name: found[Name(name)] for name in names}
    factors = {
        spell(part): _factor(part, levels)
        for part, levels in found.items()
        if isinstance(levels, Levels) and (formula.is_plain or part in formula.parts)
    }
    check_compared_labels(computed, variables)
    return Schema(formula, factors, transforms, variables, codes_as_r=True)


def survey(
    expressions: Sequence[Expression], table: Table, weights: Weights, transforms: Transforms
) -> list[Variable]:
    """Find the range or the levels of each expression, in one pass."""

    def in_frame(frame: Frame) -> tuple[Tally, ...]:
        frame_weights = weights(frame)
        return tuple(tallied(part, frame, frame_weights) for part in expressions)

    def tallied(part: Expression, frame: Frame, frame_weights: np.ndarray | None) -> Tally:
        column = frame.columns.get(part.name) if isinstance(part, Name) else None
        if isinstance(column, StoredNumbers) and frame_weights is None:
            return column.tally
        is_factor = isinstance(part, Call) and part.function in FACTORS
        inner = part.arguments[0] if isinstance(part, Call) and is_factor else part
        column = evaluate(inner, frame, transforms)
        found = tally(column, frame_weights) if inner is part else None
        # A finite mean shows, without another pass, that every value is finite.
        is_sure = found and isinstance(found.variable, Range) and isfinite(found.variable.mean)
        if isinstance(column, Numbers) and not is_sure:
            require_finite(column.values, inner, frame)
        return found or tally(evaluate(part, frame, transforms), frame_weights)

    tallies = table.map_reduce(in_frame, add_each) if expressions else ()
    return [as_listed(p, found.finished()) for p, found in zip(expressions, tallies, strict=True)]


def as_listed(part: Expression, found: Variable) -> Variable:
    """Put the levels in the order of `levels=`. It may list some that these rows lack."""
    listed = list_of(part, "levels") if isinstance(part, Call) else ()
    if not listed or not isinstance(found, Levels):
        return found
    places = find_levels(found.levels, list(map(plain_level, listed)))
    if strays := [level for level, at in zip(found.levels, places, strict=True) if at < 0]:
        raise OddsmithError(
            f"{spell(part)} does not list {listing(strays)}, which the data has. "
            "List every level, or leave those rows out."
        )
    order = np.argsort(places, kind="stable")
    levels, totals = (found.levels[at] for at in order), (found.totals[at] for at in order)
    return Levels(tuple(levels), tuple(totals), is_declared=True, order="ranked")


def _summing(call: Call, table: Table, weights: Weights, transforms: Transforms) -> Summing:
    def summing(function: Callable[..., Any], combine: Callable[[Any, Any], Any]) -> Any:
        def in_frame(frame: Frame) -> Any:
            inner, frame_weights = call.arguments[0], weights(frame)
            x = require_finite(evaluate_numbers(inner, frame, transforms), inner, frame)
            return function(x, np.ones(len(x)) if frame_weights is None else frame_weights)

        return table.map_reduce(in_frame, combine)

    return summing


def _learn_transform(call: Call, summing: Summing) -> dict[str, Transform]:
    name = spell(call)
    if call.function == "center":
        return {name: learn_centring(summing)}
    if call.function == "scale":
        return {name: learn_scaling(summing, name)}
    if knots := list_of(call, "knots"):
        return {name: spline_with_knots(summing, name, knots, list_of(call, "Boundary.knots"))}
    if call.function in BASES and not keyword_of(call, "raw"):
        learn = learn_polynomial if call.function == "poly" else learn_spline
        return {name: learn(summing, name, basis_size(call))}
    return {}


def _factor(part: Expression, found: Levels) -> Factor:
    if len(found.levels) == 1:
        raise OddsmithError(
            f"{label(part)!r} is {found.levels[0]!r} in every row used, so it has nothing to "
            f"compare. Leave it out of the formula, as in 'y ~ . - {spell(part)}'."
        )
    if isinstance(part, Name):
        check_text_levels(part, found)
    reference = keyword_of(part, "ref") if isinstance(part, Call) else None
    if reference is None:
        return Factor(found.levels)
    return Factor(found.levels, locate_level(reference, found, f"{spell(part)} names the level"))


def locate_level(wanted: object, found: Levels, subject: str) -> int:
    """Find a level that the user named, by value or text; `subject` begins the error."""
    (position,) = find_levels([plain_level(wanted)], found.levels)
    if position < 0:
        hint = suggestion(str(wanted), map(str, found.levels))
        raise OddsmithError(
            f"{subject} {wanted!r}, which is not in the rows used.{hint} "
            f"They have {listing(found.levels)}."
        )
    return position


def check_text_levels(column: Name, found: Levels) -> None:
    """Refuse labels that look like mistakes, unless a declared type vouches for them."""
    if found.is_declared or not isinstance(found.levels[-1], str):
        return
    as_factor = f"If they are labels, write C({spell(column)})."
    words = [level for level in found.levels if as_number(level) is None]
    n_numbers = len(found.levels) - len(words)
    if words and n_numbers > max(len(words), 2):
        raise OddsmithError(
            f"Column {column.name!r} holds numbers, but also {listing(words, 3)}. "
            f"Correct that, or make it missing. {as_factor}"
        )
    if not words and n_numbers > 10:
        raise OddsmithError(
            f"Column {column.name!r} holds numbers stored as text, such as {found.levels[0]!r}. "
            f"Convert it to numbers. {as_factor}"
        )
    if variants := spelling_variants(map(str, found.levels)):
        raise OddsmithError(
            f"Column {column.name!r} has {listing(variants)}, which look like one label. "
            f"Spell it one way or, if they differ, write C({spell(column)})."
        )


def check_compared_labels(parts: Sequence[Expression], variables: dict[str, Variable]) -> None:
    """A mistyped label in `I(sex == "mael")` would otherwise be false on every row."""
    for inner in (inner for part in parts for inner in walk(part)):
        match inner:
            case Chain((Name(name), Constant(text)) | (Constant(text), Name(name)), ("==" | "!=",)):
                if isinstance(found := variables.get(name), Levels):
                    locate_level(text, found, f"{spell(inner)} names the level")
