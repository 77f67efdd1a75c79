"""Linear regression."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, log, nan, pi
from typing import Any, NoReturn

import numpy as np

from oddsmith.engine.data.arrays import Array, to_host, zeros
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import Source
from oddsmith.engine.families.family import RowLoss
from oddsmith.engine.leverage import deleted_residuals
from oddsmith.engine.native.row_pass import GAUSSIAN

_ROUNDING = 100 * np.finfo(float).eps  # a response that varies by less, relatively, is constant


@dataclass(frozen=True, slots=True)
class Gaussian:
    """The loss is half the residual sum of squares."""

    n_predictors = 1
    kernel = GAUSSIAN
    n_thresholds = 0
    n_dispersions = 1
    is_quadratic = True
    dual_cells = None

    def at(self, thresholds: Sequence[float] | np.ndarray) -> "Gaussian":
        return self

    def pairs(self, *arguments: Any) -> NoReturn:
        raise TypeError("A sum of squares always has a minimum, so it is never separated.")

    allowed = possible = pairs

    def loss(self, block: Block, eta: Array) -> RowLoss:
        error = eta - block.y
        slope = block.weighted(error)
        total = slope[0] @ error[0] / 2
        return RowLoss(total, slope, lambda: block.weighted(zeros(eta, eta.shape) + 1))

    def hessian(self, grams: np.ndarray) -> np.ndarray:
        return grams[0]

    def start(self, sample: Block) -> np.ndarray:
        """A median is one of the values, so a constant response leaves no rounding."""
        y = to_host(sample.y if sample.offset is None else sample.y - sample.offset)
        return np.partition(y, len(y) // 2)[len(y) // 2, None]

    def loglik(self, loss: Array, n: float, log_weight_sum: float = 0.0) -> Array:
        if isinstance(loss, float):
            return (log_weight_sum - n * (log(4 * pi * loss / n) + 1)) / 2 if loss else inf
        with np.errstate(divide="ignore"):
            return (log_weight_sum - n * (np.log(4 * pi * loss / n) + 1)) / 2

    def loss_at(self, loglik: Array, n: float, log_weight_sum: float = 0.0) -> Array:
        return np.exp((log_weight_sum - 2 * loglik) / n - 1) * n / (4 * pi)

    def dispersion(self, loss: float, df_residual: float) -> float:
        return 2 * loss / df_residual if df_residual > 0 else nan

    def null_loss(self, source: Source, intercept: bool, totals: Sequence[float]) -> float:
        return _null_squares(source, intercept) / 2

    def observed(self, y: Array) -> Array:
        return y[None]

    def mean(self, eta: Array, allowed: Array | None = None) -> Array:
        return eta

    def mean_derivative(self, mean: Array) -> Array:
        return zeros(mean, (1, *mean.shape)) + 1

    def mean_curvature(self, mean: Array, slopes: Array) -> Array:
        return zeros(mean, (1, *mean.shape))

    def scores(self, eta: np.ndarray, allowed: np.ndarray | None = None) -> np.ndarray:
        return eta

    def link(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return eta, np.ones((eta.shape[1], 1, 1))

    def inverse_link(self, values: np.ndarray) -> np.ndarray:
        return values

    def residuals(self, y: Array, mean: Array) -> Array:
        return y - mean

    def scaled_residuals(self, observed: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return np.vstack([observed - mean] * 2)

    def leverage(self, covariance: Array, mean: Array) -> Array:
        return covariance[:, 0, 0]

    def deleted_residuals(
        self, residuals: Array, covariance: Array, mean: Array, power: float
    ) -> Array:
        return deleted_residuals(residuals, covariance, None, power)


def _null_squares(source: Source, intercept: bool) -> float:
    def spread(block: Block) -> np.ndarray:
        """The weight, the mean, and the sum of squares about it."""
        y = block.y if block.offset is None else block.y - block.offset
        weight = block.n_rows if block.weights is None else float(block.weights.sum())
        mean = float(block.weighted(y).sum()) / weight if intercept and weight else 0.0
        return np.array([weight, mean, float(block.weighted((y - mean) ** 2).sum())])

    def pooled(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        weight, gap = a[0] + b[0], b[1] - a[1]
        share = b[0] / weight if weight else 0.0
        return np.array([weight, a[1] + gap * share, a[2] + b[2] + gap**2 * a[0] * share])

    weight, mean, squares = source.map_reduce(spread, pooled)
    return 0.0 if squares <= weight * (_ROUNDING * mean) ** 2 else float(squares)
