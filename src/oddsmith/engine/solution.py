"""What a solver returns, in the coordinates of the caller's columns."""

from dataclasses import dataclass

import numpy as np

from oddsmith.engine.data.arrays import Array
from oddsmith.engine.data.block import Block
from oddsmith.engine.families.logit import margins
from oddsmith.engine.solvers.basis import Basis


@dataclass(frozen=True)
class Separation:
    """The likelihood keeps rising along some directions, so it has a limit but no maximum."""

    direction: np.ndarray  # (m, p): the widest one; it gives separated rows margins of 1 or more
    null: np.ndarray  # (q, m * p): spans all the directions that leave the other rows unmoved
    limits: np.ndarray  # (m, p): 0 for a finite estimate, else inf, -inf, or NaN for either

    def allowed(self, block: Block) -> Array:
        """The classes that keep some probability in the limit, for training rows; (K, n)."""
        return margins(block.y, block.matrix.times(self.direction)) < 0.5


@dataclass(frozen=True)
class Solution:
    coef: np.ndarray  # (m, p): 0 where aliased; under separation, the finite part
    loss: float  # -loglik, or RSS / 2
    root: np.ndarray | None  # (m * p, r): the covariance of flat `coef` is `root @ root.T`
    aliased: np.ndarray  # positions of columns
    dependencies: np.ndarray  # (aliased, p): coefficients that add up to nothing on every row
    separation: Separation | None = None
    thresholds: np.ndarray | None = None  # parameters of no column; their rows end `root`

    @property
    def parameters(self) -> np.ndarray:
        """The flat vector: the coefficients of each predictor in turn, then any thresholds."""
        flat = self.coef.ravel()
        return flat if self.thresholds is None else np.concatenate([flat, self.thresholds])

    @property
    def rank(self) -> int:
        return self.coef.shape[1] - len(self.aliased)


def root_to_original(basis: Basis, root: np.ndarray, n_predictors: int) -> np.ndarray:
    """Carry a covariance root from a basis to the original columns.

    A root loses half as many digits as the covariance would, when a variance is taken from it.
    """
    size, p = root.shape[1], basis.null.shape[1]
    by_class = root.T.reshape(size, n_predictors, len(basis.kept))
    return basis.to_original(by_class).reshape(size, n_predictors * p).T
