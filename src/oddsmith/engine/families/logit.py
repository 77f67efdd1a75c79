"""Binary and multinomial logistic regression."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np

from oddsmith.engine.data.arrays import Array, like, namespace, to_float, zeros
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import Matrix
from oddsmith.engine.families.classes import (
    ClassFamily,
    class_pairs,
    hessian_from_pairs,
    is_own_class,
    margins,
    probabilities,
    with_baseline,
)
from oddsmith.engine.families.family import RowLoss
from oddsmith.engine.families.logit_pairs import PairMatrix
from oddsmith.engine.leverage import deleted_residuals, leverage
from oddsmith.engine.native.row_pass import LOGIT

_LARGEST_EXPONENT = 700.0


@dataclass(frozen=True, slots=True)
class Logit(ClassFamily):
    """The loss is the negative log-likelihood of a softmax whose class 0 has predictor 0."""

    kernel = LOGIT
    n_thresholds = 0

    @property
    def n_predictors(self) -> int:
        return self.n_classes - 1

    def loss(self, block: Block, eta: Array) -> RowLoss:
        return _binary_loss(block, eta[0]) if self.n_classes == 2 else _softmax_loss(block, eta)

    def hessian(self, grams: np.ndarray) -> np.ndarray:
        return hessian_from_pairs(grams, self.n_classes - 1)

    def pairs(self, block: Block) -> Block:
        """Each row's own class lies above each class."""
        ones, offset = zeros(block.y, (self.n_classes, block.n_rows)) + 1, block.offset
        if offset is not None:
            offset = margins(block.y, ones[1:] * offset).reshape(-1)
        weights = block.weighted(ones).reshape(-1)
        return Block(cast(Matrix, PairMatrix(block, self.n_classes)), 0 * weights, weights, offset)

    def allowed(self, block: Block, direction: np.ndarray) -> Array:
        return margins(block.y, block.matrix.times(direction)) < 0.5

    def possible(self, along: Array, direction: np.ndarray, tie: float) -> Array:
        scores = with_baseline(along)
        return scores >= namespace(scores).max(scores, axis=0) - tie

    @property
    def dual_cells(self) -> Callable[[Block, Array, Array], tuple[Array, Array]]:
        return _dual_cells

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

    def residuals(self, y: Array, mean: Array) -> Array:
        # The other classes are summed by themselves, so that 1 - p keeps its digits.
        is_own = is_own_class(y, self.n_classes)
        others = mean * ~is_own
        return (is_own * others.sum(axis=0) - others)[1:]

    def leverage(self, covariance: Array, mean: Array) -> Array:
        return leverage(covariance, mean)

    def deleted_residuals(
        self, residuals: Array, covariance: Array, mean: Array, power: float
    ) -> Array:
        return deleted_residuals(residuals, covariance, mean, power)


def _dual_cells(block: Block, eta: Array, changes: Array) -> tuple[Array, Array]:
    """Each class's expected count, (K, n), and how it moves with the predictors.

    For changes of shape (q, m, n), those are the relative first-order changes, (q, K, n).
    """
    p, x = probabilities(eta, block.allowed), with_baseline(changes)
    return block.weighted(p), (x - (x * p).sum(axis=1, keepdims=True)) * (p > 0)


def _log_derivative(shares: Array) -> Array:
    """Of each class's log-probability in each predictor, of shape (K, m, n)."""
    return like(shares, np.eye(len(shares))[:, 1:, None]) - shares[1:]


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
