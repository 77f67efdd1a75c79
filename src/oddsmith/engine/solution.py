"""What a solver returns, in the coordinates of the caller's columns."""

from dataclasses import dataclass

import numpy as np

from oddsmith.engine.solvers.basis import Basis


@dataclass(frozen=True)
class Separation:
    """The likelihood keeps rising along some directions, so it has a limit but no maximum."""

    direction: np.ndarray  # (m, p + t): it gives separated rows margins of 1 or more
    null: np.ndarray  # (q, m * p + t): spans all the directions that leave the other rows unmoved
    limits: np.ndarray  # (m, p + t): 0 for a finite estimate, else inf, -inf, or NaN for either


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
    def by_predictor(self) -> np.ndarray:
        """The parameters in the solvers' shape, (m, p + t)."""
        return self.coef if self.thresholds is None else self.parameters[None]

    @property
    def rank(self) -> int:
        return self.coef.shape[1] - len(self.aliased)


def root_to_original(basis: Basis, root: np.ndarray, n_predictors: int) -> np.ndarray:
    """Carry a covariance root from a basis to the original columns.

    A root loses half as many digits as the covariance would, when a variance is taken from it.
    """
    size = root.shape[1]
    original = basis.to_original(root.T.reshape(size, n_predictors, len(root) // n_predictors))
    return original.reshape(size, n_predictors * original.shape[2]).T
