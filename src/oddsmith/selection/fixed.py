"""What the fixed columns of a subtree say about the rank of the models in it.

They are kept as a Cholesky factor that grows and shrinks with the search. It gives their true
rank when columns are aliased. For least squares it also scores the fixed columns alone, and with
any one column more: if none of those matters, the subtree can be charged for two more parameters.

This file runs both as it stands and compiled, so it keeps to the Python that numba knows.
"""

from typing import NamedTuple

import numpy as np

from oddsmith.selection.steps import assign, subtract_pivots, subtract_scaled, subtract_squares


class Fixed(NamedTuple):
    gram: np.ndarray  # of the columns, at unit diagonal
    nullity: int
    is_exact: bool
    rounding: float
    # By the number of fixed columns:
    pivots: np.ndarray
    pivot_weights: np.ndarray
    left: np.ndarray  # each column's squared residual on the fixed ones
    slope: np.ndarray  # the product of that residual with the response
    value: np.ndarray  # the response's own squared residual
    error: np.ndarray  # the rounding in these, at unit scale
    rank: np.ndarray
    surcharge: np.ndarray


def least_rank(fixed: Fixed, at: int) -> int:
    return max(fixed.rank[at], at - fixed.nullity)


def fix_column(fixed: Fixed, limits: np.ndarray, at: int, column: int) -> bool:
    """Put a column after the first `at` fixed ones. Returns whether it adds nothing to them."""
    after, left, error = at + 1, fixed.left[at, column], fixed.error[at]
    fixed.rank[after], fixed.surcharge[after] = fixed.rank[at], 0
    if fixed.nullity == 0 and not fixed.is_exact:
        return False
    assign(fixed.left[after], fixed.left[at])
    assign(fixed.slope[after], fixed.slope[at])
    fixed.value[after], fixed.error[after], fixed.pivot_weights[at] = fixed.value[at], error, 0.0
    adds_nothing = fixed.nullity > 0 and left < error < 1e-11
    if left > 100 * error:
        vector, weight = fixed.pivots[at], 1 / left
        assign(vector, fixed.gram[column])
        subtract_pivots(vector, fixed.pivots, fixed.pivot_weights, at, column)
        step = fixed.slope[at, column] * weight
        subtract_squares(fixed.left[after], vector, weight)
        subtract_scaled(fixed.slope[after], vector, step)
        fixed.value[after] -= fixed.slope[at, column] * step
        fixed.error[after] += fixed.rounding * weight
        fixed.pivot_weights[at] = weight
        fixed.rank[after] += 1
    elif not adds_nothing:
        fixed.error[after] = 1.0  # too close to call, so nothing more is concluded below here
    if fixed.is_exact and fixed.error[after] < 1e-4:
        fixed.surcharge[after] = _surcharge(fixed, limits, after)
    return adds_nothing


def _surcharge(fixed: Fixed, limits: np.ndarray, at: int) -> int:
    rank, error = fixed.rank[at], fixed.error[at]
    value = fixed.value[at] - error * fixed.value[0]
    if not value > limits[rank]:
        return 0
    room, noise = value - limits[rank + 1], error**2 * fixed.value[0]
    matters = 0
    for column in range(fixed.left.shape[1]):
        left = max(fixed.left[at, column] - error, 0.0)
        matters += fixed.slope[at, column] ** 2 > room * left + noise
    return 1 if matters > 0 or not room > 0 else 2
