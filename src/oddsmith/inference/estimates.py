"""A model's parameters as tests and effects see them, whatever kind of fit gave them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd

from oddsmith.engine.solution import Solution
from oddsmith.errors import OddsmithError
from oddsmith.inference.truncated import Truncation
from oddsmith.inference.wald import joint_test, quantile_for, wald_columns, whitened
from oddsmith.model.model import Model
from oddsmith.model.responses.interface import Response

_TOLERANCE = 1e-8


class RepeatedSearch(Protocol):
    """The search that chose a model's terms; see `selection/along_line.py`."""

    @property
    def was_chosen(self) -> np.ndarray:
        """Marks the parameters of the terms that the search was free to leave out."""

    def truncation(
        self, directions: np.ndarray, concerns: np.ndarray, signs: np.ndarray
    ) -> Truncation: ...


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
    search: RepeatedSearch | None = None  # if given, intervals and p-values allow for it

    @classmethod
    def of(cls, model: Model) -> "Estimates":
        df = np.full(len(model.solution.parameters), float(model.df_errors))
        if model.pooled is not None and model.root is not None:
            df = model.pooled.df(model.root)
        return cls(model.response, model.solution, model.root, df)

    @property
    def keys(self) -> dict[str, list]:
        """The `term` of each parameter, after its `class` if there are several predictors."""
        names, labels = self.response.schema.names, self.response.predictor_labels
        if not labels:
            return {"term": [*names, *self.response.threshold_names[1:]]}
        return {"class": [label for label in labels for _ in names], "term": names * len(labels)}

    @cached_property
    def values(self) -> np.ndarray:
        """As reported: NaN if aliased, and the limit under separation."""
        values, separation = self.solution.parameters.copy(), self.solution.separation
        if separation is not None:
            np.copyto(values, separation.limits.ravel(), where=separation.limits.ravel() != 0)
        self.by_predictor(values)[:, self.solution.aliased] = np.nan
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
                "biases its estimates; nor has a shrunk or recalibrated one. Use the plain fit."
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
        """`term, estimate, se, statistic, p, low, high`."""
        found = wald_columns(self.values, self.errors, self.df, level)
        if self.search is not None:
            weights = np.eye(len(self.df))
            self._allow_for_search(found, weights, weights != 0, self.df, level)
        return pd.DataFrame(self.keys | found)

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
        found = wald_columns(values, errors, df, level, nulls)
        self._allow_for_search(found, weights, weights != 0, df, level, nulls)
        return found

    def tested(
        self,
        values: np.ndarray,
        gradients: np.ndarray,
        level: float = 0.95,
        columns: np.ndarray | Sequence[np.ndarray] | None = None,
    ) -> dict[str, np.ndarray]:
        """The columns of `table` for effects that are not linear, by the delta method.

        Args:
            values: The effects; NaN where there is none.
            gradients: A row for each, on the parameters.
            level: The confidence level.
            columns: Those of the design whose terms an effect is about, and so is reported only
                if a search chose them: an array for all the effects, or a list with one for each.
                By default, those with a gradient.
        """
        errors = np.where(np.isnan(values), np.nan, self.errors_of(gradients))
        found = wald_columns(values, errors, self.least_df, level)
        if self.search is not None:
            concerns = (gradients != 0) & (columns is None)
            each = [columns] * len(values) if isinstance(columns, np.ndarray) else columns
            for marks, own in zip(concerns, each or (), strict=False):
                marks[self.positions(own)] = True
            df = np.full(len(values), self.least_df)
            self._allow_for_search(found, gradients, concerns, df, level)
        return found

    def _allow_for_search(
        self,
        found: dict[str, np.ndarray],
        gradients: np.ndarray,
        concerns: np.ndarray,
        df: np.ndarray,
        level: float,
        nulls: np.ndarray | float = 0.0,
    ) -> None:
        """Replace `p, low, high` for the effects that concern a chosen term."""
        if self.search is None or self.root is None:
            return
        size, values, errors = gradients.shape[1], found["estimate"], found["se"]
        concerns = np.pad(concerns, [(0, 0), (0, len(self.df) - size)]) & self.search.was_chosen
        (at,) = np.nonzero(concerns.any(axis=1) & (errors > 0) & np.isfinite(errors))
        if len(at) == 0:
            return
        # The estimates move with an effect as their covariance with it says.
        directions = (gradients[at] @ self.root[:size] / errors[at, None]) @ self.root.T
        cut = self.search.truncation(directions, concerns[at], np.where(values[at] < 0, -1, 1))
        found["low"][at], found["high"][at] = values[at] + errors[at] * cut.interval(df[at], level)
        p, alpha = cut.p_values(found["statistic"][at], df[at]), 1 - level
        # Both come from bisections, which must not leave them on opposite sides of the level.
        is_clear = ((found["low"] > nulls) | (found["high"] < nulls))[at]
        found["p"][at] = np.where(is_clear, np.minimum(p, alpha * 0.9999), np.maximum(p, alpha))

    def was_searched(self, positions: np.ndarray) -> bool:
        """Whether a test of these parameters has a search to allow for."""
        return self.search is not None and bool(self.search.was_chosen[positions].any())

    def joint_p_after_search(
        self, weights: np.ndarray, gaps: np.ndarray, concerns: np.ndarray, chi_square: float
    ) -> float:
        """For constraints that the estimates miss by `gaps`, about the parameters at `concerns`.

        The line is the one along which all the gaps shrink together.
        """
        assert self.search is not None and self.root is not None
        roots = weights @ self.root[: weights.shape[1]]
        distance = float(np.linalg.norm(whitened(gaps, roots)))
        if not distance > 0:
            return 1.0 if distance == 0 else np.nan
        direction = self.root @ np.linalg.lstsq(roots, gaps)[0] / distance
        marks = np.isin(np.arange(len(self.df)), concerns)
        cut = self.search.truncation(direction[None], marks[None], np.ones(1))
        df = self.df[concerns].min()
        if len(weights) == 1:  # as in the table
            return float(cut.p_values(np.array([distance]), np.array([df]))[0])
        return cut.joint_p_value(distance, chi_square, len(weights), df)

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
