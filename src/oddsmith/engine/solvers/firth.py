"""Firth's bias-reduced estimates, which maximise the likelihood times Jeffreys' prior."""

from dataclasses import dataclass

import numpy as np

from oddsmith.engine.data.arrays import Array, namespace, to_host
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import Source, view
from oddsmith.engine.families.family import RowLoss
from oddsmith.engine.families.logit import Logit, probabilities
from oddsmith.engine.leverage import by_class, covariance_terms, predictor_covariance
from oddsmith.engine.objective import PROBE_ROWS, Curvature, Likelihood, Movement, Objective
from oddsmith.engine.progress import quietly, report_progress
from oddsmith.engine.row_sums import row_sums
from oddsmith.engine.solution import Solution, root_to_original
from oddsmith.engine.solvers.basis import Basis, choose_shift
from oddsmith.engine.solvers.cholesky import factorise
from oddsmith.engine.solvers.newton import InverseHessian, Minimum, minimise, take_step
from oddsmith.engine.solvers.rank import find_basis, gram_of
from oddsmith.engine.solvers.solve import solve
from oddsmith.errors import ConvergenceError

_TOLERANCE = 1e-9  # on the last change of any linear predictor, relative to 1 + |eta|
_MOST_STEPS = 1_000
_MEMORY = 10  # steps that correct the Hessian
_LONGEST_MOVE = 5.0  # of a linear predictor; short steps keep to the nearest minimum


@dataclass(frozen=True)
class FirthObjective:
    """`-loglik - log(det(information)) / 2`.

    Its Hessian is that of the data with each row's leverage added to its weight. That is exact
    for a saturated model and otherwise too large, so a step that trusts it goes downhill.
    """

    likelihood: Likelihood
    hessian_cost = 0.0
    sketch_share = 1.0

    def __call__(self, coef: np.ndarray, /, hessian_share: float) -> Curvature:
        plain, family = self.likelihood(coef, 1.0), self.likelihood.family
        assert plain.hessian is not None
        information, m = factorise(plain.hessian), family.n_predictors
        if information.is_damped:
            return Curvature(np.inf, plain.gradient, plain.hessian)
        axes = by_class(information.inverse_root(), m)
        prior, coef = _JeffreysPrior(m + 1, axes), coef.reshape(self.likelihood.shape)
        source = view(self.likelihood.source, width=m * len(axes))
        added = source.map_reduce(lambda block: row_sums(block, prior, coef, 2))
        return Curvature(
            plain.loss - np.log(information.triangle.diagonal()).sum(),
            plain.gradient + to_host(added.gradient).ravel(),
            plain.hessian + family.hessian(to_host(added.grams)),
        )

    def movement(self, coef: np.ndarray, step: np.ndarray, /, tolerance: float = 0.0) -> Movement:
        return self.likelihood.movement(coef, step, tolerance)


@dataclass(frozen=True)
class _JeffreysPrior:
    """Each row's part in the derivatives of the prior, whose value is no sum over rows."""

    n_classes: int
    axes: np.ndarray  # a root of the inverse information, by class
    kernel = None

    def at(self, thresholds: object) -> "_JeffreysPrior":
        return self

    def loss(self, block: Block, eta: Array) -> RowLoss:
        shares, m = probabilities(eta), self.n_classes - 1
        own, mixed = covariance_terms(predictor_covariance(block.matrix, self.axes), shares)
        pulls = shares[1:] * (own - 2 * mixed)
        slope = block.weighted(shares[1:] * pulls.sum(axis=0) - pulls) / 2
        leverages = namespace(eta).abs((shares[1:] * (own - mixed)).sum(axis=0))
        plain = Logit(self.n_classes).loss(block, eta)
        return RowLoss(
            0 * plain.total, slope, lambda: plain.curvature() * (leverages * (m + 1) / (2 * m))
        )


def descend(objective: Objective, start: np.ndarray, tolerance: float = _TOLERANCE) -> Minimum:
    """Minimise an objective whose Hessian is only a guide, correcting it by the last few steps."""
    coef, here = start, objective(start, 1.0)
    history: list[tuple[np.ndarray, np.ndarray, float]] = []
    for steps in range(_MOST_STEPS if np.isfinite(here.loss) else 0):
        assert here.hessian is not None
        inverse = InverseHessian(factorise(here.hessian), False, history[-_MEMORY:])
        step = -inverse.times(here.gradient)
        move = objective.movement(coef, step, tolerance)
        report_progress(f"Firth's fit: step {steps + 1} moves predictions by {move.relative:.0e}")
        if move.relative < tolerance:
            return Minimum(coef + step, here.loss, inverse.factor, True)
        excess, slack = move.change / (_LONGEST_MOVE + move.reach), 1e-11 * (1 + abs(here.loss))
        if (found := take_step(objective, coef, here, step, excess, 1.0, slack)) is None:
            break
        step, there = found
        inverse.learn(step, there.gradient - here.gradient)
        # Where the objective bends downwards, earlier steps no longer describe it.
        history = inverse.history if step @ (there.gradient - here.gradient) > 0 else []
        coef, here = coef + step, there
    raise ConvergenceError("Firth's fit did not converge. Use fewer terms, or a ridge penalty.")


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
        start = minimise(likelihood, np.zeros(m * len(basis.kept)), stall=1.0, tolerance=1e-2).coef
    coef = descend(FirthObjective(likelihood), start).coef
    plain = likelihood(coef, 1.0)
    assert plain.hessian is not None
    root = root_to_original(basis, factorise(plain.hessian).inverse_root(), m)
    original = basis.to_original(coef.reshape(m, -1))
    return Solution(original, plain.loss, root, basis.aliased, basis.null)
