"""The kernels of `sparse_products.c` and `float32_pass.c`. Every shape is checked here."""

from typing import Any

import numpy as np

from oddsmith.engine.native.library import address, checked
from oddsmith.engine.native.row_pass import run_with_scratch, structure_of

FLOAT32_PASS_TYPES = (np.dtype(np.uint8), np.dtype(np.float32), np.dtype(np.float64))


class NativeSparse:
    """A `SparseRows` structure, for a SciPy CSR matrix whose indices are known to be in range."""

    def __init__(self, entries: Any, intercept: bool) -> None:
        (n, d), count = entries.shape, int(entries.indptr[-1])
        self._kept_alive = (
            checked(entries.indptr, np.int64, (n + 1,)),
            checked(entries.indices[:count], np.int32, (count,)),
            checked(entries.data[:count], float, (count,)),
        )
        self._structure = structure_of([n, d, intercept, *map(address, self._kept_alive)])
        self.n_rows, self.n_columns = n, d + intercept

    def times(self, coef: np.ndarray) -> np.ndarray:
        return self._product("sparse_times", coef, self.n_columns, self.n_rows)

    def transposed_times(self, values: np.ndarray) -> np.ndarray:
        return self._product("sparse_transposed_times", values, self.n_rows, self.n_columns)

    def _product(self, name: str, vectors: np.ndarray, size_in: int, size_out: int) -> np.ndarray:
        m = len(vectors)
        vectors, product = checked(vectors, float, (m, size_in)), np.empty((m, size_out))
        run_with_scratch(name, "pipp", self._structure, m, address(vectors), address(product))
        return product


def suits_float32_pass(X: np.ndarray) -> bool:
    return X.dtype in FLOAT32_PASS_TYPES and X.flags.c_contiguous and X.flags.aligned


def float32_sums(
    X: np.ndarray, shift: np.ndarray, coef: np.ndarray, y: np.ndarray, weights: Any, offset: Any
) -> tuple[float, np.ndarray]:
    """The logit's loss and gradient, for the columns of an intercept and `X - shift`."""
    shape, sums = X.shape[:1], np.zeros(1 + coef.size)
    rows = (
        checked(y, np.int16, shape),
        checked(weights, float, shape),
        checked(offset, float, shape),
    )
    _float32_pass(X, shift, coef, rows, sums, None)
    return sums.item(0), sums[1:].reshape(coef.shape)


def float32_predictors(X: np.ndarray, shift: np.ndarray, coef: np.ndarray) -> np.ndarray:
    predictors, sums = np.empty((len(coef), len(X))), np.zeros(1 + coef.size)
    _float32_pass(X, shift, coef, (None, None, None), sums, predictors)
    return predictors


def _float32_pass(
    X: np.ndarray, shift: np.ndarray, coef: np.ndarray, rows: tuple[Any, ...], *results: Any
) -> None:
    if not suits_float32_pass(X):
        raise ValueError("The float32 pass takes only contiguous rows of bytes or floats.")
    (n, d), m = X.shape, len(coef)
    arrays = checked(shift, float, (d,)), *rows, checked(coef, float, (m, 1 + d)), *results
    arguments = address(X), X.itemsize, n, d, m, *map(address, arrays)
    run_with_scratch("float32_row_sums", "piiiippppppp", *arguments)
