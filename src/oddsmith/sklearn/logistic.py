"""`LogisticRegression`."""

from math import inf
from typing import Any, Self

import numpy as np

from oddsmith.errors import OddsmithError
from oddsmith.sklearn.classifier import LogisticClassifier, checked_C, require_number


class LogisticRegression(LogisticClassifier):
    """scikit-learn's `LogisticRegression`, with the same objective, solved to convergence.

    Args:
        penalty: The older way to give `l1_ratio`: "l2", "l1", "elasticnet", or None for none.
        alpha: The strength of the penalty, `1 / C`; 0 for none. Give one of the two.
        C: The inverse strength of the penalty; from 1e20 to `numpy.inf`, there is none.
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
        alpha, C = require_number("alpha", self.alpha, 0, 1e300), checked_C(self.C)
        if alpha != 1 and C != 1:
            raise OddsmithError("alpha and C both set the penalty's strength. Give only one.")
        share, data = self._lasso_share(self.l1_ratio), self._validated(X, y, sample_weight)
        penalised = self._fit_at(data, C / alpha if alpha else inf, share).penalised
        self.n_iter_ = np.array([penalised.iterations if penalised else 1])
        return self
