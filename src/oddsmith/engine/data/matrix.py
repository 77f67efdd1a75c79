"""Rows of a design matrix behind a few operations that hide how they are stored.

Coefficients have shape (m, p) and per-row values (m, n): with one row per class, reductions
over classes run along contiguous memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Protocol, Self

import numpy as np

from oddsmith.engine.data.arrays import (
    Array,
    is_on_device,
    like,
    namespace,
    scatter_sum,
    to_float,
    zeros,
)
from oddsmith.engine.data.products import plain_gram, sum_over_rows, weighted_gram, weighted_grams

_BLOCK_NUMBERS = 560_000  # a block stays in the last-level cache between its visits
_DEVICE_BLOCK_NUMBERS = 260_000_000  # 2 GB: each kernel must outlast the launch of the next
_NARROW = 250


class Matrix(Protocol):
    """Arguments may be on the host; results are where the matrix lives."""

    @property
    def n_rows(self) -> int: ...

    @property
    def n_columns(self) -> int: ...

    @property
    def block_rows(self) -> int:
        """How many rows are best visited at once."""

    @property
    def row_cost(self) -> int:
        """The number of dense columns that would cost as much to multiply."""

    @property
    def dense_columns(self) -> np.ndarray:
        """The columns that can be shifted without filling in zeros."""

    def times(self, coef: Array) -> Array:
        """`coef @ X.T`, of shape (m, n)."""

    def transposed_times(self, values: Array) -> Array:
        """`values @ X`, of shape (m, p)."""

    def gram(self, weights: Array | None) -> Array:
        """`X.T @ diag(weights) @ X`, for weights that are not negative."""

    def grams(self, weights: Array) -> Array:
        """One `gram` for each row of `weights`, of shape (q, p, p)."""

    def rows(self, which: slice | Array) -> "Matrix": ...

    def columns(self, which: np.ndarray) -> "Matrix":
        """The columns at these increasing positions."""

    def shifted(self, shift: np.ndarray) -> "Matrix":
        """`X - shift`. The shift of the intercept is zero."""

    def squared(self) -> "Matrix":
        """Every entry squared."""

    def dense(self) -> Array:
        """All entries as float64, of shape (n, p). Not to be written to."""

    def stacked(self, others: Sequence[Self]) -> Self:
        """These rows, followed by those of matrices with the same layout."""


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
class DesignMatrix:
    """An implicit intercept, numeric columns of any real type, and factors as integer codes.

    The numbers are never copied whole: picking, shifting and widening to float64 wait until
    a block of rows is used.
    """

    numeric: Array  # (n, d)
    numeric_at: np.ndarray  # the column of the design that each used numeric column fills
    n_columns: int
    intercept: bool = False  # if so, it is column 0
    coded: tuple[Coded, ...] = ()
    picked: np.ndarray | None = None  # the columns of `numeric` in use; all if absent
    shift: np.ndarray | None = None

    @classmethod
    def of(cls, numeric: Array, *, intercept: bool = False) -> "DesignMatrix":
        n_columns = numeric.shape[1] + intercept
        return cls(numeric, np.arange(int(intercept), n_columns), n_columns, intercept)

    @property
    def n_rows(self) -> int:
        return self.numeric.shape[0]

    @property
    def block_rows(self) -> int:
        if is_on_device(self.numeric):
            return _DEVICE_BLOCK_NUMBERS // max(self.row_cost, self.numeric.shape[1], 32)
        # Each block returns p by p sums, so it must hold enough rows to pay for them.
        if self.coded:
            return min(max(self.n_columns**2 // 12, 16_384), 262_144)
        return min(max(_BLOCK_NUMBERS // self.row_cost, 2_048), 32_768)

    @property
    def row_cost(self) -> int:
        return len(self.numeric_at) + 20 * len(self.coded) + 1

    @property
    def dense_columns(self) -> np.ndarray:
        return self.numeric_at

    @cached_property
    def _floats(self) -> Array:
        numeric = self.numeric if self.picked is None else self.numeric[:, self.picked]
        return to_float(numeric) if self.shift is None else numeric - like(numeric, self.shift)

    @property
    def _is_plain(self) -> bool:
        """Whether the numeric columns are simply all those after the intercept."""
        return not self.coded

    @property
    def _numeric_columns(self) -> slice | np.ndarray:
        return slice(int(self.intercept), self.n_columns) if self._is_plain else self.numeric_at

    def times(self, coef: Array) -> Array:
        coef = like(self.numeric, coef)
        slopes = coef[:, self._numeric_columns]
        product = slopes @ self._floats.T if slopes.any() else zeros(coef, (len(coef), self.n_rows))
        if self.intercept:
            product += coef[:, :1]
        for part in self.coded:
            by_code = coef[:, part.columns] * like(coef, part.columns >= 0)
            product += part.scale(namespace(coef).take(by_code, part.codes, axis=1))
        return product

    def transposed_times(self, values: Array) -> Array:
        values = like(self.numeric, values)
        # Reference levels, at column -1, land in a spare last column.
        product = zeros(values, (values.shape[0], self.n_columns + 1))
        product[:, self._numeric_columns] = sum_over_rows(values, self._floats)
        if self.intercept:
            product[:, 0] = values.sum(axis=1)
        for part in self.coded:
            for row, per_row in enumerate(part.scale(values)):
                product[row, part.columns] = scatter_sum(part.codes, per_row, len(part.columns))
        return product[:, :-1]

    def gram(self, weights: Array | None) -> Array:
        floats = self._floats
        if weights is None:
            weights, squares = zeros(floats, (self.n_rows,)) + 1, plain_gram(floats)
        else:
            weights = like(floats, weights)
            squares = weighted_gram(floats, weights)
        if self._is_plain and not self.intercept:
            return squares
        gram = zeros(floats, (self.n_columns + 1, self.n_columns + 1))
        if self._is_plain:
            gram[1:-1, 1:-1] = squares
        else:
            _fill(gram, self.numeric_at, self.numeric_at, squares)
            self._cross_tabulate(gram, weights)
        if self.intercept:
            gram[0, 0] = weights.sum()
            sums = sum_over_rows(weights[None], floats)[0]
            gram[0, self._numeric_columns] = gram[self._numeric_columns, 0] = sums
        return gram[:-1, :-1]

    def _cross_tabulate(self, gram: Array, weights: Array) -> None:
        # Row by row, the intercept and the numbers lie together, so one scatter sums them all.
        weighted = zeros(weights, (self.n_rows, 1 + len(self.numeric_at)))
        weighted[:, 0] = weights
        namespace(weights).multiply(self._floats, weights[:, None], out=weighted[:, 1:])
        at = np.concatenate([[0 if self.intercept else -1], self.numeric_at])
        for part in self.coded:
            size = len(part.columns)
            table = scatter_sum(part.codes, part.scale(weighted.T).T, size)
            _fill(gram, part.columns, at, table)
            squares = table[:, 0]
            if part.values is not None:
                squares = scatter_sum(part.codes, weights * part.values**2, size)
            gram[part.columns, part.columns] = squares
        for first, second in combinations(self.coded, 2):
            shape = len(first.columns), len(second.columns)
            cells = first.codes * shape[1] + second.codes
            table = scatter_sum(cells, first.scale(second.scale(weights)), shape[0] * shape[1])
            _fill(gram, first.columns, second.columns, table.reshape(shape))

    def grams(self, weights: Array) -> Array:
        is_narrow = self.n_columns <= _NARROW and len(weights) >= 6
        if self.coded or not is_narrow or is_on_device(self.numeric):
            return namespace(self.numeric).stack([self.gram(row) for row in weights])
        return weighted_grams(self.dense(), weights)

    def rows(self, which: slice | Array) -> "DesignMatrix":
        coded = tuple(part.rows(which) for part in self.coded)
        layout = self.numeric_at, self.n_columns, self.intercept
        return DesignMatrix(self.numeric[which], *layout, coded, self.picked, self.shift)

    def columns(self, which: np.ndarray) -> "DesignMatrix":
        if len(which) == self.n_columns:
            return self
        position = np.full(self.n_columns + 1, -1)
        position[which] = np.arange(len(which))
        used = np.flatnonzero(position[self.numeric_at] >= 0)
        coded = (replace(part, columns=position[part.columns]) for part in self.coded)
        return DesignMatrix(
            self.numeric,
            position[self.numeric_at[used]],
            len(which),
            self.intercept and bool(position[0] == 0),
            tuple(part for part in coded if part.columns.max() >= 0),
            used if self.picked is None else self.picked[used],
            None if self.shift is None else self.shift[used],
        )

    def shifted(self, shift: np.ndarray) -> "DesignMatrix":
        numeric_shift = shift[self.numeric_at]
        if np.count_nonzero(numeric_shift) < np.count_nonzero(shift):
            return DesignMatrix.of(self.dense() - like(self.numeric, shift))
        earlier = 0 if self.shift is None else self.shift
        return replace(self, shift=numeric_shift + earlier)

    def squared(self) -> "DesignMatrix":
        coded = tuple(p if p.values is None else replace(p, values=p.values**2) for p in self.coded)
        return replace(self, numeric=self._floats**2, coded=coded, picked=None, shift=None)

    def dense(self) -> Array:
        if self._is_plain and not self.intercept:
            return self._floats
        transposed = zeros(self.numeric, (self.n_columns + 1, self.n_rows))
        transposed[self.numeric_at] = self._floats.T
        if self.intercept:
            transposed[0] = 1
        for part in self.coded:
            at = like(part.codes, part.columns)[part.codes]
            transposed[at, like(at, np.arange(self.n_rows))] = part.scale(1.0)
        return transposed[:-1].T

    def stacked(self, others: Sequence[Self]) -> Self:
        join, matrices = namespace(self.numeric).concat, [self, *others]
        coded = tuple(
            Coded(
                join([part.codes for part in parts]),
                parts[0].columns,
                None if parts[0].values is None else join([part.values for part in parts]),
            )
            for parts in zip(*(matrix.coded for matrix in matrices), strict=True)
        )
        return replace(self, numeric=join([matrix.numeric for matrix in matrices]), coded=coded)


def _fill(gram: Array, rows: np.ndarray, columns: np.ndarray, table: Array) -> None:
    """Write a table and its transpose. Slices, where they will do, are ten times faster."""
    down, across = _as_slice(rows), _as_slice(columns)
    if down is None or across is None:
        gram[rows[:, None], columns] = table
        gram[columns[:, None], rows] = table.T
        return
    table = table[int(rows[0] < 0) :, int(columns[0] < 0) :]
    gram[down, across] = table
    gram[across, down] = table.T


def _as_slice(columns: np.ndarray) -> slice | None:
    """The columns after a leading reference level, if they are consecutive."""
    used = columns[1:] if len(columns) and columns[0] < 0 else columns
    if len(used) == 0 or used[0] < 0 or (np.diff(used) != 1).any():
        return None
    return slice(int(used[0]), int(used[-1]) + 1)
