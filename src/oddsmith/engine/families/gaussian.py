"""Linear regression."""

from dataclasses import dataclass

from oddsmith.engine.data.arrays import Array
from oddsmith.engine.data.block import Block
from oddsmith.engine.families.family import RowLoss


@dataclass(frozen=True, slots=True)
class Gaussian:
    """The loss is half the residual sum of squares."""

    n_predictors = 1

    def loss(self, block: Block, eta: Array) -> RowLoss:
        error = eta - block.y
        slope, weights = block.weighted(error), block.weights
        curvature = None if weights is None else weights[None]
        return RowLoss(slope[0] @ error[0] / 2, slope, lambda: curvature)
