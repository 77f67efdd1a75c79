"""`LogisticRegression`."""

from math import inf
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from oddsmith.errors import OddsmithError, SeparationWarning, listing, warn
from oddsmith.model.model import Model
from oddsmith.model.options import require_choice
from oddsmith.model.penalty import Penalty
from oddsmith.sklearn.bridge import (
    SPARSE_FORMATS,
    checked_weights,
    fit_arrays,
    linear_predictor,
    slopes_and_intercepts,
)

_SOLVERS = ("lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")
_CERTAIN = 40.0  # log-odds at which a probability rounds to 1


class LogisticRegression(ClassifierMixin, BaseEstimator):
    """scikit-learn's `LogisticRegression`, with the same objective, solved to convergence.

    Args:
        penalty: The older way to give `l1_ratio`: "l2", "l1", "elasticnet", or None for none.
        alpha: The strength of the penalty, `1 / C`; 0 for none. Give one of the two.
        C: The inverse strength of the penalty; `numpy.inf` for none.
        l1_ratio: The lasso's share of the penalty.
        tol: Tightens the relative tolerance on the objective; it never loosens it.
        fit_intercept: Whether there is an intercept. It is never penalised.
        class_weight: "balanced", or a weight for each class.
        random_state: Has no effect: fits are deterministic.
        solver: Has no effect: the size of the problem picks the solver.
        max_iter: Has no effect: a fit converges or raises an error.
        verbose: Has no effect: a long fit shows its progress.
        warm_start: Has no effect: a converged fit does not depend on its start.
        dual: Has no effect, like `solver`.
        intercept_scaling: Has no effect, since the intercept is not penalised.
        n_jobs: Threads; by default, all cores.

    Attributes:
        coef_: Of shape (1, features) for two classes, and else (classes, features).
        intercept_: One for each row of `coef_`.
        classes_: The sorted classes, without any whose weight is zero.
        n_iter_: The solver's iterations, in an array of one.
        fit_: The `oddsmith.Fit`, for summaries, plots and reports.
    """

    def __init__(
        self,
        penalty: str | None = "elasticnet",
        *,
        alpha: float = 1.0,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        dual: bool = False,
        intercept_scaling: float = 1,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.C = C
        self.l1_ratio = l1_ratio
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.dual = dual
        self.intercept_scaling = intercept_scaling
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a dense or sparse X."""
        require_choice("solver", self.solver, _SOLVERS)
        X, y = validate_data(self, X, y, accept_sparse=SPARSE_FORMATS)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        weights = self._weights(classes, codes, checked_weights(sample_weight, len(y)))
        totals = np.bincount(codes, weights)
        self.classes_ = classes[totals > 0]
        if len(self.classes_) < 2:
            raise OddsmithError(
                f"y has only one class, {listing(self.classes_.tolist())}, among the rows with "
                "weight. Logistic regression needs two or more."
            )
        self.fit_ = fit_arrays(
            self,
            X,
            pd.Categorical.from_codes(codes, classes.tolist()),
            "logistic",
            weights=weights,
            intercept=self.fit_intercept,
            penalty=self._penalty(float(totals.sum())),
        )
        model = self.fit_.model
        self.coef_, self.intercept_ = slopes_and_intercepts(model, _by_class(model))
        self.n_iter_ = np.array([max(1, model.penalised.iterations if model.penalised else 1)])
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """The log-odds of the second class; with more classes, a score for each."""
        scores = linear_predictor(self, X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row."""
        likeliest = self._class_scores(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`, accurate for tiny probabilities too."""
        return log_softmax(self._class_scores(X), axis=1)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _class_scores(self, X: Any) -> np.ndarray:
        scores = linear_predictor(self, X)
        return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores

    def _weights(
        self, classes: np.ndarray, codes: np.ndarray, weights: np.ndarray | None
    ) -> np.ndarray | None:
        if self.class_weight is None:
            return weights
        if self.class_weight == "balanced":
            totals = np.bincount(codes, weights)
            by_class = totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, inf)
        else:
            by_class = compute_class_weight(self.class_weight, classes=classes, y=classes[codes])
        return by_class[codes] * (1.0 if weights is None else weights)

    def _penalty(self, total_weight: float) -> Penalty | None:
        if self.penalty is not None:
            require_choice("penalty", self.penalty, ("l1", "l2", "elasticnet"))
        share = {"l1": 1.0, "l2": 0.0}.get(self.penalty or "l2", self.l1_ratio or 0.0)
        for name, value, is_valid, allowed in [
            ("alpha", self.alpha, lambda alpha: 0 <= alpha < inf, "from 0 up"),
            ("C", self.C, lambda C: C > 0, "above 0"),
            ("l1_ratio", share, lambda ratio: 0 <= ratio <= 1, "from 0 to 1"),
            ("tol", self.tol, lambda tol: tol >= 0, "from 0 up"),
        ]:
            if not isinstance(value, Real) or not is_valid(value):
                raise OddsmithError(f"{name} is {value!r}, but it must be a number {allowed}.")
        if self.alpha != 1 and self.C != 1:
            raise OddsmithError("alpha and C both set the penalty's strength. Give only one.")
        strength = float(self.alpha) / (float(self.C) * total_weight)
        if self.penalty is None or strength == 0:
            return None
        ridge, lasso = (1 - float(share)) * strength, float(share) * strength
        return Penalty(ridge, lasso, standardize=False, tolerance=float(self.tol) or None)


def _by_class(model: Model) -> np.ndarray:
    """One row of coefficients for two classes; for more, a row for each, with no baseline."""
    coef, separation = model.solution.coef, model.solution.separation
    if separation is not None:
        warn(
            f"The classes are separated, so {listing(model.infinite)} have no finite estimate; "
            "coef_ stops where the probabilities round to 0 and 1. Use a penalty.",
            SeparationWarning,
        )
        coef = coef + _CERTAIN * separation.direction
    if len(coef) == 1:
        return coef
    coef = np.vstack([np.zeros(coef.shape[1]), coef])
    own = model.penalised.baseline_coef if model.penalised else None
    return coef - coef.mean(axis=0) if own is None else coef + own
