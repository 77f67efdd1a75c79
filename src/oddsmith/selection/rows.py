"""The visits to the rows that a search needs, as sums over the blocks of any source.

A step from fitted probabilities p gives pseudo-probabilities `a = p (1 + x)`, where x is the
change in the predictors less its mean under p. If the step minimises a model's quadratic, then
`X'(y - a) = 0`; if also no x is below -1, a is feasible for the dual problem, and twice the loss
is at least the quadratic's minimum less the *excess* `2 sum(p ((1 + x) log(1 + x) - x - x²/2))`.

Cells (a row's other classes) with negligible probability are left out, which can only lower the
loss. That is what gives a separated model a feasible point.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from oddsmith.engine.arrays import Array, like, namespace, to_host
from oddsmith.engine.block import Block
from oddsmith.engine.families import (
    Family,
    Gaussian,
    hessian_from_pairs,
    is_own_class,
    pair_grams,
    probabilities,
    with_baseline,
)
from oddsmith.engine.sources import Source, add_each, view

ANCHOR_EDGE, EDGE = -0.97, -0.975  # the least x allowed: short of -1 by more than its rounding
_CACHED_NUMBERS = 60_000  # a tile of changes stays in the second-level cache


def negligible_mass(n_rows: int) -> float:
    """The expected count below which a cell is left out; all of them cost a bound little."""
    return float(np.clip(0.02 / n_rows, 1e-6, 1e-4))


def cell_excess(x: Array) -> Array:
    """An upper bound on `2 (1 + x) log(1 + x) - 2x - x²` for x >= -1, with no logarithm.

    The first term is a Padé approximant, which errs upwards for x > 0; the second covers x < 0.
    """
    below = (abs(x) - x) * 0.5
    return x * x * (below * below * below * (1 / 3) - x / (3 + 1.5 * x))


def _live_cells(block: Block, eta: Array, negligible: float) -> tuple[Array, Array]:
    """Which cells count, and their probabilities before the others are left out."""
    p = probabilities(eta)
    return (block.weighted(p) >= negligible) | is_own_class(block.y, len(p)), p


def _changes(block: Block, p: Array, steps: np.ndarray) -> Array:
    """x for steps of shape (q, m, columns), of shape (q, K, n); zero in cells left out."""
    q, m, width = steps.shape
    change = with_baseline(block.matrix.times(steps.reshape(q * m, width)).reshape(q, m, -1))
    change -= (change * p).sum(axis=1, keepdims=True)
    change *= p > 0
    return change


class SourceRows:
    """Rows whose engine coefficients, flattened, are `mapping @` those of the search."""

    def __init__(self, source: Source, family: Family, mapping: np.ndarray) -> None:
        self._source, self._family, self._mapping = source, family, mapping
        self._negligible = negligible_mass(source.n_rows)
        self._origins: dict[int, np.ndarray] = {}
        self._anchors: dict[int, np.ndarray] = {}
        self._derivatives = np.zeros(0), np.zeros(0)

    def _to_engine(self, coef: np.ndarray) -> np.ndarray:
        return (coef @ self._mapping.T).reshape(*coef.shape[:-1], self._family.n_predictors, -1)

    def weigh(self, slot: int, coef: np.ndarray) -> tuple[float, float]:
        family, negligible, m = self._family, self._negligible, self._family.n_predictors
        origin = self._origins[slot] = self._to_engine(coef)

        def sums(block: Block) -> tuple[Any, ...]:
            eta, left_out = block.predictor(origin), 0.0
            if not isinstance(family, Gaussian):
                is_live, p = _live_cells(block, eta, negligible)
                if not is_live.all():
                    block = replace(block, allowed=is_live)
                    kept = (p * is_live).sum(axis=0)
                    left_out = float(block.weighted(abs(1 / kept - 1)).sum())
            rows = family.loss(block, eta)
            gradient = block.matrix.transposed_times(rows.slope)
            return rows.total, left_out, gradient, pair_grams(block.matrix, rows.curvature())

        source = view(self._source, width=m * (m + 1) // 2)
        loss, left_out, gradient, grams = source.map_reduce(sums, add_each)
        self._derivatives = to_host(gradient).ravel(), hessian_from_pairs(to_host(grams), m)
        return 2 * float(loss), 2 * (float(loss) + left_out)

    def differentiate(self, gradient: np.ndarray, matrix: np.ndarray) -> None:
        slope, hessian = self._derivatives
        gradient[:] = slope @ self._mapping
        matrix[:] = -(self._mapping.T @ hessian @ self._mapping)

    def set_anchor(self, slot: int, step: np.ndarray) -> float:
        self._anchors[slot] = anchor = self._to_engine(step[None])
        reach, excess = self._measure(slot, 0 * anchor, anchor, ANCHOR_EDGE)
        return float(excess[0]) if reach[0] <= 1 else np.inf

    def certify(self, slot: int, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        anchor, ends = self._anchors[slot], self._to_engine(steps)
        reach, excesses = self._measure(slot, anchor, ends, EDGE)
        shares, is_far = 1 / np.maximum(reach, 1), reach > 1
        if is_far.any():
            nearer = anchor + shares[is_far, None, None] * (ends[is_far] - anchor)
            excesses[is_far] = self._measure(slot, anchor, nearer, EDGE)[1]
        return shares, excesses

    def _measure(
        self, slot: int, anchor: np.ndarray, ends: np.ndarray, edge: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """How many times each end overshoots the way from anchor to edge, and its excess."""
        origin, negligible = self._origins[slot], self._negligible

        def measure(block: Block) -> tuple[np.ndarray, np.ndarray]:
            xp = namespace(block.y)
            is_live, p = _live_cells(block, block.predictor(origin), negligible)
            p = p * is_live
            p /= p.sum(axis=0)
            changes = _changes(block, p, np.concatenate([anchor, ends]))
            start, mass = changes[0].reshape(-1), block.weighted(p).reshape(-1)
            reach, excess, per_room = [], [], 1 / (start - edge)
            group = max(1, _CACHED_NUMBERS // max(len(mass), 1))
            for first in range(1, len(changes), group):
                x = changes[first : first + group].reshape(-1, len(mass))
                reach.append(to_host(xp.max((start - x) * per_room, axis=1)))
                excess.append(to_host(cell_excess(x) @ like(x, mass)))
            return np.concatenate(reach), np.concatenate(excess)

        def combine(first: Any, second: Any) -> tuple[np.ndarray, np.ndarray]:
            return np.maximum(first[0], second[0]), first[1] + second[1]

        def measure_any(block: Block) -> tuple[np.ndarray, np.ndarray]:
            return measure(block) if block.n_rows else (np.zeros(len(ends)), np.zeros(len(ends)))

        width = 4 * (len(ends) + 1) * (origin.shape[0] + 1)
        return view(self._source, width=width).map_reduce(measure_any, combine)
