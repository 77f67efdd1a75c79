"""The vector operations and row visits that the search is written in, as NumPy runs them.

`loops.py` has a twin of each function here, which takes its place when the search is compiled.
"""

from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri


def assign(target: np.ndarray, source: np.ndarray) -> None:
    target[:] = source


def subtract_scaled(target: np.ndarray, vector: np.ndarray, factor: float) -> None:
    target -= factor * vector


def subtract_squares(target: np.ndarray, vector: np.ndarray, factor: float) -> None:
    target -= factor * vector * vector


def subtract_pivots(
    target: np.ndarray, pivots: np.ndarray, weights: np.ndarray, count: int, column: int
) -> None:
    """Take from `target` one column of the sum of `weight * outer(pivot, pivot)`."""
    target -= (weights[:count] * pivots[:count, column]) @ pivots[:count]


def sum_of_squares(vector: np.ndarray) -> float:
    return vector @ vector


def pick(
    target: np.ndarray, role: np.ndarray, solved: np.ndarray, held: np.ndarray, less: float
) -> None:
    """Choose by role among 0, `held` and `solved`, then subtract `less` times `held`."""
    target[:] = np.where(role == 2, solved, held * role) - less * held


def wald_by_unit(
    target: np.ndarray, starts: np.ndarray, role: np.ndarray, coef: np.ndarray, variance: np.ndarray
) -> None:
    """Add up the Wald statistics of each unit's solved columns."""
    target[:] = np.add.reduceat(np.fmax(coef * coef / variance * (role == 2), 0), starts[:-1])


def sweep_at_once(
    matrix: np.ndarray, coef: np.ndarray, role: np.ndarray, most: float
) -> tuple[float, float]:
    """Sweep on all columns with a role, unless the trace of their inverse would pass `most`.

    Returns that trace, or inf with nothing changed; and the fall in the quadratic.
    """
    used = np.flatnonzero(role)
    rows = matrix[used]
    upper, failed = dpotrf(-rows[:, used])
    root = dtrtri(upper)[0] if len(used) and not failed else np.array([[np.inf]])
    trace = float(np.vdot(root, root))
    if not trace < most:
        return np.inf, 0.0
    half, slope = root.T @ rows, coef[used] @ root
    matrix += half.T @ half
    matrix[used] = -(root @ half)
    matrix[:, used] = matrix[used].T
    matrix[used[:, None], used] = root @ root.T
    coef += slope @ half
    coef[used] = -(root @ slope)
    return trace, slope @ slope


def weigh(rows: Any, slot: int, coef: np.ndarray) -> tuple[float, float]:
    """Move a slot to `coef`. Returns twice the loss without the negligible cells, and with."""
    return rows.weigh(slot, coef)


def differentiate(
    rows: Any, slot: int, role: np.ndarray, gradient: np.ndarray, matrix: np.ndarray
) -> None:
    """Write the gradient and minus the Hessian, at least for columns that have a role."""
    rows.differentiate(gradient, matrix)


def set_anchor(rows: Any, slot: int, step: np.ndarray) -> float:
    """Remember a slot's Newton step. Returns its excess, or inf if it leaves the range."""
    return rows.set_anchor(slot, step)


def certify(rows: Any, slot: int, step: np.ndarray) -> tuple[float, float]:
    """How much of the way from the anchor to a step is in range, and the excess there."""
    shares, excesses = rows.certify(slot, step[None])
    return shares[0], excesses[0]
