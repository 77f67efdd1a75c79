"""The kernels for sparse rows, and for wide, contiguous ones. Every shape is checked here."""

from typing import Any

import numpy as np

from oddsmith.engine.native.library import address, checked, kernel
from oddsmith.engine.native.row_pass import LOGIT, per_row, run_with_scratch, structure_of

_CONTIGUOUS_TYPES = (np.dtype(np.uint8), np.dtype(np.float32), np.dtype(np.float64))


class NativeSparse:
    """A `SparseRows` structure, for a SciPy CSR matrix whose indices are known to be in range."""

    def __init__(self, entries: Any, intercept: bool) -> None:
        (n, d), count = entries.shape, int(entries.indptr[-1])
        self._kept_alive = (
            checked(entries.indptr, np.int64, (n + 1,)),
            checked(entries.indices[:count], np.int32, (count,)),
            checked(entries.data[:count], float, (count,)),
        )
        self.structure = structure_of([n, d, intercept, *map(address, self._kept_alive)])
        self.n_rows, self.n_columns = n, d + intercept
        self.intercept, self.n_stored = intercept, count

    def times(self, coef: np.ndarray) -> np.ndarray:
        return self._product("sparse_times", coef, self.n_columns, self.n_rows)

    def transposed_times(self, values: np.ndarray) -> np.ndarray:
        return self._product("sparse_transposed_times", values, self.n_rows, self.n_columns)

    def transposed_squares(self, values: np.ndarray) -> np.ndarray:
        return self._product("sparse_transposed_squares", values, self.n_rows, self.n_columns)

    def loss_and_gradient(
        self, family: int, coef: np.ndarray, y: np.ndarray, weights: Any, offset: Any
    ) -> tuple[float, np.ndarray]:
        m, sums = len(coef) if family == LOGIT else 1, np.zeros(1 + coef.size)
        coef = checked(coef, float, (m, self.n_columns))
        arrays = *per_row(self.n_rows, family, y, weights, offset), coef, sums
        arguments = self.structure, family, m, *map(address, arrays)
        run_with_scratch("sparse_row_sums", "piippppp", *arguments)
        return sums.item(0), sums[1:].reshape(coef.shape)

    def _product(self, name: str, vectors: np.ndarray, size_in: int, size_out: int) -> np.ndarray:
        m = len(vectors)
        vectors, product = checked(vectors, float, (m, size_in)), np.empty((m, size_out))
        run_with_scratch(name, "pipp", self.structure, m, address(vectors), address(product))
        return product


def is_contiguous(X: Any) -> bool:
    """Whether the kernels below take this array."""
    is_array = isinstance(X, np.ndarray) and X.dtype in _CONTIGUOUS_TYPES
    return is_array and X.flags.c_contiguous and X.flags.aligned


def _start_and_type(X: np.ndarray) -> tuple[int | None, int]:
    if not is_contiguous(X):
        raise ValueError("This kernel takes only contiguous rows of bytes or floats.")
    return address(X), X.itemsize


def contiguous_moments(X: np.ndarray, shift: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`weights @ (X - shift)`, and below it the same of the squares."""
    (n, d), moments = X.shape, np.zeros((2, X.shape[1]))
    arrays = checked(shift, float, (d,)), checked(weights, float, (n,)), moments
    kernel("contiguous_moments", "piiippp:v")(*_start_and_type(X), n, d, *map(address, arrays))
    return moments


def scaled_rows(
    X: np.ndarray,
    rows: np.ndarray,
    roots: np.ndarray,
    columns: np.ndarray,
    shift: np.ndarray,
    scale: np.ndarray,
) -> np.ndarray:
    """`roots[:, None] * [1, (X[rows][:, columns] - shift) * scale]` in float32. Columns rise."""
    count, width = len(rows), len(columns)
    for positions, size in zip((rows, columns), X.shape, strict=True):
        if len(positions) and not 0 <= positions.min() <= positions.max() < size:
            raise ValueError("A kernel was given a position outside the array.")
    by_row = checked(rows, np.int64, (count,)), checked(roots, float, (count,))
    by_column = [checked(columns, np.int64, (width,))]
    by_column += [checked(part, float, (width,)) for part in (shift, scale)]
    out = np.empty((count, 1 + width), np.float32)
    arguments = count, *map(address, by_row), width, *map(address, by_column), address(out)
    kernel("scaled_rows", "piiippipppp:v")(*_start_and_type(X), X.shape[1], *arguments)
    return out


def float32_sums(
    X: np.ndarray, shift: np.ndarray, coefs: np.ndarray, y: np.ndarray, weights: Any, offset: Any
) -> tuple[np.ndarray, np.ndarray]:
    """The logit's loss and gradient at each of `coefs`, for an intercept and `X - shift`."""
    count, sums = len(coefs), np.zeros(len(coefs) + coefs.size)
    _float32_pass(X, shift, coefs, per_row(len(X), LOGIT, y, weights, offset), sums, None)
    return sums[:count], sums[count:].reshape(coefs.shape)


def float32_predictors(X: np.ndarray, shift: np.ndarray, coef: np.ndarray) -> np.ndarray:
    predictors, sums = np.empty((len(coef), len(X))), np.zeros(1 + coef.size)
    _float32_pass(X, shift, coef[None], (None, None, None), sums, predictors)
    return predictors


def _float32_pass(
    X: np.ndarray, shift: np.ndarray, coefs: np.ndarray, rows: tuple[Any, ...], *results: Any
) -> None:
    (n, d), sets = X.shape, coefs.shape[:2]
    arrays = checked(shift, float, (d,)), *rows, checked(coefs, float, (*sets, 1 + d)), *results
    arguments = *_start_and_type(X), n, d, *sets, *map(address, arrays)
    run_with_scratch("float32_row_sums", "piiiiippppppp", *arguments)
