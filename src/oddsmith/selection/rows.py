"""The visits to the rows that a search needs, as sums over the blocks of any source.

A step from fitted probabilities p gives pseudo-probabilities `a = p (1 + x)`, where x is the
change in the predictors less its mean under p. If the step minimises a model's quadratic, then
`X'(y - a) = 0`; if also no x is below -1, a is feasible for the dual problem, and twice the loss
is at least the quadratic's minimum less the *excess* `2 sum(p ((1 + x) log(1 + x) - x - x²/2))`.

Cells (a row's other classes) with negligible probability are left out, which can only lower the
loss. That is what gives a separated model a feasible point.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from oddsmith.engine.data.arrays import Array, like, namespace, to_host
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import Source, add_each, view
from oddsmith.engine.families.family import Family
from oddsmith.engine.families.gaussian import Gaussian
from oddsmith.engine.families.logit import (
    hessian_from_pairs,
    is_own_class,
    probabilities,
    with_baseline,
)
from oddsmith.engine.objective import Likelihood

ANCHOR_EDGE, EDGE = -0.97, -0.975  # the least x allowed: short of -1 by more than its rounding
_STEPS_AT_ONCE = 8
_ROUGH_ROWS_PER_COLUMN = 500


def negligible_mass(n_rows: int) -> float:
    """The expected count below which a cell is left out; all of them cost a bound little."""
    return float(np.clip(0.02 / n_rows, 1e-6, 1e-4))


def cell_excess(x: Array) -> Array:
    """An upper bound on `2 (1 + x) log(1 + x) - 2x - x²` for x >= -1, with no logarithm.

    The first term is a Padé approximant, which errs upwards for x > 0; the second covers x < 0.
    """
    below = (abs(x) - x) * 0.5
    return x * x * (below * below * below * (1 / 3) - x / (3 + 1.5 * x))


def _live_cells(block: Block, eta: Array, negligible: float) -> tuple[Array | None, Array]:
    """Which cells count, or None if all do; and their probabilities before any is left out."""
    p = probabilities(eta)
    is_live = block.weighted(p) >= negligible
    return None if is_live.all() else is_live | is_own_class(block.y, len(p)), p


def _with_masses(block: Block, origin: np.ndarray, negligible: float) -> Block:
    """A block whose weights, of shape (K, n), are the expected counts of the cells that count."""
    is_live, p = _live_cells(block, block.predictor(origin), negligible)
    if is_live is not None:
        p = p * is_live / (p * is_live).sum(axis=0)
    return replace(block, weights=block.weighted(p))


def _measure(block: Block, steps: np.ndarray, edge: float) -> np.ndarray:
    """Go from the first step, the anchor, towards each of the others as far as is in range.

    Returns the share of the way, twice over for `_combine`, and the excess there.
    """
    (q, m, width), mass, xp = steps.shape, block.weights, namespace(block.y)
    assert mass is not None
    if block.n_rows == 0:
        return np.repeat([[1.0], [0.0], [0.0]], q - 1, axis=1)
    x = with_baseline(block.matrix.times(steps.reshape(q * m, width)).reshape(q, m, -1))
    x -= (x * mass).sum(axis=1, keepdims=True) / mass.sum(axis=0)
    x *= mass > 0
    start = x[0].reshape(-1)
    way = x[1:].reshape(q - 1, -1) - start
    shares = 1 / np.maximum(to_host(xp.max(way / (edge - start), axis=1)), 1)
    excesses = cell_excess(start + like(way, shares[:, None]) * way) @ mass.reshape(-1)
    return np.array([shares, shares, to_host(excesses)])


def _combine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The least and the greatest share of any block, and the total excess."""
    least, most = np.minimum(first[0], second[0]), np.maximum(first[1], second[1])
    return np.array([least, most, first[2] + second[2]])


class SourceRows:
    """Rows whose engine coefficients, flattened, are `mapping @` those of the search."""

    def __init__(self, source: Source, family: Family, mapping: np.ndarray) -> None:
        self._family, self._mapping, self._n_cells = family, mapping, family.n_predictors + 1
        self._source = view(source, width=self._n_cells**2)
        self._masses: dict[int, Source] = {}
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
                if is_live is not None:
                    block = replace(block, allowed=is_live)
                    kept = (p * is_live).sum(axis=0)
                    left_out = float(block.weighted(abs(1 / kept - 1)).sum())
            rows = family.loss(block, eta)
            gradient = block.matrix.transposed_times(rows.slope)
            return rows.total, left_out, gradient, block.matrix.grams(rows.curvature())

        loss, left_out, gradient, grams = self._source.map_reduce(sums, add_each)
        self._derivatives = to_host(gradient).ravel(), hessian_from_pairs(to_host(grams), m)
        return 2 * float(loss), 2 * (float(loss) + left_out)

    def weigh_roughly(self, coef: np.ndarray) -> float:
        """Twice the loss. The Hessian comes from a share of the rows, so it certifies nothing."""
        likelihood = Likelihood(self._source, self._family)
        enough = _ROUGH_ROWS_PER_COLUMN * likelihood.shape[1] / self._source.n_rows
        here = likelihood(self._to_engine(coef).ravel(), min(likelihood.sketch_share, enough))
        assert here.hessian is not None
        self._derivatives = here.gradient, here.hessian
        return 2 * here.loss

    def differentiate(self, gradient: np.ndarray, matrix: np.ndarray) -> None:
        slope, hessian = self._derivatives
        gradient[:] = slope @ self._mapping
        matrix[:] = -(self._mapping.T @ hessian @ self._mapping)

    def set_anchor(self, slot: int, step: np.ndarray) -> float:
        masses = partial(_with_masses, origin=self._origins[slot], negligible=self._negligible)
        # Data of a single block is changed here, once; any other on every visit.
        self._masses[slot] = view(self._source, masses, width=_STEPS_AT_ONCE * 8 * self._n_cells)
        self._anchors[slot] = anchor = self._to_engine(step[None])
        shares, _, excesses = self._visit(slot, 0 * anchor, anchor, ANCHOR_EDGE)
        return float(excesses[0]) if shares[0] == 1 else np.inf

    def certify(self, slot: int, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        anchor, ends = self._anchors[slot], self._to_engine(steps)
        shares, most, excesses = self._visit(slot, anchor, ends, EDGE)
        if (is_uneven := shares < most).any():  # the blocks must all stop at the same place
            nearer = anchor + shares[is_uneven, None, None] * (ends[is_uneven] - anchor)
            excesses[is_uneven] = self._visit(slot, anchor, nearer, -1.0)[2]
        return shares, excesses

    def _visit(self, slot: int, anchor: np.ndarray, ends: np.ndarray, edge: float) -> np.ndarray:
        groups = [
            np.concatenate([anchor, ends[first : first + _STEPS_AT_ONCE]])
            for first in range(0, len(ends), _STEPS_AT_ONCE)
        ]
        return self._masses[slot].map_reduce(
            lambda block: np.concatenate([_measure(block, steps, edge) for steps in groups], 1),
            _combine,
        )
