"""`LogisticRegressionCV`."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.metrics import brier_score_loss, check_scoring, log_loss, make_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.validation import check_is_fitted

from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import MemorySource
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.engine.families.logit import Logit
from oddsmith.engine.solvers.penalised.problem import pose
from oddsmith.engine.solvers.penalised.solver import PenalisedSolver
from oddsmith.errors import OddsmithError
from oddsmith.io.user_data import as_matrix
from oddsmith.sklearn.bridge import checked_weights, threads_of
from oddsmith.sklearn.classifier import LogisticClassifier, checked_C
from oddsmith.sklearn.logistic import LogisticRegression

_WEAKEST_C = 1e12  # in a fold, a ridge this weak stands for none, and keeps separated fits finite
_TRACE_WEIGHT = 1e-10


class LogisticRegressionCV(LogisticClassifier):
    """scikit-learn's `LogisticRegressionCV`. In each fold, every fit starts from the last.

    Args:
        Cs: The values of C to try; or how many, from 1e-4 to 1e4.
        l1_ratios: The lasso's shares of the penalty to try. By default a ridge alone.
        cv: A number of stratified folds, 5 by default; a splitter; or pairs of row positions.
        scoring: A scorer or its name. By default accuracy; "neg_log_loss" is steadier.
        refit: Fit to all rows at the best mean score; otherwise average each fold's best fit.
        use_legacy_attributes: Whether the attributes have the shapes of scikit-learn before 1.10.

    The other arguments are those of `LogisticRegression`.

    Attributes:
        C_: The chosen C, as `l1_ratio_` is the chosen share.
        Cs_: The values of C that were tried, as `l1_ratios_` are the shares.
        scores_: Of shape (folds, l1_ratios, Cs), without the legacy shapes.
        coefs_paths_: The coefficients behind each score, with any intercept last.
        fit_: The `oddsmith.Fit` to all rows, or None without `refit`.
    """

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str | None = "elasticnet",
        scoring: Any = None,
        solver: str = "lbfgs",
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1,
        random_state: Any = None,
        use_legacy_attributes: bool = True,
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to a dense or sparse X. `groups` go to the splitter."""
        ratios = [None] if self.l1_ratios is None else list(np.ravel(self.l1_ratios))
        Cs = np.logspace(-4, 4, max(int(self.Cs), 0)) if isinstance(self.Cs, Integral) else self.Cs
        self.Cs_ = np.array([checked_C(C) for C in np.ravel(Cs)])
        self.l1_ratios_ = np.array([self._lasso_share(ratio) for ratio in ratios])
        if not (len(self.Cs_) and ratios) or self.penalty is None:
            raise OddsmithError("There is no penalty to choose. Give one or more Cs and l1_ratios.")
        X, labels, codes, weights = data = self._validated(X, y, sample_weight)
        y, given = labels[codes], checked_weights(sample_weight, len(codes))
        X = X if isinstance(X, np.ndarray) else X.tocsr()
        weights = np.ones(len(y)) if weights is None else weights
        scorer, found = self._scorer(), []
        folds = list(check_cv(self.cv, y, classifier=True).split(X, y, groups))
        for train, test in folds:
            test = np.arange(len(y))[test]
            test = test[np.isin(y[test], self.classes_)]
            scored = {} if given is None else {"sample_weight": given[test]}
            held_out = X[test], y[test]
            for coef, steps in self._path(X, y, weights, train):
                found.append((scorer(self._with_coef(coef), *held_out, **scored), coef, steps))
        shape = len(folds), len(ratios), len(self.Cs_)
        scores, paths, n_iter = (
            np.reshape(part, shape + np.shape(part)[1:]) for part in zip(*found, strict=True)
        )

        # Of equal scores, the first C wins, and then the first share.
        by_C = scores.swapaxes(1, 2).reshape(len(folds), -1)
        best = [by_C.sum(axis=0).argmax()] if self.refit else by_C.argmax(axis=1)
        at_C, at_ratio = np.divmod(best, len(ratios))
        C, share = float(self.Cs_[at_C].mean()), float(self.l1_ratios_[at_ratio].mean())
        if self.refit:
            self._fit_at(data, C, share)
        else:
            mean = self._with_coef(paths[np.arange(len(folds)), at_ratio, at_C].mean(axis=0))
            self._keep(X, mean.coef_, mean.intercept_)
            self.fit_ = None  # type: ignore[assignment]
        self._record(C, share, scores, paths, n_iter)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The score that `scoring` names."""
        check_is_fitted(self)
        if self.scoring is None:
            return float(super().score(X, y, sample_weight))
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(check_scoring(self, self.scoring)(self, X, y, **weighted))

    def _scorer(self) -> Any:
        """A loss of probabilities must be told the classes, since a fold may lack some."""
        told = {
            "response_method": "predict_proba",
            "greater_is_better": False,
            "labels": self.classes_,
        }
        if self.scoring == "neg_log_loss":
            return make_scorer(log_loss, **told)
        if self.scoring == "neg_brier_score":
            return make_scorer(brier_score_loss, pos_label=self.classes_[-1], **told)
        return check_scoring(LogisticRegression(), self.scoring)

    def _path(
        self, X: Any, y: np.ndarray, weights: np.ndarray, train: np.ndarray
    ) -> Iterator[tuple[np.ndarray, int]]:
        """One fold's coefficients and steps, for each share and each C."""
        train = np.arange(len(y))[train]
        train = train[weights[train] > 0]
        # A class that the fold lacks gets a trace of one row, which leaves it no probability.
        lacking = [np.argmax(y == label) for label in np.setdiff1d(self.classes_, y[train])]
        rows, total = np.append(train, lacking).astype(int), weights[train].sum()
        weights = np.append(weights[train], [_TRACE_WEIGHT * total] * len(lacking))
        matrix = as_matrix(X[rows])
        matrix = matrix.columns(np.arange(not self.fit_intercept, matrix.n_columns))
        block = Block(matrix, np.searchsorted(self.classes_, y[rows]).astype(np.int16), weights)
        options = {"intercept": bool(self.fit_intercept), "is_smooth": not self.l1_ratios_.any()}
        found = {}
        with steady_arithmetic():
            source, family = MemorySource(block, threads_of(self)), Logit(len(self.classes_))
            problem = pose(source, family, unit=1.0, level_sets=(), **options)
            for share in self.l1_ratios_:
                solver = PenalisedSolver(problem)
                tolerance = min(self.tol**2, 1e-8) * (100 if solver.planner.is_wide else 1)
                for C in np.sort(self.Cs_):
                    strength = 1 / (min(C, _WEAKEST_C) * total)
                    estimate = solver.solve((1 - share) * strength, share * strength, tolerance)
                    coef = np.roll(problem.for_caller(estimate.coef), -problem.intercept, axis=1)
                    if problem.is_symmetric and problem.intercept:
                        coef[:, -1] -= coef[:, -1].mean()
                    found[share, C] = coef, estimate.steps
        return (found[share, C] for share in self.l1_ratios_ for C in self.Cs_)

    def _with_coef(self, coef: np.ndarray) -> LogisticRegression:
        plain, p = LogisticRegression(), self.n_features_in_
        plain.classes_, plain.coef_, plain.intercept_ = (
            self.classes_,
            coef[:, :p],
            coef[:, p:].sum(1),
        )
        return plain

    def _record(
        self, C: float, share: float, scores: np.ndarray, paths: np.ndarray, n_iter: np.ndarray
    ) -> None:
        found: tuple[Any, ...] = C, share, scores, paths, n_iter
        if self.use_legacy_attributes:
            # These go by class, then fold, C and, if `l1_ratios` were given, share.
            scores, paths, n_iter = (
                part[:, 0] if self.l1_ratios is None else part.swapaxes(1, 2) for part in found[2:]
            )
            count = paths.shape[-2]
            keys = self.classes_[-count:]
            by_class = dict(zip(keys, np.moveaxis(paths, -2, 0), strict=True))
            chosen = np.full(count, C), np.full(count, share)
            found = *chosen, dict.fromkeys(keys, scores), by_class, n_iter[None]
        self.C_, self.l1_ratio_, self.scores_, self.coefs_paths_, self.n_iter_ = found
