"""Fit with a ridge or lasso penalty, choosing its strength if that was asked for."""

import numpy as np

from oddsmith.engine.penalised.freedom import degrees_of_freedom
from oddsmith.engine.penalised.loss import total_loss
from oddsmith.engine.penalised.problem import Problem, pose
from oddsmith.engine.penalised.solver import LOOSE, Solver
from oddsmith.engine.solution import Solution
from oddsmith.model.census import Census
from oddsmith.model.model import family_of
from oddsmith.model.penalty import Penalised
from oddsmith.model.rows import Rows
from oddsmith.model.tuning import choose_strengths


def fit_penalised(rows: Rows, census: Census) -> tuple[Solution, Penalised]:
    """The solution's coefficients are against the baseline, and its loss has no penalty in it."""
    asked = rows.encoder.options.penalty
    assert asked is not None
    problem = pose_rows(rows)
    solver, path = Solver(problem), None
    if asked.criterion is None:
        ridge, lasso = float(asked.ridge), float(asked.lasso)
    else:
        ridge, lasso, path = choose_strengths(solver, rows, census)
    estimate = solver.solve(ridge, lasso, loose=min(LOOSE, asked.tolerance or LOOSE))
    freedom, is_exact = degrees_of_freedom(solver, estimate, max(0.3, 25 * solver.pass_cost))

    coef, baseline = problem.for_caller(estimate.coef), None
    if problem.is_symmetric:
        coef[:, : int(problem.intercept)] -= coef[:, : int(problem.intercept)].mean(axis=0)
        coef, baseline = coef[1:] - coef[0], coef[0]
    loss = total_loss(problem.source, problem.family, problem.for_rows(estimate.coef))
    solution = Solution(coef, loss, None, np.zeros(0, int), np.zeros((0, coef.shape[1])))
    return solution, Penalised(
        ridge, lasso, freedom, asked, estimate.tolerance, estimate.steps, is_exact, baseline, path
    )


def pose_rows(rows: Rows) -> Problem:
    encoder, asked = rows.encoder, rows.encoder.options.penalty
    assert asked is not None
    return pose(
        rows.source,
        family_of(encoder.classes),
        intercept=encoder.schema.formula.intercept,
        unit=None if asked.standardize else asked.unit,
        is_smooth=not asked.lasso,
    )
