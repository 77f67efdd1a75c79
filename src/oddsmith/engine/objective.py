"""Objectives: all that a solver sees of the data."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from oddsmith.engine.data.arrays import namespace, to_host
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.partitions import pass_overhead
from oddsmith.engine.data.sampling import draw_by_importance
from oddsmith.engine.data.sources import MemorySource, Source, add_each, view
from oddsmith.engine.families.family import Family
from oddsmith.engine.families.logit import hessian_from_pairs, pair_grams

PROBE_ROWS = 4_096
_CHEAP_HESSIAN = 3e7  # multiplications below which a Hessian costs less than thinking about it
_NEGLIGIBLE = 9e-7  # a change of a predictor that is within any tolerance in use
_SKETCH_ROWS_PER_COLUMN = 300


@dataclass(frozen=True, slots=True)
class Curvature:
    """A loss and its derivatives in the flattened (m, p) coefficients."""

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

        0 if it is too cheap to avoid; exactly 1 if fetching the rows costs more than it does.
        """

    @property
    def sketch_share(self) -> float:
        """A share of the rows that gives a useful Hessian; 1 if it takes them all."""

    def __call__(self, coef: np.ndarray, /, hessian_share: float) -> Curvature:
        """Evaluate on all rows; the Hessian uses this share of them, and 0 omits it."""

    def movement(self, coef: np.ndarray, step: np.ndarray, /, *, exact: bool) -> Movement:
        """Measure a step on all rows if `exact`, else on a few."""


class Likelihood:
    """A family's loss, summed over the blocks of a source."""

    def __init__(self, source: Source, family: Family, probe: Block | None = None) -> None:
        self.family = family
        self.probe = source.sample(PROBE_ROWS) if probe is None else probe
        m, p, width = family.n_predictors, self.probe.matrix.n_columns, self.probe.matrix.row_cost
        n_pairs = m * (m + 1) // 2
        self.source = source if m == 1 else view(source, width=n_pairs)
        self.shape = (m, p)
        per_row = n_pairs * width**2
        is_cheap = source.n_rows * per_row + (m * p) ** 3 / 3 < _CHEAP_HESSIAN
        extra, overhead = per_row / (20 * width + 500 * (m + 1)), pass_overhead(source, m * width)
        self.hessian_cost = (
            0.0 if is_cheap else 1.0 if extra < overhead else 1 + extra / (1 + overhead)
        )
        # A sketch should cost about as much as the pass that it rides on.
        least_share = _SKETCH_ROWS_PER_COLUMN * p / max(source.n_rows, 1)
        share = max(0.8 / max(self.hessian_cost, 1), least_share)
        self.sketch_share = share if share <= 0.4 and self.hessian_cost > 3 else 1.0

    def __call__(self, coef: np.ndarray, /, hessian_share: float) -> Curvature:
        family, coef = self.family, coef.reshape(self.shape)

        def sums(block: Block) -> tuple[Any, ...]:
            rows, matrix = family.loss(block, block.predictor(coef)), block.matrix
            gradient = matrix.transposed_times(rows.slope)
            if hessian_share == 0:
                return rows.total, gradient, 0.0
            curvature = rows.curvature()
            if hessian_share < 1 and curvature is not None:
                importance = curvature[0] if len(curvature) == 1 else curvature.sum(axis=0)
                drawn, factors = draw_by_importance(importance, hessian_share)
                matrix, curvature = matrix.rows(drawn), curvature[:, drawn] * factors
            return rows.total, gradient, pair_grams(matrix, curvature)

        loss, gradient, grams = self.source.map_reduce(sums, add_each)
        hessian = hessian_from_pairs(to_host(grams), self.shape[0]) if hessian_share else None
        return Curvature(float(loss), to_host(gradient).ravel(), hessian)

    def movement(self, coef: np.ndarray, step: np.ndarray, /, *, exact: bool) -> Movement:
        coef, step = coef.reshape(self.shape), step.reshape(self.shape)

        def largest(block: Block) -> np.ndarray:
            if block.n_rows == 0:
                return np.zeros(3)
            xp = namespace(block.y)
            change = xp.abs(block.matrix.times(step))
            if (most := float(change.max())) < _NEGLIGIBLE:
                return np.array([most, most, 0.0])
            if most < 10 * _NEGLIGIBLE:  # few rows can matter, so spare the others a second product
                (rows,) = xp.nonzero(xp.max(change, axis=0) >= _NEGLIGIBLE)
                block, change = block.rows(rows), change[:, rows]
            reach = block.matrix.times(coef)
            eta = reach if block.offset is None else reach + block.offset
            figures = change, change / (1 + xp.abs(eta)), xp.abs(reach)
            return np.array([float(figure.max()) for figure in figures])

        source = self.source if exact else MemorySource(self.probe)
        return Movement(*source.map_reduce(largest, lambda a, b: np.maximum(a, b)).tolist())


@dataclass(frozen=True)
class Restricted:
    """An objective in some of its coefficients; the others stay as in `held`."""

    objective: Objective
    free: np.ndarray  # positions
    held: np.ndarray

    @property
    def hessian_cost(self) -> float:
        return self.objective.hessian_cost

    @property
    def sketch_share(self) -> float:
        return self.objective.sketch_share

    def expand(self, coef: np.ndarray) -> np.ndarray:
        full = self.held.copy()
        full[self.free] = coef
        return full

    def __call__(self, coef: np.ndarray, /, hessian_share: float) -> Curvature:
        full, free = self.objective(self.expand(coef), hessian_share), self.free
        hessian = None if full.hessian is None else full.hessian[np.ix_(free, free)]
        return Curvature(full.loss, full.gradient[free], hessian)

    def movement(self, coef: np.ndarray, step: np.ndarray, /, *, exact: bool) -> Movement:
        full_step = np.zeros_like(self.held)
        full_step[self.free] = step
        return self.objective.movement(self.expand(coef), full_step, exact=exact)
