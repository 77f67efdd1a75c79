"""The least loss of a logistic model when some combinations of its coefficients are held fixed."""

import numpy as np

from oddsmith.engine.progress import quietly
from oddsmith.engine.solvers.firth import FirthObjective, minima_near
from oddsmith.engine.solvers.newton import minimise
from oddsmith.engine.solvers.subspace import Subspace
from oddsmith.errors import ConvergenceError

_STALL = 1e-10  # under separation the least loss is only approached; this close will do
_UNFINISHED = 1e-5  # a further step that promises this much shows that the search failed
_FAILURE = (
    "A fit with some coefficients held fixed did not converge: the classes are nearly separated. "
    "Use Wald intervals and tests, or fewer terms."
)


def least_loss(space: Subspace) -> float:
    """The minimum; or, under separation, the limit."""
    start = np.zeros(space.axes.shape[1])
    if len(start) == 0:
        return space(start, 0.0).loss
    with quietly():
        if isinstance(space.objective, FirthObjective):
            return _least_of_firth(space, space.objective)
        found = minimise(space, start, stall=_STALL)
    if not found.converged:
        gradient = space(found.coef, 0.0).gradient
        if not gradient @ found.factor.solve(gradient) < _UNFINISHED:
            raise ConvergenceError(_FAILURE)
    return found.loss


def _least_of_firth(space: Subspace, firth: FirthObjective) -> float:
    """Far from the estimate Firth's objective may have several minima, so starts vary."""
    nearest = np.zeros(space.axes.shape[1])
    smallest = np.linalg.lstsq(space.axes, -space.origin)[0]
    plain = Subspace(firth.likelihood, space.origin, space.axes)
    likeliest = minimise(plain, nearest, stall=1.0, tolerance=1e-2).coef
    starts = [likeliest] if plain.hessian_cost else [likeliest, nearest, smallest]
    losses = minima_near(space, np.array(starts)).losses
    if len(losses) == 0:
        raise ConvergenceError(_FAILURE)
    return float(losses[0])
