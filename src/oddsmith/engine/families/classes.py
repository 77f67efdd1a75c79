"""What the families of classes share, and the arithmetic of the softmax."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, Self

import numpy as np
from scipy.special import expit, rel_entr

from oddsmith.engine.data.arrays import Array, like, namespace, to_float, to_host, zeros
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import Source


@dataclass(frozen=True, slots=True)
class ClassFamily:
    """The loss is the negative log-likelihood of each row's class. `Family` says what is what."""

    n_classes: int

    kernel: ClassVar[int | None] = None
    n_dispersions = 0
    is_quadratic = False

    @property
    def dual_cells(self) -> Callable[[Block, Array, Array], tuple[Array, Array]] | None:
        return None

    def at(self, thresholds: Sequence[float] | np.ndarray) -> Self:
        return self

    def hessian(self, grams: np.ndarray) -> np.ndarray:
        return grams[0]

    def start(self, sample: Block) -> np.ndarray:
        totals, offset = self.totals_and_offset(sample)
        return np.log(totals[1:] / totals[0]) - offset

    def totals_and_offset(self, sample: Block) -> tuple[np.ndarray, float]:
        """The weight of each class, never quite zero; and the mean offset."""
        weights = None if sample.weights is None else to_host(sample.weights)
        totals = np.bincount(to_host(sample.y), weights, self.n_classes) + 1e-3
        if sample.offset is None:
            return totals, 0.0
        return totals, float(np.average(to_host(sample.offset), weights=weights))

    def loglik(self, loss: Array, n: float, log_weight_sum: float = 0.0) -> Array:
        return 0.0 - loss

    def loss_at(self, loglik: Array, n: float, log_weight_sum: float = 0.0) -> Array:
        return 0.0 - loglik

    def dispersion(self, loss: float, df_residual: float) -> float:
        return 1.0

    def null_loss(self, source: Source, intercept: bool, totals: Sequence[float]) -> float | None:
        if not (intercept and totals):
            return None
        return float(np.dot(totals, np.log(sum(totals) / np.array(totals))))

    def observed(self, y: Array) -> Array:
        return to_float(is_own_class(y, self.n_classes))

    def inverse_link(self, values: np.ndarray) -> np.ndarray:
        return expit(values)

    def scaled_residuals(self, observed: np.ndarray, mean: np.ndarray) -> np.ndarray:
        gap = observed - mean
        squares = np.where(mean > 0, gap**2 / mean, 0).sum(axis=0)
        deviances = 2 * np.maximum(rel_entr(observed, mean).sum(axis=0), 0)
        return (np.sign(gap[1]) if self.n_classes == 2 else 1) * np.sqrt([squares, deviances])


def with_baseline(eta: Array) -> Array:
    """Put the baseline's zeros above predictors of shape (..., m, n)."""
    baseline = zeros(eta, (*eta.shape[:-2], 1, eta.shape[-1]))
    return namespace(eta).concat([baseline, eta], axis=-2)


def is_own_class(y: Array, n_classes: int) -> Array:
    """One-hot codes of shape (K, n)."""
    return y == like(y, np.arange(n_classes)[:, None])


def margins(y: Array, eta: Array) -> Array:
    """How far each row's own class lies above each class, of shape (..., K, n)."""
    full = with_baseline(eta)
    own = (full * is_own_class(y, full.shape[-2])).sum(axis=-2, keepdims=True)
    return own - full


def probabilities(eta: Array, allowed: Array | None = None) -> Array:
    """The softmax of predictors of shape (m, n), baseline first, of shape (K, n)."""
    xp, full = namespace(eta), with_baseline(eta)
    if allowed is not None:
        full = xp.where(allowed, full, -np.inf)
    odds = xp.exp(full - xp.max(full, axis=0))
    return odds / odds.sum(axis=0)


@cache
def class_pairs(n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of classes once, in the order that curvatures use."""
    first, second = np.triu_indices(n_classes, 1)
    return first, second


def hessian_from_pairs(grams: np.ndarray, n_predictors: int) -> np.ndarray:
    """Sum `(e_a - e_b)(e_a - e_b)' ⊗ gram` over pairs of classes, without the baseline.

    This form of the softmax Hessian uses its symmetry in classes, and never forms 1 - p.
    """
    if n_predictors == 1:
        return grams[0]
    m, p = n_predictors, grams.shape[-1]
    hessian = np.zeros((m, p, m, p))
    for a, b, gram in zip(*class_pairs(m + 1), grams, strict=True):
        hessian[b - 1, :, b - 1] += gram
        if a > 0:
            hessian[a - 1, :, a - 1] += gram
            hessian[a - 1, :, b - 1] = hessian[b - 1, :, a - 1] = -gram
    return hessian.reshape(m * p, m * p)
