"""Preconditioners: stand-ins for the Hessian, ridge included, that are cheap to solve with.

A preconditioner covers some columns. Its vectors are those coefficients flattened, one in each row.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs, solve_triangular

from oddsmith.engine.data.arrays import Array, is_on_device, like, namespace, to_host
from oddsmith.engine.solvers.cholesky import NonFiniteError

_LEAST_CURVATURE = 1e-40


class Preconditioner(Protocol):
    def set_ridge(self, ridge: np.ndarray) -> None:
        """Put this on the diagonal, in place of any earlier ridge."""

    def solve(self, vectors: np.ndarray, free: np.ndarray) -> np.ndarray:
        """Solve with the rows and columns in the mask `free`; the other results are zero."""


class Diagonal:
    def __init__(self, curvatures: np.ndarray) -> None:
        self.curvatures = self.diagonal = curvatures.ravel() + _LEAST_CURVATURE

    def set_ridge(self, ridge: np.ndarray) -> None:
        self.diagonal = self.curvatures + ridge

    def times(self, vectors: np.ndarray) -> np.ndarray:
        return vectors * self.diagonal

    def solve(self, vectors: np.ndarray, free: np.ndarray) -> np.ndarray:
        return vectors * (free / self.diagonal)


class DenseBlock:
    """One symmetric matrix, which remembers its last factorisation."""

    def __init__(self, gram: Array, is_rough: bool = False) -> None:
        self.gram, self.curvatures = gram, to_host(gram.diagonal()).astype(float)
        if not np.isfinite(self.curvatures).all():
            raise NonFiniteError("Some values are too large to square. Rescale those columns.")
        # Damping makes dependent columns solvable; it changes the steps but not their end.
        is_rough = is_rough or gram.dtype == np.float32
        self.damping = self.curvatures * (1e-6 if is_rough else 1e-12) + _LEAST_CURVATURE
        if is_rough:  # a column that the drawn rows missed is taken to be like the others
            self.damping[self.curvatures == 0] += self.curvatures.mean()
        self.added = self.damping
        self._factored: tuple[bytes, _Cholesky] | None = None

    def set_ridge(self, ridge: np.ndarray) -> None:
        added = np.maximum(ridge, self.damping)
        if not np.array_equal(added, self.added):
            self.added, self._factored = added, None

    def times(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self._wide + vectors * self.added

    def solve(self, vectors: np.ndarray, free: np.ndarray) -> np.ndarray:
        solved = np.zeros_like(vectors)
        if free.any():
            solved[:, free] = self._factor(free).solve(vectors[:, free])
        return solved

    def freedom(self, free: np.ndarray) -> float:
        """The trace of `gram @ inverse(gram + ridge)`, in the free rows and columns."""
        if not free.any():
            return 0.0
        return float(free.sum() - self.added[free] @ self._factor(free).inverse_diagonal())

    def inverse_root_times(self, vectors: np.ndarray) -> np.ndarray:
        """Turn white noise into vectors whose covariance is the inverse of this matrix."""
        factor = self._factor(np.ones(len(self.added), bool))
        lower = to_host(factor.lower)
        solved = solve_triangular(
            lower, vectors.T.astype(lower.dtype), lower=True, trans=1, check_finite=False
        )
        return solved.T * factor.scale

    @cached_property
    def _wide(self) -> np.ndarray:
        return to_host(self.gram).astype(float, copy=False)

    def _factor(self, free: np.ndarray) -> "_Cholesky":
        key = free.tobytes()
        if self._factored is None or self._factored[0] != key:
            self._factored = None
            gram = self.gram
            if not free.all():
                at = like(gram, np.flatnonzero(free))
                gram = gram[at][:, at] if is_on_device(gram) else gram.take(at, 0).take(at, 1)
            self._factored = key, _Cholesky(gram, self.curvatures[free], self.added[free])
        return self._factored[1]


class _Cholesky:
    """A Cholesky factor at unit diagonal, in the precision and on the device of its matrix."""

    def __init__(self, gram: Array, curvatures: np.ndarray, added: np.ndarray) -> None:
        self.scale = (curvatures + added) ** -0.5
        scale = namespace(gram).astype(like(gram, self.scale), gram.dtype)
        at, excess, failed = like(gram, np.arange(len(scale))), 0.0, True
        while failed:
            unit = gram * scale
            unit *= scale[:, None]
            unit[at, at] = 1 + excess
            if is_on_device(gram):
                self.lower, failed = namespace(gram).linalg.cholesky_ex(unit)
            else:
                potrf = get_lapack_funcs("potrf", [unit])
                self.lower, failed = potrf(unit.T, lower=True, overwrite_a=True, clean=False)
            excess = max(10 * excess, 1e-5 if gram.dtype == np.float32 else 1e-12)

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        right, lower = vectors * self.scale, self.lower
        if is_on_device(lower):
            return to_host(like(lower, right).T.cholesky_solve(lower)).T * self.scale
        size = np.abs(right).max(initial=0) or 1.0  # float32 has a narrow range
        right = (right / size).astype(lower.dtype)
        if len(right) == 1:
            trsv = get_blas_funcs("trsv", [lower])
            solved = trsv(lower, trsv(lower, right[0], lower=True), lower=True, trans=1)[None]
        else:
            solved = get_lapack_funcs("potrs", [lower])(lower, right.T, lower=True)[0].T
        return solved * (self.scale * size)

    def inverse_diagonal(self) -> np.ndarray:
        lower = to_host(self.lower)
        inverse = np.tril(get_lapack_funcs("trtri", [lower])(lower, lower=True)[0])
        return np.einsum("ij,ij->j", inverse, inverse) * self.scale**2


class ByGroup:
    """The sum of the solutions by a block for each class, and for some groups of classes.

    Classes that are confused only with each other can move together at little cost, which their
    own blocks do not know. A group's block is the curvature along that move. Only for a ridge.
    """

    def __init__(self, blocks: Sequence[DenseBlock], groups: np.ndarray) -> None:
        self.blocks, self.groups = blocks, groups  # (blocks, K): masks

    def set_ridge(self, ridge: np.ndarray) -> None:
        n_classes = self.groups.shape[1]
        for block, size in zip(self.blocks, self.groups.sum(axis=1), strict=True):
            # The squared length of the move once it is centred over classes, against one class's.
            length = size * (n_classes - size) / (n_classes - 1)
            block.set_ridge(length * ridge[: len(ridge) // n_classes])

    def solve(self, vectors: np.ndarray, free: np.ndarray) -> np.ndarray:
        sums = self.groups @ vectors.reshape(len(vectors), self.groups.shape[1], -1)
        free = free[: sums.shape[-1]]
        solved = [block.solve(sums[:, at], free) for at, block in enumerate(self.blocks)]
        return (self.groups.T @ np.stack(solved, axis=1)).reshape(vectors.shape)


class SharedForLasso:
    """One block for all classes. Each has its own zeros, and so needs a factor of its own."""

    def __init__(self, gram: Array, n_classes: int) -> None:
        self.blocks = [DenseBlock(gram, is_rough=True) for _ in range(n_classes)]
        self.width = len(gram)

    def set_ridge(self, ridge: np.ndarray) -> None:
        for block in self.blocks:
            block.set_ridge(ridge[: self.width])

    def times(self, vectors: np.ndarray) -> np.ndarray:
        return self.blocks[0].times(vectors.reshape(-1, self.width)).reshape(vectors.shape)

    def solve(self, vectors: np.ndarray, free: np.ndarray) -> np.ndarray:
        count = len(self.blocks)
        parts = zip(self.blocks, np.hsplit(vectors, count), np.split(free, count), strict=True)
        return np.hstack([block.solve(part, mask) for block, part, mask in parts])


class SharedBlock:
    """One block for all classes, each with its columns measured from a centre of its own.

    The rows that bend a class's loss lie mostly around that class, far from the centre of all rows.
    Every coefficient must be free, so this is for a ridge alone.
    """

    def __init__(self, block: DenseBlock, centres: np.ndarray) -> None:
        self.block, self.centres = block, centres  # (K, width), with zeros for the intercept

    def set_ridge(self, ridge: np.ndarray) -> None:
        self.block.set_ridge(ridge[: self.centres.shape[1]])

    def solve(self, vectors: np.ndarray, free: np.ndarray) -> np.ndarray:
        by_class = vectors.reshape(-1, *self.centres.shape)
        centred, width = by_class - by_class[..., :1] * self.centres, by_class.shape[-1]
        solved = self.block.solve(centred.reshape(-1, width), free[:width]).reshape(centred.shape)
        solved[..., 0] -= np.einsum("ikj,kj->ik", solved, self.centres)
        return solved.reshape(vectors.shape)


ForLasso = Diagonal | DenseBlock | SharedForLasso  # these can multiply, and hold some at zero
