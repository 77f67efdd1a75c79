"""The cone of directions u with `A u >= 0`, for a matrix A that is too tall to hold.

Both questions that separation asks of it reduce to non-negative least squares, which is solved
on a working set of rows; rows that the answer violates are added in rounds. Unlike a linear
program's, the widest direction is unique, so it cannot depend on the order of the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

# Given u and a level, returns some of the rows a with the lowest a . u below that level.
Violators = Callable[[np.ndarray, float], np.ndarray]

_MOST_ROUNDS = 200


@dataclass(frozen=True)
class Widest:
    direction: np.ndarray | None  # the shortest u with A u >= 1, if there is one
    binding: np.ndarray  # the rows that hold it there; or those that no direction can make positive
    working: np.ndarray


def _nearest_in_cone(rows: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The weights of the non-negative combination of rows that is nearest to the target."""
    from scipy.optimize import nnls

    lengths = np.linalg.norm(rows, axis=1)
    return nnls(rows.T / lengths, target, maxiter=30 * sum(rows.shape))[0] / lengths


def widest_direction(working: np.ndarray, violators: Violators) -> Widest:
    """Solve the least-distance problem of Lawson and Hanson, starting from some rows."""
    for _ in range(_MOST_ROUNDS):
        level = np.median(np.linalg.norm(working, axis=1))
        extended = np.column_stack([working, np.full(len(working), level)])
        weights = _nearest_in_cone(extended, np.eye(extended.shape[1])[-1])
        shares = weights * np.linalg.norm(working, axis=1)
        binding = working[shares > 0]
        # The residual gives u as well, but loses its digits when the margin is narrow.
        direction = np.linalg.lstsq(binding, np.ones(len(binding)), rcond=1e-11)[0]
        if (working @ direction).min() < 0.9:
            return Widest(None, working[shares > 1e-9 * shares.max()], working)
        violated = violators(direction, min((working @ direction).min(), 1) - 1e-6)
        if len(violated) == 0:
            return Widest(direction, binding, working)
        closest = np.argsort(working @ direction)[: 3 * working.shape[1] + 200]
        working = np.vstack([working[closest], violated])
    return Widest(None, working[:0], working)


def follows_from_binding(binding: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """A quick sufficient test, for many targets t, that `t . u >= 0` on the whole cone."""
    weights = np.linalg.lstsq(binding.T, targets.T)[0]
    is_exact = np.linalg.norm(weights.T @ binding - targets, axis=1) < 1e-8
    return is_exact & (weights.min(axis=0) > -1e-9 * np.abs(weights).max(axis=0))


def never_negative(target: np.ndarray, working: np.ndarray, violators: Violators) -> bool:
    """Whether `target . u >= 0` on the whole cone: by Farkas, whether the rows add up to it."""
    for _ in range(_MOST_ROUNDS):
        against = _nearest_in_cone(working, target) @ working - target
        length = np.linalg.norm(against)
        if length < 1e-8:
            return True
        violated = violators(against / length, min((working @ against).min() / length, 0) - 1e-10)
        if len(violated) == 0:
            break
        working = np.vstack([working, violated])
    return False
