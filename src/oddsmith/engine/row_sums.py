"""The one pass over a block: a family's loss, gradient and Hessian, for every solver.

With predictors `eta = coef @ X.T + offset`, and each row's `slope` and `curvature` (the first two
derivatives of its loss in eta), the gradient is `slope @ X`. The Hessian is made of Gram matrices
`X.T @ diag(curvature[k]) @ X`, which the family puts together once all blocks are added.
"""

from dataclasses import dataclass
from math import prod
from typing import Any, Literal

import numpy as np

from oddsmith.engine.data.arrays import Array, namespace
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sampling import draw_by_importance
from oddsmith.engine.families.family import Loss

Order = Literal[0, 1, 2]  # the loss; with the gradient; with the Hessian too


@dataclass(slots=True)
class RowSums:
    """Each part has a first axis of `count` where that many sets of coefficients were given.

    They are where the block is, and None where they were not asked for.
    """

    loss: Any
    gradient: Array = None  # (m, p)
    grams: Array = None  # (q, p, p)
    extents: Array = None  # (p,): the largest |X| in each column, where it came at no cost

    def __add__(self, other: "RowSums") -> "RowSums":
        has_extents = self.extents is not None and other.extents is not None
        return RowSums(
            self.loss + other.loss,
            None if self.gradient is None else self.gradient + other.gradient,
            None if self.grams is None else self.grams + other.grams,
            np.maximum(self.extents, other.extents) if has_extents else None,
        )


def row_sums(
    block: Block, family: Loss, coef: np.ndarray, order: Order, share: float = 1.0
) -> RowSums:
    """Sum at `coef`, of shape (m, p) or (count, m, p), in one visit.

    With a `share` below 1, the Hessian is estimated from about that share of the rows.
    """
    native, is_sketch = block.matrix.native, order == 2 and share < 1
    if native is None or family.kernel is None or block.allowed is not None:
        sums, curvature = sums_by_arrays(block, family, coef, order)
    else:
        loss, gradient, grams, extents, curvature = native.row_sums(
            family.kernel, coef, block.y, block.weights, block.offset, order, is_sketch
        )
        sums = RowSums(loss, gradient, grams, extents)
    if curvature is not None:
        matrix, weights = block.matrix, curvature.reshape(prod(curvature.shape[:-1]), block.n_rows)
        if is_sketch:
            drawn, factors = draw_by_importance(weights.sum(axis=0), share)
            matrix, weights = matrix.rows(drawn), weights[:, drawn] * factors
        p = matrix.n_columns
        sums.grams = matrix.grams(weights).reshape(*curvature.shape[:-1], p, p)
    return sums


def sums_by_arrays(
    block: Block, family: Loss, coef: np.ndarray, order: Order
) -> tuple[RowSums, Array | None]:
    """What the C kernel does, for any family, matrix or device. The grams are left to the caller,
    who gets their weights."""
    (*sets, m, p), n = coef.shape, block.n_rows
    count, stack = sets[0] if sets else 1, namespace(block.y).stack
    etas = block.predictor(coef.reshape(count * m, p)).reshape(count, m, n)
    each = [family.loss(block, eta) for eta in etas]
    sums = RowSums(stack([rows.total for rows in each]) if sets else each[0].total)
    if order >= 1:
        slopes = stack([rows.slope for rows in each]).reshape(count * m, n)
        sums.gradient = block.matrix.transposed_times(slopes).reshape(coef.shape)
    if order < 2:
        return sums, None
    return sums, stack([rows.curvature() for rows in each]) if sets else each[0].curvature()
