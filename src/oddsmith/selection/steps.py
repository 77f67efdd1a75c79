"""The vector operations and row visits that the search is written in, as NumPy runs them.

`loops.py` has a twin of each function here, which takes its place when the search is compiled.
"""

from typing import Any

import numpy as np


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
    target[:] = np.choose(role, (0.0, held, solved)) - less * held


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


def certify(
    rows: Any, slot: int, steps: np.ndarray, count: int, shares: np.ndarray, excesses: np.ndarray
) -> None:
    """For each step, write how much of the way from the anchor is in range, and the excess."""
    shares[:count], excesses[:count] = rows.certify(slot, steps[:count])
