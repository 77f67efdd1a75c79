"""What the two logistic estimators share: their input, their penalty and their predictions."""

from math import inf
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from oddsmith.design.columns import plain_level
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
_NO_PENALTY = 1e20  # a C from which users mean none


class LogisticClassifier(ClassifierMixin, BaseEstimator):
    coef_: Any
    intercept_: np.ndarray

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

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, which saves memory after a lasso."""
        check_is_fitted(self)
        self.coef_ = csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again."""
        check_is_fitted(self)
        self.coef_ = self.coef_.toarray() if issparse(self.coef_) else self.coef_
        return self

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

    def _validated(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray | None]:
        """X, the labels, each row's position among them, and its weight with that of its class."""
        require_choice("solver", self.solver, _SOLVERS)
        require_number("tol", self.tol, 0, inf)
        X, y = validate_data(self, X, y, accept_sparse=SPARSE_FORMATS)
        check_classification_targets(y)
        labels, codes = np.unique(y, return_inverse=True)
        weights = self._weights(labels, codes, checked_weights(sample_weight, len(y)))
        self.classes_ = labels[np.bincount(codes, weights) > 0]
        if len(self.classes_) < 2:
            raise OddsmithError(
                f"y has only one class, {listing(self.classes_.tolist())}, among the rows with "
                "weight. Logistic regression needs at least 2 classes."
            )
        return X, labels, codes, weights

    def _lasso_share(self, l1_ratio: Any) -> float:
        """An `l1_ratio` of 0 is the default, so it contradicts nothing."""
        if self.penalty is not None:
            require_choice("penalty", self.penalty, ("l1", "l2", "elasticnet", "deprecated"))
        ratio = require_number("l1_ratio", 0.0 if l1_ratio is None else l1_ratio, 0, 1)
        share = {"l1": 1.0, "l2": 0.0, None: 0.0}.get(self.penalty, ratio)
        if ratio not in (0, share):
            raise OddsmithError(
                f"penalty={self.penalty!r} contradicts l1_ratio={l1_ratio!r}. Leave penalty out."
            )
        return share

    def _fit_at(
        self, data: tuple[Any, np.ndarray, np.ndarray, np.ndarray | None], C: float, share: float
    ) -> Model:
        """Fit to what `_validated` gave, with this share of the penalty for the lasso."""
        X, labels, codes, weights = data
        strength, penalty = 1 / (C * (len(codes) if weights is None else weights.sum())), None
        if self.penalty is not None and C < _NO_PENALTY:
            ridge, lasso = float((1 - share) * strength), float(share * strength)
            penalty = Penalty(ridge, lasso, standardize=False, tolerance=float(self.tol) or None)
        self.fit_ = fit_arrays(
            self,
            X,
            pd.Categorical.from_codes(codes, labels.tolist()),
            "logistic",
            baseline=plain_level(self.classes_[0]),
            weights=weights,
            are_repeats=self.class_weight is None,
            intercept=self.fit_intercept,
            penalty=penalty,
        )
        model = self.fit_.model
        self._keep(X, *slopes_and_intercepts(model, _by_class(model)))
        return model

    def _keep(self, X: Any, slopes: np.ndarray, intercepts: np.ndarray) -> None:
        dtype = np.float32 if X.dtype == np.float32 else np.float64
        self.coef_, self.intercept_ = slopes.astype(dtype), intercepts.astype(dtype)


def require_number(name: str, value: Any, low: float, high: float) -> float:
    if not isinstance(value, Real) or not low <= float(value) <= high:
        allowed = f"from {low:g} " + ("up" if high == inf else f"to {high:g}")
        raise OddsmithError(f"{name} is {value!r}, but it must be a number {allowed}.")
    return float(value)


def checked_C(C: Any) -> float:
    if not isinstance(C, Real) or not float(C) > 0:
        raise OddsmithError(f"C is {C!r}, but it must be a number above 0.")
    return float(C)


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
