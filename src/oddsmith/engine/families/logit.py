"""Binary and multinomial logistic regression."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import expit, rel_entr

from oddsmith.engine.data.arrays import Array, like, namespace, to_float, to_host, zeros
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import Source
from oddsmith.engine.families.family import RowLoss
from oddsmith.engine.leverage import deleted_residuals, leverage
from oddsmith.engine.native.row_pass import LOGIT

_LARGEST_EXPONENT = 700.0


@dataclass(frozen=True, slots=True)
class Logit:
    """The loss is the negative log-likelihood of a softmax whose class 0 has predictor 0."""

    n_classes: int

    kernel = LOGIT
    n_thresholds = 0
    n_dispersions = 0
    is_quadratic = False

    @property
    def n_predictors(self) -> int:
        return self.n_classes - 1

    def loss(self, block: Block, eta: Array) -> RowLoss:
        return _binary_loss(block, eta[0]) if self.n_classes == 2 else _softmax_loss(block, eta)

    def hessian(self, grams: np.ndarray) -> np.ndarray:
        return hessian_from_pairs(grams, self.n_classes - 1)

    def start(self, sample: Block) -> np.ndarray:
        weights = None if sample.weights is None else to_host(sample.weights)
        logs = np.log(np.bincount(to_host(sample.y), weights, self.n_classes) + 1e-3)
        offset = 0 if sample.offset is None else np.average(to_host(sample.offset), weights=weights)
        return logs[1:] - (logs[0] + offset)

    def loglik(self, loss: Array, n: float, log_weight_sum: float = 0.0) -> Array:
        return 0.0 - loss

    def loss_at(self, loglik: Array, n: float, log_weight_sum: float = 0.0) -> Array:
        return 0.0 - loglik

    def dual_cells(self, block: Block, eta: Array, changes: Array) -> tuple[Array, Array]:
        """Each class's expected count, (K, n), and how it moves with the predictors.

        For changes of shape (q, m, n), those are the relative first-order changes, (q, K, n).
        """
        p, x = probabilities(eta, block.allowed), with_baseline(changes)
        return block.weighted(p), (x - (x * p).sum(axis=1, keepdims=True)) * (p > 0)

    def dispersion(self, loss: float, df_residual: float) -> float:
        return 1.0

    def null_loss(self, source: Source, intercept: bool, totals: Sequence[float]) -> float | None:
        if not (intercept and totals):
            return None
        return float(np.dot(totals, np.log(sum(totals) / np.array(totals))))

    def observed(self, y: Array) -> Array:
        return to_float(is_own_class(y, self.n_classes))

    def mean(self, eta: Array, allowed: Array | None = None) -> Array:
        return probabilities(eta, allowed)

    def mean_derivative(self, mean: Array) -> Array:
        return mean[:, None] * _log_derivative(mean)

    def mean_curvature(self, mean: Array, slopes: Array) -> Array:
        gaps = _log_derivative(mean)
        rates = mean * (gaps * slopes).sum(axis=1)
        return rates[:, None] * gaps - mean[:, None] * rates[1:]

    def scores(self, eta: np.ndarray, allowed: np.ndarray | None = None) -> np.ndarray:
        return with_baseline(eta) + (0 if allowed is None else np.where(allowed, 0, -np.inf))

    def link(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each class's log-odds against all the others."""
        full, is_own = with_baseline(eta), np.eye(self.n_classes, dtype=bool)[:, :, None]
        rivals = np.where(is_own, -np.inf, full)
        top = rivals.max(axis=1)
        odds = np.exp(rivals - top[:, None])
        total = odds.sum(axis=1)
        gradient = is_own - odds / total[:, None]
        return full - top - np.log(total), gradient[:, 1:].transpose(2, 0, 1)

    def inverse_link(self, values: np.ndarray) -> np.ndarray:
        return expit(values)

    def residuals(self, y: Array, mean: Array) -> Array:
        # The other classes are summed by themselves, so that 1 - p keeps its digits.
        is_own = is_own_class(y, self.n_classes)
        others = mean * ~is_own
        return (is_own * others.sum(axis=0) - others)[1:]

    def scaled_residuals(self, observed: np.ndarray, mean: np.ndarray) -> np.ndarray:
        gap = observed - mean
        squares = np.where(mean > 0, gap**2 / mean, 0).sum(axis=0)
        deviances = 2 * np.maximum(rel_entr(observed, mean).sum(axis=0), 0)
        return (np.sign(gap[1]) if self.n_classes == 2 else 1) * np.sqrt([squares, deviances])

    def leverage(self, covariance: Array, mean: Array) -> Array:
        return leverage(covariance, mean)

    def deleted_residuals(
        self, residuals: Array, covariance: Array, mean: Array, power: float
    ) -> Array:
        return deleted_residuals(residuals, covariance, mean, power)


def _log_derivative(shares: Array) -> Array:
    """Of each class's log-probability in each predictor, of shape (K, m, n)."""
    return like(shares, np.eye(len(shares))[:, 1:, None]) - shares[1:]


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


def _binary_loss(block: Block, eta: Array) -> RowLoss:
    xp, weights = namespace(eta), block.weights
    if block.allowed is not None:
        weights = block.weighted(zeros(eta, eta.shape) + block.allowed.all(axis=0))
    # In the odds of the wrong class both tails keep their digits, where 1 - p would round to zero.
    sign = 1 - 2 * to_float(block.y)
    lead = sign * eta
    overflows = len(lead) > 0 and bool(lead.max() > _LARGEST_EXPONENT)
    odds = xp.exp(xp.clip(lead, None, _LARGEST_EXPONENT) if overflows else lead)
    losses = xp.maximum(xp.log1p(odds), lead) if overflows else xp.log1p(odds)
    total = odds + 1
    miss = odds / total
    if weights is not None:
        losses, miss = losses * weights, miss * weights
    return RowLoss(losses.sum(), (sign * miss)[None], lambda: (miss / total)[None])


def _softmax_loss(block: Block, eta: Array) -> RowLoss:
    xp, n_classes = namespace(eta), eta.shape[0] + 1
    is_own, lead = is_own_class(block.y, n_classes), -margins(block.y, eta)
    if block.allowed is not None:
        lead = xp.where(block.allowed, lead, -np.inf)
    top = xp.max(lead, axis=0)
    odds = xp.exp(lead - top)
    # The other classes are summed by themselves, so that 1 - p keeps its digits.
    others = odds * ~is_own
    rest, own = others.sum(axis=0), xp.exp(-top)
    losses = top + xp.log1p(own - 1 + rest)
    total = own + rest
    slope = (others[1:] - is_own[1:] * rest) * block.weighted(1 / total)

    def curvature() -> Array:
        first, second = class_pairs(n_classes)
        return (odds * block.weighted(total**-2))[first] * odds[second]

    return RowLoss(block.weighted(losses).sum(), slope, curvature)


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
