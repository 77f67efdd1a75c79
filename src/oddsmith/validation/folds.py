"""Deal observations into folds: stratified by class, seeded, and with clusters kept whole."""

from collections.abc import Iterator

import numpy as np

from oddsmith.errors import OddsmithError

_MOST_DRAWN = 10**9  # NumPy's limit for drawing without replacement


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
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise OddsmithError(f"seed is {seed!r}, but it must be a whole number from 0 up.")
    rng = np.random.default_rng(seed)
    has_repeats = counts_repeats and (weights == np.floor(weights)).all() and weights.max() > 1
    if has_repeats and clusters is None:
        _check_folds(folds, int(weights.sum()), "observations")
        return _deal_repeats(strata, weights.astype(np.int64), folds, rng)
    units = np.arange(len(strata)) if clusters is None else np.unique_inverse(clusters)[1]
    mean_stratum = np.bincount(units, strata * weights) / np.bincount(units, weights)
    _check_folds(folds, len(mean_stratum), "rows" if clusters is None else "clusters")
    order = np.lexsort([rng.permutation(len(mean_stratum)), mean_stratum.round(6)])
    fold_of_row = (np.argsort(order) % folds)[units]
    return (weights * (fold_of_row == fold) for fold in range(folds))


def _check_folds(folds: int, most: int, units: str) -> None:
    if not isinstance(folds, int | np.integer) or not 2 <= folds <= most:
        shown = repr(folds) if np.isscalar(folds) else f"a {type(folds).__name__}"
        raise OddsmithError(
            f"folds is {shown}, but it must be a whole number from 2 to the number of {units}, "
            f"{most:,}."
        )


def _deal_repeats(
    strata: np.ndarray, left: np.ndarray, folds: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    members = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
    ends = np.cumsum([0, *(left[rows].sum() for rows in members)])
    for fold in range(folds):
        held = np.zeros_like(left)
        for rows, size in zip(members, np.diff((ends - 1 - fold) // folds), strict=True):
            if left[rows].sum() < _MOST_DRAWN:
                held[rows] = rng.multivariate_hypergeometric(left[rows], size)
            else:
                held[rows] = rng.binomial(left[rows], 1 / (folds - fold))
        left = left - held
        yield held.astype(float)
