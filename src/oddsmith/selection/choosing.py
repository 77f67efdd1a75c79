"""From a fitted model and a request to the chosen model."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral, Real

import numpy as np

from oddsmith.design.expressions import columns_in
from oddsmith.design.formula import Formula, term_label
from oddsmith.design.tables import Table
from oddsmith.engine.data.threads import available_cores, steady_arithmetic
from oddsmith.errors import OddsmithError
from oddsmith.model.census import take_census
from oddsmith.model.fitting import fit_table
from oddsmith.model.model import Model
from oddsmith.model.options import require_choice
from oddsmith.model.rows import Rows
from oddsmith.model.selected import METHODS, Contender, Request, Selected
from oddsmith.selection.criteria import akaike_weights, checked_criterion, differences
from oddsmith.selection.exact import search_exactly
from oddsmith.selection.finite import best_finite
from oddsmith.selection.outcome import Outcome
from oddsmith.selection.problem import Problem, Score
from oddsmith.selection.scope import Scope
from oddsmith.selection.stepwise import search_stepwise

_MOST_COEFFICIENTS = 3_000
_MOST_TOP = 10_000


@dataclass(frozen=True)
class Choice:
    model: Model  # the winner
    rows: Rows
    formulas: list[Formula]  # of the contenders
    finite_formula: Formula | None


def checked_request(
    criterion: str, method: str, top: int, keep: str | Iterable[str], time_limit: float | None
) -> Request:
    require_choice("method", method, tuple(METHODS))
    if not isinstance(top, Integral) or not 1 <= top <= _MOST_TOP:
        raise OddsmithError(f"top is {top!r}, but it must be a whole number, 1 to {_MOST_TOP:,}.")
    seconds = np.inf if time_limit is None else time_limit
    if not isinstance(seconds, Real) or not seconds >= 0:
        raise OddsmithError(f"time_limit is {time_limit!r}. Give seconds, or None for no limit.")
    names = tuple(keep) if isinstance(keep, Iterable) and not isinstance(keep, str) else (keep,)
    if not all(isinstance(name, str) for name in names):
        raise OddsmithError(f'keep is {keep!r}. Name the terms, as in keep=["age", "sex"].')
    return Request(checked_criterion(criterion), method, int(top), names, float(seconds))


def problem_of(model: Model, rows: Rows, scope: Scope, request: Request) -> Problem:
    """The search over the sub-models of `scope`, which is the schema of `rows`."""
    reason = model.options.why_no_criteria
    if model.options.penalty:
        reason = 'a penalised fit does not maximise the likelihood (lasso="bic" chooses terms too)'
    if reason:
        raise OddsmithError(
            f"Terms cannot be selected for this fit: {reason}. Select on a plain fit, then "
            "fit its formula with these options."
        )
    if (count := scope.coding.n_columns * model.family.n_predictors) > _MOST_COEFFICIENTS:
        raise OddsmithError(
            f"The model has {count:,} coefficients; a search takes at most "
            f"{_MOST_COEFFICIENTS:,}. Merge rare levels, or use a lasso penalty."
        )
    source = rows.source
    if scope.coding is not scope.schema:
        source = rows.table.source(replace(rows.encoder, schema=scope.coding))
    return Problem(
        source,
        model.family,
        scope.formula.intercept,
        scope.columns,
        scope.requires,
        scope.model_of(request.keep),
        request.criterion,
        model.census.n,
        model.census.log_weight_sum / 2,
    )


def default_threads(rows: Rows) -> int:
    return getattr(rows.table, "threads", None) or available_cores()


def search(problem: Problem, request: Request, threads: int) -> Outcome:
    top, seconds = request.top, request.time_limit
    if problem.forced == problem.everything:
        only = problem.score(problem.forced)
        outcome = Outcome([only] if only.value < np.inf else [], True, only.value)
    elif request.method == "exact":
        outcome = search_exactly(problem, top=top, time_limit=seconds, threads=threads)
    else:
        outcome = search_stepwise(problem, method=request.method, top=top, time_limit=seconds)
    if not outcome.best:
        raise OddsmithError(
            f"With {problem.n:,.0f} observations, no model that the search met has a finite AICc, "
            'which needs n > k + 1. Use "aic", or keep fewer terms.'
        )
    return outcome


def choose(model: Model, rows: Rows, request: Request, threads: int) -> Choice:
    scope = Scope(model.schema)
    problem = problem_of(model, rows, scope, request)
    with steady_arithmetic():
        outcome = search(problem, request, threads)
        winner = outcome.best[0]
        finite = best_finite(problem, winner) if winner.separated else None
    formulas = [scope.formula_of(score.model) for score in outcome.best]
    best, best_rows = fit_on_same_rows(model, rows, formulas[0])
    beside, finite_formula = None, None
    if finite is not None:
        beside = replace(_contenders(problem, scope, [winner, finite])[1], weight=np.nan)
        finite_formula = scope.formula_of(finite.model)
    selected = Selected(
        request,
        scope.formula,
        _contenders(problem, scope, outcome.best),
        outcome.proven,
        -np.inf if _reaches_exact_fit(problem, outcome.bound) else float(outcome.bound),
        outcome.stopped_by,
        beside,
        _recoverable_rows(best, rows),
    )
    return Choice(replace(best, selected=selected), best_rows, formulas, finite_formula)


def _reaches_exact_fit(problem: Problem, bound: float) -> bool:
    return problem.is_linear and bound < float(problem.deviance(float(np.finfo(float).tiny)))


def _contenders(problem: Problem, scope: Scope, scores: list[Score]) -> tuple[Contender, ...]:
    values = np.array([score.criterion for score in scores])
    delta = differences(values, np.array([score.k for score in scores]))
    return tuple(
        Contender(
            tuple(map(term_label, scope.formula_of(score.model).terms)),
            int(score.k),
            float(score.loglik),
            float(2 * score.loss),
            float(score.criterion),
            float(behind),
            float(weight),
            score.separated,
        )
        for score, behind, weight in zip(scores, delta, akaike_weights(delta), strict=True)
    )


def fit_on_same_rows(model: Model, rows: Rows, formula: Formula) -> tuple[Model, Rows]:
    """Fit a sub-model to the rows that the model used, remembering those that it dropped."""
    if formula == model.schema.formula:
        return replace(model, selected=None), rows
    smaller, its_rows = fit_table(formula, rows.table, model.options)
    smaller, its_rows = replace(smaller, census=model.census), replace(its_rows, given=rows.given)
    return smaller, its_rows


def _recoverable_rows(best: Model, rows: Rows) -> int:
    formula, census = best.schema.formula, best.census
    used = {*columns_in(formula.response, *formula.parts, *formula.offsets), *best.options.columns}
    if used.issuperset(census.missing):
        return 0
    needed = [name for name in census.missing if name in used]
    return take_census(rows.given, needed, best.options)[1].n_rows - census.n_rows


def refit(model: Model, given: Table) -> tuple[Model, Rows]:
    """Fit the same formula to every row that has values for it."""
    again, rows = fit_table(model.schema.formula, given, model.options)
    selected = model.selected
    if selected is not None and selected.recoverable_rows:
        selected = replace(selected, recoverable_rows=0, is_refitted=True)
    return replace(again, selected=selected), rows


def reselect(model: Model, table: Table) -> tuple[Model, Rows]:
    """Repeat on other rows all that led to a selected model."""
    selected = model.selected
    assert selected is not None
    full, rows = fit_table(selected.scope, table, model.options)
    choice = choose(full, rows, replace(selected.request, top=1), default_threads(rows))
    return refit(choice.model, table) if selected.is_refitted else (choice.model, choice.rows)
