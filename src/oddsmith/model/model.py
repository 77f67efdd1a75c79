"""A fitted model as a frozen value, without its rows. This is what a model file stores."""

from dataclasses import dataclass, fields
from functools import cached_property
from math import log, nan, sqrt
from typing import Any

import numpy as np

from oddsmith.design.schema import Schema
from oddsmith.engine.families.family import Family
from oddsmith.engine.solution import Solution
from oddsmith.model.adjustment import Adjustment
from oddsmith.model.census import Census
from oddsmith.model.imputation.filling import Filling
from oddsmith.model.imputation.pooled import Pooled
from oddsmith.model.options import Options
from oddsmith.model.penalty import Penalised
from oddsmith.model.pictures import Pictures
from oddsmith.model.response import Classes
from oddsmith.model.responses.interface import Response
from oddsmith.model.responses.kinds import response_of
from oddsmith.model.saturated import Saturated
from oddsmith.model.selected import Selected


@dataclass(frozen=True)
class Model:
    options: Options
    schema: Schema
    classes: Classes | None  # as stored; ask `response` about them
    census: Census
    solution: Solution  # a linear model's covariance root is for unit variance
    null_loss: float
    robust_root: np.ndarray | None = None  # replaces the solution's, for a sandwich or a pool
    penalised: Penalised | None = None
    selected: Selected | None = None
    pictures: Pictures | None = None
    saturated: Saturated | None = None  # of rows that count successes
    separating: tuple[str, ...] = ()  # the fewest columns found that cause any separation
    profile: np.ndarray | None = None  # a stored Firth fit's `statistic, p, low, high`, at 95%
    filling: Filling | None = None
    pooled: Pooled | None = None  # then the solution has the completions' means
    decision_threshold: float = 0.5  # the event is predicted above this probability
    adjustments: tuple[Adjustment, ...] = ()  # then the solution has no covariance

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle may hold values that its release had cached, and that now have another form."""
        vars(self).update({f.name: state[f.name] for f in fields(self) if f.name in state})

    @cached_property
    def response(self) -> Response:
        class_title = self.pictures.title if self.pictures else str
        return response_of(self.schema, self.classes, self.options, class_title)

    @cached_property
    def family(self) -> Family:
        """With any thresholds at their estimates."""
        thresholds = self.solution.thresholds
        return self.response.family.at(() if thresholds is None else thresholds)

    def threshold(self, asked: float | None) -> float:
        """The decision threshold that was asked for, or else the model's own."""
        threshold = self.decision_threshold if asked is None else asked
        self.response.check_threshold(threshold)
        return threshold

    @property
    def shrinkage(self) -> str:
        """Why a model without a covariance has none; completes "a ... fit"."""
        return self.adjustments[-1].kind if self.adjustments else "penalised"

    @property
    def n_coefficients(self) -> float:
        """How many were estimated; for a penalised fit, effectively."""
        if self.penalised is not None:
            return self.penalised.degrees_of_freedom
        return self.solution.rank * self.family.n_predictors + self.family.n_thresholds

    @property
    def k(self) -> float:
        return self.n_coefficients + self.family.n_dispersions

    @property
    def df_residual(self) -> float:
        return self.census.n - self.n_coefficients

    @property
    def df_errors(self) -> float:
        """The degrees of freedom of t and F: infinite for a normal, 0 if there can be no test."""
        census = self.census
        if self.options.is_survey:  # as in R's svyglm; each class has an equation of its own
            design = (census.n_clusters or census.n_rows) - (census.n_strata or 1)
            df = max(design + 1 - self.n_coefficients / self.family.n_predictors, 0)
        elif census.n_clusters:  # the errors rest on as many values as there are clusters
            df = census.n_clusters - 1
        else:
            return self.df_residual if self.family.n_dispersions else np.inf
        is_unmeasured = self.root is not None and len(self.root) and not self.root.shape[1]
        return 0 if is_unmeasured and self.solution.loss else df

    @property
    def residual_deviance(self) -> tuple[float, float]:
        """With its degrees of freedom. Rows of trials are compared with a risk for each."""
        if self.adjustments:
            return nan, nan
        if (best := self.saturated) is None:
            return (nan, nan) if self.options.trials else (2 * self.solution.loss, self.df_residual)
        return max(2 * (self.solution.loss - best.loss), 0.0), best.n_groups - self.n_coefficients

    @property
    def loglik(self) -> float:
        if self.adjustments:
            return nan
        return self.family.loglik(self.solution.loss, self.census.n, self.census.log_weight_sum)

    @property
    def null_loglik(self) -> float:
        return self.family.loglik(self.null_loss, self.census.n, self.census.log_weight_sum)

    @property
    def why_no_criteria(self) -> str | None:
        if self.adjustments:
            return f"the estimates were {self.adjustments[-1].kind} after the fit"
        pooled = "pooled estimates maximise no single likelihood" if self.pooled else None
        return self.options.why_no_criteria or pooled

    @property
    def has_only_wald_tests(self) -> bool:
        """Whether the covariance is other than the likelihood's own."""
        return self.options.is_robust or self.pooled is not None

    @property
    def aic(self) -> float:
        return nan if self.why_no_criteria else 2 * self.k - 2 * self.loglik

    @property
    def bic(self) -> float:
        return self.aic + self.k * (log(self.response.n_for_criteria(self.census)) - 2)

    @property
    def dispersion(self) -> float:
        """The residual variance; 1 for a family that has none to estimate."""
        return self.family.dispersion(self.solution.loss, self.df_residual)

    @property
    def sigma(self) -> float:
        return sqrt(self.dispersion)

    @property
    def r_squared(self) -> float:
        """The share of the null model's loss that is explained: McFadden's, for classes."""
        return (
            1 - self.solution.loss / self.null_loss
            if self.null_loss and not self.adjustments
            else nan
        )

    @property
    def adj_r_squared(self) -> float:
        df_null = self.census.n - self.schema.formula.intercept
        df = self.df_residual
        return 1 - (1 - self.r_squared) * df_null / df if df > 0 else nan

    @cached_property
    def root(self) -> np.ndarray | None:
        """The covariance of the flat parameters is `root @ root.T`; None if there is none."""
        if self.robust_root is not None or self.solution.root is None:
            return self.robust_root
        return self.solution.root if self.sigma == 1 else self.solution.root * self.sigma

    @property
    def aliased(self) -> list[str]:
        return [self.schema.names[at] for at in self.solution.aliased]

    @property
    def infinite(self) -> list[str]:
        if self.solution.separation is None:
            return []
        (columns,) = np.nonzero((self.solution.separation.limits != 0).any(axis=0))
        return [self.schema.names[at] for at in columns if at < self.schema.n_columns]
