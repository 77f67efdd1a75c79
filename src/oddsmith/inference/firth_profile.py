"""Points on the profile of Firth's loss, which may have several branches and several minima.

An interval holds every value at which some coefficients have a loss within the cut. So each bound
is followed outwards along one branch; then other starts are tried at that value, and if one of them
ends within the cut, its branch is followed in turn. A minimum that lies beyond counts too.
"""

import numpy as np

from oddsmith.engine.progress import quietly, report_progress
from oddsmith.engine.solvers.firth import FirthObjective, descend, minima_near, other_starts
from oddsmith.engine.solvers.subspace import Subspace
from oddsmith.errors import ConvergenceError
from oddsmith.inference.profile_steps import Goals

_TOLERANCE = 1e-4  # on the last step of a bound, in standard errors; that step is still taken
_MOST_STEPS = 100
_SCATTERED = 32  # starts for each bound: more take longer, and fewer miss more branches


def reach_firth_goals(space: Subspace, goals: Goals) -> tuple[np.ndarray, np.ndarray]:
    """As `reach_goals`."""
    firth, is_bound = space.objective, goals.sides != 0
    assert isinstance(firth, FirthObjective)
    outwards = goals.directions * np.where(is_bound, goals.sides, 1)[:, None]
    places = np.where(is_bound, np.abs(goals.places), goals.places)
    report_progress("Profiling the penalised likelihood")
    with quietly():
        minima = minima_near(space, 0 * outwards[:1])
        least, points = minima.losses[0], outwards * places[:, None]
        cuts = np.where(is_bound, least + places**2 / 2, np.nan)
        within = minima.points[minima.losses < np.nanmax(cuts)]
        inner = within[(outwards @ within.T).argmax(axis=1)]
        losses, active = cuts.copy(), np.flatnonzero(is_bound)
        tested = descend(space, points[~is_bound], outwards[~is_bound])
        points[~is_bound], losses[~is_bound] = tested.points, tested.losses
        points[active] += inner[active]
        most, doubtful = firth.affordable_starts // len(places), np.arange(len(places))
        while len(doubtful):
            points[active] = _follow(
                space, outwards[active], inner[active], points[active], least, cuts[active]
            )
            better, lower = _lowest_nearby(
                space, outwards[doubtful], points[doubtful], minima.points, most
            )
            is_lower = lower < losses[doubtful] - 1e-5
            doubtful = doubtful[is_lower]
            points[doubtful], active = better[is_lower], doubtful[is_bound[doubtful]]
            losses[doubtful] = np.where(is_bound[doubtful], cuts[doubtful], lower[is_lower])
            inner[active] = points[active]
    if not np.isfinite(losses).all():
        raise _failure()
    return np.vecdot(goals.directions, points), losses - least


def _follow(
    space: Subspace,
    outwards: np.ndarray,
    inner: np.ndarray,
    starts: np.ndarray,
    least: float,
    cuts: np.ndarray,
) -> np.ndarray:
    """Where the loss reaches the cut, beyond points that are within it.

    It is Newton's method on the root of the rise, which is nearly straight, kept to a bracket.
    """
    points, inner, active = starts.copy(), inner.copy(), np.arange(len(starts))
    outer = np.full(len(starts), np.inf)
    for _ in range(_MOST_STEPS):
        if len(active) == 0:
            return points
        held = outwards[active]
        found = descend(space, points[active], held)
        value, is_within = np.vecdot(held, found.points), found.losses < cuts[active]
        inner[active[is_within]], outer[active[~is_within]] = (
            found.points[is_within],
            value[~is_within],
        )
        near, far = np.vecdot(held, inner[active]), outer[active]
        root, reach = (
            np.sqrt(2 * np.maximum(at - least, 0)) for at in (found.losses, cuts[active])
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            wanted = value + (reach - root) * root / found.slopes
        longest = near + 1 + np.abs(near)
        is_sound = (found.slopes > 0) & (root > 0) & (near <= wanted) & (wanted <= far)
        wanted = np.minimum(np.where(is_sound, wanted, (near + far) / 2), longest)
        points[active] = np.where(
            is_sound[:, None],
            found.points + found.tangents * (wanted - value)[:, None],
            inner[active] + held * (wanted - near)[:, None],
        )
        active = active[np.abs(wanted - value) > np.where(is_sound, _TOLERANCE, _TOLERANCE**2)]
    raise _failure()


def _lowest_nearby(
    space: Subspace, held: np.ndarray, points: np.ndarray, minima: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each point, the best that other starts find with its value of `held @ u`.

    Starts are made about the point and the estimate, and then about the best other branch.
    """
    estimate, best = np.linalg.solve(space.axes, space.origin), points.copy()
    losses = np.full(len(points), np.inf)
    for is_first in (True, False):
        starts = []
        for direction, u, loss in zip(held, best, losses, strict=True):
            own = other_starts(space, u, direction, most if is_first or loss < np.inf else 0)
            if is_first and len(own):
                others = np.vstack([minima, _scattered(estimate, direction, u @ direction)])
                others += np.outer((u - others) @ direction, direction)
                own = np.vstack([own, others])[:most]
            starts.append(own)
        owners = np.repeat(np.arange(len(points)), list(map(len, starts)))
        found = descend(space, np.vstack(starts), held[owners])
        is_other = np.linalg.norm(found.points - points[owners], axis=1) > 0.05
        for at in np.flatnonzero(is_other):
            if found.losses[at] < losses[owners[at]]:
                best[owners[at]], losses[owners[at]] = found.points[at], found.losses[at]
    return best, losses


def _scattered(estimate: np.ndarray, direction: np.ndarray, value: float) -> np.ndarray:
    """Points about the multiple of the estimate that has this value, where branches are likely."""
    along = estimate @ direction
    growth = float(np.clip(value * along / (along**2 + 0.1), -1, 4))
    noise = np.random.default_rng(0).standard_normal((_SCATTERED, len(estimate)))
    spreads = np.linspace(0, 2.5, _SCATTERED) * max(1, (1 + growth) / 2)
    return growth * estimate + spreads[:, None] * noise


def _failure() -> ConvergenceError:
    return ConvergenceError(
        'The penalised likelihood could not be profiled. Use ci="wald", or fewer terms.'
    )
