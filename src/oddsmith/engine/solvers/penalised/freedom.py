"""Effective degrees of freedom: the trace of `H @ inverse(H + ridge)` in the non-zero coefficients.

Under a lasso alone that is the rank of their columns.
"""

import numpy as np

from oddsmith.engine.solvers.penalised.hessians import exact_hessian
from oddsmith.engine.solvers.penalised.mean_loss import hessian_diagonal, loss_and_gradient
from oddsmith.engine.solvers.penalised.planning import exact_cost
from oddsmith.engine.solvers.penalised.preconditioners import DenseBlock, Diagonal, Preconditioner
from oddsmith.engine.solvers.penalised.solver import PenalisedEstimate, PenalisedSolver
from oddsmith.engine.solvers.penalised.working_set import WorkingSet

_PROBE_FREEDOM = 2_000  # each probe's error is about the root of twice the answer
_ACCURACY = 0.02
_NUDGE = 1e-2  # the length of step over which a difference of gradients is the Hessian times it
_MOST_STEPS = 300


def degrees_of_freedom(
    solver: PenalisedSolver, estimate: PenalisedEstimate, budget: float
) -> tuple[float, bool]:
    """For the solver's last estimate: exact if that takes under `budget` seconds, or so.

    Also says whether it is exact.
    """
    problem, working = solver.problem, solver.working
    is_free = (estimate.coef != 0) | (problem.factors == 0) | (estimate.lasso == 0)
    is_free &= problem.scaling.inverse > 0
    ridge = estimate.ridge * problem.factors**2
    # The Hessian is given a curvature for moving all intercepts together, which is no freedom.
    spare = int(problem.is_symmetric and problem.intercept)
    (columns,) = np.nonzero(is_free.any(axis=0))
    if len(columns) == 0:
        return 0.0, True
    if exact_cost(problem, len(columns)) <= budget:
        square = DenseBlock(exact_hessian(problem, estimate.coef, columns))
        square.set_ridge(np.tile(ridge[columns], len(is_free)))
        found = square.freedom(is_free[:, columns].ravel()) - spare
        return (max(found, 0.0) if estimate.ridge else float(round(found))), True
    if estimate.ridge == 0:
        redundant = is_free.all(axis=0).sum() if problem.is_symmetric else 0
        return float(is_free.sum() - redundant), False
    if not isinstance(working, WorkingSet):
        preconditioner = Diagonal(hessian_diagonal(problem, estimate.coef)[:, columns])
        preconditioner.set_ridge(np.tile(ridge[columns], len(is_free)))
        return _by_probing(solver, estimate, columns, preconditioner, is_free), False
    if isinstance(working.preconditioner, DenseBlock):
        return max(
            working.preconditioner.freedom(is_free[:, working.columns].ravel()) - spare, 0.0
        ), False
    return _by_probing(solver, estimate, working.columns, working.preconditioner, is_free), False


def _by_probing(
    solver: PenalisedSolver,
    estimate: PenalisedEstimate,
    columns: np.ndarray,
    preconditioner: Preconditioner,
    is_free: np.ndarray,
) -> float:
    """Hutchinson's estimate of what the ridge takes away, by conjugate gradients."""
    problem, m, free = solver.problem, len(is_free), is_free[:, columns].ravel()
    ridge = np.tile(estimate.ridge * problem.factors[columns] ** 2, m) * free
    is_centred = problem.is_symmetric and estimate.lasso == 0

    def centred(vectors: np.ndarray) -> np.ndarray:
        by_class = vectors.reshape(len(vectors), m, -1)
        return (by_class - is_centred * by_class.mean(axis=1, keepdims=True)).reshape(vectors.shape)

    def times(vectors: np.ndarray) -> np.ndarray:
        spread = np.zeros((len(vectors), *problem.shape))
        spread[..., columns] = vectors.reshape(len(vectors), m, -1)
        lengths = _NUDGE / (np.linalg.norm(vectors, axis=1)[:, None, None] + 1e-300)
        moved = [
            loss_and_gradient(problem, solver.coef + each, solver.in_float32)[1]
            for each in spread * lengths
        ]
        product = ((np.array(moved) - solver.gradient) / lengths)[..., columns]
        return product.reshape(vectors.shape) * free + ridge * vectors

    n_probes = 1 if free.sum() > _PROBE_FREEDOM else 8
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (n_probes, len(free)))
    probes = centred(signs * (ridge > 0))
    unpenalised = problem.intercept * problem.family.n_predictors
    freedom = float((probes**2).sum()) / n_probes + unpenalised
    residual, direction, last_size = probes * np.sqrt(ridge), np.zeros_like(probes), np.inf
    last_taken = 0.0
    for _ in range(_MOST_STEPS):
        solved = centred(preconditioner.solve(residual, free))
        size = (residual * solved).sum(axis=1, keepdims=True) + 1e-300
        direction = solved + direction * (size / last_size)
        product = times(direction)
        length = size / ((direction * product).sum(axis=1, keepdims=True) + 1e-300)
        residual, last_size = residual - length * product, size
        taken = float((length * size).mean())
        freedom -= taken
        # What is still to come is taken to fall off as the last two steps did.
        rest = taken**2 / (last_taken - taken) if taken < last_taken else np.inf
        if max(rest, taken / 2) < _ACCURACY * freedom:
            return max(freedom - rest, float(unpenalised))
        last_taken = taken
    return max(freedom, float(unpenalised))
