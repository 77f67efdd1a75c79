"""Information criteria, and the weights that they give to models."""

import numpy as np

from oddsmith.model.options import require_choice
from oddsmith.model.selected import CRITERIA


def checked_criterion(criterion: str) -> str:
    """Accept a criterion's name in any letter case."""
    name = criterion.lower() if isinstance(criterion, str) else criterion
    require_choice("criterion", name, tuple(CRITERIA))
    return name


def penalty(criterion: str, k: np.ndarray | float, n: float) -> np.ndarray:
    """What a criterion adds to `-2 loglik` for k parameters. It never falls as k rises."""
    k = np.asarray(k, dtype=float)
    if criterion == "bic":
        return k * np.log(n)
    if criterion == "aic":
        return 2 * k
    spare = n - k - 1
    return np.where(spare > 0, 2 * k * n / np.where(spare > 0, spare, 1), np.inf)


def differences(values: np.ndarray, k: np.ndarray) -> np.ndarray:
    """Each criterion above the lowest. Exact fits all score -inf, so the smallest one wins."""
    is_exact = np.isneginf(values)
    if is_exact.any():
        return np.where(is_exact & (k == k[is_exact].min()), 0.0, np.inf)
    return values - values.min() if np.isfinite(values.min()) else np.full(len(values), np.nan)


def akaike_weights(delta: np.ndarray) -> np.ndarray:
    likelihoods = np.exp(-delta / 2)
    return likelihoods / likelihoods.sum()
