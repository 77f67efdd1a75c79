"""The coordinates in which a model is solved: independent columns, centred, perhaps rotated."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oddsmith.engine.data.arrays import to_host
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import DesignMatrix, Matrix
from oddsmith.engine.data.sources import Source, view, with_matrices
from oddsmith.engine.solvers.cholesky import invert_triangle

_SMALL_WORK = 2e8  # n p^2 below which centring and QR cost next to nothing
_SMALL_NUMBERS = 200_000  # n p below which even factors are best made dense


@dataclass(frozen=True)
class Basis:
    """The columns `(X - shift)[:, kept] @ inverse(triangle)`, which span those of X."""

    kept: np.ndarray
    null: np.ndarray  # (q, p): for each aliased column, coefficients that add up to nothing
    shift: np.ndarray | None = None  # (p,); only with an intercept
    triangle: np.ndarray | None = None

    @classmethod
    def whole(cls, n_columns: int, shift: np.ndarray | None) -> "Basis":
        return cls(np.arange(n_columns), np.zeros((0, n_columns)), shift)

    @property
    def aliased(self) -> np.ndarray:
        return (
            np.delete(np.arange(self.null.shape[1]), self.kept) if len(self.null) else self.kept[:0]
        )

    @cached_property
    def _rotation(self) -> np.ndarray:
        assert self.triangle is not None
        return invert_triangle(self.triangle)

    def apply(self, matrix: Matrix) -> Matrix:
        if self.shift is not None:
            matrix = matrix.shifted(self.shift)
        if len(self.null):
            matrix = matrix.columns(self.kept)
        if self.triangle is None:
            return matrix
        return DesignMatrix.of(matrix.times(self._rotation.T).T)

    def change(self, block: Block) -> Block:
        return block.with_matrix(self.apply(block.matrix))

    def view(self, source: Source) -> Source:
        if self.triangle is None:
            return with_matrices(source, self.apply)
        return view(source, self.change, width=len(self.kept))

    def to_original(self, coef: np.ndarray) -> np.ndarray:
        """Turn coefficients of shape (..., rank) into those of X, with 0 where aliased.

        Thresholds that follow them pass through, both ways.
        """
        if coef.shape[-1] > (rank := len(self.kept)):
            return np.concatenate([self.to_original(coef[..., :rank]), coef[..., rank:]], axis=-1)
        if self.triangle is not None:
            coef = coef @ self._rotation.T
        if len(self.null):
            coef, of_kept = np.zeros((*coef.shape[:-1], self.null.shape[1])), coef
            coef[..., self.kept] = of_kept
        return unshift(coef, self.shift)

    def from_original(self, coef: np.ndarray) -> np.ndarray:
        """Find the coefficients that give the same predictors as these of X."""
        if coef.shape[-1] > (p := self.null.shape[1]):
            return np.concatenate([self.from_original(coef[..., :p]), coef[..., p:]], axis=-1)
        if len(self.null):
            coef = coef - coef[..., self.aliased] @ self.null
        coef = unshift(coef, None if self.shift is None else -self.shift)
        coef = coef[..., self.kept] if len(self.null) else coef
        return coef if self.triangle is None else coef @ self.triangle.T

    def rotated(self, triangle: np.ndarray) -> "Basis":
        """Rotate further, by the inverse of a triangle found in this basis."""
        earlier = self.triangle
        return replace(self, triangle=triangle if earlier is None else triangle @ earlier)


def unshift(coef: np.ndarray, shift: np.ndarray | None) -> np.ndarray:
    """Turn coefficients of `X - shift` into those of X, through the intercept.

    The last axis may hold the coefficients of several classes in turn.
    """
    if shift is None:
        return coef
    by_class = coef.reshape(-1, len(shift)).copy()
    by_class[:, 0] -= by_class.dot(shift)
    return by_class.reshape(coef.shape)


def is_small(n_rows: int, n_columns: int) -> bool:
    return n_rows * n_columns**2 < _SMALL_WORK


def condition_limit(n_rows: int, n_columns: int) -> float:
    """The condition number up to which Cholesky is trusted without a rotation.

    Standard errors lose about that factor of eps. The estimate is of the 1-norm condition,
    which overstates it the more the wider the matrix is.
    """
    return 1e5 if is_small(n_rows, n_columns) else 1e7 * max(1, n_columns / 200)


def choose_shift(sample: Block, n_rows: int) -> np.ndarray | None:
    """Centre columns on their medians, unless that is dear and they are near zero already.

    A median is one of the values, so a constant column centres to exactly zero, and one far
    row cannot cost the others their digits.
    """
    matrix = sample.matrix.rows(slice(None, None, max(1, sample.n_rows // 32)))
    values, p = to_host(matrix.dense()), matrix.n_columns
    medians = np.sort(values, axis=0)[len(values) // 2]
    medians[0] = 0
    if n_rows * p <= _SMALL_NUMBERS:
        return medians
    shift = np.zeros(p)
    shift[matrix.dense_columns] = medians[matrix.dense_columns]
    if matrix.native:  # the kernels shift at no cost
        return shift
    spread = values.std(axis=0)
    remoteness = np.sum((shift[shift != 0] / spread[shift != 0]) ** 2)
    return None if remoteness < (10 if is_small(n_rows, p) else 400) else shift
