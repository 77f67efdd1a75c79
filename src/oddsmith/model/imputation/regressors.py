"""Columns of data as the regressors of one another: standardised numbers, and indicators."""

from dataclasses import dataclass

import numpy as np

from oddsmith.design.columns import Column, Labels, Level, find_levels, sorted_levels


@dataclass(frozen=True)
class Regressor:
    levels: tuple[Level, ...] = ()  # none for a number
    centre: tuple[float, ...] = (0.0,)  # the mean; or each level's share
    scale: float = 1.0

    @classmethod
    def of(cls, column: Column, is_factor: bool, weights: np.ndarray | None = None) -> "Regressor":
        """From the values that are present, of which there must be some."""
        is_known = ~column.missing()
        weights = None if weights is None else weights[is_known]
        if is_factor or isinstance(column, Labels):
            labels = column.as_labels
            totals = np.bincount(labels.codes[is_known], weights, len(labels.levels))
            shares = dict(zip(labels.levels, (totals / totals.sum()).tolist(), strict=True))
            levels = sorted_levels(level for level, share in shares.items() if share)
            return cls(tuple(levels), tuple(map(shares.__getitem__, levels)))
        values = column.values[is_known]
        if values.min() == values.max():
            return cls((), (float(values[0]),))
        mean = float(np.average(values, weights=weights))
        return cls((), (mean,), float(np.average((values - mean) ** 2, weights=weights)) ** 0.5)

    @property
    def width(self) -> int:
        return len(self.centre)

    def codes(self, column: Column) -> np.ndarray:
        labels = column.as_labels
        return np.array([*find_levels(labels.levels, self.levels), -1])[labels.codes]

    def __call__(self, column: Column) -> np.ndarray:
        """Centred, of shape (width, n); NaN where a value is missing, or a level is new."""
        if not self.levels:
            assert not isinstance(column, Labels)
            return (column.values[None] - self.centre[0]) / self.scale
        return self.indicators(self.codes(column))

    def indicators(self, codes: np.ndarray) -> np.ndarray:
        by_code = np.eye(self.width, self.width + 1) - np.array(self.centre)[:, None]
        by_code[:, -1] = np.nan
        return by_code[:, codes]


def spans_of(regressors: list[Regressor], start: int = 0) -> list[slice]:
    """Where the columns of each lie, side by side."""
    ends = start + np.cumsum([each.width for each in regressors], dtype=int)
    return [
        slice(end - each.width, end) for each, end in zip(regressors, ends.tolist(), strict=True)
    ]
