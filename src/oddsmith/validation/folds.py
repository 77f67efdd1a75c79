"""Shuffle observations for the dealer: seeded, stratified by class, with clusters kept whole."""

from collections.abc import Iterator
from numbers import Real

import numpy as np

from oddsmith.engine.data.dealer import Dealer
from oddsmith.errors import OddsmithError

# Beyond this many observations, a row's repeats are shared evenly among the folds. That flatters a
# model by about k / n, which is then too little to see.
_MOST_SHUFFLED = 2_000_000


def held_out_weights(
    strata: np.ndarray,
    weights: np.ndarray,
    clusters: np.ndarray | None,
    *,
    counts_repeats: bool,
    folds: int,
    seed: int,
) -> Iterator[np.ndarray]:
    """For each fold, how much of each row's weight it holds out.

    The repeats of a row are separate observations, so they are dealt separately.
    """
    check_count("seed", seed, 0)
    has_repeats = counts_repeats and (weights == np.floor(weights)).all() and weights.max() > 1
    # A card is one observation, a whole row, or a cluster; `cards` says whose each is.
    owners = np.arange(len(strata)) if clusters is None else np.unique_inverse(clusters)[1]
    stratum = np.bincount(owners, strata * weights) / np.bincount(owners, weights)
    cards, sizes = np.arange(len(stratum)), np.ones(len(stratum), np.int64)
    units = "rows" if clusters is None else "clusters"
    if has_repeats and clusters is None:
        sizes, units = weights.astype(np.int64), "observations"
    _check_folds(folds, int(sizes.sum()), units)
    if sizes.sum() <= _MOST_SHUFFLED:
        cards = np.repeat(cards, sizes)
    shuffled = np.random.default_rng(seed).permutation(len(cards))
    cards = cards[np.lexsort([shuffled, stratum.round(6)[cards]])]
    counts, dealer = sizes[cards] // np.bincount(cards)[cards], Dealer(folds, is_shuffled=True)

    def held_out(fold: int) -> np.ndarray:
        dealt = dealer.held_out(fold, np.zeros(len(cards), np.int8), counts)
        return np.bincount(cards, dealt)[owners] * (weights / sizes[owners])

    return map(held_out, range(folds))


def as_folds(share: float) -> tuple[int, int]:
    """The smallest k and K for which k of K folds are about this share of the rows."""
    if not isinstance(share, Real) or not 0.01 <= share <= 0.9:
        raise OddsmithError(f"The share to hold out is {share!r}. Give one from 0.01 to 0.9.")
    folds = next(n for n in range(2, 5_000) if abs(round(share * n) / n - share) <= share / 50)
    return round(share * folds), folds


def check_count(name: str, value: int, least: int, most: float = np.inf) -> None:
    if not isinstance(value, int | np.integer) or not least <= value <= most:
        span = f"from {least:,} up" if most == np.inf else f"from {least:,} to {most:,}"
        raise OddsmithError(f"{name} is {value!r}, but it must be a whole number {span}.")


def _check_folds(folds: int, most: int, units: str) -> None:
    if not isinstance(folds, int | np.integer) or not 2 <= folds <= most:
        shown = repr(folds) if np.isscalar(folds) else f"a {type(folds).__name__}"
        raise OddsmithError(
            f"folds is {shown}, but it must be a whole number from 2 to the number of {units}, "
            f"{most:,}."
        )
