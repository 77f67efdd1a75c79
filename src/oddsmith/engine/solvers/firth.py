"""Firth's bias-reduced estimates, which maximise the likelihood times Jeffreys' prior.

The loss is `-loglik - log(det(information)) / 2`, and it is not convex. By the Cauchy-Binet formula
the determinant is a sum over sets of rows, so the loss can have a minimum for each set that carries
the information. Those minima differ in whether some far row lies near the boundary. For two classes
the loss is convex wherever every row's linear predictor has a variance below 2. So other starts are
tried only where some variance comes near that, and they move those rows.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from oddsmith.engine.data.arrays import namespace, to_host
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import Source, add_each, view
from oddsmith.engine.families.classes import class_pairs, probabilities
from oddsmith.engine.families.logit import Logit
from oddsmith.engine.objective import PROBE_ROWS, Curvature, Likelihood, Movement
from oddsmith.engine.progress import quietly, report_progress
from oddsmith.engine.solution import Solution, root_to_original
from oddsmith.engine.solvers.basis import Basis, choose_shift
from oddsmith.engine.solvers.cholesky import factorise
from oddsmith.engine.solvers.newton import factor_of, minimise
from oddsmith.engine.solvers.rank import find_basis, gram_of
from oddsmith.engine.solvers.solve import solve
from oddsmith.engine.solvers.subspace import Subspace
from oddsmith.errors import ConvergenceError

ROUGH = 1e-4  # standard errors, on the last step; the loss is then right to about its square
_MOST_STEPS = 1_000
_MEMORY = 10  # steps that correct the Hessian
_LONGEST_MOVE = 5.0  # of a linear predictor; short steps keep to the nearest minimum
_BATCH_NUMBERS = 2_000_000  # in the Hessians, and the predictors, of points that descend together
_DOUBTFUL_VARIANCE = 1.0
_MOST_MOVED_ROWS = 8
_SEARCH_PRODUCTS = 4e7  # multiplications for one Hessian at every further start; under a second


@dataclass(frozen=True)
class FirthObjective:
    """The loss, with the Hessian of the data once each row's leverage is added to its weight.

    That is exact for a saturated model and otherwise too large, so a step that trusts it goes
    downhill.
    """

    likelihood: Likelihood
    hessian_cost = 0.0
    sketch_share = 1.0

    def __call__(self, coef: np.ndarray, /, hessian_share: float) -> Curvature:
        (loss,), (gradient,), (hessian,) = self.at(coef[None])
        return Curvature(loss, gradient, hessian)

    def movement(self, coef: np.ndarray, step: np.ndarray, /, tolerance: float = 0.0) -> Movement:
        return self.likelihood.movement(coef, step, tolerance)

    def at(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The loss, gradient and Hessian at each of several points, in two passes."""
        (count, size), (m, p) = points.shape, self.likelihood.shape
        hessian_of, coef = self.likelihood.family.hessian, points.reshape(count, m, p)
        plain = self.likelihood.sums(coef, 2)
        factors = [factorise(hessian_of(grams)) for grams in to_host(plain.grams)]
        is_singular = np.array([factor.is_damped for factor in factors])
        roots = np.array([factor.inverse_root() for factor in factors])
        priors = np.where(is_singular, np.inf, np.log(roots.diagonal(0, 1, 2)).sum(axis=1))
        roots[is_singular] = 0
        axes = np.ascontiguousarray(roots.mT).reshape(count, size, m, p)
        source = view(self.likelihood.source, width=count * size * m)
        slopes, added = source.map_reduce(lambda block: _prior_sums(block, coef, axes), add_each)
        gradients = (to_host(plain.gradient) + slopes).reshape(count, size)
        hessians = np.array(list(map(hessian_of, to_host(plain.grams) + added)))
        return to_host(plain.loss) + priors, gradients, hessians

    def predictors(self, points: np.ndarray) -> np.ndarray:
        """Of some rows, without the offset; (count, m, n)."""
        (m, p), matrix = self.likelihood.shape, self.likelihood.probe.matrix
        return to_host(matrix.times(points.reshape(-1, p))).reshape(len(points), m, matrix.n_rows)

    @property
    def affordable_starts(self) -> int:
        size = np.prod(self.likelihood.shape)
        return int(_SEARCH_PRODUCTS / (size**2 * (self.likelihood.source.n_rows + size)))


def _prior_sums(block: Block, coef: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The prior's gradient, and the Gram matrices that the leverages add.

    `axes` are roots of the inverse information, by class: (count, r, m, p).
    """
    (count, size, m, p), n, xp = axes.shape, block.n_rows, namespace(block.y)
    eta = block.predictor(coef.swapaxes(0, 1).reshape(m * count, p))
    every = probabilities(eta.reshape(m, count * n)).reshape(m + 1, count, n)
    every = xp.permute_dims(every, (1, 0, 2))
    shares, moves = every[:, 1:], block.matrix.times(axes.reshape(-1, p)).reshape(count, size, m, n)
    # With Q the covariance of a row's predictors, these are its diagonal and `Q @ shares`.
    own = (moves * moves).sum(axis=1)
    mean_moves = None if m == 1 else (moves * shares[:, None]).sum(axis=2, keepdims=True)
    mixed = own * shares if mean_moves is None else (moves * mean_moves).sum(axis=1)
    pulls = shares * (own - 2 * mixed)
    slopes = block.weighted(shares * pulls.sum(axis=1, keepdims=True) - pulls) / 2
    leverages = xp.abs((shares * (own - mixed)).sum(axis=1, keepdims=True))
    first, second = class_pairs(m + 1)
    added = block.weighted(every[:, first] * every[:, second] * leverages) * ((m + 1) / (2 * m))
    gradient = block.matrix.transposed_times(slopes.reshape(count * m, n))
    grams = block.matrix.grams(added.reshape(count * len(first), n))
    return to_host(gradient).reshape(count, m, p), to_host(grams).reshape(count, -1, p, p)


@dataclass(frozen=True)
class LocalMinima:
    """Where some descents ended. The loss is infinite for one that failed."""

    points: np.ndarray  # (count, r)
    losses: np.ndarray
    slopes: np.ndarray  # of the least loss in the value that was held
    tangents: np.ndarray  # (count, r): about how the point moves with that value


def descend(
    space: Subspace, starts: np.ndarray, held: np.ndarray | None = None, tolerance: float = ROUGH
) -> LocalMinima:
    """Go from each start to a minimum, keeping its value of `held @ u`; all are rows.

    A unit of u should be about a standard error.
    """
    firth, (count, r) = space.objective, starts.shape
    assert isinstance(firth, FirthObjective)
    held = np.zeros_like(starts) if held is None else held
    numbers = max(len(space.origin) ** 2, firth.likelihood.probe.n_rows * firth.likelihood.shape[0])
    found = LocalMinima(
        starts.copy(), np.full(count, np.inf), np.zeros(count), np.zeros((count, r))
    )
    batch = max(1, _BATCH_NUMBERS // numbers)
    for some in (slice(start, start + batch) for start in range(0, count, batch)):
        _descend_together(space, firth, found, np.arange(count)[some], held[some], tolerance)
    return found


def _descend_together(
    space: Subspace,
    firth: FirthObjective,
    found: LocalMinima,
    active: np.ndarray,
    held: np.ndarray,
    tolerance: float,
) -> None:
    """Newton's method, whose Hessian is only a guide and is corrected by the last few steps."""
    axes = space.axes

    def evaluate(u: np.ndarray) -> list[np.ndarray]:
        losses, gradients, hessians = firth.at(space.origin + u @ axes.T)
        return [u, losses, gradients @ axes, axes.T @ hessians @ axes]

    here, lengths = evaluate(found.points[active]), np.ones(len(active))
    past = np.zeros((len(active), _MEMORY, 2, held.shape[1]))  # steps, and changes of gradient
    for steps in range(_MOST_STEPS):
        u, loss, gradient, hessian = here
        step, tangent = _corrected_step(gradient, hessian, held, past)
        promise = -np.vecdot(gradient, step) / 2
        # Rounding in the gradient grows with the root of the number of observations.
        least = tolerance + 1e-12 * np.sqrt(np.abs(loss))
        is_done = np.isfinite(loss) & (
            np.vecdot(step, np.vecdot(hessian, step[:, None])) < least**2
        )
        at = active[is_done]
        found.points[at], found.losses[at] = (u + step)[is_done], (loss - promise)[is_done]
        found.slopes[at], found.tangents[at] = (
            np.vecdot(gradient, tangent)[is_done],
            tangent[is_done],
        )
        goes_on = ~is_done & np.isfinite(loss + promise) & (lengths > 1e-12)
        if not goes_on.any():
            return
        report_progress(f"Firth's fit: step {steps + 1}, from {goes_on.sum():,} points")
        active, held, past, lengths, step, *here = (
            each[goes_on] for each in (active, held, past, lengths, step, *here)
        )
        u, loss, gradient, _ = here
        reach, change = (
            np.abs(firth.predictors(each)).max(axis=(1, 2))
            for each in (space.origin + u @ axes.T, step @ axes.T)
        )
        step *= (lengths / np.maximum(change / (_LONGEST_MOVE + reach), 1))[:, None]
        there = evaluate(u + step)
        is_lower, turn = there[1] <= loss + 1e-11 * (1 + np.abs(loss)), there[2] - gradient
        learned = np.concatenate([past[:, 1:], np.stack([step, turn], axis=1)[:, None]], axis=1)
        # Where the loss bends downwards, earlier steps no longer describe it, and longer ones pay.
        is_convex = np.vecdot(step, turn) > 0
        past[is_lower] = (learned * is_convex[:, None, None, None])[is_lower]
        lengths = np.where(is_lower, np.where(is_convex, 1, 2 * lengths), lengths / 2)
        for old, new in zip(here, there, strict=True):
            old[is_lower] = new[is_lower]


def _corrected_step(
    gradient: np.ndarray, hessian: np.ndarray, held: np.ndarray, past: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The L-BFGS recursion within the constraint; and the cheapest way to move `held @ u` by 1."""
    is_known = past.any(axis=(0, 2, 3))
    steps, turns = past[:, is_known].transpose(2, 1, 0, 3)
    curvatures, shares = np.vecdot(steps, turns), []
    curvatures[curvatures == 0] = 1
    for step, turn, curvature in zip(steps[::-1], turns[::-1], curvatures[::-1], strict=True):
        shares.append(np.vecdot(step, gradient) / curvature)
        gradient = gradient - shares[-1][:, None] * turn
    # The ridge leaves the answer alone, and spares the batch when one Hessian has vanished.
    ridge = 1e-13 * (1 + np.trace(hessian, axis1=1, axis2=2))
    damped = hessian + ridge[:, None, None] * np.eye(held.shape[1])
    direction, along = np.linalg.solve(damped, np.stack([gradient, held], axis=2)).transpose(
        2, 0, 1
    )
    tangent = along / np.where(held.any(axis=1), np.vecdot(held, along), 1)[:, None]
    direction = direction - np.vecdot(held, direction)[:, None] * tangent
    for step, turn, curvature in zip(steps, turns, curvatures, strict=True):
        direction += (shares.pop() - np.vecdot(turn, direction) / curvature)[:, None] * step
    return -direction, tangent


def other_starts(space: Subspace, u: np.ndarray, held: np.ndarray, most: int) -> np.ndarray:
    """Points with the same `held @ u` as this minimum, from which a descent may find another."""
    firth, r = space.objective, len(u)
    assert isinstance(firth, FirthObjective)
    if most == 0 or r <= held.any():
        return np.zeros((0, r))
    free = space.where(held[None], held[None] @ u) if held.any() else space
    to_u, coef = np.linalg.lstsq(space.axes, free.axes)[0], space.parameters(u)
    information = factor_of(firth.likelihood(coef, 1.0)).matrix
    root = factorise(free.axes.T @ information @ free.axes).inverse_root()
    # The log-odds of each pair of classes in each row, and how each standard error moves them.
    eta = np.pad(
        firth.predictors(np.vstack([coef, (free.axes @ root).T])), [(0, 0), (1, 0), (0, 0)]
    )
    odds = np.hstack([eta[:, b] - eta[:, a] for a, b in combinations(range(eta.shape[1]), 2)])
    variances = (odds[1:] ** 2).sum(axis=0)
    distinct = np.unique(-variances.round(6), return_index=True)[1]
    rows = distinct[variances[distinct] > _DOUBTFUL_VARIANCE]
    if len(rows) == 0:
        return np.zeros((0, r))
    errors = np.sqrt(variances[rows])
    towards, distances = odds[1:, rows].T / errors[:, None], odds[0, rows] / errors
    # A row far from the boundary would gain from reaching it, and one near it from leaving.
    gains = np.log1p(errors**2 / 4) - distances**2 / 4
    leverages = variances[rows] * np.exp(-np.abs(odds[0, rows]))
    coming, leaving = (np.argsort(-each)[:_MOST_MOVED_ROWS] for each in (gains, leverages))
    growth = root.T @ free.axes.T @ information @ coef
    steps = [
        *(factor * growth for factor in (-1, 1, 3)),
        *-distances[coming, None] * towards[coming],
        *np.copysign(2, distances[leaving, None]) * towards[leaving],
    ]
    return u + np.array(steps[:most]) @ (to_u @ root).T


def minima_near(space: Subspace, starts: np.ndarray) -> LocalMinima:
    """All the minima that are found, the lowest first. Each new one gives further starts."""
    firth, nothing = space.objective, np.zeros(starts.shape[1])
    assert isinstance(firth, FirthObjective)
    points, losses, budget = list[np.ndarray](), list[float](), firth.affordable_starts
    while len(starts):
        found, further = descend(space, starts), [starts[:0]]
        for at in np.argsort(found.losses):
            point, loss = found.points[at], found.losses[at]
            is_known = any(np.linalg.norm(point - other) < 0.05 for other in points)
            if np.isfinite(loss) and not is_known:
                points.append(point)
                losses.append(loss)
                if loss < min(losses) + 3 and len(points) < 12:
                    further.append(other_starts(space, point, nothing, budget))
                    budget -= len(further[-1])
        starts = np.vstack(further)
    order = np.argsort(losses)
    points_found = np.reshape(points, (len(order), len(nothing)))[order]
    return LocalMinima(
        points_found, np.array(losses)[order], np.zeros(len(order)), 0 * points_found
    )


def solve_firth(source: Source, family: Logit, *, intercept: bool) -> Solution:
    """The loss and the covariance are those of the plain likelihood, at Firth's estimates."""
    probe, m = source.sample(PROBE_ROWS), family.n_predictors
    shift = choose_shift(probe, source.n_rows) if intercept else None
    centred = Basis.whole(probe.matrix.n_columns, shift).view(source)
    basis = find_basis(source, gram_of(centred), shift) if probe.matrix.n_columns else None
    if basis is None or len(basis.kept) == 0:
        return solve(source, family, intercept=intercept)
    likelihood = Likelihood(basis.view(source), family, basis.change(probe))
    # Plain steps are cheap, and stop early where separation would carry them off.
    with quietly():
        rough = minimise(likelihood, np.zeros(m * len(basis.kept)), stall=1.0, tolerance=1e-2)
    space = Subspace(FirthObjective(likelihood), rough.coef, rough.factor.inverse_root())
    lowest = minima_near(space, np.zeros((1, len(rough.coef)))).points[:1]
    found = descend(space, lowest, tolerance=1e-10)
    if not np.isfinite(found.losses).any():
        raise ConvergenceError("Firth's fit did not converge. Use fewer terms, or a ridge penalty.")
    coef = space.parameters(found.points[0])
    plain = likelihood(coef, 1.0)
    root = root_to_original(basis, factor_of(plain).inverse_root(), m)
    original = basis.to_original(coef.reshape(m, -1))
    return Solution(original, plain.loss, root, basis.aliased, basis.null)
