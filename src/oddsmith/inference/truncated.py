"""Intervals and p-values for a statistic that is reported only when it lies in known stretches.

Let z = estimate / se be normal (or t) with mean mu and unit variance, and let the search report it
only for z in a set S. Given that, z is a normal cut to S (Lee, Sun, Sun and Taylor 2016). Near an
edge of S that alone gives intervals without end, so z is also cut to within K of mu, where K bounds
all the statistics that could have been reported, but for a chance beta (McCloskey 2024):

    F(mu) = P(Z <= z | Z in S, |Z - mu| <= K).

At level 1 - alpha, beta is alpha / 10, and the interval holds every mu whose F(mu) is in neither
tail of size (alpha - beta) / (1 - beta) / 2. The p-value is the least alpha that leaves out the
null value. A joint test treats the root of its chi-square in the same way.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, fdtrc, ndtr, ndtri, stdtr, stdtrit

_SHARE_FOR_BOUND = 0.1  # beta / alpha: more shortens doubtful intervals, and widens clear ones
_LEAST_P = 1e-290
_HALVINGS = 30


@dataclass(frozen=True)
class Truncation:
    """For each of k statistics, the stretches of S, as distances from the observed value."""

    ends: np.ndarray  # (2, k, most stretches): lower and upper; padded with empty ones
    n_rivals: float  # K is Bonferroni's bound for so many statistics

    @classmethod
    def of(cls, stretches: Sequence[np.ndarray], n_rivals: float) -> "Truncation":
        """From an array of shape (2, count) for each statistic."""
        ends = np.zeros((2, len(stretches), max(each.shape[1] for each in stretches)))
        for at, each in enumerate(stretches):
            ends[:, at, : each.shape[1]] = each
        return cls(ends, n_rivals)

    def interval(self, df: np.ndarray, level: float) -> np.ndarray:
        """The bounds less the estimate, in standard errors, as (2, k). They have 0 between them."""
        # The upper bound is the lower bound of the mirror image.
        ends, df = np.concatenate([self.ends, -self.ends[::-1]], axis=1), np.tile(df, 2)
        alpha = np.full(len(df), 1 - level)
        bound, tail = self._bound(alpha, df), _tail(alpha)
        reach = _least(lambda drop: _share_above(drop, ends, bound, df) < tail, 0 * bound, bound)
        return reach.reshape(2, -1) * [[-1], [1]]

    def p_values(self, z: np.ndarray, df: np.ndarray) -> np.ndarray:
        ends, size = np.where(z[:, None] < 0, -self.ends[::-1], self.ends), np.abs(z)
        return _least_alpha(
            lambda alpha: _share_above(size, ends, self._bound(alpha, df), df) < _tail(alpha),
            len(z),
        )

    def joint_p_value(self, distance: float, chi_square: float, count: int, df: float) -> float:
        """For one test of `count` constraints.

        The stretches are about `distance`, the root of Wald's statistic. `chi_square` may be the
        likelihood ratio's instead, which is what the search went by.
        """

        def survival(squares: np.ndarray | float) -> np.ndarray:
            return chdtrc(count, squares) if np.isinf(df) else fdtrc(count, df, squares / count)

        observed = survival(chi_square)
        tails = np.maximum(survival(np.maximum(self.ends[:, 0] + distance, 0) ** 2), observed)
        before = float((tails[0] - tails[1]).sum())

        def rejects(alpha: np.ndarray) -> np.ndarray:
            above = observed - self._beyond_bound(alpha)
            return (above < 0) | (above < 2 * _tail(alpha) * (before + above))

        return float(_least_alpha(rejects, 1)[0])

    def _beyond_bound(self, alpha: np.ndarray) -> np.ndarray:
        return _SHARE_FOR_BOUND * alpha / self.n_rivals

    def _bound(self, alpha: np.ndarray, df: np.ndarray) -> np.ndarray:
        tail = self._beyond_bound(alpha) / 2
        return np.abs(ndtri(tail) if np.isinf(df).all() else stdtrit(df, tail))


def _tail(alpha: np.ndarray) -> np.ndarray:
    beta = _SHARE_FOR_BOUND * alpha
    return (alpha - beta) / (1 - beta) / 2


def _share_above(z: np.ndarray, ends: np.ndarray, bound: np.ndarray, df: np.ndarray) -> np.ndarray:
    """1 - F(mu), where the observed value is z >= 0 above mu."""
    z, bound = z[:, None], bound[:, None]
    cut = np.minimum(np.maximum(ends + z, -bound), bound)
    both = np.stack([cut, np.maximum(cut, z)])
    # Each mass is a difference of tails that are small, since those keep their digits.
    tails = ndtr(-np.abs(both)) if np.isinf(df).all() else stdtr(df[:, None], -np.abs(both))
    is_positive = both > 0
    signed = np.where(is_positive, -tails, tails)
    crosses = is_positive[:, 1] > is_positive[:, 0]
    total, above = (signed[:, 1] - signed[:, 0] + crosses).sum(axis=2)
    return above / np.maximum(total, np.finfo(float).tiny)


def _least(
    holds: Callable[[np.ndarray], np.ndarray], low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """By bisection, where each condition starts to hold; `high` if it never does."""
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_high = holds(middle)
        low, high = np.where(is_high, low, middle), np.where(is_high, middle, high)
    return high


def _least_alpha(rejects: Callable[[np.ndarray], np.ndarray], count: int) -> np.ndarray:
    lowest = np.full(count, np.log(_LEAST_P))
    found = _least(lambda logs: rejects(np.exp(logs)), lowest, np.zeros(count))
    return np.where(rejects(np.exp(lowest)), 0.0, np.exp(found))
