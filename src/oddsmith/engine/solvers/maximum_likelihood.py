"""Maximum likelihood, or its limit under separation.

Newton's method runs on centred columns, from the fit of a sample if there are many rows. When it
stalls or ends badly conditioned, each attempt removes one cause: rows that are separated leave the
likelihood, or the columns are made orthonormal under the fit's weights.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import qr

from oddsmith.engine.data.arrays import zeros
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.partitions import pass_overhead, reserve_rows
from oddsmith.engine.data.sources import MemorySource, Source, View, view, with_columns
from oddsmith.engine.families.family import Family
from oddsmith.engine.objective import PROBE_ROWS, Curvature, Likelihood
from oddsmith.engine.progress import quietly
from oddsmith.engine.solution import Separation, Solution, root_to_original
from oddsmith.engine.solvers.basis import Basis, choose_shift, condition_limit
from oddsmith.engine.solvers.newton import (
    TOLERANCE,
    Minimum,
    factor_of,
    minimise,
    not_converged,
    take_full_steps,
)
from oddsmith.engine.solvers.rank import find_basis, gram_of, is_well_apart, triangle_of
from oddsmith.engine.solvers.separation import UndecidedError, find_separation
from oddsmith.engine.solvers.subspace import Subspace

_STALL = 1e-6
_MOST_ATTEMPTS = 12
_SAMPLE_ROWS_PER_COLUMN = 60
_SAMPLE_SHARE = 1 / 40
_NEAR_ROWS_PER_COEFFICIENT = 100


@dataclass(frozen=True)
class _Fitting:
    source: Source
    family: Family
    sample: Block
    basis: Basis
    separation: Separation | None = None  # among the kept columns

    def objective(self, source: Source) -> Likelihood:
        if source.n_rows <= PROBE_ROWS:
            return Likelihood(self.basis.view(source), self.family)
        probe = self.sample.rows(slice(None, None, max(1, self.sample.n_rows // 2_048)))
        return Likelihood(self.basis.view(source), self.family, self.basis.change(probe))

    def limit_source(self) -> Source:
        """The rows, with the classes that separation rules out marked."""
        separation, kept, family = self.separation, self.basis.kept, self.family
        if separation is None:
            return self.source

        def mark(block: Block) -> Block:
            own = block.with_matrix(block.matrix.columns(kept))
            return replace(block, allowed=family.allowed(own, separation.direction))

        return view(self.source, mark)

    @property
    def in_use(self) -> np.ndarray:
        """The kept columns and the thresholds, among a predictor's p + t parameters."""
        p = self.basis.null.shape[1]
        return np.append(self.basis.kept, np.arange(p, p + self.family.n_thresholds))

    def more_separation(self, coef: np.ndarray) -> Separation | None:
        kept, shift = self.basis.kept, self.basis.shift
        independent, shift = with_columns(self.source, kept), None if shift is None else shift[kept]
        return find_separation(
            independent, self.family, shift, coef[:, self.in_use], self.separation
        )

    def widened(self, values: np.ndarray) -> np.ndarray:
        """Spread flat values of the parameters in use over them all: (..., m, p + t)."""
        m, in_use = self.family.n_predictors, self.in_use
        wide = np.zeros((*values.shape[:-1], m, len(in_use) + len(self.basis.null)))
        wide[..., in_use] = values.reshape(*values.shape[:-1], m, len(in_use))
        return wide


def maximise_likelihood(
    source: Source, family: Family, probe: Block, *, intercept: bool, start: np.ndarray | None
) -> Solution:
    fitting, minimum = _first_attempt(source, family, probe, intercept, start)
    limit, free = condition_limit(source.n_rows, minimum.coef.size), None
    stall, is_rotated, lowest = _STALL, False, np.inf
    for _ in range(_MOST_ATTEMPTS):
        coef = fitting.basis.to_original(minimum.coef.reshape(family.n_predictors, -1))
        lowest = min(lowest, minimum.loss)
        is_sound = minimum.converged and minimum.loss <= lowest * (1 + 1e-6)
        if is_sound and minimum.factor.condition < limit:
            break
        # An ill-conditioned Hessian may have lost a separating direction in rounding.
        is_sound &= bool(np.isfinite(minimum.factor.condition))
        try:
            found = fitting.more_separation(coef)
        except UndecidedError:
            found, is_sound = None, False
        if found:
            fitting, stall = replace(fitting, separation=found), _STALL
        elif not is_rotated and minimum.factor.condition >= limit:
            fitting, is_rotated = _rotate_to_curvature(fitting, coef), True
        elif minimum.converged or stall == 0:
            break
        else:
            stall = stall * 1e-4 if stall > 1e-13 else 0.0
        minimum, free = _minimise(fitting, coef, stall)
    else:
        is_sound = False
    if not is_sound:
        raise not_converged()
    return _solution(fitting, coef, minimum, free)


def maximise_unless_stalled(
    source: Source, family: Family, *, intercept: bool, start: np.ndarray | None
) -> Solution | None:
    """For resampling: None where the rows look separated, which is then not proved."""
    fitting, minimum = _first_attempt(source, family, source.sample(PROBE_ROWS), intercept, start)
    if not minimum.converged or minimum.factor.is_damped:
        return None
    coef = fitting.basis.to_original(minimum.coef.reshape(family.n_predictors, -1))
    return _solution(fitting, coef, minimum, None)


def _first_attempt(
    source: Source, family: Family, probe: Block, intercept: bool, start: np.ndarray | None
) -> tuple[_Fitting, Minimum]:
    """Choose a basis and a start, from a sample where one will do, and minimise."""
    (m, p), n_rows = (family.n_predictors, probe.matrix.n_columns), source.n_rows
    shift = choose_shift(probe, n_rows) if intercept else None
    fitting, is_warm = _Fitting(source, family, probe, Basis.whole(p, shift)), start is not None
    if start is None or start.shape[1] < p + family.n_thresholds:
        start, is_warm = np.zeros((m, p + family.n_thresholds)), False
        if intercept:
            start[:, 0], start[0, p:] = (null := family.start(probe))[:m], null[m:]
    size = _sample_size(source, p, m + 1)
    rows = _beside(source, source.sample(size)) if size else source
    objective, coef = fitting.objective(rows), fitting.basis.from_original(start).ravel()
    coef, minimum = (coef, None) if size else take_full_steps(objective, coef, _STALL)
    # Columns that are independent on a sample, or under any weights, are so on all rows.
    if minimum and is_well_apart(minimum.factor, shift, n_rows):
        return fitting, minimum
    here = objective(coef, objective.sketch_share)
    if is_warm and not np.isfinite(here.loss):  # as when thresholds start out of order
        return _first_attempt(source, family, probe, intercept, None)
    factor = factor_of(here)
    if not is_well_apart(factor, shift, n_rows):
        basis = find_basis(source, gram_of(fitting.basis.view(source)), shift)
        if len(basis.null) or basis.triangle is not None:
            fitting = replace(fitting, basis=basis)
            objective, coef = fitting.objective(rows), basis.from_original(start).ravel()
            here = objective(coef, objective.sketch_share)
            factor = factor_of(here)
    if not size:
        return fitting, minimise(objective, coef, here=here, factor=factor, stall=_STALL)
    if not is_warm:
        # A sample may be separated where all rows are not, so it stops early.
        stall, tolerance = n_rows / size / 2, 0.01 if pass_overhead(source, p) > 1 else 0.3
        with quietly():
            rough = minimise(
                objective, coef, here=here, factor=factor, stall=stall, tolerance=tolerance
            )
        coef, factor = rough.coef, rough.factor
    on_sample, objective = objective, fitting.objective(source)
    if objective.hessian_cost == 1:
        coef, here = _third_order_step(objective, on_sample, coef)
        return fitting, minimise(objective, coef, here=here, stall=_STALL)
    # From so near the answer, a sketch taken in the very first pass serves to the end.
    is_near = size >= _NEAR_ROWS_PER_COEFFICIENT * coef.size and objective.sketch_share < 1
    return fitting, minimise(objective, coef, factor=None if is_near else factor, stall=_STALL)


def _third_order_step(
    objective: Likelihood, on_sample: Likelihood, start: np.ndarray
) -> tuple[np.ndarray, Curvature]:
    """Newton's step d, and another for the gradient that it leaves. That often spares a pass.

    The gradient left is `g(start + d) - g(start) - H d`, which a sample estimates well.
    Returns the point reached, or the start if that is no better, with the derivatives there.
    """
    here = objective(start, 1.0)
    factor = factor_of(here)
    step = -factor.solve(here.gradient)
    if factor.is_damped or not TOLERANCE < objective.movement(start, step).relative < 1:
        return start, here
    before, after = on_sample(start, 1.0), on_sample(start + step, 0.0)
    assert before.hessian is not None
    step -= factor.solve(after.gradient - before.gradient - before.hessian @ step)
    there = objective(start + step, 1.0)
    return (start + step, there) if there.loss <= here.loss * (1 + 1e-12) else (start, here)


def _sample_size(source: Source, n_columns: int, n_classes: int) -> int:
    """How many rows to fit first; 0 if there are too few in all to gain by it."""
    least = _SAMPLE_ROWS_PER_COLUMN * n_columns * n_classes // 2
    if source.n_rows < 8 * max(least, PROBE_ROWS):
        return 0
    size = reserve_rows(source) or min(int(_SAMPLE_SHARE * source.n_rows), 5 * least)
    return max(least, PROBE_ROWS, size)


def _beside(source: Source, sample: Block) -> MemorySource:
    """A sample as a source, on as many threads as the one that it came from."""
    root = source.parent if isinstance(source, View) else source
    return MemorySource(sample, root.threads if isinstance(root, MemorySource) else 1)


def _minimise(
    fitting: _Fitting, start: np.ndarray, stall: float
) -> tuple[Minimum, np.ndarray | None]:
    """Also returns the coordinates that were free: separation makes some of them redundant."""
    objective, basis = fitting.objective(fitting.limit_source()), fitting.basis
    coef = basis.from_original(start).ravel()
    if fitting.separation is None:
        return minimise(objective, coef, stall=stall), None
    null = basis.from_original(fitting.widened(fitting.separation.null)).reshape(-1, coef.size)
    scale = np.sqrt(_column_squares(fitting))
    null = qr((null * scale).T, mode="economic")[0].T
    order = qr(null, mode="r", pivoting=True)[1]
    held, free = order[: len(null)], np.sort(order[len(null) :])
    coef = coef - np.linalg.solve(null[:, held].T, (coef * scale)[held]) @ null / scale
    restricted = Subspace.of_some(objective, free, coef.size)
    minimum = minimise(restricted, coef[free], stall=stall)
    return replace(minimum, coef=restricted.parameters(minimum.coef)), free


def _column_squares(fitting: _Fitting) -> np.ndarray:
    squares = gram_of(fitting.basis.view(fitting.source)).diagonal()
    thresholds = np.full(fitting.family.n_thresholds, squares[0])  # they act as intercepts do
    return np.append(np.tile(squares, fitting.family.n_predictors), thresholds)


def _rotate_to_curvature(fitting: _Fitting, coef: np.ndarray) -> _Fitting:
    """Make the columns orthonormal under the fit's own weights, which may be very uneven."""
    basis = fitting.basis
    family = fitting.family.at(coef[0, basis.null.shape[1] :])

    def reweighted(block: Block) -> Block:
        curvature = family.loss(block, block.predictor(coef)).curvature()
        floor = block.weighted(zeros(block.y, (block.n_rows,)) + 1e-14)
        return replace(block, weights=curvature.sum(axis=0) + floor)

    weighted = basis.view(
        view(fitting.limit_source(), reweighted, width=(family.n_predictors + 1) ** 2)
    )
    triangle = triangle_of(weighted, lambda block: block.matrix.dense(), len(basis.kept))
    return replace(fitting, basis=basis.rotated(triangle))


def _solution(
    fitting: _Fitting, coef: np.ndarray, minimum: Minimum, free: np.ndarray | None
) -> Solution:
    basis, m, found = fitting.basis, fitting.family.n_predictors, fitting.separation
    root = minimum.factor.inverse_root()
    if found is not None:
        assert free is not None
        free_root, root = root, np.zeros((minimum.coef.size, len(free)))
        root[free] = free_root
        found = Separation(
            fitting.widened(found.direction.ravel()),
            fitting.widened(found.null).reshape(len(found.null), -1),
            fitting.widened(found.limits.ravel()),
        )
    p = basis.null.shape[1]
    return Solution(
        coef[:, :p],
        max(minimum.loss, 0.0),
        root_to_original(basis, root, m),
        basis.aliased,
        basis.null,
        found,
        coef[0, p:] if fitting.family.n_thresholds else None,
    )
