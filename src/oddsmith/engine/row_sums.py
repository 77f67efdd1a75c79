"""The one pass over a block: a family's loss, gradient and Hessian, for every solver.

With predictors `eta = coef @ X.T + offset`, and each row's `slope` and `curvature` (the first two
derivatives of its loss in eta), the gradient is `slope @ X`. The Hessian is made of Gram matrices
`X.T @ diag(curvature[k]) @ X`, which the family puts together once all blocks are added.
"""

from dataclasses import dataclass
from math import prod
from typing import Any, Literal

import numpy as np

from oddsmith.engine.data.arrays import Array, namespace, to_host
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import Matrix
from oddsmith.engine.data.sampling import draw_by_importance
from oddsmith.engine.families.family import Loss
from oddsmith.engine.native.row_pass import NativeDesign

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
    """Sum at `coef`, of shape (m, p) or (count, m, p), in one visit. Thresholds count among the p.

    With a `share` below 1, the Hessian is estimated from about that share of the rows.
    """
    native, is_sketch = block.matrix.native, order == 2 and share < 1
    if family.kernel is None or block.allowed is not None:
        return _by_arrays(block, family, coef, order, share)
    rows = block.y, block.weights, block.offset
    if (sparse := block.matrix.sparse) and order == 1 and coef.ndim == 2:
        return RowSums(*sparse.loss_and_gradient(family.kernel, coef, *rows))
    if native is None:
        return _by_arrays(block, family, coef, order, share)
    loss, gradient, grams, extents, curvature = native.row_sums(
        family.kernel, coef, *rows, order, is_sketch
    )
    if is_sketch:
        grams = _grams(block.matrix, curvature, share, native)
    return RowSums(loss, gradient, grams, extents)


def _by_arrays(block: Block, family: Loss, coef: np.ndarray, order: Order, share: float) -> RowSums:
    """What the C kernel does, for any family, matrix or device."""
    sets, xp = coef if coef.ndim == 3 else coef[None], namespace(block.y)
    (count, m, width), n, p = sets.shape, block.n_rows, block.matrix.n_columns
    etas = block.predictor(sets.reshape(count * m, width)).reshape(count, m, n)
    each = [family.at(own[0, p:]).loss(block, eta) for own, eta in zip(sets, etas, strict=True)]
    loss, gradient, grams = xp.stack([rows.total for rows in each]), None, None
    if order >= 1:
        slopes = xp.concat([rows.slope for rows in each])
        gradient = block.matrix.transposed_times(slopes).reshape(count, m, p)
        if width > p:
            shared = xp.stack([rows.threshold_slope for rows in each])
            gradient = xp.concat([gradient, shared[:, None]], axis=2)
    if order == 2:
        grams = _grams(block.matrix, xp.stack([rows.curvature() for rows in each]), share)
        if couplings := [rows.coupling()[None] for rows in each if rows.coupling]:
            grams, plain = xp.stack(couplings), grams
            grams[..., :p, :p] += plain
    return RowSums(*(v if v is None or coef.ndim == 3 else v[0] for v in (loss, gradient, grams)))


def _grams(
    matrix: Matrix, curvature: Array, share: float, native: NativeDesign | None = None
) -> Array:
    """`native` is the matrix's own, if it is at hand: for integers it takes a copy to make."""
    (*sets, n), p = curvature.shape, matrix.n_columns
    weights = curvature.reshape(prod(sets), n)
    if share < 1:
        drawn, factors = draw_by_importance(weights.sum(axis=0), share)
        weights = weights[:, drawn] * factors
        if native and native.can_draw:
            return native.grams(weights, drawn).reshape(*sets, p, p)
        matrix = matrix.rows(drawn)
    return matrix.grams(weights).reshape(*sets, p, p)


def by_parameter(matrix: Matrix, values: Array, n_predictors: int) -> np.ndarray:
    """Sum rates in each row's components, (count, m + t, n), to rates in the parameters.

    The result is on the host, of shape (count, m, p + t).
    """
    (count, width, n), m = values.shape, n_predictors
    sums = to_host(matrix.transposed_times(values[:, :m].reshape(count * m, n)))
    shared = to_host(values[:, m:].sum(axis=2)).reshape(count, 1, width - m).repeat(m, axis=1)
    return np.concatenate([sums.reshape(count, m, matrix.n_columns), shared], axis=2)
