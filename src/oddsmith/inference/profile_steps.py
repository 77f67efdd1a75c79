"""Many points on profile likelihoods at once, by Venzon and Moolgavkar's Newton iteration.

It seeks the least loss and the bound together, so a bound costs about as much as one fit.
"""

from dataclasses import dataclass

import numpy as np

from oddsmith.engine.data.arrays import to_host
from oddsmith.engine.objective import Likelihood
from oddsmith.engine.progress import report_progress
from oddsmith.engine.solvers.subspace import Subspace

_TOLERANCE = 1e-6  # on the last step, in standard errors
_BATCH_NUMBERS = 4_000_000  # in the Hessians of the points that are evaluated together


@dataclass(frozen=True)
class Goals:
    """Points u of least loss for their value of `direction @ u`.

    Where `side` is 0, that value is `place`. Elsewhere it is sought on that side of zero, so that
    the loss has risen by `place ** 2 / 2`. A unit of u is a standard error.
    """

    directions: np.ndarray  # (count, r), of unit length
    places: np.ndarray
    sides: np.ndarray


def reach_goals(space: Subspace, goals: Goals) -> tuple[np.ndarray, np.ndarray]:
    """Return the value and the rise in loss of each goal; NaN where the iteration fails."""
    found = np.full((2, len(goals.places)), np.nan)
    batch = max(1, _BATCH_NUMBERS // len(space.origin) ** 2)
    # On many rows the Hessian is dear and hardly changes, so that of the estimate is tried first.
    for has_hessians in (False, True) if space.hessian_cost else (True,):
        left = np.flatnonzero(np.isnan(found[0]))
        for start in range(0, len(left), batch):
            at = left[start : start + batch]
            some = Goals(goals.directions[at], goals.places[at], goals.sides[at])
            found[:, at] = _iterate(space, some, has_hessians, start / len(left))
    return found[0], found[1]


def _iterate(space: Subspace, goals: Goals, has_hessians: bool, done: float) -> np.ndarray:
    found, active = np.full((2, len(goals.places)), np.nan), np.arange(len(goals.places))
    u = goals.directions * goals.places[:, None]
    least = space(np.zeros(u.shape[1]), 0.0).loss
    for _ in range(12):
        report_progress("Profiling the likelihood", done)
        direction, place, side = goals.directions[active], goals.places[active], goals.sides[active]
        loss, gradient, hessians = _evaluate(space, u, has_hessians)
        descent, along = _solve(hessians, gradient, direction)
        floor = loss - least - np.vecdot(gradient, descent) / 2
        give = np.vecdot(direction, along)
        to_place = (place - np.vecdot(direction, u - descent)) / give
        to_rise = side * np.sqrt(np.maximum(place**2 - 2 * floor, 0) / give)
        pull = np.where(side == 0, to_place, to_rise)
        step = pull[:, None] * along - descent
        u, size = u + step, np.linalg.norm(step, axis=1)
        is_done = (size < _TOLERANCE) & np.isfinite(loss)
        reached = np.stack([np.vecdot(direction, u), floor + pull**2 * give / 2])
        found[:, active[is_done]] = reached[:, is_done]
        goes_on = ~is_done & (size < 1e6) & np.isfinite(loss)
        u, active = u[goes_on], active[goes_on]
        if len(active) == 0:
            break
    return found


def _solve(
    hessians: np.ndarray | None, first: np.ndarray, second: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    if hessians is None:
        return first, second
    # The ridge leaves the answer alone, and spares the batch when one Hessian has vanished.
    ridge = 1e-12 * (1 + np.trace(hessians, axis1=1, axis2=2))
    damped = hessians + ridge[:, None, None] * np.eye(first.shape[1])
    solved = np.linalg.solve(damped, np.stack([first, second], axis=2))
    return solved[..., 0], solved[..., 1]


def _evaluate(
    space: Subspace, points: np.ndarray, has_hessians: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The loss, gradient and Hessian at each point, in one pass."""
    likelihood, axes, count = space.objective, space.axes, len(points)
    assert isinstance(likelihood, Likelihood)
    coef = (space.origin + points @ axes.T).reshape(count, *likelihood.shape)
    sums = likelihood.sums(coef, 2 if has_hessians else 1)
    losses, gradients = to_host(sums.loss), to_host(sums.gradient).reshape(count, -1) @ axes
    if not has_hessians:
        return losses, gradients, None
    hessians = np.stack([likelihood.family.hessian(grams) for grams in to_host(sums.grams)])
    return losses, gradients, axes.T @ hessians @ axes
