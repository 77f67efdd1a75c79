"""Cholesky factors that do not depend on the units of the columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpocon, dpotrf, dpotrs, dtrtri

from oddsmith.errors import OddsmithError


class NonFiniteError(OddsmithError):
    """A sum over the rows is not finite. Whoever knows the columns' names can say why."""


@dataclass(frozen=True)
class Factor:
    """`matrix = (upper * scale).T @ (upper * scale)`, where `upper` has unit columns."""

    upper: np.ndarray
    scale: np.ndarray
    norm: float  # the 1-norm of the matrix at unit diagonal; infinite if it had to be damped

    def solve(self, right: np.ndarray) -> np.ndarray:
        """Solve for one right side of shape (p,), or several of shape (k, p)."""
        if right.size == 0:
            return np.zeros_like(right)
        return dpotrs(self.upper, (right / self.scale).T)[0].T / self.scale

    @cached_property
    def condition(self) -> float:
        """An estimate of the condition number at unit diagonal."""
        if len(self.scale) == 0:
            return 1.0
        reciprocal = dpocon(self.upper, self.norm)[0] if np.isfinite(self.norm) else 0.0
        return 1 / reciprocal if reciprocal > 0 else np.inf

    def inverse_root(self) -> np.ndarray:
        """An upper triangular L with `L @ L.T` equal to the inverse of the matrix."""
        return invert_triangle(self.upper) / self.scale[:, None]


def invert_triangle(upper: np.ndarray) -> np.ndarray:
    return dtrtri(upper)[0] if upper.size else upper


def unit_diagonal(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scale a positive semi-definite matrix; rows of zeros stay so. Also returns the scale."""
    diagonal = matrix.diagonal()
    if not np.isfinite(diagonal).all():
        raise NonFiniteError("Some values are too large to square. Rescale those columns.")
    scale = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    unit = matrix / scale
    unit /= scale[:, None]
    return unit, scale


def factorise(matrix: np.ndarray) -> Factor:
    """Factor a positive semi-definite matrix, damping it as little as it takes."""
    unit, scale = unit_diagonal(matrix)
    norm, damping = float(np.abs(unit).sum(axis=0).max(initial=0)), 1e-14
    upper, failed_at = dpotrf(unit.T)
    while failed_at:
        norm, damping = np.inf, damping * 100
        upper, failed_at = dpotrf(unit + damping * np.eye(len(unit)))
    return Factor(upper, scale, norm)
