"""Cholesky factors, and condition numbers that do not depend on the units of the columns."""

from dataclasses import dataclass
from math import isfinite

import numpy as np
from scipy.linalg.lapack import dpocon, dpotrf, dpotrs, dtrtri

from oddsmith.errors import OddsmithError


class NonFiniteError(OddsmithError):
    """A sum over the rows is not finite. Whoever knows the columns' names can say why."""


@dataclass(slots=True)
class CholeskyFactor:
    """`matrix = triangle.T @ triangle`. Its accuracy does not depend on the columns' scale."""

    triangle: np.ndarray
    matrix: np.ndarray
    is_damped: bool  # the matrix was singular, so some of its diagonal was added
    _condition: float = 0.0

    def solve(self, right: np.ndarray) -> np.ndarray:
        """Solve for one right side of shape (p,), or several of shape (k, p)."""
        return dpotrs(self.triangle, right.T)[0].T if right.size else np.zeros_like(right)

    @property
    def condition(self) -> float:
        """An estimate of the 1-norm condition number at unit diagonal."""
        if self.is_damped or self.matrix.size == 0:
            return np.inf if self.is_damped else 1.0
        if not self._condition:
            inverse_scale = 1 / np.sqrt(self.matrix.diagonal())
            norm = (np.abs(self.matrix).dot(inverse_scale) * inverse_scale).max()
            reciprocal = dpocon(self.triangle * inverse_scale, norm)[0]
            self._condition = 1 / reciprocal if reciprocal > 0 else np.inf
        return self._condition

    def inverse_root(self) -> np.ndarray:
        """An upper triangular L with `L @ L.T` equal to the inverse of the matrix."""
        return invert_triangle(self.triangle)


def invert_triangle(upper: np.ndarray) -> np.ndarray:
    return dtrtri(upper)[0] if upper.size else upper


def factorise(matrix: np.ndarray) -> CholeskyFactor:
    """Factor a positive semi-definite matrix, damping it as little as it takes."""
    if not isfinite(sum(matrix.diagonal().tolist())):
        raise NonFiniteError("Some values are too large to square. Rescale those columns.")
    (triangle, failed_at), damping = dpotrf(matrix.T), 0.0
    while failed_at:
        damping, diagonal = damping * 100 or 1e-12, matrix.diagonal()
        triangle, failed_at = dpotrf(
            matrix + np.diag(damping * np.where(diagonal > 0, diagonal, 1))
        )
    return CholeskyFactor(triangle, matrix, damping > 0)
