"""Cholesky factors, and condition numbers that do not depend on the units of the columns."""

from dataclasses import dataclass
from math import isfinite

import numpy as np
from scipy.linalg.lapack import dpocon, dpotrf, dpotrs, dtrtri

from oddsmith.errors import OddsmithError

_LEAST_BORDERED = 200  # columns; fewer are factored in under a millisecond anyway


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


@dataclass(slots=True)
class BorderedFactor:
    """Of a matrix that is mostly one diagonal block, as a factor of many levels makes it.

    With that block first, the triangle is `[[diag(roots), border], [0, rest.triangle]]`.
    """

    matrix: np.ndarray
    block: slice
    others: np.ndarray  # the positions outside the block
    roots: np.ndarray
    border: np.ndarray
    rest: CholeskyFactor  # of the block's Schur complement
    is_damped: bool = False
    _condition: float = 0.0

    def solve(self, right: np.ndarray) -> np.ndarray:
        within, found = right[..., self.block] / self.roots, np.empty(right.shape)
        found[..., self.others] = self.rest.solve(right[..., self.others] - within @ self.border)
        found[..., self.block] = (within - found[..., self.others] @ self.border.T) / self.roots
        return found

    @property
    def condition(self) -> float:
        if not self._condition:
            from scipy.sparse.linalg import LinearOperator, onenormest  # slow to import

            scale = np.sqrt(self.matrix.diagonal())

            def times(vector: np.ndarray) -> np.ndarray:
                return self.solve(vector.ravel() * scale) * scale

            inverse = LinearOperator(self.matrix.shape, times, times, dtype=float)
            norm = (np.abs(self.matrix).dot(1 / scale) / scale).max()
            self._condition = norm * onenormest(inverse, t=1)  # one column draws no random signs
        return self._condition

    def inverse_root(self) -> np.ndarray:
        root, corner = np.zeros(self.matrix.shape, order="F"), self.rest.inverse_root()
        np.fill_diagonal(root[self.block, self.block], 1 / self.roots)
        root[self.block, self.others] = -(self.border @ corner) / self.roots[:, None]
        root[np.ix_(self.others, self.others)] = corner
        return root


Factor = CholeskyFactor | BorderedFactor


def factorise_in_any_order(matrix: np.ndarray) -> Factor:
    """As `factorise`, for a caller that needs no triangle in the columns' own order."""
    size = len(matrix)
    if size < _LEAST_BORDERED or np.count_nonzero(matrix.diagonal(1)) > size / 2:
        return factorise(matrix)
    block = _longest_diagonal_block(matrix)
    diagonal, others = matrix.diagonal()[block], np.delete(np.arange(size), block)
    if not (0 < len(others) < size / 2 and np.isfinite(diagonal).all() and diagonal.min() > 0):
        return factorise(matrix)
    roots = np.sqrt(diagonal)
    border = matrix[block, others] / roots[:, None]
    complement = matrix[np.ix_(others, others)] - border.T @ border
    triangle, failed_at = dpotrf(complement)
    if failed_at or not np.isfinite(triangle).all():
        return factorise(matrix)
    rest = CholeskyFactor(triangle, complement, is_damped=False)
    return BorderedFactor(matrix, block, others, roots, border, rest)


def _longest_diagonal_block(matrix: np.ndarray) -> slice:
    size = len(matrix)
    is_filled = (matrix != 0) & ~np.tri(size, dtype=bool)
    next_filled = np.where(is_filled.any(axis=1), is_filled.argmax(axis=1), size)
    ends = np.minimum.accumulate(next_filled[::-1])[::-1]  # of the block that starts at each row
    start = int((ends - np.arange(size)).argmax())
    return slice(start, int(ends[start]))
