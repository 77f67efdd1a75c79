"""The loss over a space, in the forms that a search can run on, and what each says of deviance.

- Linear models need no rows: the loss is a sum of squares of a few numbers.
- Logits need the rows for certificates.
- On many rows a logit is so nearly quadratic that it is searched as a sum of squares, with a
  margin that holds for every row.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from oddsmith.engine.data.arrays import EPS, namespace, to_host
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import DesignMatrix
from oddsmith.engine.data.sources import MemorySource, view
from oddsmith.engine.families.gaussian import Gaussian
from oddsmith.engine.families.logit import is_own_class, probabilities, with_baseline
from oddsmith.engine.objective import PROBE_ROWS, Likelihood
from oddsmith.engine.solvers.cholesky import factorise
from oddsmith.engine.solvers.rank import ROUNDING
from oddsmith.selection.geometry import Geometry, Space
from oddsmith.selection.loops import DenseRows
from oddsmith.selection.rows import SourceRows, negligible_mass

_MOST_DENSE_NUMBERS = 12_000_000  # rows times columns that a compiled search copies
_MOST_DENSE_CELLS = 400_000  # rows times classes, which it holds twice for each slot


class Scale(Protocol):
    """Translates between a surface's values and twice the loss."""

    def lowest(self, value: np.ndarray) -> np.ndarray: ...

    def highest(self, value: np.ndarray) -> np.ndarray: ...

    def limit(self, twice_loss: np.ndarray) -> np.ndarray:
        """A value above which twice the loss is certainly higher than this."""


class Same:
    def lowest(self, value: np.ndarray) -> np.ndarray:
        return value

    highest = limit = lowest


@dataclass(frozen=True)
class AboveFullFit:
    """Values are what a linear model's RSS has above that of the full model."""

    rss: float
    error: float  # relative, in a value
    rounding: float  # absolute, in the norm of the residuals

    def lowest(self, value: np.ndarray) -> np.ndarray:
        norm = np.sqrt(self.rss + np.maximum(value, 0) / (1 + self.error))
        return np.maximum(norm - self.rounding, 0) ** 2

    def highest(self, value: np.ndarray) -> np.ndarray:
        return (np.sqrt(self.rss + np.maximum(value, 0) * (1 + self.error)) + self.rounding) ** 2

    def limit(self, twice_loss: np.ndarray) -> np.ndarray:
        above = (np.sqrt(np.abs(twice_loss)) + self.rounding) ** 2 - self.rss
        return np.where(twice_loss < 0, -np.inf, above * (1 + self.error))


@dataclass(frozen=True)
class NearlyQuadratic:
    """Values are Wald statistics against the full model.

    A step of length s, by the Hessian, changes no x of `rows.py` by more than `r = reach * s`,
    so its excess is at most `s² (r + 2 r²) / 3` while r is below 1.
    """

    deviance: float
    reach: float

    def _cost(self, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        length = np.clip(np.sqrt(np.abs(size)), 1e-9, 0.9 / self.reach)
        r = self.reach * length
        return length, length**2 * (1 + (r + 2 * r * r) / 3)

    def lowest(self, value: np.ndarray) -> np.ndarray:
        length, cost = self._cost(value)
        return self.deviance + np.maximum(2 * length * np.sqrt(np.maximum(value, 0)) - cost, 0)

    def highest(self, value: np.ndarray) -> np.ndarray:
        return np.full_like(value, np.inf)

    def limit(self, twice_loss: np.ndarray) -> np.ndarray:
        gap = twice_loss - self.deviance
        length, cost = self._cost(gap)
        return np.where(gap < 0, -np.inf, ((gap + cost) / (2 * length)) ** 2)


@dataclass(frozen=True)
class Bowl:
    """`|root @ vec(predictors) - target|²`, for predictors as `Geometry.predictors` gives them."""

    root: np.ndarray
    target: np.ndarray
    scale: Scale


def linear_bowl(geometry: Geometry) -> Bowl:
    problem = geometry.problem
    full = problem.score(problem.everything)
    coef = geometry.basis.from_original(full.coef)[0]
    # Carrying coefficients between bases costs digits, which one more pass restores.
    slope = Likelihood(geometry.source, problem.family)(coef, 0.0).gradient @ geometry.to_source
    target = geometry.predictors(full.coef)[0] - slope
    probe = problem.source.sample(PROBE_ROWS)
    size = np.sqrt(float(probe.weighted(probe.y**2).sum())) + np.abs(full.coef[0]) @ geometry.norms
    if probe.offset is not None:
        size += np.sqrt(float(probe.weighted(probe.offset**2).sum()))
    scale = AboveFullFit(2 * full.loss, 10 * geometry.gram_error + 1e-12, 4 * ROUNDING * size)
    return Bowl(np.eye(len(target)), target, scale)


def logit_bowl(geometry: Geometry, space: Space, rise: float, slack: float) -> Bowl | None:
    """The quadratic at the full fit, if it is within `slack` of a deviance that is `rise` above."""
    problem, m = geometry.problem, geometry.problem.family.n_predictors
    full = problem.score(problem.everything)
    if full.separated:
        return None
    coef = geometry.basis.from_original(full.coef)
    here = Likelihood(geometry.source, problem.family)(coef.ravel(), 1.0)
    assert here.hessian is not None
    factor = factorise(here.hessian)
    if factor.condition > 1e8:
        return None
    root = factor.triangle
    from_vectors = root @ np.kron(np.eye(m), geometry.to_source)
    # Dropping free columns moves the fit only at right angles to the forced ones.
    forced = from_vectors @ _by_class(space.base, m)
    directions = np.linalg.qr(forced, mode="complete")[0][:, forced.shape[1] :]
    spread = (factor.inverse_root() @ directions).T.reshape(-1, coef.shape[1])

    def reach(block: Block) -> float:
        if block.n_rows == 0:
            return 0.0
        p, xp = probabilities(block.predictor(coef)), namespace(block.y)
        change = block.matrix.times(spread).reshape(-1, m, block.n_rows)
        if m == 1:
            lengths = xp.einsum("ji,ji->i", change[:, 0], change[:, 0]) * xp.max(p, axis=0) ** 2
        else:
            change = with_baseline(change)
            lengths = ((change - (change * p).sum(axis=1, keepdims=True)) ** 2).sum(axis=0)
        return float(lengths.max()) ** 0.5

    for source in (MemorySource(geometry.source.sample(PROBE_ROWS)), geometry.source):
        furthest = view(source, width=3 * (m + 1) * coef.size).map_reduce(reach, max)
        scale = NearlyQuadratic(2 * full.loss, 1.001 * furthest + 1e-100)
        if scale.limit(np.array(scale.deviance + rise)) > rise + slack:
            return None
    target = root @ (coef.ravel() - factor.solve(here.gradient))
    return Bowl(from_vectors, target, scale)


def _by_class(vectors: np.ndarray, m: int) -> np.ndarray:
    """Repeat vectors for m classes: rows go class by class, columns vector by vector."""
    return np.einsum("ab,ij->aijb", np.eye(m), vectors).reshape(m * len(vectors), -1)


class Surface:
    """One space's loss. Without a bowl, the forced columns come first and the rows are used."""

    def __init__(self, geometry: Geometry, space: Space, bowl: Bowl | None) -> None:
        problem = geometry.problem
        m = problem.family.n_predictors
        self.geometry, self.space, self.is_exact = geometry, space, bowl is not None
        self.scale = Same() if bowl is None else bowl.scale
        self.n_forced = m * space.base.shape[1]
        self.starts = m * space.starts + (0 if self.is_exact else self.n_forced)
        self.size = int(self.starts[-1])
        # The unit of each column, or -1 for a forced one.
        self.owners = np.repeat([-1, *space.units], np.diff(self.starts, prepend=0))
        self.nullity = m * (space.free.shape[1] - space.rank)
        self.rounding = EPS if self.is_exact else geometry.rounding
        # The deviance that is lost because the columns themselves are rounded.
        self.margin = 1e-6 + 10 * EPS * geometry.magnification(space.vectors) * np.sqrt(problem.n)
        self.free, self.target = _by_class(space.free, m), np.zeros(m * len(space.free))
        if bowl is not None:
            base = np.linalg.qr(bowl.root @ _by_class(space.base, m))[0]
            both = np.column_stack([bowl.root @ self.free, bowl.target])
            for _ in range(2):
                both -= base @ (base.T @ both)
            norms = np.linalg.norm(both[:, :-1], axis=0)
            self.free, self.target = both[:, :-1] / np.where(norms > 0, norms, 1), both[:, -1]

    @cached_property
    def charges(self) -> np.ndarray:
        """The least rank that each unit adds, in a model that is not a copy of a smaller one."""
        space, problem = self.space, self.geometry.problem
        is_needed = [not problem.dependants[unit].isdisjoint(space.units) for unit in space.units]
        least = np.maximum(space.own_ranks(), np.logical_not(is_needed))
        return problem.family.n_predictors * least

    def start(self, coef: np.ndarray, is_used: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Coefficients in the used columns whose predictors are nearest to those of `coef`."""
        start = np.zeros(self.size)
        if not self.is_exact:
            m = len(coef)
            used = np.arange(self.size)[is_used]
            vectors = self.space.vectors[:, used[::m] // m]
            wanted = self.geometry.predictors(coef).T
            start[used] = np.linalg.lstsq(vectors, wanted, rcond=1e-7)[0].ravel()
        return start

    def limits(self, cutoff: float) -> np.ndarray:
        """For each rank of the free columns, the highest value at which a model is within it."""
        problem = self.geometry.problem
        penalties = problem.penalty(self.n_forced + np.arange(self.size + 3))
        limits = self.scale.limit(problem.twice_loss(cutoff + self.margin - penalties))
        return np.where(np.isfinite(penalties), np.nan_to_num(limits, nan=np.inf), -np.inf)

    def lowest_deviance(self, value: np.ndarray) -> np.ndarray:
        twice_loss = self.scale.lowest(np.maximum(value, 0))
        return self.geometry.problem.deviance(twice_loss) - self.margin

    def highest_deviance(self, value: np.ndarray) -> np.ndarray:
        return self.geometry.problem.deviance(self.scale.highest(value)) + self.margin

    def source_rows(self) -> SourceRows:
        if self.is_exact:
            source = MemorySource(Block(DesignMatrix.of(self.free), self.target))
            return SourceRows(source, Gaussian(), np.eye(self.size))
        geometry, family = self.geometry, self.geometry.problem.family
        mapping = _by_class(geometry.to_source @ self.space.vectors, family.n_predictors)
        return SourceRows(geometry.source, family, mapping)

    @property
    def fits_in_memory(self) -> bool:
        n_rows, m = self.geometry.source.n_rows, self.geometry.problem.family.n_predictors
        is_small = n_rows * self.size <= _MOST_DENSE_NUMBERS * m
        return self.is_exact or (is_small and n_rows * (m + 1) <= _MOST_DENSE_CELLS)

    @cached_property
    def _dense(self) -> tuple[np.ndarray, ...]:
        """Columns, counts, weights and offset, with one row of the data in each column."""
        if self.is_exact:
            n = len(self.target)
            return self.free.T, self.target[None], np.ones(n), np.zeros(n)
        geometry = self.geometry
        block = geometry.source.sample(geometry.source.n_rows)
        columns = to_host(block.matrix.times((geometry.to_source @ self.space.vectors).T))
        n, n_classes = block.n_rows, geometry.problem.family.n_predictors + 1
        weights = np.ones(n) if block.weights is None else to_host(block.weights)
        offset = np.zeros(n) if block.offset is None else to_host(block.offset)
        return columns, is_own_class(to_host(block.y), n_classes) * weights, weights, offset

    @cached_property
    def _padded(self) -> list[np.ndarray]:
        columns, *others = self._dense
        padded = np.vstack([columns, np.zeros((1, columns.shape[1]))])
        return [np.array(values, dtype=float, order="C") for values in (padded, *others)]

    def dense_rows(self, n_slots: int) -> DenseRows:
        columns, counts, weights, offset = self._padded
        width, n = columns.shape
        return DenseRows(
            columns,
            counts,
            weights,
            offset,
            negligible_mass(n),
            p=np.zeros((n_slots, *counts.shape)),
            anchor=np.zeros((n_slots, *counts.shape)),
            change=np.zeros(counts.shape),
            per_row=np.zeros(n),
            scaled=np.zeros((3, n)),
            used=np.zeros(width + 4, dtype=int),
            factors=np.zeros(width + 4),
            tile=np.zeros((3, 4)),
        )


def whole_surface(geometry: Geometry) -> Surface:
    """All of a problem's models, with no approximation."""
    bowl = linear_bowl(geometry) if geometry.problem.is_linear else None
    return Surface(geometry, geometry.whole, bowl)
