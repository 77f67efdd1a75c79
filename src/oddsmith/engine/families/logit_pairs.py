"""The matrix whose rows are a row's margins over each class, as functions of the coefficients.

Separation is a question about this matrix alone: whether some direction makes none of its
rows negative and some positive.
"""

from dataclasses import dataclass

import numpy as np

from oddsmith.engine.data.arrays import Array, like, to_host, zeros
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import DesignMatrix
from oddsmith.engine.families.classes import (
    class_pairs,
    hessian_from_pairs,
    is_own_class,
    margins,
)


@dataclass(frozen=True)
class PairMatrix:
    """Row `c * n + i` is `(e_y - e_c) ⊗ x_i`. It offers what the search for a rank needs."""

    block: Block
    n_classes: int

    @property
    def n_rows(self) -> int:
        return self.n_classes * self.block.n_rows

    @property
    def n_columns(self) -> int:
        return (self.n_classes - 1) * self.block.matrix.n_columns

    def times(self, coef: np.ndarray) -> Array:
        count, m, n = len(coef), self.n_classes - 1, self.block.n_rows
        eta = self.block.matrix.times(coef.reshape(count * m, -1)).reshape(count, m, n)
        return margins(self.block.y, eta).reshape(count, self.n_rows)

    def transposed_times(self, values: Array) -> Array:
        count, n = len(values), self.block.n_rows
        values = values.reshape(count, self.n_classes, n)
        by_class = self._is_own() * values.sum(axis=1, keepdims=True) - values
        by_class = by_class[:, 1:].reshape(count * (self.n_classes - 1), n)
        return self.block.matrix.transposed_times(by_class).reshape(count, self.n_columns)

    def gram(self, weights: Array) -> np.ndarray:
        weights, is_own = weights.reshape(self.n_classes, self.block.n_rows), self._is_own()
        first, second = class_pairs(self.n_classes)
        curvature = is_own[first] * weights[second] + is_own[second] * weights[first]
        grams = to_host(self.block.matrix.grams(curvature))
        return hessian_from_pairs(grams, self.n_classes - 1)

    def dense(self) -> Array:
        return self.rows(like(self.block.y, np.arange(self.n_rows))).dense()

    def rows(self, which: Array) -> DesignMatrix:
        rows, rivals = which % max(self.block.n_rows, 1), which // max(self.block.n_rows, 1)
        values = self.block.matrix.rows(rows).dense()
        signs = zeros(values, (self.n_classes, len(which)))
        signs = signs + self._is_own()[:, rows] - 1.0 * is_own_class(rivals, self.n_classes)
        products = signs[1:].T[:, :, None] * values[:, None, :]
        return DesignMatrix.of(products.reshape(len(which), self.n_columns))

    def _is_own(self) -> Array:
        return is_own_class(self.block.y, self.n_classes)
