"""Learn which levels are rare, and the one value that `impute="fill"` gives each column's gaps."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from oddsmith.design.columns import Labels, Level, Numbers
from oddsmith.design.expressions import Call, Expression, Name, columns_in
from oddsmith.design.formula import Formula
from oddsmith.design.frame import Frame
from oddsmith.design.learning import Weights, check_text_levels, survey
from oddsmith.design.tables import Table
from oddsmith.design.transforms import quantiles
from oddsmith.design.variables import Levels, tally
from oddsmith.errors import OddsmithError
from oddsmith.model.imputation.filling import MISSING_LEVEL, Filling, possible


def indicator_name(column: str) -> str:
    return f"missing({column})"


def without_indicators(formula: Formula) -> Formula:
    """The formula as it was given, from that of a filled model."""
    added = {(Name(indicator_name(name)),) for name in formula.predictors}
    return replace(formula, terms=tuple(term for term in formula.terms if term not in added))


def open_factors(formula: Formula, table: Table, weights: Weights) -> dict[str, Levels]:
    """The columns that can gain a level: no term computes with them, or lists their levels."""

    def is_open(part: Expression) -> bool:
        if not isinstance(part, Call):
            return isinstance(part, Name) and part.name in labelled
        is_plain = isinstance(part.arguments[0], Name) and dict(part.keywords).keys() <= {"ref"}
        return part.function == "C" and is_plain

    labelled: set[str] = table.map_reduce(
        lambda frame: {name for name, c in frame.columns.items() if isinstance(c, Labels)},
        set.union,
    )
    others = [part for part in formula.parts if not is_open(part)]
    closed = columns_in(*others, formula.response, *formula.offsets)
    found = {}
    for name in (name for name in formula.predictors if name not in closed):
        known = table.changed(lambda f, name=name: f.rows(~f[name].missing()))  # type: ignore[misc]
        (levels,) = survey([Call("C", (Name(name),))], known, weights, {})
        assert isinstance(levels, Levels)
        if Name(name) in formula.parts:  # once it has a level of ours, it counts as declared
            check_text_levels(Name(name), levels)
        found[name] = levels
    return found


def rare_levels(factors: Mapping[str, Levels], fewest: int) -> dict[str, tuple[Level, ...]]:
    found = {}
    for name, seen in factors.items():
        rare = tuple(
            at for at, total in zip(seen.levels, seen.totals, strict=True) if total < fewest
        )
        if len(rare) == len(seen.levels):
            raise OddsmithError(
                f"No level of {name!r} occurs {fewest:,} times; the commonest occurs "
                f"{max(seen.totals):,.0f}. Lower min_count, or leave the column out."
            )
        if rare:
            found[name] = rare
    return found


def learn_constants(
    filling: Filling,
    frame: Frame,
    columns: list[str],
    factors: Mapping[str, Levels],
    weights: np.ndarray,
    fewest: int,
) -> Filling:
    """Medians and commonest labels. Gaps are also marked, by a level or an indicator, unless they
    are rare, or the marks before already tell them: that mark would be aliased."""
    constants: dict[str, Level] = {}
    indicators, marks = {}, [np.full(frame.n_rows, frame.n_rows**-0.5)]
    for name in columns:
        column = frame[name].as_labels if name in factors else frame[name]
        is_gap = column.missing()
        constants[name] = _typical(column.rows(~is_gap), weights[~is_gap])
        if weights @ is_gap <= 0 or weights @ is_gap < fewest:
            continue
        news = is_gap.astype(float)
        for mark in marks:
            news -= mark * (mark @ news)
        if (size := np.linalg.norm(news)) > 1e-6:
            marks.append(news / size)
            if name in factors:
                constants[name] = MISSING_LEVEL
            else:
                indicators[indicator_name(name)] = name
    return replace(filling, constants=constants, indicators=indicators)


def _typical(column: Numbers | Labels, weights: np.ndarray) -> Level:
    found = tally(column, weights).finished()
    if isinstance(found, Levels):
        return found.levels[int(np.argmax(found.totals))]
    assert isinstance(column, Numbers)

    def summing(function: Any, combine: Any) -> Any:
        return function(column.values, weights)

    return float(possible(quantiles(summing, np.array([0.5])), found)[0])
