"""What the training rows say about each column: its range, or its levels."""

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.design.columns import Column, Labels, Level, LevelOrder, merged_levels, sorted_levels

FEW_VALUES = 10


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    mean: float
    whole_values: tuple[float, ...] | None  # all of them, if they are whole and few
    is_boolean: bool = False


@dataclass(frozen=True)
class Levels:
    levels: tuple[Level, ...]  # those that occur, in order
    totals: tuple[float, ...]  # their weights
    is_declared: bool = False
    order: LevelOrder = "listed"


Variable = Range | Levels


@dataclass(frozen=True)
class Tally:
    """A variable as seen in some of the rows; tallies add up."""

    variable: Variable
    weight: float

    def __add__(self, other: "Tally") -> "Tally":
        a, b, weight = self.variable, other.variable, self.weight + other.weight
        if not self.weight or not other.weight:
            return self if self.weight else other
        if isinstance(a, Range) and isinstance(b, Range):
            mean = a.mean + (b.mean - a.mean) * other.weight / weight
            few = a.whole_values and b.whole_values and {*a.whole_values, *b.whole_values}
            whole = tuple(sorted(few)) if few and len(few) <= FEW_VALUES else None
            low, high = min(a.low, b.low), max(a.high, b.high)
            return Tally(Range(low, high, mean, whole, a.is_boolean and b.is_boolean), weight)
        if not (isinstance(a, Levels) and isinstance(b, Levels)):
            raise TypeError("A table must give each column one type in all of its frames.")
        levels, order = a.levels, a.order
        if a.is_declared:
            levels, order = merged_levels(
                a.levels, b.levels, b.order if order == "listed" else order
            )
        totals = dict.fromkeys(levels, 0.0)
        for level, total in zip(a.levels + b.levels, a.totals + b.totals, strict=True):
            totals[level] = totals.get(level, 0.0) + total
        return Tally(Levels(tuple(totals), tuple(totals.values()), a.is_declared, order), weight)

    def finished(self) -> Variable:
        found = self.variable
        if isinstance(found, Range):
            return found
        totals = {at: total for at, total in zip(found.levels, found.totals, strict=True) if total}
        is_listed = found.is_declared and found.order != "sorted"
        levels = tuple(totals if is_listed else sorted_levels(totals))
        return replace(found, levels=levels, totals=tuple(totals[level] for level in levels))


def tally(column: Column, weights: np.ndarray | None) -> Tally:
    """Describe a column that has no missing values."""
    if isinstance(column, Labels):
        totals = np.bincount(column.codes, weights, len(column.levels)).astype(float)
        found = Levels(column.levels, tuple(totals.tolist()), column.is_declared, column.order)
        return Tally(found, float(totals.sum()))
    values = column.values
    if len(values) == 0:
        return Tally(Range(0.0, 0.0, 0.0, None), 0.0)
    weight = float(len(values) if weights is None else weights.sum())
    mean = float(values.sum() if weights is None else weights @ values) / weight
    low, high = float(values.min()), float(values.max())
    return Tally(Range(low, high, mean, _few_whole_values(values), column.is_boolean), weight)


def _few_whole_values(values: np.ndarray) -> tuple[float, ...] | None:
    early = set(values[:64].tolist())
    if len(early) > FEW_VALUES or not all(value.is_integer() for value in early):
        return None
    distinct = np.unique(values)
    is_few = len(distinct) <= FEW_VALUES and (distinct == np.floor(distinct)).all()
    return tuple(distinct.tolist()) if is_few else None
