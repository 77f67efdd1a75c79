"""What a search is given, as arrays, and the exact score of any one model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np

from oddsmith.engine.data.sources import Source, with_columns
from oddsmith.engine.families.family import Family
from oddsmith.engine.families.gaussian import Gaussian
from oddsmith.engine.progress import quietly
from oddsmith.engine.solvers.solve import solve
from oddsmith.selection.criteria import penalty

Model: TypeAlias = frozenset[int]  # the units that it holds

_EXACT_FIT = -2_000.0  # a deviance per row below any that a positive float64 RSS can give


@dataclass(frozen=True)
class Score:
    model: Model
    k: int
    loglik: float
    loss: float  # -loglik, or RSS / 2
    value: float  # the criterion, except that exact fits get very low values in order of k
    n_infinite: int  # estimates, through separation
    coef: np.ndarray = field(repr=False)  # (m, p), with zeros for the columns left out

    @property
    def separated(self) -> bool:
        return self.n_infinite > 0

    @property
    def criterion(self) -> float:
        return -np.inf if self.loglik == np.inf and self.value < np.inf else self.value


@dataclass(frozen=True)
class Problem:
    """Rows, and the units that a search takes or leaves: terms, or degrees of a polynomial."""

    source: Source
    family: Family
    intercept: bool  # if so it is column 0, and in every model
    columns: Sequence[np.ndarray]  # of each unit; with the intercept, all those of the source
    requires: Sequence[Model]  # of each unit: the earlier units that it needs, however indirectly
    forced: Model
    criterion: str
    n: float
    loglik_shift: float = 0.0  # what precision weights add to a linear model's log-likelihood
    _scores: dict[Model, Score] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def everything(self) -> Model:
        return frozenset(range(len(self.columns)))

    @cached_property
    def dependants(self) -> list[Model]:
        """For each unit, the units that need it."""
        return [
            frozenset(other for other, needs in enumerate(self.requires) if unit in needs)
            for unit in range(len(self.columns))
        ]

    @cached_property
    def n_columns(self) -> int:
        return self.intercept + sum(map(len, self.columns))

    @property
    def is_linear(self) -> bool:
        return isinstance(self.family, Gaussian)

    def columns_of(self, model: Iterable[int]) -> np.ndarray:
        parts = [np.arange(int(self.intercept)), *(self.columns[unit] for unit in model)]
        return np.sort(np.concatenate(parts))

    def additions(self, model: Model) -> list[Model]:
        absent = sorted(self.everything - model)
        return [model | {unit} for unit in absent if self.requires[unit] <= model]

    def removals(self, model: Model) -> list[Model]:
        free = sorted(model - self.forced)
        return [model - {unit} for unit in free if not self.dependants[unit] & model]

    def penalty(self, n_coefficients: np.ndarray | int) -> np.ndarray:
        return penalty(self.criterion, n_coefficients + self.is_linear, self.n)

    def deviance(self, twice_loss: np.ndarray | float) -> np.ndarray:
        """`-2 loglik` from twice the loss, which for a linear model is the RSS."""
        twice_loss = np.asarray(twice_loss, dtype=float)
        if not self.is_linear:
            return twice_loss
        per_row = np.log(np.where(twice_loss > 0, twice_loss, 1)) + np.log(2 * np.pi / self.n) + 1
        return self.n * np.where(twice_loss > 0, per_row, _EXACT_FIT) - 2 * self.loglik_shift

    def twice_loss(self, deviance: np.ndarray) -> np.ndarray:
        """The most that twice the loss can be at this deviance; negative if nothing can."""
        if not self.is_linear:
            return deviance
        per_row = (deviance + 2 * self.loglik_shift) / self.n
        rss = np.exp(per_row - 1 - np.log(2 * np.pi / self.n))
        return np.where(per_row < _EXACT_FIT, -np.inf, rss)

    def score(self, model: Model, start: np.ndarray | None = None) -> Score:
        """Fit one model in full, whatever its rank or separation. The result is remembered."""
        if model not in self._scores:
            self._scores[model] = self._fit(model, start)
        return self._scores[model]

    def scored(self) -> list[Score]:
        return list(self._scores.values())

    def _fit(self, model: Model, start: np.ndarray | None) -> Score:
        columns, m = self.columns_of(model), self.family.n_predictors
        with quietly():
            solution = solve(
                with_columns(self.source, columns),
                self.family,
                intercept=self.intercept,
                start=None if start is None else start[:, columns],
            )
        coef = np.zeros((m, self.n_columns))
        coef[:, columns] = solution.coef
        deviance, found = float(self.deviance(2 * solution.loss)), solution.separation
        return Score(
            model,
            k=m * solution.rank + self.is_linear,
            loglik=np.inf if self.is_linear and solution.loss == 0 else -deviance / 2,
            loss=solution.loss,
            value=deviance + float(self.penalty(m * solution.rank)),
            n_infinite=0 if found is None else max(int(np.count_nonzero(found.limits)), 1),
            coef=coef,
        )


def tie_width(value: float) -> float:
    """Criteria this close differ by rounding alone."""
    return 1e-8 + 1e-13 * abs(value)


def ranked(scores: Iterable[Score]) -> list[Score]:
    """Best first. Ties go to fewer terms, then to those written earlier."""
    keyed, level = [], -np.inf
    for score in sorted(scores, key=lambda score: score.value):
        if score.value - level >= tie_width(score.value):
            level = score.value
        keyed.append(((level, len(score.model), sorted(score.model)), score))
    return [score for _, score in sorted(keyed, key=lambda pair: pair[0])]
