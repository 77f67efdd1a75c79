"""A design's products in array code: for torch, and as the oracle of the C kernels."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from oddsmith.engine.data.arrays import Array, like, namespace, scatter_sum, zeros


@dataclass(frozen=True, slots=True)
class Coded:
    """Columns of which each row fills at most one: a factor, or its product with a number."""

    codes: Array  # (n,)
    columns: np.ndarray  # for each code, its column; -1 for the reference level
    values: Array | None = None  # (n,); ones if absent

    def rows(self, which: slice | Array) -> "Coded":
        values = None if self.values is None else self.values[which]
        return Coded(self.codes[which], self.columns, values)

    def scale(self, per_row: Array) -> Array:
        return per_row if self.values is None else per_row * self.values


@dataclass(frozen=True)
class ArrayProducts:
    """Sums for a reference level, at column -1, land in a spare last column."""

    floats: Array  # (n, d)
    numeric_at: np.ndarray
    n_columns: int
    intercept: bool
    coded: tuple[Coded, ...]

    def times(self, coef: Array) -> Array:
        coef = like(self.floats, coef)
        product = coef[:, self.numeric_at] @ self.floats.T
        if self.intercept:
            product += coef[:, :1]
        for part in self.coded:
            by_code = coef[:, part.columns] * like(coef, part.columns >= 0)
            product += part.scale(namespace(coef).take(by_code, part.codes, axis=1))
        return product

    def transposed_times(self, values: Array) -> Array:
        values = like(self.floats, values)
        product = zeros(values, (values.shape[0], self.n_columns + 1))
        product[:, self.numeric_at] = values @ self.floats
        if self.intercept:
            product[:, 0] = values.sum(axis=1)
        for part in self.coded:
            by_code = scatter_sum(part.codes, part.scale(values).T, len(part.columns))
            product[:, part.columns] = by_code.T
        return product[:, :-1]

    def grams(self, weights: Array | None) -> Array:
        floats, p = self.floats, self.n_columns
        weights = zeros(floats, (1, len(floats))) + 1 if weights is None else like(floats, weights)
        grams = zeros(floats, (len(weights), p + 1, p + 1))
        for gram, own in zip(grams, weights, strict=True):
            self._fill_gram(gram, own)
        return grams[:, :-1, :-1]

    def _fill_gram(self, gram: Array, weights: Array) -> None:
        at, ones = self.numeric_at, np.array([0 if self.intercept else -1])
        weighted = self.floats * weights[:, None]
        _fill(gram, at, at, weighted.T @ self.floats)
        _fill(gram, ones, at, weighted.sum(axis=0)[None])
        gram[ones, ones] = weights.sum()
        for part in self.coded:
            size, own = len(part.columns), part.scale(weights)
            _fill(gram, part.columns, at, scatter_sum(part.codes, part.scale(weighted.T).T, size))
            _fill(gram, part.columns, ones, scatter_sum(part.codes, own, size)[:, None])
            gram[part.columns, part.columns] = scatter_sum(part.codes, part.scale(own), size)
        for first, second in combinations(self.coded, 2):
            shape = len(first.columns), len(second.columns)
            cells = first.codes * shape[1] + second.codes
            table = scatter_sum(cells, first.scale(second.scale(weights)), shape[0] * shape[1])
            _fill(gram, first.columns, second.columns, table.reshape(shape))


def _fill(gram: Array, rows: np.ndarray, columns: np.ndarray, table: Array) -> None:
    gram[rows[:, None], columns] = table
    gram[columns[:, None], rows] = table.T
