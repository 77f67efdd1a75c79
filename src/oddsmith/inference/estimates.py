"""A model's parameters as tests and effects see them, whatever kind of fit gave them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from oddsmith.engine.solution import Solution
from oddsmith.errors import OddsmithError
from oddsmith.inference.wald import joint_test, quantile_for, wald_columns
from oddsmith.model.model import Model
from oddsmith.model.responses.interface import Response

_TOLERANCE = 1e-8


@dataclass(frozen=True)
class Estimates:
    """The parameters are flat: the p coefficients of each of m predictors, then any thresholds.

    A combination is a row of weights on them. One that stops after the coefficients gives the
    thresholds no weight.
    """

    response: Response  # for the names
    solution: Solution
    root: np.ndarray | None  # the covariance is `root @ root.T`; a penalised fit has none
    df: np.ndarray  # of each parameter's t distribution; infinite for a normal

    @classmethod
    def of(cls, model: Model) -> "Estimates":
        df = model.df_residual if model.family.n_dispersions else np.inf
        if model.census.n_clusters:  # the errors rest on as many values as there are clusters
            df = model.census.n_clusters - 1
        size = len(model.solution.parameters)
        return cls(model.response, model.solution, model.root, np.full(size, float(df)))

    @property
    def keys(self) -> dict[str, list]:
        """The `term` of each parameter, after its `class` if there are several predictors."""
        names, labels = self.response.schema.names, self.response.predictor_labels
        if not labels:
            return {"term": [*names, *self.response.threshold_names]}
        return {"class": [label for label in labels for _ in names], "term": names * len(labels)}

    @cached_property
    def values(self) -> np.ndarray:
        """As reported: NaN if aliased, and the limit under separation."""
        values, separation = self.solution.parameters.copy(), self.solution.separation
        coef = self.by_predictor(values)
        if separation is not None:
            np.copyto(coef, separation.limits, where=separation.limits != 0)
        coef[:, self.solution.aliased] = np.nan
        return values

    @cached_property
    def errors(self) -> np.ndarray:
        if self.root is None:
            return np.full(len(self.df), np.nan)
        errors = np.sqrt(np.einsum("ij,ij->i", self.root, self.root))
        return np.where(np.isfinite(self.values), errors, np.nan)

    def by_predictor(self, flat: np.ndarray) -> np.ndarray:
        """A view of the part that belongs to columns, of shape (m, p)."""
        return flat[: self.solution.coef.size].reshape(self.solution.coef.shape)

    def positions(self, columns: tuple[int, ...] | np.ndarray) -> np.ndarray:
        """The coefficients of these columns in every predictor, but for those that are aliased."""
        m, p = self.solution.coef.shape
        kept = np.setdiff1d(np.array(columns, dtype=int), self.solution.aliased)
        return (p * np.arange(m)[:, None] + kept).ravel()

    def require_root(self, purpose: str) -> np.ndarray:
        if self.root is None:
            raise OddsmithError(
                f"{purpose} needs standard errors, and a penalised fit has none, since shrinkage "
                "biases its estimates. Fit without ridge and lasso."
            )
        return self.root

    @property
    def least_df(self) -> float:
        """For what depends on all the parameters, as a prediction does."""
        return float(self.df.min(initial=np.inf))

    def critical_value(self, level: float) -> float:
        """How many standard errors a two-sided interval reaches, at `least_df`."""
        return float(quantile_for(level, self.least_df))

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """`term, estimate, se, statistic, p, low, high`, by Wald's method."""
        return pd.DataFrame(self.keys | wald_columns(self.values, self.errors, self.df, level))

    def combined(
        self, weights: np.ndarray, level: float = 0.95, nulls: np.ndarray | float = 0.0
    ) -> dict[str, np.ndarray]:
        """The columns of `table` for combinations, tested at `nulls`; NaN with no estimate.

        Each takes the fewest degrees of freedom among its parameters.
        """
        lacks, size = self.lacks_estimate(weights), weights.shape[1]
        values = np.where(lacks, np.nan, weights @ self.solution.parameters[:size])
        df = np.where(weights != 0, self.df[:size], np.inf).min(axis=1, initial=np.inf)
        errors = np.where(lacks, np.nan, self.errors_of(weights))
        return wald_columns(values, errors, df, level, nulls)

    def errors_of(self, weights: np.ndarray) -> np.ndarray:
        if self.root is None:
            return np.full(len(weights), np.nan)
        return np.linalg.norm(weights @ self.root[: weights.shape[1]], axis=1)

    def joint_test(self, chi_square: float, count: int, at: np.ndarray) -> dict[str, float]:
        """`df, statistic, p` for `count` constraints on the parameters at these positions."""
        return joint_test(chi_square, count, float(self.df[at].min(initial=np.inf)))

    def is_unbounded(self, weights: np.ndarray) -> np.ndarray:
        """Which combinations separation leaves without a finite estimate."""
        if (separation := self.solution.separation) is None:
            return np.zeros(len(weights), bool)
        return _depends_on(weights, separation.null[:, : weights.shape[1]])

    def is_aliased(self, weights: np.ndarray, dependencies: np.ndarray) -> np.ndarray:
        """Which combinations these dependencies among the columns leave undetermined."""
        m, p = self.solution.coef.shape
        by_predictor = _depends_on(weights[:, : m * p].reshape(len(weights) * m, p), dependencies)
        return np.count_nonzero(by_predictor.reshape(len(weights), m), axis=1) > 0

    def lacks_estimate(self, weights: np.ndarray) -> np.ndarray:
        """As in the table, a combination that leaves aliased columns out takes them as absent."""
        solution, lacks = self.solution, self.is_unbounded(weights)
        if len(solution.aliased) == 0:
            return lacks
        on_columns = weights[:, : solution.coef.size].reshape(-1, *solution.coef.shape)
        has_aliased = on_columns[:, :, solution.aliased].any(axis=(1, 2))
        return lacks | (has_aliased & self.is_aliased(weights, solution.dependencies))


def _depends_on(weights: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Which rows of `weights` some of the directions move, by more than rounding."""
    moves, sizes = weights @ directions.T, np.abs(weights) @ np.abs(directions).T
    return np.count_nonzero(np.abs(moves) > _TOLERANCE * sizes, axis=1) > 0
