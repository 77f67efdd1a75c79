"""`LinearRegression`."""

from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from scipy.sparse.linalg import LinearOperator, lsqr
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from oddsmith.design.limits import UNPENALISED_COEFFICIENTS
from oddsmith.errors import ConvergenceError, OddsmithError
from oddsmith.sklearn.bridge import (
    SPARSE_FORMATS,
    checked_weights,
    fit_arrays,
    linear_predictor,
    slopes_and_intercepts,
)

_LSQR_OUT_OF_STEPS = 7


class LinearRegression(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """scikit-learn's `LinearRegression`: of all least-squares slopes, those of least norm.

    Args:
        fit_intercept: Whether there is an intercept.
        copy_X: Has no effect: X is never changed.
        tol: Has no effect: the solution is exact, or an error.
        n_jobs: Threads; by default, all cores.
        positive: Must be False.

    Attributes:
        coef_: Of shape (features,), or (targets, features) if y has two dimensions.
        intercept_: A number, or one for each target.
        fit_: The `oddsmith.Fit`, or a list with one for each target. It is None where there are
            no more rows than coefficients, or over 15,000 coefficients.
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a dense or sparse X."""
        if self.positive:
            raise OddsmithError("positive=True is not supported. Use scikit-learn's own estimator.")
        X, y = validate_data(
            self, X, y, accept_sparse=SPARSE_FORMATS, y_numeric=True, multi_output=True
        )
        weights = checked_weights(sample_weight, len(y))
        targets = y.reshape(len(y), -1).astype(float)
        n_rows = len(y) if weights is None else int(np.count_nonzero(weights))
        self.fit_: Any = None
        if X.shape[1] + self.fit_intercept >= min(n_rows, UNPENALISED_COEFFICIENTS + 1):
            coef, intercept = _least_norm(X, targets, weights, self.fit_intercept)
        else:
            fits = [
                fit_arrays(self, X, target, "linear", weights=weights, intercept=self.fit_intercept)
                for target in targets.T
            ]
            parts = [slopes_and_intercepts(fit.model, fit.model.solution.coef) for fit in fits]
            coef, intercept = map(np.concatenate, zip(*parts, strict=True))
            self.fit_ = fits[0] if y.ndim == 1 else fits
        self.coef_: np.ndarray = coef[0] if y.ndim == 1 else coef
        self.intercept_: np.ndarray | float = intercept[0] if y.ndim == 1 else intercept
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The fitted value of each row."""
        return linear_predictor(self, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _least_norm(
    X: Any, targets: np.ndarray, weights: np.ndarray | None, has_intercept: bool
) -> tuple[np.ndarray, np.ndarray]:
    weights = np.ones(len(targets)) if weights is None else weights
    shares, roots = weights / weights.sum() * has_intercept, np.sqrt(weights)
    centre, level = shares @ X, shares @ targets
    scaled = (targets - level) * roots[:, None]
    if issparse(X):
        # Centring would fill in the zeros, so it is left to the products.
        centred = LinearOperator(
            X.shape,
            matvec=lambda b: roots * (X @ b - centre @ b),
            rmatvec=lambda r: (roots * r) @ X - centre * (roots @ r),
            dtype=float,
        )
        coef = np.array([_least_norm_by_steps(centred, target) for target in scaled.T])
    else:
        # Centring leaves one singular value at the rounding error of the uncentred columns.
        centred = (X - centre) * roots[:, None]
        largest = np.abs(centred).max() or 1.0
        growth = 1 + np.abs(centre).max() * roots.max() / largest
        coef = np.linalg.lstsq(centred, scaled, np.finfo(float).eps * max(X.shape) * growth)[0].T
    return coef, level - coef @ centre


def _least_norm_by_steps(X: LinearOperator, y: np.ndarray) -> np.ndarray:
    steps = 1_000 + 20 * min(X.shape)
    coef, reason, *_ = lsqr(X, y, atol=1e-12, btol=1e-12, conlim=0, iter_lim=steps)
    if reason == _LSQR_OUT_OF_STEPS:
        raise ConvergenceError(
            f"The least-norm solution was not reached in {steps:,} steps. Scale the columns, or "
            "use oddsmith.linear with a ridge penalty."
        )
    return coef
