"""Fit a falling sequence of penalties, each from the last, and score them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from oddsmith.engine.progress import quietly, report_progress
from oddsmith.engine.solvers.penalised.problem import PenalisedProblem
from oddsmith.engine.solvers.penalised.solver import (
    FULL,
    PenalisedEstimate,
    PenalisedSolver,
)

N_STRENGTHS = 100
_SATURATED = 1e-3  # of the first loss; beyond it a fit only chases the last few rows
_HUGE = 1e100


@dataclass(frozen=True)
class StrengthGrid:
    ridges: np.ndarray
    lassos: np.ndarray
    tolerance: float
    patience: int | None = None  # stop once this many scores in a row are not the best


def lasso_strengths(solver: PenalisedSolver) -> np.ndarray:
    """From the weakest lasso that leaves only the intercept, as glmnet's do."""
    problem = solver.problem
    is_penalised = (problem.factors > 0) & (problem.scaling.inverse > 0)
    with quietly():
        solver.solve(0.0, _HUGE, 1e-12 if solver.planner.is_wide else FULL)
    slopes, factors = np.abs(solver.gradient[:, is_penalised]), problem.factors[is_penalised]
    if not slopes.any():
        return np.ones(1)
    ratio = 1e-4 if problem.source.n_rows > len(factors) else 1e-3
    # A column on a small scale enters late, so the path goes on until that one has had its turn.
    weakest = ratio * slopes.max() / factors.max()
    return np.geomspace((slopes / factors).max() * (1 + 1e-9), weakest, N_STRENGTHS)


def ridge_range(problem: PenalisedProblem) -> tuple[float, float]:
    """From a ridge that leaves next to no freedom to one that takes next to none."""
    variances = problem.factors[(problem.factors > 0) & (problem.scaling.inverse > 0)] ** -2.0
    if len(variances) == 0:
        return 1.0, 1.0
    curvature = 1.0 if problem.family.is_quadratic else 0.25
    # The row space of wide data has a direction that is only rounding.
    least = variances.min() if problem.rotation is None else np.median(variances)
    return 10 * curvature * variances.sum(), curvature * least * min(1e-4, 0.01 / problem.weight)


def follow(
    solver: PenalisedSolver,
    grid: StrengthGrid,
    score: Callable[[PenalisedEstimate], float],
    activity: str,
) -> Iterator[tuple[PenalisedEstimate, float]]:
    """End early once the fit is saturated, or the score is infinite or past the grid's patience."""
    best, since_best, loss_at_best, first_loss = np.inf, 0, np.inf, None
    for done, (ridge, lasso) in enumerate(zip(grid.ridges, grid.lassos, strict=True)):
        report_progress(activity, done / len(grid.ridges))
        with quietly():
            solver.look_ahead(grid.ridges[done:], grid.lassos[done:], grid.tolerance)
            estimate = solver.solve(float(ridge), float(lasso), grid.tolerance)
            found = score(estimate)
        if found == np.inf and done:
            return
        yield estimate, found
        since_best += 1
        if found < best:
            best, since_best, loss_at_best = found, 0, estimate.loss
        # While the fit has hardly changed, a worse score is noise.
        if since_best >= (grid.patience or np.inf) and estimate.loss < 0.99 * loss_at_best:
            return
        first_loss = estimate.loss if first_loss is None else first_loss
        if estimate.loss < _SATURATED * first_loss and _can_interpolate(solver.problem):
            return


def _can_interpolate(problem: PenalisedProblem) -> bool:
    return not problem.family.is_quadratic or problem.shape[1] >= 0.8 * problem.source.n_rows
