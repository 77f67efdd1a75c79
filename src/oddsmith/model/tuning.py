"""Choose the strength of a penalty by AIC, BIC, cross-validation or one validation split."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import inf, log, log10
from typing import Literal

import numpy as np

from oddsmith.engine.solvers.penalised.freedom import degrees_of_freedom
from oddsmith.engine.solvers.penalised.mean_loss import mean_losses
from oddsmith.engine.solvers.penalised.path import (
    N_STRENGTHS,
    StrengthGrid,
    follow,
    lasso_strengths,
    ridge_range,
)
from oddsmith.engine.solvers.penalised.problem import PenalisedProblem
from oddsmith.engine.solvers.penalised.solver import PenalisedEstimate, PenalisedSolver
from oddsmith.engine.solvers.penalised.splits import deal
from oddsmith.errors import OddsmithError
from oddsmith.model.census import Census
from oddsmith.model.penalty import Criterion, Path, Penalty
from oddsmith.model.rows import Rows

_SHOWN_COLUMNS = 30
_VALIDATION_FOLDS = 6


@dataclass(frozen=True)
class PathFits:
    """A path as it is found, with the coefficients in the problem's coordinates."""

    grid: StrengthGrid
    coefs: list[np.ndarray]
    freedoms: np.ndarray
    scores: np.ndarray
    errors: np.ndarray | None = None


def choose_strengths(
    solver: PenalisedSolver, rows: Rows, census: Census
) -> tuple[float, float, PathFits]:
    """Return the best ridge and lasso, and leave the solver near their estimate."""
    options, problem = rows.encoder.options, solver.problem
    asked = options.penalty
    assert asked is not None and asked.criterion is not None
    criterion, are_repeats = asked.criterion, options.weight_kind == "frequency"
    best: tuple[PathFits, PenalisedSolver] | None = None
    for grid in _grids(solver, asked):
        walker = solver if best is None else PenalisedSolver(problem)
        if criterion == "validation":
            walk, walker = _validated(grid, *next(_splits(problem, _VALIDATION_FOLDS, are_repeats)))
        elif criterion == "cv":
            n_folds = 5 if census.n > 20_000 else 10
            walk = _cross_validated(walker, grid, _splits(problem, n_folds, are_repeats))
        else:
            walk = _walk(walker, grid, _information(criterion, problem, rows, census), True)
        if best is None or walk.scores.min() < best[0].scores.min():
            best = walk, walker
    assert best is not None
    walk, walker = best
    chosen = int(np.argmin(walk.scores))
    solver.continue_from(walker, walk.coefs[chosen].astype(float))
    return float(walk.grid.ridges[chosen]), float(walk.grid.lassos[chosen]), walk


def _grids(solver: PenalisedSolver, asked: Penalty) -> list[StrengthGrid]:
    """One grid; or, if both strengths are to be chosen, a lasso grid for each of a few ridges."""
    is_quick = asked.criterion == "validation"
    planner = solver.planner
    is_dear = is_quick or planner.is_wide
    # A fit ends with one more step than is checked, which takes most of what these leave.
    tolerance = 1e-6 if planner.is_large else 1e-9
    if is_dear or (planner.hessian_cost > 10 * planner.pass_cost + 0.002 and not asked.lasso):
        is_dear, tolerance = True, 1e-5
    if is_quick:
        tolerance = 1e-3 if planner.is_wide and planner.is_large else 1e-4
    strongest, weakest = ridge_range(solver.problem)
    if isinstance(asked.lasso, str):
        lassos = lasso_strengths(solver)[:: 4 if is_dear else 1]
        typical = strongest / (10 * solver.problem.shape[1])
        ridges = (
            typical * np.array([0, 1e-3, 1e-2, 0.1, 1, 10])
            if isinstance(asked.ridge, str)
            else [asked.ridge]
        )
        pairs = [(np.full(len(lassos), ridge), lassos) for ridge in ridges]
    else:
        strongest /= 100 if is_quick else 1
        per_decade = 2 if is_quick else 3 if is_dear else 8
        count = min(N_STRENGTHS, 1 + int(per_decade * max(log10(strongest / weakest), 0)))
        pairs = [(np.geomspace(strongest, weakest, count), np.full(count, asked.lasso))]
    patience = (1 if solver.planner.is_large else 3) if is_quick else 3 if is_dear else None
    return [StrengthGrid(*pair, tolerance, patience) for pair in pairs]


def _information(
    criterion: Criterion, problem: PenalisedProblem, rows: Rows, census: Census
) -> Callable[[PenalisedEstimate, float], float]:
    family, n = problem.family, census.n
    if reason := rows.encoder.options.why_no_criteria:
        raise OddsmithError(f'{criterion.upper()} is not valid here: {reason}. Use "cv" instead.')
    price = 2 if criterion == "aic" else log(n)
    # A linear model that can pass through every row has a likelihood without bound.
    can_interpolate = family.n_dispersions and problem.shape[1] >= census.n_rows - 1
    most = census.n_rows / 2 if can_interpolate else inf

    def score(estimate: PenalisedEstimate, freedom: float) -> float:
        loglik = family.loglik(estimate.loss * problem.weight, n, census.log_weight_sum)
        return price * (freedom + family.n_dispersions) - 2 * loglik if freedom <= most else inf

    return score


def _walk(
    solver: PenalisedSolver,
    grid: StrengthGrid,
    score: Callable[[PenalisedEstimate, float], float],
    needs_freedom: bool,
) -> PathFits:
    freedoms = []

    def scored(estimate: PenalisedEstimate) -> float:
        is_skipped = bool(grid.patience and estimate.ridge) and solver.planner.hessian_cost > 0.002
        is_skipped = is_skipped and not needs_freedom
        freedoms.append(np.nan if is_skipped else degrees_of_freedom(solver, estimate, 0.005)[0])
        return score(estimate, freedoms[-1])

    coefs, scores = [], []
    for estimate, found in follow(solver, grid, scored, "Choosing the penalty"):
        coefs.append(estimate.coef.astype(np.float32 if solver.planner.is_wide else float))
        scores.append(found)
    return PathFits(grid, coefs, np.array(freedoms[: len(scores)]), np.array(scores))


def _splits(
    problem: PenalisedProblem, n_folds: int, are_repeats: bool
) -> Iterator[tuple[PenalisedProblem, PenalisedProblem]]:
    """The training and the held-out rows of each fold that has any."""
    folds = deal(problem, n_folds, are_repeats)
    if folds.totals.max() < 2:
        raise OddsmithError(
            "There are too few rows to hold any out. Give the penalty's strength as a number."
        )
    splits = (folds.split(problem, fold) for fold in range(n_folds))
    return (split for split in splits if split[1].weight > 0)


def _validated(
    grid: StrengthGrid, training: PenalisedProblem, held_out: PenalisedProblem
) -> tuple[PathFits, PenalisedSolver]:
    solver = PenalisedSolver(training)
    return _walk(solver, grid, lambda fit, _: mean_losses(held_out, [fit.coef])[0], False), solver


def _cross_validated(
    solver: PenalisedSolver,
    grid: StrengthGrid,
    splits: Iterator[tuple[PenalisedProblem, PenalisedProblem]],
) -> PathFits:
    curves, weights = list[np.ndarray](), list[float]()
    if grid.patience:
        # The folds go in step, so that their mean loss can say when to stop.
        folds = [(PenalisedSolver(training), held_out) for training, held_out in splits]
        weights, by_strength = [held_out.weight for _, held_out in folds], []

        def score(fit: PenalisedEstimate, freedom: float) -> float:
            strengths = fit.ridge, fit.lasso, grid.tolerance
            losses = [mean_losses(rows, [own.solve(*strengths).coef])[0] for own, rows in folds]
            by_strength.append(losses)
            return float(np.average(losses, weights=weights))

        walk = _walk(solver, grid, score, False)
        curves = list(np.transpose(by_strength))
    else:
        # A fold's whole path is scored in one pass over its rows.
        for training, held_out in splits:
            activity = f"Cross-validating the penalty: fold {len(curves) + 1}"
            fits = follow(PenalisedSolver(training), grid, lambda fit: 0.0, activity)
            curves.append(mean_losses(held_out, [fit.coef for fit, _ in fits]))
            weights.append(held_out.weight)
            grid = replace(
                grid, ridges=grid.ridges[: len(curves[-1])], lassos=grid.lassos[: len(curves[-1])]
            )
        walk = _walk(solver, grid, lambda fit, freedom: 0.0, False)
    losses = np.array([curve[: len(walk.coefs)] for curve in curves])
    scores = np.average(losses, axis=0, weights=weights)
    variances = np.average((losses - scores) ** 2, axis=0, weights=weights)
    return replace(walk, scores=scores, errors=np.sqrt(variances / max(len(curves) - 1, 1)))


def recorded_path(
    walk: PathFits, rows: Rows, for_model: Callable[[np.ndarray], np.ndarray], spreads: np.ndarray
) -> Path:
    """`for_model` gives the coefficients of the model's columns, which have these spreads."""
    asked, response = rows.encoder.options.penalty, rows.response
    assert asked is not None and asked.criterion is not None
    criterion, chosen = asked.criterion, int(np.argmin(walk.scores))

    def against_baseline(coef: np.ndarray) -> np.ndarray:
        return for_model(coef[1:] - coef[0] if len(coef) > 1 else coef)

    # Columns that matter at the chosen strength come first, then those that do at the weakest.
    first = int(rows.encoder.schema.formula.intercept)
    sizes = [np.abs(against_baseline(walk.coefs[at])).max(axis=0) * spreads for at in (-1, chosen)]
    columns = np.sort(np.lexsort(np.array(sizes)[:, first:])[-_SHOWN_COLUMNS:]) + first
    name, scale = criterion.upper(), 1.0
    if criterion in ("cv", "validation"):
        name, scale = f"Held-out {response.held_out_score[0]}", response.held_out_score[1]
    varied: Literal["ridge", "lasso"] = "lasso" if isinstance(asked.lasso, str) else "ridge"
    return Path(
        varied,
        criterion,
        name,
        (walk.grid.lassos if varied == "lasso" else walk.grid.ridges)[: len(walk.coefs)],
        scale * walk.scores,
        None if walk.errors is None else scale * walk.errors,
        walk.freedoms,
        columns,
        np.array([against_baseline(coef)[:, columns] for coef in walk.coefs]),
        spreads[columns],
        chosen,
    )
