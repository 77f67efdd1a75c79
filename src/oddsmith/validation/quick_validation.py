"""Assess a model for a report: cross-validated where that is quick, and honest where it is not."""

from dataclasses import dataclass

import numpy as np

from oddsmith.errors import OddsmithError
from oddsmith.inference.row_groups import in_memory
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows
from oddsmith.validation.assessment import Assessment
from oddsmith.validation.cross_validation import cross_validate

# The effort is set by the size of the problem, not by a clock, so that a report can be repeated.
_MOST_ROWS = 100_000
_PRODUCTS_PER_FOLD = 1e9
_SEARCH_COST = 20  # how many fits a search, or a penalty's path, is taken to cost
_IMPUTATION_COST = 10  # the same, for drawing and fitting one completion
_FEW_TERMS = 16  # a search among these is quick enough to repeat ten times
_ROWS_PER_COEFFICIENT = 50  # in a smaller sample, a model would look worse than it is
_FEWEST_OF_A_CLASS = 100
SECONDS_PER_SEARCH = 1.0


@dataclass(frozen=True)
class QuickValidation:
    validated: Assessment | None = None
    folds: int = 0
    sampled_rows: int | None = None  # if not all were cross-validated
    has_failed: bool = False  # without `validated`: whether it was tried


def validate_quickly(model: Model, rows: Rows, threshold: float, seed: int) -> QuickValidation:
    share = _affordable_share(model, rows)
    if share == 0 or (model.pooled and not model.options.impute):
        return QuickValidation()
    selected = model.selected
    is_tuned = model.options.penalty and model.options.penalty.criterion
    folds = 5 if is_tuned or (selected and len(selected.scope.terms) > _FEW_TERMS) else 10
    folds = min(folds, model.census.n_clusters or folds, int(model.census.n))
    some = in_memory(rows, share)
    limit = SECONDS_PER_SEARCH if selected else None
    try:
        validated = cross_validate(
            model, some, folds=folds, seed=seed, threshold=threshold, time_limit=limit
        ).assessment
    except OddsmithError:
        return QuickValidation(has_failed=True)
    return QuickValidation(
        validated, folds, some.table.in_memory("A sample").n_rows if share < 1 else None
    )


def is_quick_to_refit(model: Model) -> bool:
    """Whether a report can afford the twenty or so fits that show a search's other sizes."""
    return model.census.n_rows * _size(model) ** 2 * _SEARCH_COST <= 5 * _PRODUCTS_PER_FOLD


def _size(model: Model) -> int:
    """The number of coefficients; for a search's winner, at least one for each term offered."""
    offered = len(model.selected.scope.terms) if model.selected else 0
    return max(model.schema.n_columns, offered) * model.family.n_predictors


def _affordable_share(model: Model, rows: Rows) -> float:
    """The share of the rows to cross-validate; 0 if a quick sample would be too small to trust."""
    n_rows, selected, penalty = model.census.n_rows, model.selected, model.options.penalty
    size = _size(model)
    cost = size**2
    if penalty:  # its solvers make up to a few hundred passes, which are cheap on sparse rows
        per_pass = rows.source.sample(64).matrix.row_cost * model.family.n_predictors
        cost = per_pass * min(size, n_rows, 200)
    cost *= _SEARCH_COST if selected or (penalty and penalty.criterion) else 1
    cost *= 5 if penalty and penalty.criterion == "cv" else 1
    cost *= _IMPUTATION_COST * model.pooled.count if model.pooled else 1
    share = min(_MOST_ROWS, _PRODUCTS_PER_FOLD / max(cost, 1)) / n_rows
    if share >= 1:
        return 1.0
    rarest = min(model.response.classes.totals, default=np.inf) * n_rows / model.census.n
    is_enough = share * n_rows >= _ROWS_PER_COEFFICIENT * size
    return share if is_enough and share * rarest >= _FEWEST_OF_A_CLASS else 0.0
