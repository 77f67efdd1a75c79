"""What a model stores to score a row with gaps or rare levels. None of it is about the outcome."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from oddsmith.design.columns import Column, Labels, Level, Numbers, find_levels, sorted_levels
from oddsmith.design.frame import Frame
from oddsmith.design.variables import Range, Variable
from oddsmith.model.census import missing_cells
from oddsmith.model.imputation.regressors import Regressor, spans_of

POOLED_LEVEL, MISSING_LEVEL = "(other)", "(missing)"


@dataclass(frozen=True)
class Regressions:
    """The linear regression of any predictors on the others, from their joint precision P:

    E[x_gaps | x_known] = -inv(P_gaps,gaps) P_gaps,known x_known,   for centred x.
    """

    regressors: dict[str, Regressor]
    precision: np.ndarray

    @classmethod
    def learn(
        cls, regressors: dict[str, Regressor], frame: Frame, weights: np.ndarray
    ) -> "Regressions":
        """From completed rows. A ridge of one row keeps collinear columns harmless."""
        X = _side_by_side(regressors, frame)
        return cls(regressors, np.linalg.inv(X * weights @ X.T + np.eye(len(X))))

    def only(self, names: list[str]) -> "Regressions":
        kept = {name: each for name, each in self.regressors.items() if name in names}
        widths = [each.width for each in self.regressors.values()]
        is_kept = np.repeat(np.array([name in kept for name in self.regressors], bool), widths)
        covariance = np.linalg.inv(self.precision)[np.ix_(is_kept, is_kept)]
        return Regressions(kept, np.linalg.inv(covariance))

    def expected(self, frame: Frame) -> Iterator[tuple[str, np.ndarray]]:
        """Each column, with its gaps at their expected number, or the likeliest level's code."""
        X = _side_by_side(self.regressors, frame)
        is_gap = ~np.isfinite(X)
        X[is_gap] = 0
        pulls = self.precision @ X
        order = np.lexsort(np.packbits(is_gap, axis=0))
        changes = np.flatnonzero((is_gap[:, order[1:]] != is_gap[:, order[:-1]]).any(axis=0))
        for rows in np.split(order, changes + 1):  # those with the same gaps
            at = np.flatnonzero(is_gap[:, rows[0]])[:, None]
            X[at, rows] = -np.linalg.solve(self.precision[at, at.T], pulls[at, rows])
        spans = spans_of(list(self.regressors.values()))
        for (name, regressor), span in zip(self.regressors.items(), spans, strict=True):
            values = X[span] * regressor.scale + np.array(regressor.centre)[:, None]
            yield name, values.argmax(axis=0) if regressor.levels else values[0]


def _side_by_side(regressors: Mapping[str, Regressor], frame: Frame) -> np.ndarray:
    coded = [regressor(frame[name]) for name, regressor in regressors.items()]
    return np.vstack([np.zeros((0, frame.n_rows)), *coded])


@dataclass(frozen=True)
class Filling:
    rare: dict[str, tuple[Level, ...]] = field(default_factory=dict)  # those pooled, by column
    gaps: dict[str, int] = field(default_factory=dict)  # how many the training rows had
    # One value for each column's gaps, and the columns that mark those of others; or regressions.
    constants: dict[str, Level] = field(default_factory=dict)
    indicators: dict[str, str] = field(default_factory=dict)
    regressions: Regressions | None = None

    @property
    def columns(self) -> list[str]:
        """Those whose gaps it fills."""
        return list(self.regressions.regressors if self.regressions else self.constants)

    def sources(self, predictors: list[str]) -> list[str]:
        """The columns of the data that these predictors come from."""
        return list(dict.fromkeys(self.indicators.get(name, name) for name in predictors))

    def only(self, predictors: list[str]) -> "Filling":
        """For a model with fewer terms."""
        return replace(
            self,
            rare={name: levels for name, levels in self.rare.items() if name in predictors},
            constants={name: value for name, value in self.constants.items() if name in predictors},
            indicators={name: of for name, of in self.indicators.items() if name in predictors},
            regressions=self.regressions and self.regressions.only(predictors),
        )

    def marked(self, frame: Frame, variables: Mapping[str, Variable]) -> Frame:
        """With rare levels pooled, and with the indicators, unless it has them."""
        pooled = {
            name: _pooled(frame[name].as_labels, rare, getattr(variables[name], "levels", ()))
            for name, rare in self.rare.items()
        }
        marks = {
            name: Numbers(frame[source].missing().astype(float), is_boolean=True)
            for name, source in self.indicators.items()
            if name not in frame.columns
        }
        return frame.with_columns(pooled | marks)

    def gaps_in(self, frame: Frame) -> dict[str, np.ndarray]:
        return missing_cells(frame, self.columns)

    def filled(
        self, frame: Frame, gaps: Mapping[str, np.ndarray], variables: Mapping[str, Variable]
    ) -> Frame:
        """Fill the cells that these masks mark. Numbers stay among those of `variables`."""
        if not gaps:
            return frame
        filled: dict[str, Column] = {}
        if self.regressions is None:
            for name, is_gap in gaps.items():
                filled[name] = _with_levels(frame[name], is_gap, [self.constants[name]], 0)
            return frame.with_columns(filled)
        rows = np.any(list(gaps.values()), axis=0)
        for name, values in self.regressions.expected(frame.rows(rows)):
            if name not in gaps:
                continue
            column, is_gap, values = frame[name], gaps[name], values[gaps[name][rows]]
            if levels := self.regressions.regressors[name].levels:
                filled[name] = _with_levels(column, is_gap, list(levels), values)
            else:
                filled[name] = _with_numbers(column, is_gap, possible(values, variables[name]))
        return frame.with_columns(filled)


def possible(values: np.ndarray, found: Variable) -> np.ndarray:
    """Within the training range; and if that had only a few whole values, the nearest."""
    assert isinstance(found, Range)
    if found.whole_values is None:
        return values.clip(found.low, found.high)
    whole = np.array(found.whole_values)
    return whole[np.abs(values[:, None] - whole).argmin(axis=1)]


def emptied(column: Column, is_gap: np.ndarray) -> Column:
    if isinstance(column, Numbers):
        return Numbers(np.where(is_gap, np.nan, column.values), column.is_boolean)
    codes = np.where(is_gap, -1, column.codes)
    return Labels(codes, column.levels, column.is_declared, column.order)


def _with_numbers(column: Column, is_gap: np.ndarray, values: np.ndarray) -> Numbers:
    assert isinstance(column, Numbers)
    filled = column.values.copy()
    filled[is_gap] = values
    return Numbers(filled, column.is_boolean)


def _with_levels(
    column: Column, is_gap: np.ndarray, levels: list[Level], choices: np.ndarray | int
) -> Column:
    if isinstance(column, Numbers) and MISSING_LEVEL not in levels:
        return _with_numbers(column, is_gap, np.array(levels, float)[choices])
    labels = column.as_labels
    if new := [level for level in levels if level not in labels.levels]:
        labels = _ending_with(labels, new)
    codes = labels.codes.astype(np.int32)
    codes[is_gap] = np.array(find_levels(levels, labels.levels))[choices]
    return Labels(codes, labels.levels, labels.is_declared, labels.order)


def _pooled(labels: Labels, rare: tuple[Level, ...], common: tuple[Level, ...]) -> Labels:
    common = tuple({*common} - {*rare})
    found = zip(labels.levels, find_levels(labels.levels, (*common, *rare)), strict=True)
    names = [POOLED_LEVEL if at >= len(common) else level for level, at in found]
    return _ending_with(labels.renamed(names), [POOLED_LEVEL])


def _ending_with(labels: Labels, last: list[Level]) -> Labels:
    """The levels in the order that a schema would give them, and then these: no reference."""
    own = [level for level in labels.levels if level not in last]
    is_listed = labels.is_declared and labels.order != "sorted"
    levels = (*(own if is_listed else sorted_levels(own)), *last)
    codes = np.array([*find_levels(labels.levels, levels), -1], np.int32)[labels.codes]
    return Labels(codes, levels, is_declared=True)
