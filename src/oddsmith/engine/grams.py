"""Many weighted Gram matrices of the same columns, as the Hessian of a softmax needs.

BLAS is slow on one narrow matrix at a time, so all the weights go into each product.
"""

import numpy as np

_TILE_NUMBERS = 160_000  # the factor that is formed stays in the second-level cache
_GROUP = 8


def weighted_grams(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`X.T @ diag(w) @ X` for each row `w` of `weights`, of shape (q, p, p)."""
    (n, p), q = X.shape, len(weights)
    # Of the three factors in each sum, multiply out the two that make the smaller array.
    add_tile, width = (_by_column_pairs, p) if p < 1.5 * q else (_by_weighted_columns, q * _GROUP)
    upper, step = np.zeros((p, p, q)), max(512, _TILE_NUMBERS // width)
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
