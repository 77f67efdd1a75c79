"""`BestSubsetSelector`."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from oddsmith.api.selecting import select
from oddsmith.design.formula import term_label
from oddsmith.errors import OddsmithError
from oddsmith.model.options import require_choice
from oddsmith.sklearn.bridge import fit_arrays

_MOST_CLASSES_GUESSED = 20


class BestSubsetSelector(SelectorMixin, BaseEstimator):
    """Keep the features of the best regression, as `oddsmith.select` finds it.

    Args:
        criterion: "bic", "aic" or "aicc".
        model: "logistic" or "linear". By default, logistic if y holds labels, two values, or up
            to 20 whole numbers.
        method: "exact", "backward", "forward" or "both".
        keep: Features that must stay, by name or position.
        time_limit: Seconds, after which the best subset so far is used, with a warning.
        n_jobs: Threads; by default, all cores.

    Attributes:
        support_: Whether each feature is kept.
        selection_: The `oddsmith.Selection`, with its table and whether the best is proven.
        fit_: The `oddsmith.Fit` of the best subset.
    """

    def __init__(
        self,
        criterion: str = "bic",
        *,
        model: str = "auto",
        method: str = "exact",
        keep: Sequence[str | int] = (),
        time_limit: float | None = 60,
        n_jobs: int | None = None,
    ) -> None:
        self.criterion = criterion
        self.model = model
        self.method = method
        self.keep = keep
        self.time_limit = time_limit
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        """Search the subsets of the columns of X."""
        require_choice("model", self.model, ("auto", "logistic", "linear"))
        X, y = validate_data(self, X, y, ensure_min_samples=2)
        if self.model == "logistic" or (self.model == "auto" and _holds_classes(y)):
            full = fit_arrays(self, X, pd.Categorical(y), "logistic")
        else:
            full = fit_arrays(self, X, y, "linear")
        terms = full.model.schema.formula.terms
        keep = [self.keep] if isinstance(self.keep, str) else self.keep
        if strays := [at for at in keep if not isinstance(at, str) and at not in range(len(terms))]:
            raise OddsmithError(f"keep has {strays[0]}, but X has columns 0 to {len(terms) - 1}.")
        self.selection_ = select(
            full,
            self.criterion,
            method=self.method,
            keep=[at if isinstance(at, str) else term_label(terms[at]) for at in keep],
            time_limit=self.time_limit,
        )
        self.fit_ = self.selection_.best
        chosen = set(self.fit_.model.schema.formula.terms)
        self.support_ = np.array([term in chosen for term in terms])
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _holds_classes(y: np.ndarray) -> bool:
    values = pd.Series(y).infer_objects().unique()
    if values.dtype.kind not in "iuf" or len(values) <= 2:
        return True
    return len(values) <= _MOST_CLASSES_GUESSED and not (values % 1).any()
