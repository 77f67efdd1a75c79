"""The dual bound on a logit's loss, summed over the blocks of any source.

A cell is a row and a class, with fitted probability p and expected count, or mass, w p. A step
changes each p by the factor 1 + x, to first order. If the step minimises a subset's quadratic, then
`a = p (1 + x)` satisfies `X'(y - a) = 0`. If also no x is below -1, a is feasible for the dual
problem, and twice the subset's loss is at least the quadratic's minimum less the *excess*

    sum of mass (2 (1 + x) log(1 + x) - 2x - x²).

The *anchor* is a step that is feasible for all the subsets in question, so where one's own step is
not, a share of the way to it is taken. `search_rows.c` does the same on rows that it holds.
"""

import numpy as np

from oddsmith.engine.data.arrays import Array, like, namespace, to_host
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import Source, view
from oddsmith.engine.families.family import Family

_EDGE = -0.975  # the least x allowed: short of -1 by more than its rounding
_STEPS_AT_ONCE = 8


def cell_excess(x: Array) -> Array:
    """An upper bound on `2 (1 + x) log(1 + x) - 2x - x²` for x >= -1, with no logarithm.

    The fraction is a Padé approximant, which errs upwards for x > 0; the power covers x < 0.
    """
    below = (abs(x) - x) * 0.5
    return x * x * (below * below * below * (1 / 3) - x / (3 + 1.5 * x))


def shares_and_excesses(
    source: Source, family: Family, origin: np.ndarray, anchor: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For steps of shape (q, m, p): how much of the way from the anchor to each is feasible, and
    the excess there. That is infinite if the family has no dual, or the anchor is not feasible."""
    cells = family.dual_cells
    if cells is None:
        return np.ones(len(steps)), np.full(len(steps), np.inf)
    source = view(source, width=8 * _STEPS_AT_ONCE * (family.n_predictors + 1))

    def visit(ends: np.ndarray, edge: float) -> np.ndarray:
        def measure(block: Block) -> np.ndarray:
            if block.n_rows == 0:
                return np.repeat([[1.0], [0.0], [0.0]], len(ends), axis=1)
            eta, parts = block.predictor(origin), []
            for first in range(0, len(ends), _STEPS_AT_ONCE):
                some = np.concatenate([anchor[None], ends[first : first + _STEPS_AT_ONCE]])
                changes = block.matrix.times(some.reshape(-1, some.shape[2]))
                parts.append(_measure(*cells(block, eta, changes.reshape(-1, *eta.shape)), edge))
            return np.concatenate(parts, axis=1)

        return source.map_reduce(measure, _combine)

    shares, most, excesses = visit(steps, _EDGE)
    if (is_uneven := shares < most).any():  # the blocks must all stop at the same place
        nearer = anchor + shares[is_uneven, None, None] * (steps[is_uneven] - anchor)
        excesses[is_uneven] = visit(nearer, -1.0)[2]
    return shares, excesses


def _measure(mass: Array, x: Array, edge: float) -> np.ndarray:
    """Go from the first x towards each other. Returns the share, twice over, and the excess."""
    start, xp = x[0].reshape(-1), namespace(x)
    if not start.min() > edge:
        return np.repeat([[1.0], [1.0], [np.inf]], len(x) - 1, axis=1)
    way = x[1:].reshape(len(x) - 1, -1) - start
    shares = 1 / np.maximum(to_host(xp.max(way / (edge - start), axis=1)), 1)
    excesses = cell_excess(start + like(way, shares[:, None]) * way) @ mass.reshape(-1)
    return np.array([shares, shares, to_host(excesses)])


def _combine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The least and the greatest share of any block, and the total excess."""
    least, most = np.minimum(first[0], second[0]), np.maximum(first[1], second[1])
    return np.array([least, most, first[2] + second[2]])
