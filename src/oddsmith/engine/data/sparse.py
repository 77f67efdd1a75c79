"""A SciPy sparse matrix behind the `Matrix` operations."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, vstack

from oddsmith.engine.data.block import row_slices
from oddsmith.engine.data.matrix import DesignMatrix, Matrix
from oddsmith.engine.native.wide_products import NativeSparse
from oddsmith.errors import OddsmithError

_BLOCK_ENTRIES = 1_000_000
_DENSE_SHARE = 0.06  # of entries stored, above which BLAS forms a Gram matrix faster


@dataclass(frozen=True)
class SparseMatrix:
    """An implicit intercept, and compressed rows that are shared with the caller's if possible."""

    entries: csr_array  # float64, without duplicates
    intercept: bool
    is_full: np.ndarray  # for each column of `entries`, whether every row stores a value

    native = None

    @classmethod
    def of(cls, X: Any, *, intercept: bool = False) -> "SparseMatrix":
        if X.ndim > 2 or X.dtype.kind not in "biuf":
            raise OddsmithError(
                f"X has the shape {X.shape} and the type {X.dtype}, but it must hold real "
                "numbers, with one row for each observation. Reshape it to (rows, columns)."
            )
        entries = csr_array(X.reshape(-1, 1) if X.ndim == 1 else X, dtype=float)
        if (
            entries.nnz
            and not 0 <= entries.indices.min() <= entries.indices.max() < entries.shape[1]
        ):
            raise OddsmithError("X stores a value outside its columns. Build the matrix again.")
        if not entries.has_canonical_format:
            entries = entries.copy()
            entries.sum_duplicates()
        return cls(entries, intercept, _full_columns(entries))

    @property
    def n_rows(self) -> int:
        return self.entries.shape[0]

    @property
    def n_columns(self) -> int:
        return self.entries.shape[1] + self.intercept

    @property
    def block_rows(self) -> int:
        # Each block returns a sum for every column, so it must hold enough to pay for them.
        wanted = max(_BLOCK_ENTRIES, 20 * self.n_columns)
        return int(np.clip(wanted * self.n_rows // (self.entries.nnz + 1), 2_048, 262_144))

    @property
    def row_cost(self) -> int:
        return 5 * self.entries.nnz // max(self.n_rows, 1) + 1

    @property
    def dense_columns(self) -> np.ndarray:
        return np.flatnonzero(self.is_full) + self.intercept

    @cached_property
    def sparse(self) -> NativeSparse:
        return NativeSparse(self.entries, self.intercept)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what is cached, which holds addresses in this process."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def times(self, coef: np.ndarray) -> np.ndarray:
        return self.sparse.times(coef)

    def transposed_times(self, values: np.ndarray) -> np.ndarray:
        return self.sparse.transposed_times(values)

    def moments(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.sparse.transposed_times(values), self.sparse.transposed_squares(values)

    def gram(self, weights: np.ndarray | None) -> np.ndarray:
        X, (n, p) = self.entries, self.entries.shape
        weights = np.ones(n) if weights is None else weights
        if X.nnz > _DENSE_SHARE * n * p:
            parts = (self.rows(at)._filled().gram(weights[at]) for at in row_slices(n, 2_048))
            return np.asarray(sum(parts))
        weighted = self._with_values(X.data * np.repeat(weights, np.diff(X.indptr)))
        gram = (X.T.tocsr() @ weighted.entries).toarray()
        if self.intercept:
            gram = np.pad(gram, (1, 0))
            gram[0] = gram[:, 0] = self.transposed_times(weights[None])[0]
        return gram

    def grams(self, weights: np.ndarray) -> np.ndarray:
        return np.stack([self.gram(row) for row in weights])

    def rows(self, which: slice | np.ndarray) -> "SparseMatrix":
        X = self.entries
        if not isinstance(which, slice) or which.step not in (None, 1):
            return replace(self, entries=X[which])
        start, stop, _ = which.indices(self.n_rows)
        ends = X.indptr[start : max(start, stop) + 1]
        stored, shape = slice(ends[0], ends[-1]), (len(ends) - 1, X.shape[1])
        part = _sharing(shape, X.data[stored], X.indices[stored], ends - ends[0])
        return replace(self, entries=part)

    def columns(self, which: np.ndarray) -> "SparseMatrix":
        if len(which) == self.n_columns:
            return self
        intercept = bool(self.intercept and len(which) and which[0] == 0)
        stored = which[int(intercept) :] - self.intercept
        is_all = len(stored) == self.entries.shape[1]
        entries = self.entries if is_all else self.entries[:, stored]
        return SparseMatrix(entries, intercept, self.is_full[stored])

    def shifted(self, shift: np.ndarray) -> Matrix:
        own = shift[int(self.intercept) :]
        if own[~self.is_full].any():
            return self._filled().shifted(shift)
        if not own.any():
            return self
        return self._with_values(self.entries.data - own[self.entries.indices])

    def dense(self) -> np.ndarray:
        return self._filled().dense()

    def stacked(self, others: Sequence[Self]) -> Self:
        matrices = [self, *others]
        return replace(
            self,
            entries=vstack([matrix.entries for matrix in matrices], format="csr"),
            is_full=np.all([matrix.is_full for matrix in matrices], axis=0),
        )

    def _filled(self) -> DesignMatrix:
        return DesignMatrix.of(self.entries.toarray(), intercept=self.intercept)

    def _with_values(self, values: np.ndarray) -> "SparseMatrix":
        X = self.entries
        return replace(self, entries=_sharing(X.shape, values, X.indices, X.indptr))


def _sharing(
    shape: tuple[int, ...], data: np.ndarray, indices: np.ndarray, indptr: np.ndarray
) -> Any:
    """SciPy's constructor would copy arrays that are small parts of larger ones."""
    matrix = csr_array(shape)
    matrix.data, matrix.indices, matrix.indptr = data, indices, indptr
    return matrix


def _full_columns(entries: csr_array) -> np.ndarray:
    n, p = entries.shape
    ends = entries.indptr
    some_rows = [entries.indices[ends[i] : ends[i + 1]] for i in range(0, n, n // 64 + 1)]
    if n == 0 or np.bincount(np.concatenate(some_rows), minlength=1).max() < len(some_rows):
        return np.zeros(p, bool)
    return np.bincount(entries.indices, minlength=p) == n
