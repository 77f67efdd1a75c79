"""Binary and multinomial logistic regression."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from oddsmith.engine.data.arrays import Array, like, namespace, to_float, zeros
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import Matrix
from oddsmith.engine.families.family import RowLoss

_LARGEST_EXPONENT = 700.0


@dataclass(frozen=True, slots=True)
class Logit:
    """The loss is the negative log-likelihood of a softmax whose class 0 has predictor 0."""

    n_classes: int

    @property
    def n_predictors(self) -> int:
        return self.n_classes - 1

    def loss(self, block: Block, eta: Array) -> RowLoss:
        return _binary_loss(block, eta[0]) if self.n_classes == 2 else _softmax_loss(block, eta)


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


def pair_grams(matrix: Matrix, curvature: Array | None) -> Array:
    """One weighted Gram matrix for each pair of classes, of shape (pairs, p, p)."""
    if curvature is None or len(curvature) == 1:
        return matrix.gram(None if curvature is None else curvature[0])[None]
    return matrix.grams(curvature)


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
