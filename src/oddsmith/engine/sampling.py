"""Draw bounded, reproducible samples of rows."""

from dataclasses import replace

import numpy as np

from oddsmith.engine.arrays import Array, like, namespace, to_host
from oddsmith.engine.block import Block


def _strata(block: Block) -> np.ndarray | None:
    y = block.y
    return to_host(y) if namespace(y).isdtype(y.dtype, "integral") else None


def class_counts(block: Block) -> np.ndarray:
    """Count the rows of each class; a numeric response is one class."""
    strata = _strata(block)
    return np.array([block.n_rows]) if strata is None else np.bincount(strata)


def sampling_rates(counts: np.ndarray, n_rows: int) -> np.ndarray:
    """Share the sample equally among classes; what a rare class cannot use goes to the rest."""
    rates, left = np.ones(len(counts)), float(n_rows)
    for done, label in enumerate(np.argsort(counts)):
        taken = min(counts[label], left / (len(counts) - done))
        rates[label] = taken / counts[label] if counts[label] else 1.0
        left -= taken
    return rates


def draw(block: Block, rates: np.ndarray) -> Block:
    """Keep each row at its class's rate, and weight it to stand for those left out."""
    rng, strata = np.random.default_rng(block.start), _strata(block)
    # Drawing positions at the highest rate first avoids a random number for every row.
    top = rates.max()
    rows = np.sort(rng.choice(block.n_rows, rng.binomial(block.n_rows, top), replace=False))
    rate = rates[0 if strata is None else strata[rows]] * np.ones(len(rows))
    kept = rng.random(len(rows)) * top < rate
    drawn = block.rows(like(block.y, rows[kept]))
    return replace(drawn, weights=drawn.weighted(like(block.y, 1 / rate[kept])))


def draw_by_importance(importance: Array, share: float) -> tuple[Array, Array]:
    """Pick about `share` of the rows in proportion to their importance.

    Returns the rows, and the factors that make a sum over them stand for the sum over all.
    """
    xp = namespace(importance)
    expected = importance * (share * len(importance) / (importance.sum() + 1e-300))
    reached = xp.floor(xp.cumulative_sum(expected, include_initial=True) + 0.5)
    counts = reached[1:] - reached[:-1]
    (rows,) = xp.nonzero(counts > 0)
    return rows, counts[rows] / expected[rows]
