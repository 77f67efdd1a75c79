"""Products that sum over the rows of a dense block, arranged for BLAS and the cache."""

import threading

import numpy as np

from oddsmith.engine.data.arrays import Array, is_on_device

_TILE_NUMBERS = 100_000  # a weighted copy of some rows stays in the second-level cache
_PRODUCT_NUMBERS = 160_000  # the same, for products of weights and columns
_GROUP = 8
_GIL_FREE_RESULT = 500

_per_thread = threading.local()


def sum_over_rows(left: Array, right: Array) -> Array:
    """`left @ right`. NumPy's `@` keeps the GIL if its result is small, however long the sum."""
    if not isinstance(right, np.ndarray) or len(right) < 2 * _GIL_FREE_RESULT:
        return left @ right
    if right.flags.forc and left.flags.forc:
        return np.dot(left, right)
    # `dot` would copy a strided block. Summing it in pieces makes the result large enough.
    count = _GIL_FREE_RESULT // max(1, len(left) * right.shape[1]) + 1
    length = len(right) // count
    end = count * length
    pieces = left[:, :end].reshape(len(left), count, length).swapaxes(0, 1)
    sums = pieces @ right[:end].reshape(count, length, right.shape[1])
    return sums.sum(axis=0) + left[:, end:] @ right[end:]


def plain_gram(X: Array) -> Array:
    return sum_over_rows(X.T, X) if X.shape[1] ** 2 <= _GIL_FREE_RESULT else X.T @ X


def weighted_gram(X: Array, weights: Array) -> Array:
    """`X.T @ diag(weights) @ X`, for weights that are not negative."""
    (n, p), roots = X.shape, (weights**0.5)[:, None]
    step = _TILE_NUMBERS // max(p, 1)
    if is_on_device(X) or step < 2 * p or n * p < _TILE_NUMBERS / 8:
        return plain_gram(X * roots)
    total = np.zeros((p, p))
    for start in range(0, n, step):
        rows = slice(start, start + step)
        total += plain_gram(np.multiply(X[rows], roots[rows], out=_scratch_like(X[rows])))
    return total


def _scratch_like(tile: np.ndarray) -> np.ndarray:
    """Dask's workers return freed memory to the system, so a new array would fault in each page."""
    if not hasattr(_per_thread, "scratch"):
        _per_thread.scratch = np.empty(_TILE_NUMBERS)
    is_by_column = tile.strides[0] < tile.strides[1]
    return _per_thread.scratch[: tile.size].reshape(tile.shape, order="F" if is_by_column else "C")


def weighted_grams(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`X.T @ diag(w) @ X` for each row `w` of `weights`, of shape (q, p, p).

    BLAS is slow on one narrow matrix at a time, so all the weights go into each product.
    """
    (n, p), q = X.shape, len(weights)
    # Of the three factors in each sum, multiply out the two that make the smaller array.
    add_tile, width = (_by_column_pairs, p) if p < 1.5 * q else (_by_weighted_columns, q * _GROUP)
    upper, step = np.zeros((p, p, q)), max(512, _PRODUCT_NUMBERS // width)
    for start in range(0, n, step):
        rows = slice(start, start + step)
        add_tile(upper, np.ascontiguousarray(X[rows].T), np.ascontiguousarray(weights[:, rows]))
    below, above = np.tril_indices(p, -1)
    upper[below, above] = upper[above, below]
    return upper.transpose(2, 0, 1)


def _by_column_pairs(upper: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> None:
    for j, column in enumerate(columns):
        upper[j, j:] += (columns[j:] * column) @ weights.T


def _by_weighted_columns(upper: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> None:
    q, n = weights.shape
    for j in range(0, len(columns), _GROUP):
        group = columns[j : j + _GROUP]
        products = (group[:, None] * weights).reshape(-1, n) @ columns[j:].T
        upper[j : j + _GROUP, j:] += products.reshape(len(group), q, -1).swapaxes(1, 2)
