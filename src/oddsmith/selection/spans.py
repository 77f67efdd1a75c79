"""The columns of a search as short vectors, which settle rank and conditioning without the rows.

With weighted columns X = Q R and Q orthonormal, column j is the vector R[:, j]. Subsets of these
vectors have the same ranks, lengths and angles as those of X.
"""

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
from oddsmith.selection.search_space import SearchSpace, Subset, subset_of

_NEARLY_DEPENDENT = 1e-5  # a singular value below which pivoting would lose most digits


@dataclass(frozen=True)
class Region:
    """The subsets with all forced units and any free ones, in columns as independent as can be.

    Each unit is made orthonormal, and orthogonal to all that it always comes with. No subset's
    span changes, and ladders of raw powers become as tame as orthogonal polynomials.
    """

    forced: Subset
    units: list[int]  # the free ones
    base: np.ndarray  # (rank, forced columns), orthonormal
    free: np.ndarray  # (rank, free columns); a unit with nothing to add keeps one of zeros
    starts: np.ndarray  # the first free column of each unit, and their number
    rank: int  # of the free columns

    @property
    def allowed(self) -> Subset:
        return self.forced.union(self.units)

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

    def nearly_dependent_unit(self) -> int | None:
        """The unit most involved in a dependency that is nearly, but not quite, exact."""
        if self.rank < 2:
            return None
        values, directions = self._singular
        if values[self.rank - 1] > _NEARLY_DEPENDENT:
            return None
        loadings = np.add.reduceat(directions[self.rank - 1] ** 2, self.starts[:-1])
        return self.units[int(loadings.argmax())]


class ColumnSpans:
    def __init__(self, space: SearchSpace) -> None:
        source = space.source
        self.space = space
        shift = None
        if space.intercept:
            shift = choose_shift(source.sample(PROBE_ROWS), source.n_rows)
        gram = gram_of(Basis.whole(space.n_columns, shift).view(source))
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

        self._vectors = np.zeros((len(upper), space.n_columns))
        self._vectors[:, basis.kept] = upper
        if space.intercept:
            self._vectors[0, 1:] = 0
        null = basis.null[:, basis.kept]
        if space.intercept:
            null[:, 0] = 0
        self._vectors[:, basis.aliased] = -self._vectors[:, basis.kept] @ null.T
        self._aliased_sets = _overlapping(null != 0, basis)
        self._aliased_among = {b"": np.zeros(0, int)}  # by the columns present, as bytes

    @property
    def is_aliased(self) -> bool:
        return len(self.basis.null) > 0

    def magnification(self, vectors: np.ndarray) -> float:
        """How many times larger than these unit vectors the columns that make them are."""
        sizes = np.linalg.norm(self._upper, axis=0) @ np.abs(self._inverse @ vectors)
        return float(sizes.max(initial=1))

    def predictors(self, coef: np.ndarray) -> np.ndarray:
        """The vectors, one row for each class, that the original coefficients make."""
        coef = self.basis.from_original(coef)
        return coef @ self._upper.T if self.basis.triangle is None else coef

    def _independent(self, columns: np.ndarray) -> np.ndarray:
        """The columns that are not aliased with those before them, by the solver's own rule."""
        for is_member in self._aliased_sets:
            members = columns[is_member[columns]]
            if (key := members.tobytes()) not in self._aliased_among:
                vectors = self._vectors[:, members]
                source = MemorySource(Block(DesignMatrix.of(vectors), np.zeros(len(vectors))))
                self._aliased_among[key] = members[find_basis(source, vectors.T @ vectors).aliased]
            if len(aliased := self._aliased_among[key]):
                columns = columns[(columns[:, None] != aliased).all(axis=1)]
        return columns

    def rank(self, subset: Subset) -> int:
        return len(self._independent(self.space.columns_of(subset)))

    def ranks(self, marks: np.ndarray) -> np.ndarray:
        if self.is_aliased:
            return np.array([self.rank(subset_of(row)) for row in marks], dtype=int)
        return self.space.intercept + marks @ self.space.widths

    def penalties(self, marks: np.ndarray, ranks: np.ndarray | None = None) -> np.ndarray:
        space, ranks = self.space, self.ranks(marks) if ranks is None else ranks
        return space.penalty(space.family.n_predictors * ranks + marks @ space.extra_parameters)

    def penalty(self, subset: Subset) -> float:
        return float(self.penalties(self.space.marks([subset]))[0])

    def lowest_score(self, forced: Subset, allowed: Subset) -> float:
        """No subset between these fits better than the larger, or costs less than the smaller."""
        return float(self.space.deviance(2 * self.space.fit(allowed).loss)) + self.penalty(forced)

    @cached_property
    def whole(self) -> Region:
        return self.region(self.space.forced, self.space.everything)

    def region(self, forced: Subset, allowed: Subset) -> Region:
        space, units = self.space, sorted(allowed - forced)
        given = self._independent(space.columns_of(forced))
        base = np.linalg.qr(self._vectors[:, given])[0]
        rest = _without(base, _without(base, self._vectors))
        blocks = [np.zeros((len(base), 0))]
        for unit in units:
            own = space.columns[unit]
            needed = [space.columns[other] for other in sorted(space.requires[unit] - forced)]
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
        return Region(forced, units, base, np.hstack(blocks), starts, rank)


def _without(base: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return vectors - base @ (base.T @ vectors)


def _overlapping(is_used: np.ndarray, basis: Basis) -> list[np.ndarray]:
    """Merge the dependencies that share a column, and mark the columns of each set.

    `is_used` says which kept columns each aliased one depends on.
    """
    sets: list[np.ndarray] = []
    for used, aliased in zip(is_used, basis.aliased, strict=True):
        is_member = np.zeros(basis.null.shape[1], dtype=bool)
        is_member[[aliased, *basis.kept[used]]] = True
        apart = [other for other in sets if not (other & is_member).any()]
        joined = [other for other in sets if (other & is_member).any()]
        sets = [*apart, np.any([is_member, *joined], axis=0)]
    return sets
