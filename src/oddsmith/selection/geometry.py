"""The columns of a problem as vectors of a small space, which settles rank and conditioning."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oddsmith.engine.data.arrays import EPS
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import DesignMatrix
from oddsmith.engine.data.sources import MemorySource
from oddsmith.engine.objective import PROBE_ROWS
from oddsmith.engine.solvers.basis import Basis, choose_shift, is_small
from oddsmith.engine.solvers.cholesky import factorise, invert_triangle
from oddsmith.engine.solvers.rank import find_basis, gram_of, uncentred_norms
from oddsmith.selection.problem import Model, Problem

_NEARLY_DEPENDENT = 1e-5  # a singular value below which pivoting would lose most digits


@dataclass(frozen=True)
class Space:
    """The models between `forced` and `allowed`, in columns that are as independent as can be.

    Each unit is made orthonormal, and orthogonal to all that it always comes with. No model's
    span changes, and ladders of raw powers become as tame as orthogonal polynomials.
    """

    forced: Model
    units: list[int]  # the free ones
    base: np.ndarray  # (rank, forced columns), orthonormal
    free: np.ndarray  # (rank, free columns); a unit with nothing to add keeps one of zeros
    starts: np.ndarray  # the first free column of each unit, and their number
    rank: int  # of the free columns

    @property
    def vectors(self) -> np.ndarray:
        return np.hstack([self.base, self.free])

    @cached_property
    def _singular(self) -> tuple[np.ndarray, np.ndarray]:
        return np.linalg.svd(self.free)[1:]

    def own_ranks(self) -> np.ndarray:
        """The rank that each unit adds to all the others, or less."""
        widths = np.diff(self.starts)
        if self.rank == self.starts[-1]:
            return widths
        by_unit = np.split(self._singular[1][self.rank :], self.starts[1:-1], axis=1)
        return widths - [np.linalg.matrix_rank(null, tol=1e-12) for null in by_unit]

    def troublemaker(self) -> int | None:
        """The unit most involved in a dependency that is nearly, but not quite, exact."""
        if self.rank < 2:
            return None
        values, directions = self._singular
        if values[self.rank - 1] > _NEARLY_DEPENDENT:
            return None
        loadings = np.add.reduceat(directions[self.rank - 1] ** 2, self.starts[:-1])
        return self.units[int(loadings.argmax())]


class Geometry:
    def __init__(self, problem: Problem) -> None:
        source = problem.source
        self.problem = problem
        shift = None
        if problem.intercept:
            shift = choose_shift(source.sample(PROBE_ROWS), source.n_rows)
        gram = gram_of(Basis.whole(problem.n_columns, shift).view(source))
        basis = find_basis(source, gram, shift)
        self.norms = uncentred_norms(gram, shift)
        upper = basis.triangle
        if upper is None:
            factor = factorise(gram[np.ix_(basis.kept, basis.kept)])
            upper = factor.triangle
        self._upper, self._inverse = upper, invert_triangle(upper)
        magnified = self.magnification(np.eye(len(upper))) ** 2
        # A triangle that came from a Gram matrix has lost twice as many digits as one from QR.
        self.gram_error = EPS * magnified if basis.triangle is None else 0.0
        if basis.triangle is None and (magnified > 1e5 or is_small(source.n_rows, len(gram))):
            basis = basis.rotated(upper)
        self.basis, self.source = basis, basis.view(source)
        is_rotated = basis.triangle is not None
        # Takes vectors to the coefficients of `self.source` that make them.
        self.to_source = np.eye(len(upper)) if is_rotated else self._inverse
        self.rounding = EPS if is_rotated else EPS * max(magnified, 1)

        self._vectors = np.zeros((len(upper), problem.n_columns))
        self._vectors[:, basis.kept] = upper
        if problem.intercept:
            self._vectors[0, 1:] = 0
        null = basis.null[:, basis.kept]
        if problem.intercept:
            null[:, 0] = 0
        self._vectors[:, basis.aliased] = -self._vectors[:, basis.kept] @ null.T
        self._widths = [len(columns) for columns in problem.columns]
        self._ranks: dict[Model, int] = {}

    @property
    def is_aliased(self) -> bool:
        return len(self.basis.null) > 0

    def magnification(self, vectors: np.ndarray) -> float:
        """How many times larger than these unit vectors the columns that make them are."""
        sizes = np.linalg.norm(self._upper, axis=0) @ np.abs(self._inverse @ vectors)
        return float(sizes.max(initial=1))

    def predictors(self, coef: np.ndarray) -> np.ndarray:
        """The vectors, one row for each class, that the problem's own coefficients make."""
        coef = self.basis.from_original(coef)
        return coef @ self._upper.T if self.basis.triangle is None else coef

    def _independent(self, columns: np.ndarray) -> np.ndarray:
        """The columns that are not aliased with those before them, by the solver's own rule."""
        if not self.is_aliased or len(columns) == 0:
            return columns
        vectors = self._vectors[:, columns]
        source = MemorySource(Block(DesignMatrix.of(vectors), np.zeros(len(vectors))))
        return columns[find_basis(source, vectors.T @ vectors).kept]

    def rank(self, model: Model) -> int:
        if not self.is_aliased:
            return self.problem.intercept + sum(map(self._widths.__getitem__, model))
        if model not in self._ranks:
            self._ranks[model] = len(self._independent(self.problem.columns_of(model)))
        return self._ranks[model]

    def penalty(self, model: Model) -> float:
        return float(self.problem.penalty(self.problem.family.n_predictors * self.rank(model)))

    @cached_property
    def whole(self) -> Space:
        return self.space(self.problem.forced, self.problem.everything)

    def space(self, forced: Model, allowed: Model) -> Space:
        problem, units = self.problem, sorted(allowed - forced)
        given = self._independent(problem.columns_of(forced))
        base = np.linalg.qr(self._vectors[:, given])[0]
        rest = _without(base, _without(base, self._vectors))
        blocks = [np.zeros((len(base), 0))]
        for unit in units:
            own = problem.columns[unit]
            needed = [problem.columns[other] for other in sorted(problem.requires[unit] - forced)]
            columns = self._independent(np.concatenate([given, *needed, own]))[len(given) :]
            block = rest[:, columns]
            if len(columns) == 1:
                block = block / np.linalg.norm(block)
            else:
                block = _without(base, np.linalg.qr(block)[0])
            block = block[:, (columns[:, None] == own).any(axis=1)]
            blocks.append(block if block.size else np.zeros((len(base), 1)))
        starts = np.cumsum([block.shape[1] for block in blocks])
        rank = self.rank(allowed) - len(given)
        return Space(forced, units, base, np.hstack(blocks), starts, rank)


def _without(base: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return vectors - base @ (base.T @ vectors)
