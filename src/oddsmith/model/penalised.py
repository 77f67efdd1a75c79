"""Fit with a ridge or lasso penalty, choosing its strength if that was asked for."""

import numpy as np

from oddsmith.engine.solution import Solution
from oddsmith.engine.solvers.penalised.freedom import degrees_of_freedom
from oddsmith.engine.solvers.penalised.mean_loss import mean_losses
from oddsmith.engine.solvers.penalised.planning import pass_cost
from oddsmith.engine.solvers.penalised.problem import PenalisedProblem, pose, takes_penalty
from oddsmith.engine.solvers.penalised.solver import PenalisedSolver, final_tolerance
from oddsmith.errors import OddsmithError
from oddsmith.model.census import Census
from oddsmith.model.penalty import Penalised
from oddsmith.model.rows import Rows
from oddsmith.model.tuning import choose_strengths


def fit_penalised(rows: Rows, census: Census) -> tuple[Solution, Penalised]:
    """The solution's coefficients are against the baseline, and its loss has no penalty in it."""
    asked = rows.encoder.options.penalty
    assert asked is not None
    if not takes_penalty(rows.response.family):
        raise OddsmithError(
            "Ridge and lasso are for logistic and linear regression only. Leave them out."
        )
    problem = _posed(rows)
    solver, path = PenalisedSolver(problem), None
    if asked.criterion is None:
        ridge, lasso = float(asked.ridge), float(asked.lasso)
    else:
        ridge, lasso, path = choose_strengths(solver, rows, census)
    tolerance = final_tolerance(problem)
    if asked.tolerance is not None:
        tolerance = tolerance._replace(wide=min(tolerance.wide, asked.tolerance))
    estimate = solver.solve(ridge, lasso, tolerance)
    freedom, is_exact = degrees_of_freedom(solver, estimate, max(0.3, 25 * pass_cost(problem)))

    coef, baseline = problem.for_caller(estimate.coef), None
    if problem.is_symmetric:
        coef[:, : int(problem.intercept)] -= coef[:, : int(problem.intercept)].mean(axis=0)
        coef, baseline = coef[1:] - coef[0], coef[0]
    loss = float(mean_losses(problem, [estimate.coef])[0]) * problem.weight
    solution = Solution(coef, loss, None, np.zeros(0, int), np.zeros((0, coef.shape[1])))
    return solution, Penalised(
        ridge, lasso, freedom, asked, estimate.tolerance, estimate.steps, is_exact, baseline, path
    )


def _posed(rows: Rows) -> PenalisedProblem:
    encoder, asked = rows.encoder, rows.encoder.options.penalty
    assert asked is not None
    return pose(
        rows.source,
        rows.response.family,
        intercept=encoder.schema.formula.intercept,
        unit=None if asked.standardize else asked.unit,
        is_smooth=not asked.lasso,
    )
