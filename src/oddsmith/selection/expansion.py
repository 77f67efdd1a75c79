"""The quadratic expansion of the loss at one subset, which estimates and bounds many others.

An estimate is the quadratic's minimum over another subset: a Wald test for the columns that it
drops, and a score test for those that it adds. A floor is that less the excess of `dual_bound.py`.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oddsmith.engine.data.arrays import to_host
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import Source, view
from oddsmith.engine.native.subset_search import NativeSearch
from oddsmith.engine.objective import Likelihood
from oddsmith.engine.solution import Solution
from oddsmith.engine.solvers.basis import is_small
from oddsmith.selection.dual_bound import shares_and_excesses
from oddsmith.selection.region_loss import RegionLoss
from oddsmith.selection.search_space import Subset, SubsetFit, subset_of
from oddsmith.selection.spans import ColumnSpans

_ROUGH_ROWS_PER_COLUMN = 500
_NEAR = 0.1  # a start this little above its subset's minimum serves as that
_SETTLED, _MOST_STEPS = 1e-6, 4  # what a further step may still gain, and the steps allowed


class Minima(NamedTuple):
    """Of one quadratic, over several subsets."""

    deviances: np.ndarray
    values: np.ndarray
    errors: np.ndarray  # of the values; infinite where rounding leaves one meaningless
    coefs: np.ndarray

    def start(self, at: int) -> "Start | None":
        return Start(self.coefs[at], self.values[at]) if self.errors[at] < np.inf else None


class Start(NamedTuple):
    coef: np.ndarray  # in the search's columns
    value: float  # expected there
    thresholds: np.ndarray = np.zeros(0)


def expand(loss: RegionLoss, subset: Subset, start: Start | None = None) -> "Expansion":
    """Expand at a subset's own minimum."""
    if loss.lines is not None:
        return Expansion(loss, subset, start)
    space = loss.spans.space
    if start is not None and space.known_fit(subset) is None and _can_share_hessians(loss.spans):
        here = EngineExpansion(loss, subset, start, loss.spans.source)
        if here.value - here.estimate(here.marks[None]).values[0] < _NEAR:
            here.fit_nearby(here.marks[None])
            return here
    fit = space.fit(subset, start and _to_original(loss, start.coef))
    return EngineExpansion.at_fit(loss, fit)


def _can_share_hessians(spans: ColumnSpans) -> bool:
    """Whether Hessians are dear, and no subset can be separated, aliased or have thresholds."""
    space = spans.space
    full = space.known_fit(space.everything)
    if full is None or full.separated or is_small(space.source.n_rows, space.n_columns):
        return False
    return not spans.is_aliased and full.k == full.coef.size


class Expansion:
    """On the rows that the native search holds."""

    def __init__(self, loss: RegionLoss, subset: Subset, start: Start | None) -> None:
        self.loss, self.subset, self._native = loss, subset, loss.open(is_tree=False)
        self.marks = loss.spans.space.marks([subset])[0]
        self._units = np.array(loss.region.units, dtype=int)
        self._place(start)

    def _place(self, start: Start | None) -> None:
        start = start or Start(np.zeros(self.loss.layout.starts[-1]), np.inf)
        self._native.fit(self.marks[self._units], start.coef, start.value)

    def estimate(self, marks: np.ndarray, via: np.ndarray | None = None) -> Minima:
        """It is quicker if the subsets are all near `via`, by default the expansion's own."""
        via = self.marks if via is None else via
        (values, errors, _, _), coefs = self._native.estimate(
            via[self._units], marks[:, self._units]
        )
        return Minima(self.loss.deviance(values), values, np.fmin(errors, np.inf), coefs)

    def floors(self, marks: np.ndarray) -> np.ndarray:
        """Deviances that the subsets are certainly not below, found without a fit."""
        return self.bounds(marks, np.full(len(marks), -np.inf))[0]

    def bounds(self, marks: np.ndarray, enough: np.ndarray) -> np.ndarray:
        """Floors and ceilings on the deviances, (2, count). Where a floor is not above `enough`,
        they are close together."""
        own, others, limits = (
            self.marks[self._units],
            marks[:, self._units],
            self.loss.limit(enough),
        )
        return self.loss.deviance_bounds(*self._native.estimate(own, others, limits)[0][2:])


class EngineExpansion(Expansion):
    """On rows that the engine visits. This takes one pass, at the start that it is given."""

    def __init__(
        self,
        loss: RegionLoss,
        subset: Subset,
        start: Start,
        source: Source,
        *,
        is_rough: bool = False,
    ) -> None:
        """A rough one has the Hessian of a sample, and so gives estimates but no bounds."""
        self._source, self.is_rough = source, is_rough
        super().__init__(loss, subset, start)

    @classmethod
    def at_fit(cls, loss: RegionLoss, fit: SubsetFit) -> "EngineExpansion":
        free = loss.spans.space.marks([fit.subset])[0, loss.region.units]
        start = Start(loss.from_original(fit.coef, free), 2 * fit.loss, fit.thresholds)
        return cls(loss, fit.subset, start, rows_in_the_limit(loss.spans, fit))

    def _place(self, start: Start | None) -> None:
        assert start is not None
        family, mapping = self.loss.spans.space.family, self.loss.to_engine
        likelihood, self._origin = Likelihood(self._source, family), start.coef
        enough = _ROUGH_ROWS_PER_COLUMN * likelihood.shape[1] / self._source.n_rows
        share = min(likelihood.sketch_share, enough) if self.is_rough else 1.0
        here = likelihood(np.concatenate([mapping @ start.coef, start.thresholds]), share)
        assert here.hessian is not None
        size, self.value = len(mapping), 2 * here.loss
        hessian, coupling = here.hessian[:size, :size], here.hessian[size:, :size]
        if len(coupling):  # the thresholds follow the coefficients to their best values
            hessian = hessian - coupling.T @ np.linalg.pinv(here.hessian[size:, size:]) @ coupling
        self._derivatives = here.gradient[:size] @ mapping, mapping.T @ hessian @ mapping
        self.load_into(self._native)

    def load_into(self, native: NativeSearch) -> None:
        native.load(self.marks[self._units], self._origin, self.value, *self._derivatives)

    def fit_nearby(self, marks: np.ndarray) -> None:
        """Fit subsets together, by steps under this Hessian, which spares each of them its own.

        Those that do not settle at once are left to the solver.
        """
        loss, space, mapping = self.loss, self.loss.spans.space, self.loss.to_engine
        marks = marks[[space.known_fit(subset_of(row)) is None for row in marks]]
        if len(marks) == 0 or not _can_share_hessians(loss.spans):
            return
        likelihood, native = Likelihood(self._source, space.family), loss.open(is_tree=False)
        coefs = self.estimate(marks).coefs
        for _ in range(_MOST_STEPS):
            sums = likelihood.sums((coefs @ mapping.T).reshape(-1, *likelihood.shape), 1)
            values, gradients = 2 * to_host(sums.loss), to_host(sums.gradient)
            is_open = np.ones(len(marks), dtype=bool)
            for at, free in enumerate(marks[:, self._units]):
                gradient = gradients[at].ravel() @ mapping
                native.load(free, coefs[at], values[at], gradient, self._derivatives[1])
                ((value,), (error,), _, _), (coefs[at],) = native.estimate(free, free[None])
                if values[at] - value + error < _SETTLED:
                    subset, is_open[at] = subset_of(marks[at]), False
                    space.remember(subset, self._solution(subset, coefs[at], value))
            marks, coefs = marks[is_open], coefs[is_open]
            if len(marks) == 0:
                return

    def _solution(self, subset: Subset, coef: np.ndarray, value: float) -> Solution:
        original, columns = _to_original(self.loss, coef), self.loss.spans.space.columns_of(subset)
        assert original is not None
        no_dependencies = np.zeros(0, int), np.zeros((0, len(columns)))
        return Solution(original[:, columns], float(value) / 2, None, *no_dependencies)

    def floors(self, marks: np.ndarray) -> np.ndarray:
        assert not self.is_rough
        marks, loss = np.vstack([self.marks, marks]), self.loss
        minima = self.estimate(marks)
        sure = minima.values - minima.errors
        steps = np.where(np.isfinite(sure)[:, None], minima.coefs - self._origin, 0)
        family, flat = loss.spans.space.family, np.vstack([self._origin, steps]) @ loss.to_engine.T
        coefs = flat.reshape(len(flat), family.n_predictors, -1)
        shares, excesses = shares_and_excesses(self._source, family, coefs[0], coefs[1], coefs[1:])
        floors = sure[0] + (sure - sure[0]) * shares * (2 - shares) - excesses
        # The anchor is feasible only for subsets of its own, so others need the whole step.
        is_within = (marks <= self.marks).all(axis=1)
        floors[~is_within & (shares < 1)] = 0
        own = 2 * loss.spans.space.fit(self.subset).loss
        return loss.deviance(np.fmax(floors, is_within * own)[1:]) - loss.margin

    def bounds(self, marks: np.ndarray, enough: np.ndarray) -> np.ndarray:
        space, minima = self.loss.spans.space, self.estimate(marks)
        bounds = np.repeat([[-np.inf], [np.inf]], len(marks), axis=1)
        if (may_pass := minima.deviances > enough).any():
            bounds[0, may_pass] = self.floors(marks[may_pass])
        self.fit_nearby(marks[bounds[0] <= enough])
        for at in np.flatnonzero(bounds[0] <= enough).tolist():
            start = minima.start(at)
            fit = space.fit(subset_of(marks[at]), start and _to_original(self.loss, start.coef))
            bounds[:, at] = space.deviance(2 * fit.loss)
        return bounds


def rows_in_the_limit(spans: ColumnSpans, fit: SubsetFit) -> Source:
    """`spans.source` without the cells that a fit's separation rules out. No subset's loss is
    higher for that, and the fit's own has a minimum."""
    space, separation = spans.space, fit.separation
    if separation is None:
        return spans.source
    family, columns = space.family, space.columns_of(fit.subset)

    def mark(block: Block) -> Block:
        own = block.with_matrix(block.matrix.columns(columns))
        return replace(block, allowed=family.allowed(own, separation.direction))

    return spans.basis.view(view(space.source, mark))


def _to_original(loss: RegionLoss, coef: np.ndarray) -> np.ndarray | None:
    """None where columns are aliased, since the basis may then lean on some outside the subset."""
    spans = loss.spans
    by_class = (loss.to_engine @ coef).reshape(spans.space.family.n_predictors, -1)
    return None if spans.is_aliased else spans.basis.to_original(by_class)
