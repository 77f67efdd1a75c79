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
from oddsmith.inference.estimates import Estimates
from oddsmith.model.census import take_census
from oddsmith.model.fitting import fit_table
from oddsmith.model.imputation.filled_fits import fit_again, fit_pooled
from oddsmith.model.model import Model
from oddsmith.model.options import require_choice
from oddsmith.model.rows import Rows
from oddsmith.model.selected import METHODS, Contender, Request, Selected
from oddsmith.selection.criteria import akaike_weights, checked_criterion, differences
from oddsmith.selection.exact.schedule import search_exactly
from oddsmith.selection.scope import Scope
from oddsmith.selection.search_space import SearchResult, SearchSpace, SubsetFit, ranked
from oddsmith.selection.stepwise import best_finite, search_stepwise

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


def space_of(model: Model, rows: Rows, scope: Scope, request: Request) -> SearchSpace:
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
    if scope.coding is not scope.schema:
        rows = rows.coded_as(scope.coding)
    return SearchSpace(
        rows.stacked.source,
        model.family,
        scope.formula.intercept,
        scope.columns,
        scope.requires,
        scope.model_of(request.keep),
        request.criterion,
        model.response.n_for_criteria(model.census),
        model.census.log_weight_sum,
        _surcharges(model, rows, scope),
    )


def _surcharges(model: Model, rows: Rows, scope: Scope) -> list[float]:
    """A stack takes imputed values as observed, which multiplies a noise term's chi-square by its
    total variance over that within completions. Its penalty is multiplied by as much."""
    if model.pooled is None:
        return []
    with steady_arithmetic():
        full = model if scope.coding is model.schema else fit_pooled(rows, model.census)
    estimates = Estimates.of(full)
    assert full.pooled is not None and full.root is not None
    return [full.pooled.inflation(full.root, estimates.positions(at)) for at in scope.columns]


def default_threads(rows: Rows) -> int:
    return getattr(rows.table, "threads", None) or available_cores()


def search(space: SearchSpace, request: Request, threads: int) -> SearchResult:
    top, seconds = request.top, request.time_limit
    if space.forced == space.everything:
        only = space.fit(space.forced)
        result = SearchResult([only] if only.score < np.inf else [], True, only.score)
    elif request.method == "exact":
        result = search_exactly(space, top=top, time_limit=seconds, threads=threads)
    else:
        result = search_stepwise(space, method=request.method, top=top, time_limit=seconds)
    if not result.best:
        raise OddsmithError(
            f"With {space.n:,.0f} observations, no model that the search met has a finite AICc, "
            'which needs n > k + 1. Use "aic", or keep fewer terms.'
        )
    return result


def choose(model: Model, rows: Rows, request: Request, threads: int) -> Choice:
    scope = Scope(model.schema)
    space = space_of(model, rows, scope, request)
    if scope.coding is model.schema and not model.pooled:
        space.remember(space.everything, model.solution)
    with steady_arithmetic():
        result = search(space, request, threads)
        finite = best_finite(space, result.best[0]) if result.best[0].separated else None
    if request.method == "exact" and not result.proven:  # that look may have met better models
        result = replace(result, best=ranked(space.fits())[: request.top])
    winner = result.best[0]
    formulas = [scope.formula_of(fit.subset) for fit in result.best]
    best, best_rows = fit_on_same_rows(model, rows, formulas[0])
    beside, finite_formula = None, None
    if finite is not None and winner.separated:
        beside = replace(_contenders(scope, [winner, finite])[1], weight=np.nan)
        finite_formula = scope.formula_of(finite.subset)
    selected = Selected(
        request,
        scope.formula,
        _contenders(scope, result.best),
        result.proven,
        space.as_criterion(result.bound),
        result.stopped_by,
        beside,
        _recoverable_rows(best, rows),
    )
    return Choice(replace(best, selected=selected), best_rows, formulas, finite_formula)


def _contenders(scope: Scope, fits: list[SubsetFit]) -> tuple[Contender, ...]:
    values = np.array([fit.criterion for fit in fits])
    delta = differences(values, np.array([fit.k for fit in fits]))
    return tuple(
        Contender(
            tuple(map(term_label, scope.formula_of(fit.subset).terms)),
            int(fit.k),
            float(fit.loglik),
            float(2 * fit.loss),
            float(fit.criterion),
            float(behind),
            float(weight),
            fit.separated,
        )
        for fit, behind, weight in zip(fits, delta, akaike_weights(delta), strict=True)
    )


def fit_on_same_rows(model: Model, rows: Rows, formula: Formula) -> tuple[Model, Rows]:
    """Fit a sub-model to the rows that the model used, remembering those that it dropped."""
    if formula == model.schema.formula:
        return replace(model, selected=None), rows
    return fit_again(model, rows, formula, model.options)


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
