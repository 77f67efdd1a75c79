"""Maximum likelihood for binary and multinomial models, or its limit under separation."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import qr

from oddsmith.engine.data.arrays import to_host, zeros
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.partitions import pass_overhead, reserve_rows
from oddsmith.engine.data.sources import MemorySource, Source, View, view, with_columns
from oddsmith.engine.families.logit import Logit
from oddsmith.engine.objective import PROBE_ROWS, Likelihood, Restricted
from oddsmith.engine.progress import quietly
from oddsmith.engine.solution import Separation, Solution, root_to_original
from oddsmith.engine.solvers.basis import Basis, choose_shift, condition_limit
from oddsmith.engine.solvers.cholesky import Factor
from oddsmith.engine.solvers.newton import Minimum, converged, minimise
from oddsmith.engine.solvers.rank import find_basis, gram_of, is_plainly_full_rank, triangle_of
from oddsmith.engine.solvers.separation import UndecidedError, find_separation

_STALL = 1e-6
_MOST_ATTEMPTS = 12
_SAMPLE_ROWS_PER_COLUMN = 60
_SAMPLE_SHARE = 1 / 40
_NEAR_ROWS_PER_COEFFICIENT = 200


@dataclass(frozen=True)
class _Problem:
    source: Source
    family: Logit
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
        separation, kept = self.separation, self.basis.kept
        if separation is None:
            return self.source

        def mark(block: Block) -> Block:
            allowed = separation.allowed(block.with_matrix(block.matrix.columns(kept)))
            return replace(block, allowed=allowed)

        return view(self.source, mark)

    def more_separation(self, coef: np.ndarray) -> Separation | None:
        kept, shift = self.basis.kept, self.basis.shift
        independent, shift = with_columns(self.source, kept), None if shift is None else shift[kept]
        return find_separation(independent, shift, coef[:, kept], self.separation)

    def widened(self, values: np.ndarray) -> np.ndarray:
        """Spread values of shape (..., m * rank) over all m * p coefficients."""
        m, kept, p = self.family.n_predictors, self.basis.kept, self.basis.null.shape[1]
        wide = np.zeros((*values.shape[:-1], m, p))
        wide[..., kept] = values.reshape(*values.shape[:-1], m, len(kept))
        return wide


def solve_logit(
    source: Source, family: Logit, probe: Block, *, intercept: bool, start: np.ndarray | None
) -> Solution:
    problem, coef, hessian = _prepare(source, family, probe, intercept, start)
    limit = condition_limit(source.n_rows, coef.size)
    stall, is_rotated, lowest = _STALL, False, np.inf
    for _ in range(_MOST_ATTEMPTS):
        minimum, free = _minimise(problem, coef, hessian, stall)
        basis, hessian = problem.basis, None
        coef = basis.to_original(minimum.coef.reshape(family.n_predictors, -1))
        lowest = min(lowest, minimum.loss)
        is_sound = minimum.converged and minimum.loss <= lowest * (1 + 1e-6)
        if is_sound and minimum.factor.condition < limit:
            break
        # An ill-conditioned Hessian may have lost a separating direction in rounding.
        is_sound &= bool(np.isfinite(minimum.factor.condition))
        try:
            found = problem.more_separation(coef)
        except UndecidedError:
            found, is_sound = None, False
        if found:
            problem, stall = replace(problem, separation=found), _STALL
        elif not is_rotated and minimum.factor.condition >= limit:
            problem, is_rotated = _rotate_to_curvature(problem, coef), True
        elif minimum.converged or stall == 0:
            break
        else:
            stall = stall * 1e-4 if stall > 1e-13 else 0.0
    else:
        is_sound = False
    minimum = converged(replace(minimum, converged=is_sound))
    return _solution(replace(problem, basis=basis), minimum, free)


def _prepare(
    source: Source, family: Logit, sample: Block, intercept: bool, start: np.ndarray | None
) -> tuple[_Problem, np.ndarray, np.ndarray | Factor | None]:
    """Choose a basis, a start, and perhaps a rough Hessian, from a sample where one will do."""
    p = sample.matrix.n_columns
    wanted = _SAMPLE_ROWS_PER_COLUMN * p * family.n_classes // 2
    is_tall = source.n_rows >= 8 * max(wanted, PROBE_ROWS)
    wanted = max(wanted, min(int(_SAMPLE_SHARE * source.n_rows), 5 * wanted))
    if pass_overhead(source, p) > 1:  # a better start saves a pass
        wanted = max(wanted, reserve_rows(source))
    if is_tall and wanted > PROBE_ROWS:
        sample = source.sample(wanted)
    shift = choose_shift(sample, source.n_rows) if intercept else None
    basis, sampled = Basis.whole(p, shift), _beside(source, sample)
    # Columns that are independent on a sample are so on all rows.
    gram = gram_of(basis.view(sampled if is_tall else source))
    if not (is_tall and is_plainly_full_rank(gram, shift, source.n_rows)):
        gram = gram_of(basis.view(source)) if is_tall else gram
        basis = find_basis(source, gram, shift)
    problem = _Problem(source, family, sample, basis)
    if start is not None:
        return problem, start, None
    start, class_covariance = _null_model(sample, family, intercept)
    if basis.triangle is not None:
        gram = np.eye(len(basis.kept))
    elif len(basis.null):
        gram = gram[np.ix_(basis.kept, basis.kept)]
    hessian = np.kron(class_covariance, gram)
    if not is_tall:
        return problem, start, hessian
    start, factor = _fit_sample(problem, start, hessian)
    # From so near the answer, a sketch taken in the very first pass serves to the end.
    is_near = sample.n_rows >= _NEAR_ROWS_PER_COEFFICIENT * start.size
    return (
        problem,
        start,
        None if is_near and problem.objective(source).sketch_share < 1 else factor,
    )


def _beside(source: Source, sample: Block) -> MemorySource:
    """A sample as a source, on as many threads as the one that it came from."""
    root = source.parent if isinstance(source, View) else source
    return MemorySource(sample, root.threads if isinstance(root, MemorySource) else 1)


def _null_model(sample: Block, family: Logit, intercept: bool) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients that give each class its share, and the covariance of the classes there."""
    weights = None if sample.weights is None else to_host(sample.weights)
    totals = np.bincount(to_host(sample.y), weights, family.n_classes) + 1e-3
    start = np.zeros((family.n_predictors, sample.matrix.n_columns))
    if not intercept:
        totals = np.ones(family.n_classes)
    else:
        start[:, 0] = np.log(totals[1:] / totals[0])
        if sample.offset is not None:
            start[:, 0] -= np.average(to_host(sample.offset), weights=weights)
    shares = totals[1:] / totals.sum()
    return start, np.diag(shares) - np.outer(shares, shares)


def _fit_sample(
    problem: _Problem, start: np.ndarray, hessian: np.ndarray
) -> tuple[np.ndarray, Factor]:
    """Fit the sample roughly, stopping early if it is separated, as a small one may be."""
    objective, basis = problem.objective(_beside(problem.source, problem.sample)), problem.basis
    stall = 0.5 * problem.source.n_rows / problem.sample.n_rows
    with quietly():
        coef = basis.from_original(start).ravel()
        tolerance = 0.01 if pass_overhead(problem.source, len(basis.kept)) > 1 else 0.2
        rough = minimise(objective, coef, hessian=hessian, stall=stall, tolerance=tolerance)
    return basis.to_original(rough.coef.reshape(objective.shape)), rough.factor


def _minimise(
    problem: _Problem, start: np.ndarray, hessian: np.ndarray | Factor | None, stall: float
) -> tuple[Minimum, np.ndarray]:
    """Also returns the coordinates that were free: separation makes some of them redundant."""
    objective, basis = problem.objective(problem.limit_source()), problem.basis
    coef = basis.from_original(start).ravel()
    if problem.separation is None:
        return minimise(objective, coef, hessian=hessian, stall=stall), np.arange(coef.size)
    null = basis.from_original(problem.widened(problem.separation.null)).reshape(-1, coef.size)
    scale = np.sqrt(_column_squares(problem))
    null = qr((null * scale).T, mode="economic")[0].T
    order = qr(null, mode="r", pivoting=True)[1]
    held, free = order[: len(null)], np.sort(order[len(null) :])
    coef = coef - np.linalg.solve(null[:, held].T, (coef * scale)[held]) @ null / scale
    restricted = Restricted(objective, free, np.zeros(coef.size))
    minimum = minimise(restricted, coef[free], stall=stall)
    return replace(minimum, coef=restricted.expand(minimum.coef)), free


def _column_squares(problem: _Problem) -> np.ndarray:
    squares = gram_of(problem.basis.view(problem.source)).diagonal()
    return np.tile(squares, problem.family.n_predictors)


def _rotate_to_curvature(problem: _Problem, coef: np.ndarray) -> _Problem:
    """Make the columns orthonormal under the fit's own weights, which may be very uneven."""
    family, basis = problem.family, problem.basis

    def reweighted(block: Block) -> Block:
        curvature = family.loss(block, block.predictor(coef)).curvature()
        assert curvature is not None
        floor = block.weighted(zeros(block.y, (block.n_rows,)) + 1e-14)
        return replace(block, weights=curvature.sum(axis=0) + floor)

    weighted = basis.view(view(problem.limit_source(), reweighted, width=family.n_classes**2))
    triangle = triangle_of(weighted, lambda block: block.matrix.dense(), len(basis.kept))
    return replace(problem, basis=basis.rotated(triangle))


def _solution(problem: _Problem, minimum: Minimum, free: np.ndarray) -> Solution:
    basis, m, found = problem.basis, problem.family.n_predictors, problem.separation
    root = minimum.factor.inverse_root()
    if found is not None:
        free_root, root = root, np.zeros((minimum.coef.size, len(free)))
        root[free] = free_root
        found = Separation(
            problem.widened(found.direction.ravel()),
            problem.widened(found.null).reshape(len(found.null), -1),
            problem.widened(found.limits.ravel()),
        )
    return Solution(
        basis.to_original(minimum.coef.reshape(m, -1)),
        max(minimum.loss, 0.0),
        root_to_original(basis, root, m),
        basis.aliased,
        basis.null,
        found,
    )
