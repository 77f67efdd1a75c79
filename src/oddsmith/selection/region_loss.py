"""The loss over a region's columns, in the form that the native search runs on.

There are three forms. A search's *value* is twice the loss, except in the first.

- A sum of squares of a few numbers, which needs no rows. That is a linear model's loss, less the
  full fit's; on many rows it also bounds a logit's (`exact/many_rows.py`).
- A copy of the rows, for a logit that fits in memory.
- Neither: the engine visits the rows, as for a stream or any other family.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from oddsmith.engine.data.arrays import EPS, to_host
from oddsmith.engine.families.classes import is_own_class
from oddsmith.engine.native.row_pass import LOGIT
from oddsmith.engine.native.subset_search import (
    AskFloor,
    Lines,
    NativeSearch,
    Tolerances,
    UnitLayout,
)
from oddsmith.engine.objective import PROBE_ROWS, Likelihood
from oddsmith.engine.solvers.rank import ROUNDING
from oddsmith.selection.spans import ColumnSpans, Region

_MOST_COPIED_NUMBERS = 12_000_000  # rows times columns
_MOST_COPIED_CELLS = 400_000  # rows times classes, which each expansion holds four times
_COST_OF_SURCHARGED_RANK = 16  # costs are whole numbers, so surcharges are rounded down to 1 / this


class ValueScale(Protocol):
    """Translates between a search's values and twice the loss."""

    def lowest(self, value: np.ndarray) -> np.ndarray: ...

    def highest(self, value: np.ndarray) -> np.ndarray: ...

    def limit(self, twice_loss: np.ndarray) -> np.ndarray:
        """A value above which twice the loss is certainly higher than this."""


class TwiceTheLoss:
    def lowest(self, value: np.ndarray) -> np.ndarray:
        return value

    highest = limit = lowest


@dataclass(frozen=True)
class AboveFullFit:
    """Values are what a linear model's RSS has above that of the full model."""

    rss: float
    error: float  # relative, in a value
    rounding: float  # absolute, in the norm of the residuals

    def lowest(self, value: np.ndarray) -> np.ndarray:
        norm = np.sqrt(self.rss + np.maximum(value, 0) / (1 + self.error))
        return np.maximum(norm - self.rounding, 0) ** 2

    def highest(self, value: np.ndarray) -> np.ndarray:
        return (np.sqrt(self.rss + np.maximum(value, 0) * (1 + self.error)) + self.rounding) ** 2

    def limit(self, twice_loss: np.ndarray) -> np.ndarray:
        above = (np.sqrt(np.abs(twice_loss)) + self.rounding) ** 2 - self.rss
        return np.where(twice_loss < 0, -np.inf, above * (1 + self.error))


@dataclass(frozen=True)
class SumOfSquares:
    """`|root @ vec(predictors) - target|²`, for those of `ColumnSpans.predictors`."""

    root: np.ndarray
    target: np.ndarray
    scale: ValueScale


def _residual_squares(spans: ColumnSpans) -> SumOfSquares:
    space = spans.space
    full = space.fit(space.everything)
    coef = spans.basis.from_original(full.coef)[0]
    # Carrying coefficients between bases costs digits, which one more pass restores.
    slope = Likelihood(spans.source, space.family)(coef, 0.0).gradient @ spans.to_source
    target = spans.predictors(full.coef)[0] - slope
    probe = space.source.sample(PROBE_ROWS)
    size = np.sqrt(float(probe.weighted(probe.y**2).sum())) + np.abs(full.coef[0]) @ spans.norms
    if probe.offset is not None:
        size += np.sqrt(float(probe.weighted(probe.offset**2).sum()))
    scale = AboveFullFit(2 * full.loss, 10 * spans.gram_error + 1e-12, 4 * ROUNDING * size)
    return SumOfSquares(np.eye(len(target)), target, scale)


def by_class(vectors: np.ndarray, m: int) -> np.ndarray:
    """Repeat vectors for m classes: rows go class by class, columns vector by vector."""
    return np.einsum("ab,ij->aijb", np.eye(m), vectors).reshape(m * len(vectors), -1)


@dataclass(frozen=True)
class RegionLoss:
    """Without `squares`, the search's coefficients begin with those of the forced columns."""

    spans: ColumnSpans
    region: Region
    squares: SumOfSquares | None
    may_copy_rows: bool = True
    skips_copies: bool = True  # subsets that only add aliased units to a smaller one

    @classmethod
    def whole(cls, spans: ColumnSpans) -> "RegionLoss":
        """All subsets, with no approximation."""
        is_quadratic = spans.space.family.is_quadratic
        return cls(spans, spans.whole, _residual_squares(spans) if is_quadratic else None)

    @property
    def _m(self) -> int:
        return self.spans.space.family.n_predictors

    @property
    def scale(self) -> ValueScale:
        return TwiceTheLoss() if self.squares is None else self.squares.scale

    @cached_property
    def margin(self) -> float:
        """The deviance that may be lost because the columns themselves are rounded."""
        magnification = self.spans.magnification(self.region.vectors)
        return 1e-6 + 10 * EPS * magnification * np.sqrt(self.spans.space.n)

    @cached_property
    def layout(self) -> UnitLayout:
        region, space, m = self.region, self.spans.space, self._m
        place = {unit: at for at, unit in enumerate(region.units)}
        dependants = [[place[u] for u in space.dependants[unit] if u in place] for unit in place]
        # A unit that no other needs adds some rank, or else the subset is a copy.
        least = [self.skips_copies and not others for others in dependants]
        rank_cost = _COST_OF_SURCHARGED_RANK if space.extra_parameters.any() else 1
        surcharges = (rank_cost * space.extra_parameters[region.units]).astype(int)
        return UnitLayout(
            m * (region.starts + (0 if self.squares else region.base.shape[1])),
            dependants,
            rank_cost * m * np.maximum(region.own_ranks(), least) + surcharges,
            surcharges,
            rank_cost,
            nullity=m * (region.free.shape[1] - region.rank),
        )

    @cached_property
    def penalties(self) -> np.ndarray:
        """For each cost of the free units."""
        space, layout = self.spans.space, self.layout
        forced = space.extra_parameters[list(self.region.forced)].sum()
        forced += self._m * self.region.base.shape[1]
        return space.penalty(forced + np.arange(layout.n_costs) / layout.rank_cost)

    def limit(self, deviance: np.ndarray) -> np.ndarray:
        """The highest value at which the deviance may be no more than this."""
        limit = self.scale.limit(self.spans.space.twice_loss(deviance + self.margin))
        return np.where(np.isnan(limit), np.inf, limit)

    def limits(self, cutoff: float) -> np.ndarray:
        """For each cost, the highest value at which a subset may score within the cutoff."""
        return np.where(self.penalties < np.inf, self.limit(cutoff - self.penalties), -np.inf)

    def deviance(self, value: np.ndarray) -> np.ndarray:
        return self.spans.space.deviance(self.scale.lowest(np.maximum(value, 0)))

    def deviance_bounds(self, floors: np.ndarray, ceilings: np.ndarray) -> np.ndarray:
        highest = self.spans.space.deviance(self.scale.highest(ceilings)) + self.margin
        return np.array([self.deviance(floors) - self.margin, np.fmin(highest, np.inf)])

    def marks(self, free: np.ndarray) -> np.ndarray:
        """From marks of the free units to those of all."""
        marks = self.spans.space.marks([self.region.forced]).repeat(len(free), axis=0)
        marks[:, self.region.units] = free
        return marks

    @cached_property
    def to_engine(self) -> np.ndarray:
        """Takes the search's coefficients to the flat ones of `spans.source`."""
        return by_class(self.spans.to_source @ self.region.vectors, self._m)

    def from_original(self, coef: np.ndarray, free: np.ndarray) -> np.ndarray:
        """The search's coefficients, in one subset, that give the predictors of the original."""
        region = self.region
        is_used = np.repeat([True, *free], [region.base.shape[1], *np.diff(region.starts)])
        found, wanted = np.zeros((len(is_used), self._m)), self.spans.predictors(coef).T
        found[is_used] = np.linalg.lstsq(region.vectors[:, is_used], wanted, rcond=1e-7)[0]
        return found.ravel()

    @cached_property
    def lines(self) -> Lines | None:
        """What the native search takes for rows; None if the engine must visit them."""
        spans, region, m = self.spans, self.region, self._m
        if (squares := self.squares) is not None:
            base = np.linalg.qr(squares.root @ by_class(region.base, m))[0]
            both = np.column_stack([squares.root @ by_class(region.free, m), squares.target])
            for _ in range(2):
                both -= base @ (base.T @ both)
            norms = np.linalg.norm(both[:, :-1], axis=0)
            return Lines((both[:, :-1] / np.where(norms > 0, norms, 1)).T, both[None, :, -1])
        n, width = spans.source.n_rows, region.vectors.shape[1]
        is_small = n * width <= _MOST_COPIED_NUMBERS and n * (m + 1) <= _MOST_COPIED_CELLS
        if not (is_small and self.may_copy_rows and spans.space.family.kernel == LOGIT):
            return None
        block = spans.source.sample(n)
        columns = to_host(block.matrix.times((spans.to_source @ region.vectors).T))
        weights = 1.0 if block.weights is None else to_host(block.weights)
        offset = 0.0 if block.offset is None else to_host(block.offset)
        return Lines(columns, is_own_class(to_host(block.y), m + 1) * weights, weights, offset)

    def open(self, *, is_tree: bool, ask_floor: AskFloor | None = None) -> NativeSearch:
        if self.squares is None:
            # All the cells that are left out lower a floor by about 0.02 at most.
            negligible = min(max(0.02 / self.spans.source.n_rows, 1e-6), 1e-4)
            tolerances = Tolerances(self.spans.rounding, negligible=negligible)
        else:
            assert self.lines is not None
            tolerances = Tolerances(EPS, 1e-4 * float((self.lines.parts[1] ** 2).sum()))
        return NativeSearch(
            self.layout, self.lines, tolerances, is_tree=is_tree, ask_floor=ask_floor
        )
