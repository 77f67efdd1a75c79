"""Draw bounded, reproducible samples of rows."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from oddsmith.engine.data.arrays import Array, count_codes, like, namespace, to_host
from oddsmith.engine.data.block import Block

_MOST_SPARED_RATE = 0.1
_GOLDEN = 0.6180339887498949


def _strata(block: Block) -> Array | None:
    y = block.y
    return y if block.sets is None and namespace(y).isdtype(y.dtype, "integral") else None


def class_counts(block: Block) -> np.ndarray:
    """Count the rows of each class; a numeric response is one class."""
    strata = _strata(block)
    return np.array([block.n_rows]) if strata is None else count_codes(strata)


def sampling_rates(counts: np.ndarray, n_rows: float) -> np.ndarray:
    """Share the sample equally among classes; what a rare class cannot use goes to the rest."""
    rates, left = np.ones(len(counts)), float(n_rows)
    for done, label in enumerate(np.argsort(counts)):
        taken = min(counts[label], left / (len(counts) - done))
        rates[label] = taken / counts[label] if counts[label] else 0.0
        left -= taken
    return rates


def draw(block: Block, rates: np.ndarray) -> Block:
    """Keep each row at its class's rate, or whole sets, weighted to stand for the rest."""
    if block.sets is not None:
        rate = float(rates.min())
        drawn = block.rows(np.flatnonzero(block.sets * _GOLDEN % 1 < rate))
        return replace(drawn, weights=drawn.weighted(np.full(drawn.n_rows, 1 / rate)))
    rng, strata = np.random.default_rng(block.start), _strata(block)
    # Drawing positions at the highest rate first avoids a random number for every row.
    top = rates.max() if len(rates) and rates.max() < _MOST_SPARED_RATE else 1.0
    if top == 1:
        rows = np.arange(block.n_rows)
    else:
        rows = np.sort(rng.choice(block.n_rows, rng.binomial(block.n_rows, top), replace=False))
    rate = rates[0 if strata is None else to_host(strata[like(strata, rows)])] * np.ones(len(rows))
    kept = rng.random(len(rows)) * top < rate
    drawn = block.rows(like(block.y, rows[kept]))
    return replace(drawn, weights=drawn.weighted(like(block.y, 1 / rate[kept])))


def draw_by_importance(importance: Array, share: float) -> tuple[Array, Array]:
    """Pick about `share` of the rows in proportion to their importance.

    Returns the rows, and the factors that make a sum over them stand for the sum over all.
    """
    xp, n_rows = namespace(importance), len(importance)
    certain = importance.sum() / (share * max(n_rows, 1))
    (rows,) = xp.nonzero(like(importance, _evenly_spread(n_rows)) * certain < importance)
    return rows, xp.clip(certain / importance[rows], 1.0, None)


@lru_cache(maxsize=4)
def _evenly_spread(count: int) -> np.ndarray:
    """Numbers in (0, 1) that fall in step with no period of the rows: multiples of 1 / phi."""
    return np.arange(1, count + 1) * _GOLDEN % 1
