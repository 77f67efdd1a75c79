"""A fitted model as a frozen value, without its rows. This is what a model file stores."""

from dataclasses import dataclass
from functools import cached_property
from math import inf, log, nan, pi, sqrt

import numpy as np

from oddsmith.design.expressions import label
from oddsmith.design.schema import Schema
from oddsmith.engine.families.family import Family
from oddsmith.engine.families.gaussian import Gaussian
from oddsmith.engine.families.logit import Logit
from oddsmith.engine.solution import Solution
from oddsmith.model.census import Census
from oddsmith.model.options import Options
from oddsmith.model.penalty import Penalised
from oddsmith.model.pictures import Pictures
from oddsmith.model.response import Classes
from oddsmith.model.selected import Selected


def family_of(classes: Classes | None) -> Family:
    return Gaussian() if classes is None else Logit(len(classes.labels))


def loglik_of(loss: float, classes: Classes | None, census: Census) -> float:
    """The log-likelihood for an engine's loss; a linear model's variance is at its best."""
    if classes is not None:
        return 0.0 - loss
    if loss == 0:
        return inf
    return (census.log_weight_sum - census.n * (log(4 * pi * loss / census.n) + 1)) / 2


@dataclass(frozen=True)
class Model:
    options: Options
    schema: Schema
    classes: Classes | None  # None for a linear model
    census: Census
    solution: Solution  # a linear model's covariance root is for unit variance
    null_loss: float
    robust_root: np.ndarray | None = None  # replaces the solution's, if errors are a sandwich
    penalised: Penalised | None = None
    selected: Selected | None = None
    pictures: Pictures | None = None

    @property
    def family(self) -> Family:
        return family_of(self.classes)

    @property
    def response(self) -> str:
        return label(self.schema.formula.response)

    @property
    def n_coefficients(self) -> float:
        """How many were estimated; for a penalised fit, effectively."""
        if self.penalised is not None:
            return self.penalised.degrees_of_freedom
        return self.solution.rank * self.family.n_predictors

    @property
    def k(self) -> float:
        return self.n_coefficients + (self.classes is None)

    @property
    def df_residual(self) -> float:
        return self.census.n - self.n_coefficients

    @property
    def loglik(self) -> float:
        return loglik_of(self.solution.loss, self.classes, self.census)

    @property
    def null_loglik(self) -> float:
        return loglik_of(self.null_loss, self.classes, self.census)

    @property
    def aic(self) -> float:
        return nan if self.options.why_no_criteria else 2 * self.k - 2 * self.loglik

    @property
    def bic(self) -> float:
        return self.aic + self.k * (log(self.census.n) - 2)

    @property
    def sigma(self) -> float:
        """A linear model's residual standard deviation."""
        return sqrt(2 * self.solution.loss / self.df_residual) if self.df_residual > 0 else nan

    @property
    def r_squared(self) -> float:
        """The share of the null model's loss that is explained: McFadden's, for classes."""
        return 1 - self.solution.loss / self.null_loss if self.null_loss else nan

    @property
    def adj_r_squared(self) -> float:
        df_null = self.census.n - self.schema.formula.intercept
        df = self.df_residual
        return 1 - (1 - self.r_squared) * df_null / df if df > 0 else nan

    @cached_property
    def root(self) -> np.ndarray | None:
        """The covariance of the flat coefficients is `root @ root.T`; None if there is none."""
        if self.robust_root is not None or self.solution.root is None:
            return self.robust_root
        return self.solution.root if self.classes else self.solution.root * self.sigma

    @cached_property
    def estimates(self) -> np.ndarray:
        """The coefficients as reported, of shape (m, p): NaN if aliased, or their limits."""
        estimates, separation = self.solution.coef.copy(), self.solution.separation
        if separation is not None:
            estimates = np.where(separation.limits == 0, estimates, separation.limits)
        estimates[:, self.solution.aliased] = nan
        return estimates

    @cached_property
    def standard_errors(self) -> np.ndarray:
        if self.root is None:
            return np.full(self.estimates.shape, nan)
        errors = np.sqrt(np.einsum("ij,ij->i", self.root, self.root))
        return np.where(np.isfinite(self.estimates), errors.reshape(self.estimates.shape), nan)

    @property
    def aliased(self) -> list[str]:
        return [self.schema.names[at] for at in self.solution.aliased]

    @property
    def infinite(self) -> list[str]:
        if self.solution.separation is None:
            return []
        (columns,) = np.nonzero((self.solution.separation.limits != 0).any(axis=0))
        return [self.schema.names[at] for at in columns]
