"""Objectives: all that a solver sees of the data."""

from dataclasses import dataclass
from math import log, sqrt
from typing import NamedTuple, Protocol

import numpy as np

from oddsmith.engine.data.arrays import namespace, to_host
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.partitions import pass_overhead
from oddsmith.engine.data.sources import Source, view
from oddsmith.engine.families.family import Family
from oddsmith.engine.row_sums import Order, RowSums, row_sums

PROBE_ROWS = 4_096
_CHEAP_HESSIAN = 3e7  # multiplications below which a Hessian costs less than thinking about it
_SAFE_CHANGE = 10.0  # of a predictor: no step that short is cut


@dataclass(slots=True)
class Curvature:
    """A loss and its derivatives in the flat parameters."""

    loss: float
    gradient: np.ndarray
    hessian: np.ndarray | None


class Movement(NamedTuple):
    """What a step does to the linear predictors; each figure is the largest over rows."""

    change: float
    relative: float  # change / (1 + |eta|)
    reach: float  # |eta - offset| before the step


class Objective(Protocol):
    @property
    def hessian_cost(self) -> float:
        """About how many gradients one Hessian costs.

        0 if it is too cheap to avoid; exactly 1 if passes are too dear to take one without it.
        """

    @property
    def sketch_share(self) -> float:
        """A share of the rows that gives a useful Hessian; 1 if it takes them all."""

    def __call__(self, coef: np.ndarray, /, hessian_share: float) -> Curvature:
        """Evaluate on all rows; the Hessian uses this share of them, and 0 omits it."""

    def movement(self, coef: np.ndarray, step: np.ndarray, /, tolerance: float = 0.0) -> Movement:
        """Measure a step on a few rows; given a `tolerance`, on as many as it takes to judge it."""


class Likelihood:
    """A family's loss, summed over the blocks of a source."""

    def __init__(self, source: Source, family: Family, probe: Block | None = None) -> None:
        self.family = family
        self.probe = source.sample(PROBE_ROWS) if probe is None else probe
        m, p, width = family.n_predictors, self.probe.matrix.n_columns, self.probe.matrix.row_cost
        n_rows, n_grams = max(source.n_rows, 1), m * (m + 1) // 2
        self.source = source if m == 1 else view(source, width=n_grams)
        self.shape = (m, p + family.n_thresholds)
        self._extents: np.ndarray | float = np.inf  # until a pass has found them
        self.hessian_cost, self.sketch_share = 0.0, 1.0
        products, factoring = n_grams * width * (width + 16), (m * p) ** 3 / n_rows
        if n_rows * (products + factoring) < _CHEAP_HESSIAN:
            return
        # In multiplications that take as long, as the kernels were measured on AVX2.
        gradient = 13 * ((2 + m / 4) * width + 8 * (m + 1))
        extra, overhead = (products + factoring) / gradient, pass_overhead(source, m * width)
        # Three passes with Hessians do the work of about six without, and one more Hessian.
        is_always_exact = extra < (1.7 * (1 + overhead) if overhead > 1 else overhead)
        if is_always_exact:
            self.hessian_cost = 1.0
        else:
            self.hessian_cost = 1 + extra / (1 + overhead)
        if not is_always_exact and family.kernel is not None:  # others' Hessians are not all Grams
            self.sketch_share = _best_share(products / gradient / (1 + overhead), p / n_rows)

    def sums(self, coef: np.ndarray, order: Order, share: float = 1.0) -> RowSums:
        """Over all blocks, for coefficients of shape (m, p) or (count, m, p)."""
        family, source = self.family, self.source
        if coef.ndim == 3:
            source = view(source, width=4 * coef[..., 0].size)
        return source.map_reduce(lambda block: row_sums(block, family, coef, order, share))

    def __call__(self, coef: np.ndarray, /, hessian_share: float) -> Curvature:
        sums = self.sums(coef.reshape(self.shape), 2 if hessian_share else 1, hessian_share)
        hessian = self.family.hessian(to_host(sums.grams)) if hessian_share else None
        if sums.extents is not None:
            self._extents = sums.extents
        return Curvature(float(sums.loss), to_host(sums.gradient).ravel(), hessian)

    def movement(self, coef: np.ndarray, step: np.ndarray, /, tolerance: float = 0.0) -> Movement:
        both = np.concatenate([coef, step]).reshape(2 * self.shape[0], self.shape[1])
        move = Movement(*_largest_change(self.probe, both).tolist())
        if tolerance == 0 or self.probe.n_rows == self.source.n_rows:
            return move
        # The probe may miss a rare level or a far row, but the extents of the columns do not:
        # they give the most that each coefficient moves any row.
        reaches = np.abs(both[self.shape[0] :]) * self._extents
        is_short = np.linalg.norm(reaches, axis=1).max() < _SAFE_CHANGE or self.hessian_cost == 1
        if reaches.max() < tolerance if move.relative < tolerance else is_short:
            return move
        found = self.source.map_reduce(
            lambda block: _largest_change(block, both), lambda a, b: np.maximum(a, b)
        )
        return Movement(*found.tolist())


def _best_share(cost: float, columns_per_row: float) -> float:
    """The share of rows that makes a fit quickest, if the Grams of all rows cost so many passes.

    A sketch of r rows is off by about `sqrt(p / r)`, and each step leaves that much of the error.
    """

    def passes(share: float) -> float:
        rate = 0.02 + (share < 1) * 1.5 * sqrt(columns_per_row / share)
        return 1.5 * share * cost + 14 / max(-log(rate), 0.05)

    return min((0.5**halvings for halvings in range(10)), key=passes)


def _largest_change(block: Block, coef_then_step: np.ndarray) -> np.ndarray:
    if coef_then_step.shape[1] > (p := block.matrix.n_columns):
        shift = np.abs(coef_then_step[:, p:]).max(axis=1)  # of thresholds, and so of any row
        found = _largest_change(block, coef_then_step[:, :p])
        return found + np.array([shift[1], shift[1] / (1 + shift[0]), shift[0]])
    if native := block.matrix.native:
        return native.largest_change(coef_then_step, block.offset)
    if block.n_rows == 0:
        return np.zeros(3)
    xp, m = namespace(block.y), len(coef_then_step) // 2
    both = block.matrix.times(coef_then_step)
    reach, change = both[:m], xp.abs(both[m:])
    eta = reach if block.offset is None else reach + block.offset
    figures = change, change / (1 + xp.abs(eta)), xp.abs(reach)
    return np.array([float(figure.max()) for figure in figures])
