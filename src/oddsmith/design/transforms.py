"""Transforms that are learned from the training rows and stored with the model.

Weights count as repeats of their rows. Each `learn_*` takes a `Summing`, so that it works on
data that is only ever seen a frame at a time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from operator import add
from typing import Any, Protocol

import numpy as np

from oddsmith.errors import OddsmithError

_QUANTILE_BINS = 4_096


class Summing(Protocol):
    def __call__(
        self, function: Callable[[np.ndarray, np.ndarray], Any], combine: Callable[[Any, Any], Any]
    ) -> Any:
        """Combine `function(values, weights)` over all frames."""


@dataclass(frozen=True)
class Scaling:
    centre: float
    scale: float

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return (x - self.centre) / self.scale


@dataclass(frozen=True)
class Polynomial:
    """R's orthonormal polynomials, from `q[0] = 1 / norms[0]` by the recurrence

    `norms[k + 1] q[k + 1] = (x - centre - means[k]) q[k] - norms[k] q[k - 1]`.
    """

    centre: float
    means: tuple[float, ...]
    norms: tuple[float, ...]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Shape (degree, n)."""
        x, columns = x - self.centre, np.empty((len(self.means), len(x)))
        before, last = np.zeros(len(x)), np.full(len(x), 1 / self.norms[0])
        for k, mean in enumerate(self.means):
            columns[k] = ((x - mean) * last - self.norms[k] * before) / self.norms[k + 1]
            before, last = last, columns[k]
        return columns


@dataclass(frozen=True)
class Spline:
    """R's natural cubic spline basis, which is linear beyond the outer knots."""

    knots: tuple[float, ...]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Shape (df, n)."""
        curve, inside = self.curve(), np.clip(x, self.knots[0], self.knots[-1])
        return (curve(inside) + curve(inside, 1) * (x - inside)[:, None]).T

    def curve(self) -> Any:
        """The basis between the outer knots, as a SciPy `BSpline`."""
        from scipy.interpolate import BSpline

        ends = [self.knots[0], self.knots[-1]]
        knots = np.sort([*self.knots, *ends * 3])
        without_constant = np.eye(len(knots) - 4)[:, 1:]
        bends = BSpline(knots, without_constant, 3)(ends, 2)
        straight_at_ends = np.linalg.qr(bends.T, mode="complete")[0][:, 2:]
        return BSpline(knots, without_constant @ straight_at_ends, 3)


Transform = Scaling | Polynomial | Spline


def _total_and_mean(summing: Summing) -> tuple[float, float]:
    total, moment = summing(lambda x, w: np.array([w.sum(), w @ x]), add)
    return float(total), float(moment / total)


def _extremes(summing: Summing) -> tuple[float, float]:
    def in_frame(x: np.ndarray, w: np.ndarray) -> list[float]:
        return [-x.min(initial=np.inf), x.max(initial=-np.inf)]

    low, high = summing(in_frame, np.maximum)
    return -float(low), float(high)


def learn_centring(summing: Summing) -> Scaling:
    return Scaling(_total_and_mean(summing)[1], 1.0)


def learn_scaling(summing: Summing, name: str) -> Scaling:
    total, mean = _total_and_mean(summing)
    low, high = _extremes(summing)
    if low == high or total <= 1:
        raise OddsmithError(f"{name} needs values that vary, but all are {low:g}. Remove the term.")
    return Scaling(
        mean, float(np.sqrt(summing(lambda x, w: w @ (x - mean) ** 2, add) / (total - 1)))
    )


def learn_polynomial(summing: Summing, name: str, degree: int) -> Polynomial:
    def smallest(values: np.ndarray) -> np.ndarray:
        return np.unique(values)[: degree + 1]

    def distinct_in_frame(x: np.ndarray, w: np.ndarray) -> np.ndarray:
        early = smallest(x[:1_000])
        return early if len(early) > degree else smallest(x)

    distinct = len(summing(distinct_in_frame, lambda a, b: smallest(np.concatenate([a, b]))))
    if distinct <= degree:
        raise OddsmithError(
            f"{name} needs more than {degree} distinct values, but there are {distinct}. "
            + (f"Use a degree of at most {distinct - 1}." if distinct > 1 else "Remove the term.")
        )
    total, centre = _total_and_mean(summing)
    means, norms = [summing(lambda x, w: w @ (x - centre), add) / total], [total**0.5]
    for _ in range(degree):
        unscaled = Polynomial(centre, tuple(means), (*norms, 1.0))

        def moments(x: np.ndarray, w: np.ndarray, basis: Polynomial = unscaled) -> np.ndarray:
            squares = w * basis(x)[-1] ** 2
            return np.array([squares.sum(), squares @ (x - centre)])

        square, moment = summing(moments, add)
        norms.append(square**0.5)
        means.append(moment / square)
    return Polynomial(centre, tuple(map(float, means[:-1])), tuple(map(float, norms)))


def spline_with_knots(
    summing: Summing, name: str, knots: tuple[float, ...], ends: tuple[float, ...]
) -> Spline:
    """Without `ends`, the outer knots are the extremes."""
    low, high = ends or _extremes(summing)
    if not (low < knots[0] and knots[-1] < high):
        raise OddsmithError(
            f"The knots of {name} must lie strictly between {low:g} and {high:g}, "
            f"{'its Boundary.knots' if ends else 'the extremes of the rows used'}. Move them."
        )
    return Spline(tuple(map(float, (low, *knots, high))))


def learn_spline(summing: Summing, name: str, df: int) -> Spline:
    low, high = _extremes(summing)
    inner = quantiles(summing, np.arange(1, df) / df) if low < high else np.zeros(0)
    repeats = np.unique(inner, return_counts=True)[1].max(initial=0)
    if low == high or np.isin(inner, [low, high]).any() or repeats > 2:
        raise OddsmithError(
            f"{name} has too many tied values to place its knots. "
            "Use fewer degrees of freedom, or poly()."
        )
    return Spline((low, *inner.tolist(), high))


def quantiles(summing: Summing, shares: np.ndarray) -> np.ndarray:
    """R's default quantiles of the repeated rows, exactly, without ever holding all values."""
    place = shares * (_total_and_mean(summing)[0] - 1)
    ranks = np.concatenate([np.floor(place), np.ceil(place)])
    brackets = np.tile(_extremes(summing), (len(ranks), 1))
    while (open_ := np.flatnonzero(brackets[:, 0] < brackets[:, 1])).size:
        for low, high in np.unique(brackets[open_], axis=0):
            below, counts, lows, highs = _histogram(summing, low, high)
            inside = (brackets == (low, high)).all(axis=1)
            bins = np.searchsorted(below + np.cumsum(counts), ranks[inside], side="right")
            bins = np.minimum(bins, np.flatnonzero(counts)[-1])
            brackets[inside] = np.column_stack([lows[bins], highs[bins]])
    under, over = np.split(brackets[:, 0], 2)
    return under + (place - np.floor(place)) * (over - under)


def _histogram(summing: Summing, low: float, high: float) -> tuple[Any, ...]:
    """The weight below `low`; and for bins up to `high`, their weights and extreme values."""

    def in_frame(x: np.ndarray, w: np.ndarray) -> tuple[Any, ...]:
        below, inside = w[x < low].sum(), (low <= x) & (x <= high)
        x, w = x[inside], w[inside]
        bins = ((x - low) / (high - low) * (_QUANTILE_BINS - 1)).astype(int)
        lows, highs = np.full(_QUANTILE_BINS, np.inf), np.full(_QUANTILE_BINS, -np.inf)
        np.minimum.at(lows, bins, x)
        np.maximum.at(highs, bins, x)
        return below, np.bincount(bins, w, _QUANTILE_BINS), lows, highs

    def combine(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
        return a[0] + b[0], a[1] + b[1], np.minimum(a[2], b[2]), np.maximum(a[3], b[3])

    return summing(in_frame, combine)
