"""Rows of a design matrix behind a few operations that hide how they are stored.

Coefficients have shape (m, p) and per-row values (m, n): with one row per class, reductions
over classes run along contiguous memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from oddsmith.engine.data.array_products import ArrayProducts, Coded
from oddsmith.engine.data.arrays import (
    Array,
    is_on_device,
    like,
    namespace,
    take_rows,
    to_float,
    zeros,
)
from oddsmith.engine.native.row_pass import NUMERIC_TYPES, NativeDesign
from oddsmith.engine.native.wide_products import NativeSparse, contiguous_moments, is_contiguous

_BLOCK_NUMBERS = 1_000_000  # 8 MB: a block stays in the last-level cache between its visits
_DEVICE_BLOCK_NUMBERS = 260_000_000  # 2 GB: each kernel must outlast the launch of the next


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

    @property
    def native(self) -> NativeDesign | None:
        """The matrix as the C kernels take it, if they can."""

    @property
    def sparse(self) -> NativeSparse | None:
        """The same, for the kernels of compressed rows."""

    def times(self, coef: Array) -> Array:
        """`coef @ X.T`, of shape (m, n)."""

    def transposed_times(self, values: Array) -> Array:
        """`values @ X`, of shape (m, p)."""

    def moments(self, values: Array) -> tuple[Array, Array]:
        """`values @ X`, and `values @ X**2`."""

    def gram(self, weights: Array | None) -> Array:
        """`X.T @ diag(weights) @ X`."""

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

    sparse = None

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
            held = self.numeric.shape[1] + 20 * len(self.coded)  # array code spreads codes out
            return _DEVICE_BLOCK_NUMBERS // max(held, 32)
        # Each block returns p by p sums, so it must hold enough rows to pay for them.
        if self.coded:
            return min(max(self.n_columns**2 // 8, 16_384), 262_144)
        return min(max(_BLOCK_NUMBERS // self.row_cost, 5 * self.n_columns), 32_768)

    @property
    def row_cost(self) -> int:
        return len(self.numeric_at) + 4 * len(self.coded) + 1

    @property
    def dense_columns(self) -> np.ndarray:
        return self.numeric_at

    @property
    def _floats(self) -> Array:
        numeric = self.numeric if self.picked is None else self.numeric[:, self.picked]
        return to_float(numeric) if self.shift is None else numeric - like(numeric, self.shift)

    @property
    def native(self) -> NativeDesign | None:
        if self._in_place or is_on_device(self.numeric):
            return self._in_place
        return replace(self, numeric=self._floats, picked=None, shift=None)._in_place

    @cached_property
    def _in_place(self) -> NativeDesign | None:
        """Only this form is kept, since it holds no copy of the numbers."""
        if is_on_device(self.numeric) or self.numeric.dtype not in NUMERIC_TYPES:
            return None
        coded = [(part.codes, part.columns, part.values) for part in self.coded]
        layout = self.numeric_at, self.n_columns, self.intercept
        return NativeDesign(self.numeric, *layout, coded, self.picked, self.shift)

    @cached_property
    def array_products(self) -> ArrayProducts:
        layout = self.numeric_at, self.n_columns, self.intercept, self.coded
        return ArrayProducts(self._floats, *layout)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what is cached, which holds addresses in this process."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def times(self, coef: Array) -> Array:
        return (self.native or self.array_products).times(coef)

    def transposed_times(self, values: Array) -> Array:
        return (self.native or self.array_products).transposed_times(values)

    def moments(self, values: Array) -> tuple[Array, Array]:
        X = self.numeric
        if len(values) == 1 and is_contiguous(X) and self.picked is None and not self.coded:
            shift = np.zeros(X.shape[1]) if self.shift is None else self.shift
            moments = np.zeros((2, 1, self.n_columns))
            moments[..., : int(self.intercept)] = values.sum()
            moments[:, 0, self.numeric_at] = contiguous_moments(X, shift, values[0])
            return moments[0], moments[1]
        coded = tuple(c if c.values is None else replace(c, values=c.values**2) for c in self.coded)
        squared = replace(self, numeric=self._floats**2, coded=coded, picked=None, shift=None)
        return self.transposed_times(values), squared.transposed_times(values)

    def gram(self, weights: Array | None) -> Array:
        return self.grams(None if weights is None else weights[None])[0]

    def grams(self, weights: Array | None) -> Array:
        return (self.native or self.array_products).grams(weights)

    def rows(self, which: slice | Array) -> "DesignMatrix":
        coded = tuple(part.rows(which) for part in self.coded)
        layout = self.numeric_at, self.n_columns, self.intercept
        return DesignMatrix(take_rows(self.numeric, which), *layout, coded, self.picked, self.shift)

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
        layout = self.numeric_at, self.n_columns, self.intercept, self.coded, self.picked
        return DesignMatrix(self.numeric, *layout, numeric_shift + earlier)

    def dense(self) -> Array:
        if not self.coded and not self.intercept:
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
