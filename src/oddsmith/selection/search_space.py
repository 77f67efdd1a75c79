"""What a search is given, as arrays; the exact score of any one subset; and what it finds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np

from oddsmith.engine.data.sources import Source, with_columns
from oddsmith.engine.families.family import Family
from oddsmith.engine.progress import quietly
from oddsmith.engine.solution import Separation, Solution
from oddsmith.engine.solvers.solve import solve
from oddsmith.selection.criteria import penalty

# The units that a model has. Many at once are marks: rows of booleans, with a column for each unit.
Subset: TypeAlias = frozenset[int]

_EXACT_FIT = -2_000.0  # a deviance per row below any that a positive float64 RSS can give


@dataclass(frozen=True)
class SubsetFit:
    subset: Subset
    k: int
    loglik: float
    loss: float  # -loglik, or RSS / 2
    score: float  # the criterion, except that exact fits get very low values in order of k
    coef: np.ndarray = field(repr=False)  # (m, p), with zeros for the columns left out
    thresholds: np.ndarray = field(repr=False)
    separation: Separation | None = field(repr=False)  # in the subset's own columns

    @property
    def separated(self) -> bool:
        return self.separation is not None

    @property
    def criterion(self) -> float:
        return -np.inf if self.loglik == np.inf and self.score < np.inf else self.score


@dataclass(frozen=True)
class SearchResult:
    best: list[SubsetFit]  # in order; empty if no subset has a finite criterion
    proven: bool
    bound: float  # no subset has a lower score
    stopped_by: str | None = None  # "time limit" or "interrupt"


@dataclass(frozen=True)
class SearchSpace:
    """Rows, and the units that a search takes or leaves: terms, or degrees of a polynomial."""

    source: Source
    family: Family
    intercept: bool  # if so it is column 0, and in every subset
    columns: Sequence[np.ndarray]  # of each unit; with the intercept, all those of the source
    requires: Sequence[Subset]  # of each unit: the earlier units that it needs, however indirectly
    forced: Subset
    criterion: str
    n: float
    log_weight_sum: float = 0.0  # of precision weights
    surcharges: Sequence[float] = ()  # if given, the penalty counts so many more parameters by unit
    _fits: dict[Subset, SubsetFit] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def everything(self) -> Subset:
        return frozenset(range(len(self.columns)))

    @cached_property
    def dependants(self) -> list[Subset]:
        """For each unit, the units that need it."""
        return list(map(subset_of, self._needs.T))

    @cached_property
    def _needs(self) -> np.ndarray:
        return self.marks(self.requires)

    @cached_property
    def _is_free(self) -> np.ndarray:
        return ~self.marks([self.forced])[0]

    @cached_property
    def widths(self) -> np.ndarray:
        return np.array([len(columns) for columns in self.columns], dtype=int)

    @cached_property
    def extra_parameters(self) -> np.ndarray:
        return np.array(self.surcharges if len(self.surcharges) else 0 * self.widths, dtype=float)

    @cached_property
    def n_columns(self) -> int:
        return self.intercept + int(self.widths.sum())

    def columns_of(self, subset: Iterable[int]) -> np.ndarray:
        parts = [np.arange(int(self.intercept)), *(self.columns[unit] for unit in subset)]
        return np.sort(np.concatenate(parts))

    def marks(self, subsets: Sequence[Subset]) -> np.ndarray:
        marks = np.zeros((len(subsets), len(self.columns)), dtype=bool)
        for row, subset in zip(marks, subsets, strict=True):
            row[list(subset)] = True
        return marks

    def movable(self, marks: np.ndarray) -> np.ndarray:
        """Which units can leave one subset, or enter it, by themselves."""
        if not any(self.requires):
            return self._is_free
        return self._is_free & ~np.where(marks, marks @ self._needs, self._needs @ ~marks)

    def neighbours(self, subset: Subset, *, removing: bool, adding: bool) -> np.ndarray:
        """The marks of the subsets one unit away: the smaller, then the larger."""
        (marks,) = self.marks([subset])
        movable = self.movable(marks)
        units = np.nonzero([movable & marks & removing, movable & ~marks & adding])[1]
        return marks ^ (units[:, None] == np.arange(len(marks)))

    def penalty(self, n_coefficients: np.ndarray | float) -> np.ndarray:
        return penalty(self.criterion, n_coefficients + self._n_other_parameters, self.n)

    @property
    def _n_other_parameters(self) -> int:
        return self.family.n_dispersions + self.family.n_thresholds

    def deviance(self, twice_loss: np.ndarray | float) -> np.ndarray:
        """`-2 loglik`; but finite for an exact fit, so that such fits rank by their penalty."""
        loglik = self.family.loglik(np.divide(twice_loss, 2), self.n, self.log_weight_sum)
        return np.maximum(-2 * loglik, self._exact_deviance)

    def twice_loss(self, deviance: np.ndarray) -> np.ndarray:
        """The most that twice the loss can be at this deviance; negative if nothing can."""
        loss = self.family.loss_at(-deviance / 2, self.n, self.log_weight_sum)
        return np.where(deviance < self._exact_deviance, -np.inf, 2 * loss)

    def as_criterion(self, score: float) -> float:
        return -np.inf if score < self._exact_deviance - self.n * _EXACT_FIT / 2 else float(score)

    @property
    def _exact_deviance(self) -> float:
        return self.n * _EXACT_FIT - self.log_weight_sum

    def fit(self, subset: Subset, start: np.ndarray | None = None) -> SubsetFit:
        """Fit one subset in full, whatever its rank or separation. The result is remembered."""
        if subset not in self._fits:
            columns = self.columns_of(subset)
            source = with_columns(self.source, columns)
            start = None if start is None or self.family.n_thresholds else start[:, columns]
            with quietly():
                solution = solve(source, self.family, intercept=self.intercept, start=start)
            self.remember(subset, solution)
        return self._fits[subset]

    def remember(self, subset: Subset, solution: Solution) -> None:
        """Take a subset's fit as done."""
        m = self.family.n_predictors
        coef = np.zeros((m, self.n_columns))
        coef[:, self.columns_of(subset)] = solution.coef
        charged = m * solution.rank + self.extra_parameters[list(subset)].sum()
        with np.errstate(divide="ignore"):
            self._fits[subset] = SubsetFit(
                subset,
                k=m * solution.rank + self._n_other_parameters,
                loglik=float(self.family.loglik(solution.loss, self.n, self.log_weight_sum)),
                loss=solution.loss,
                score=float(self.deviance(2 * solution.loss) + self.penalty(charged)),
                coef=coef,
                thresholds=solution.parameters[solution.coef.size :],
                separation=solution.separation,
            )

    def known_fit(self, subset: Subset) -> SubsetFit | None:
        return self._fits.get(subset)

    def fits(self) -> list[SubsetFit]:
        """Those made so far that have a finite criterion."""
        return [fit for fit in self._fits.values() if fit.score < np.inf]


def subset_of(marks: np.ndarray) -> Subset:
    return frozenset(marks.nonzero()[0].tolist())


def tie_width(score: float) -> float:
    """Criteria this close differ by rounding alone."""
    return 1e-8 + 1e-13 * abs(score)


def ranked(fits: Iterable[SubsetFit]) -> list[SubsetFit]:
    """Best first. Ties go to fewer terms, then to those written earlier."""
    keyed, level = [], -np.inf
    for fit in sorted(fits, key=lambda fit: fit.score):
        if fit.score - level >= tie_width(fit.score):
            level = fit.score
        keyed.append(((level, len(fit.subset), sorted(fit.subset)), fit))
    return [fit for _, fit in sorted(keyed, key=lambda pair: pair[0])]
