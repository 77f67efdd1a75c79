"""Effective degrees of freedom: the trace of H (H + R)^-1, in the coefficients that are not zero.

R is the ridge's diagonal; under a lasso alone the trace is the rank of those columns. Where H is
too large to form, Hutchinson's estimate serves. For a vector z of random signs,

    z' R^1/2 (H + R)^-1 R^1/2 z

is on average the freedom that the ridge takes away, and conjugate gradients rise to it.
"""

import numpy as np

from oddsmith.engine.solvers.penalised.hessians import exact_hessian
from oddsmith.engine.solvers.penalised.mean_loss import hessian_diagonal, loss_and_gradient
from oddsmith.engine.solvers.penalised.planning import exact_cost
from oddsmith.engine.solvers.penalised.preconditioners import DenseBlock, Diagonal, Preconditioner
from oddsmith.engine.solvers.penalised.solver import PenalisedEstimate, PenalisedSolver
from oddsmith.engine.solvers.penalised.working_set import WorkingSet

_PROBED_FREEDOM = 4_000  # of all probes together; the relative error is the root of 2 over this
_MOST_PROBES = 8
_ACCURACY = 0.02
_MOST_STEPS = 300
_NUDGE = 1e-6  # of the loss: a step that changes it by so little gives the Hessian times that step


def degrees_of_freedom(
    solver: PenalisedSolver, estimate: PenalisedEstimate, budget: float
) -> tuple[float, bool]:
    """For the solver's last estimate: exact if that takes under `budget` seconds, or so.

    Also says whether it is exact.
    """
    problem, working = solver.problem, solver.working
    is_free = (estimate.coef != 0) | (problem.factors == 0) | (estimate.lasso == 0)
    is_free &= problem.scaling.inverse > 0
    ridge = np.broadcast_to(estimate.ridge * problem.factors**2, is_free.shape)
    # The Hessian is given a curvature for moving all intercepts together, which is no freedom.
    spare = int(problem.is_symmetric and problem.intercept)
    (columns,) = np.nonzero(is_free.any(axis=0))
    if len(columns) == 0:
        return 0.0, True
    if exact_cost(problem, len(columns)) <= budget:
        block = DenseBlock(exact_hessian(problem, estimate.coef, columns))
        block.set_ridge(ridge[:, columns].ravel())
        found = block.freedom(is_free[:, columns].ravel()) - spare
        return (max(found, 0.0) if estimate.ridge else float(round(found))), True
    if estimate.ridge == 0:
        redundant = is_free.all(axis=0).sum() if problem.is_symmetric else 0
        return float(is_free.sum() - redundant), False
    if isinstance(working, WorkingSet):
        columns, preconditioner = working.columns, working.preconditioner
    else:
        preconditioner = Diagonal(hessian_diagonal(problem, estimate.coef)[:, columns])
        preconditioner.set_ridge(ridge[:, columns].ravel())
    free = is_free[:, columns].ravel()
    if isinstance(preconditioner, DenseBlock):
        return max(preconditioner.freedom(free) - spare, 0.0), False

    rng, found_by_probes = np.random.default_rng(0), list[float]()
    parts = columns, preconditioner, ridge[:, columns].ravel() * free, free
    while sum(found_by_probes) < _PROBED_FREEDOM and len(found_by_probes) < _MOST_PROBES:
        found_by_probes.append(_probed(solver, *parts, rng, is_smooth=estimate.lasso == 0))
    return float(np.mean(found_by_probes)), False


def _probed(
    solver: PenalisedSolver,
    columns: np.ndarray,
    preconditioner: Preconditioner,
    ridge: np.ndarray,
    free: np.ndarray,
    rng: np.random.Generator,
    *,
    is_smooth: bool,
) -> float:
    problem, m = solver.problem, solver.problem.shape[0]
    at = slice(None) if len(columns) == problem.shape[1] else columns

    def centred(vector: np.ndarray) -> np.ndarray:
        """A ridge never moves all classes alike, so those directions need no probing."""
        by_class = vector.reshape(m, -1)
        return (by_class - by_class.mean(axis=0)).ravel() if is_smooth and m > 1 else vector

    def times(vector: np.ndarray, square_norm: float) -> np.ndarray:
        length = (_NUDGE * (solver.loss + solver.response_square) / square_norm) ** 0.5
        moved = solver.coef.copy()
        moved[:, at] += length * vector.reshape(m, -1)
        change = loss_and_gradient(problem, moved, solver.in_float32)[1] - solver.gradient
        return change[:, at].ravel() * (free / length) + ridge * vector

    probe = centred((2.0 * rng.integers(2, size=len(free), dtype=np.int8) - 1) * (ridge > 0))
    least = float(problem.intercept * problem.family.n_predictors)
    freedom, residual, direction = least + float(probe @ probe), probe * np.sqrt(ridge), 0 * probe
    sizes, square_norm, last_taken = [np.inf], 0.0, 0.0
    for _ in range(_MOST_STEPS):
        solved = centred(preconditioner.solve(residual[None], free)[0])
        sizes.append(float(residual @ solved))
        if not sizes[-1] > 0:
            break
        kept = sizes[-1] / sizes[-2]
        direction = solved + kept * direction
        square_norm = sizes[-1] + kept**2 * square_norm  # under the preconditioner
        product = times(direction, square_norm)
        length = sizes[-1] / (float(direction @ product) + 1e-300)
        residual -= length * product
        taken = length * sizes[-1]
        freedom -= taken
        # What is still to come is taken to fall off as the last two steps did. Steps are also
        # small while they deal with the largest eigenvalues, but the residual then is not.
        rest = taken**2 / (last_taken - taken) if taken < last_taken else np.inf
        if max(rest, taken / 2) < _ACCURACY * freedom and sizes[-1] < 0.03 * sizes[1]:
            return max(freedom - rest, least)
        last_taken = taken
    return max(freedom, least)
