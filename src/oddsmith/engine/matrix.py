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

from oddsmith.engine.arrays import Array, like, namespace, scatter_sum, to_float, zeros

_BLOCK_NUMBERS = 600_000  # a block and its weighted copy stay in the last-level cache
_PRODUCT_NUMBERS = 60_000  # a tile of column products stays in the second-level cache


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
        # Each block returns p by p sums, so it must hold enough rows to pay for them.
        if self.coded:
            return int(np.clip(self.n_columns**2 // 12, 16_384, 262_144))
        return int(np.clip(_BLOCK_NUMBERS // self.row_cost, 2_048, 32_768))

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

    def times(self, coef: Array) -> Array:
        coef = like(self.numeric, coef)
        at = slice(int(self.intercept), None) if self._is_plain else self.numeric_at
        product = coef[:, at] @ self._floats.T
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
        product[:, self.numeric_at] = values @ self._floats
        if self.intercept:
            product[:, 0] = values.sum(axis=1)
        for part in self.coded:
            for row, per_row in enumerate(part.scale(values)):
                product[row, part.columns] = scatter_sum(part.codes, per_row, len(part.columns))
        return product[:, :-1]

    def gram(self, weights: Array | None) -> Array:
        floats, xp = self._floats, namespace(self.numeric)
        if weights is None:
            weights, scaled = zeros(floats, (self.n_rows,)) + 1, floats
        else:
            weights = like(floats, weights)
            scaled = floats * xp.sqrt(weights)[:, None]
        if self._is_plain and not self.intercept:
            return scaled.T @ scaled
        gram = zeros(floats, (self.n_columns + 1, self.n_columns + 1))
        if self._is_plain:
            gram[1:-1, 1:-1] = scaled.T @ scaled
        else:
            _fill(gram, self.numeric_at, self.numeric_at, scaled.T @ scaled)
            self._cross_tabulate(gram, weights)
        if self.intercept:
            gram[0, :-1] = gram[:-1, 0] = self.transposed_times(weights[None])[0]
        return gram[:-1, :-1]

    def _cross_tabulate(self, gram: Array, weights: Array) -> None:
        weighted = self._floats * weights[:, None]
        for part in self.coded:
            size = len(part.columns)
            squares = scatter_sum(part.codes, part.scale(part.scale(weights)), size)
            gram[part.columns, part.columns] = squares
            if len(self.numeric_at):
                table = scatter_sum(part.codes, part.scale(weighted.T).T, size)
                _fill(gram, part.columns, self.numeric_at, table)
        for first, second in combinations(self.coded, 2):
            shape = len(first.columns), len(second.columns)
            cells = first.codes * shape[1] + second.codes
            table = scatter_sum(cells, first.scale(second.scale(weights)), shape[0] * shape[1])
            _fill(gram, first.columns, second.columns, table.reshape(shape))

    def grams(self, weights: Array) -> Array:
        xp, p = namespace(self.numeric), self.n_columns
        if self.coded or len(weights) < max(6, p // 4):
            return xp.stack([self.gram(row) for row in weights])
        # With many weightings, form each product of two columns once and share it among them.
        columns = xp.asarray(self.dense().T)
        left, right = np.triu_indices(p)
        packed = zeros(columns, (len(left), len(weights)))
        step = max(256, _PRODUCT_NUMBERS // p)
        for start in range(0, self.n_rows, step):
            tile = np.ascontiguousarray(columns[:, start : start + step])
            tile_weights, at = weights[:, start : start + step].T, 0
            for j in range(p):
                packed[at : at + p - j] += (tile[j:] * tile[j]) @ tile_weights
                at += p - j
        grams = zeros(columns, (len(weights), p, p))
        grams[:, left, right] = grams[:, right, left] = packed.T
        return grams

    def rows(self, which: slice | Array) -> "DesignMatrix":
        coded = tuple(part.rows(which) for part in self.coded)
        return replace(self, numeric=self.numeric[which], coded=coded)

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
    gram[rows[:, None], columns] = table
    gram[columns[:, None], rows] = table.T
