"""Fit with a ridge or lasso penalty, choosing its strength if that was asked for."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from oddsmith.engine.solution import Solution
from oddsmith.engine.solvers.penalised.freedom import degrees_of_freedom
from oddsmith.engine.solvers.penalised.mean_loss import mean_losses
from oddsmith.engine.solvers.penalised.problem import PenalisedProblem, pose, takes_penalty
from oddsmith.engine.solvers.penalised.scaling import measure
from oddsmith.engine.solvers.penalised.solver import PenalisedSolver
from oddsmith.errors import OddsmithError
from oddsmith.model.census import Census
from oddsmith.model.penalty import Penalised, Penalty
from oddsmith.model.rows import Rows
from oddsmith.model.tuning import choose_strengths, recorded_path


def fit_penalised(rows: Rows, census: Census) -> tuple[Solution, Penalised]:
    """The solution's coefficients are against the baseline, and its loss has no penalty in it."""
    asked = rows.encoder.options.penalty
    assert asked is not None
    if not takes_penalty(rows.response.family):
        raise OddsmithError(
            "Ridge and lasso are for logistic and linear regression only. Leave them out."
        )
    has_all_levels = asked.standardize and bool(rows.encoder.schema.factors)
    problem, for_model = _posed(rows, asked, has_all_levels)
    solver, path = PenalisedSolver(problem), None
    if asked.criterion is None:
        ridge, lasso = float(asked.ridge), float(asked.lasso)
    else:
        ridge, lasso, walk = choose_strengths(solver, rows, census)
        moments = measure(rows.source) if has_all_levels else problem.moments
        path = recorded_path(walk, rows, for_model, moments.spreads)
    estimate = solver.finish(ridge, lasso, asked.tolerance)
    # A lasso's freedom is all but always its count of coefficients, so it is worth little time.
    budget = max(0.3 if ridge or has_all_levels else 0.005, 25 * solver.planner.pass_cost)
    budget /= 1 if ridge or has_all_levels or problem.is_dense else 6  # sparse Grams are slow
    freedom, is_exact = degrees_of_freedom(solver, estimate, budget)

    coef, baseline = for_model(estimate.coef), None
    if problem.is_symmetric:
        coef[:, : int(problem.intercept)] -= coef[:, : int(problem.intercept)].mean(axis=0)
        coef, baseline = coef[1:] - coef[0], coef[0]
    loss = float(mean_losses(problem, [estimate.coef])[0]) * problem.weight
    solution = Solution(coef, loss, None, np.zeros(0, int), np.zeros((0, coef.shape[1])))
    found = estimate.tolerance, estimate.steps, is_exact, baseline, path, has_all_levels
    return solution, Penalised(ridge, lasso, freedom, asked, *found)


def _posed(
    rows: Rows, asked: Penalty, has_all_levels: bool
) -> tuple[PenalisedProblem, Callable[[np.ndarray], np.ndarray]]:
    """The problem, and the map from its coefficients to those of the model's columns."""
    schema, source, level_sets = rows.encoder.schema, rows.source, []
    if has_all_levels:
        # Imported here, since its sparse solver is slow to load.
        from oddsmith.model.all_levels import LevelMap, with_all_levels

        all_levels = with_all_levels(schema)
        source = rows.table.source(replace(rows.encoder, schema=all_levels))
        level_sets = all_levels.level_sets
    problem = pose(
        source,
        rows.response.family,
        intercept=schema.formula.intercept,
        unit=None if asked.standardize else asked.unit,
        is_smooth=not asked.lasso,
        level_sets=level_sets,
    )
    if not has_all_levels:
        return problem, problem.for_caller
    to_own_levels = LevelMap(all_levels, schema)
    return problem, lambda coef: to_own_levels(problem.for_caller(coef))
