"""Firth's bias-reduced estimates, which maximise the likelihood times Jeffreys' prior."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.engine.data.arrays import namespace, to_host
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import Source, add_each, view
from oddsmith.engine.families.logit import Logit, hessian_from_pairs, pair_grams, probabilities
from oddsmith.engine.leverage import by_class, covariance_terms, predictor_covariance
from oddsmith.engine.objective import PROBE_ROWS, Curvature, Likelihood, Movement, Objective
from oddsmith.engine.progress import quietly, report_progress
from oddsmith.engine.solution import Solution, root_to_original
from oddsmith.engine.solvers.basis import Basis, choose_shift
from oddsmith.engine.solvers.cholesky import factorise
from oddsmith.engine.solvers.newton import InverseHessian, Minimum, minimise
from oddsmith.engine.solvers.rank import find_basis, gram_of
from oddsmith.engine.solvers.solve import solve
from oddsmith.errors import ConvergenceError

_TOLERANCE = 1e-9  # on the last change of any linear predictor, relative to 1 + |eta|
_MOST_STEPS = 1_000
_MOST_HALVINGS = 40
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
        if not np.isfinite(information.norm) or not (plain.hessian.diagonal() > 0).all():
            return Curvature(np.inf, plain.gradient, plain.hessian)
        axes, coef = by_class(information.inverse_root(), m), coef.reshape(self.likelihood.shape)

        def sums(block: Block) -> tuple[Any, ...]:
            eta = block.predictor(coef)
            shares, xp = probabilities(eta), namespace(eta)
            own, mixed = covariance_terms(predictor_covariance(block.matrix, axes), shares)
            pulls = shares[1:] * (own - 2 * mixed)
            slope = block.weighted(shares[1:] * pulls.sum(axis=0) - pulls) / 2
            leverages = xp.abs((shares[1:] * (own - mixed)).sum(axis=0))
            added = family.loss(block, eta).curvature() * (leverages * (m + 1) / (2 * m))
            return block.matrix.transposed_times(slope), pair_grams(block.matrix, added)

        source = view(self.likelihood.source, width=m * len(axes))
        gradient, grams = map(to_host, source.map_reduce(sums, add_each))
        log_root = np.log(information.upper.diagonal() * information.scale).sum()
        hessian = plain.hessian + hessian_from_pairs(grams, m)
        return Curvature(plain.loss - log_root, plain.gradient + gradient.ravel(), hessian)

    def movement(self, coef: np.ndarray, step: np.ndarray, /, *, exact: bool) -> Movement:
        return self.likelihood.movement(coef, step, exact=exact)


def descend(objective: Objective, start: np.ndarray, tolerance: float = _TOLERANCE) -> Minimum:
    """Minimise an objective whose Hessian is only a guide, correcting it by the last few steps."""
    coef, here = start, objective(start, 1.0)
    history: list[tuple[np.ndarray, np.ndarray, float]] = []
    for steps in range(_MOST_STEPS if np.isfinite(here.loss) else 0):
        assert here.hessian is not None
        inverse = InverseHessian(factorise(here.hessian), False, history[-_MEMORY:])
        step = -inverse.times(here.gradient)
        move = objective.movement(coef, step, exact=True)
        report_progress(f"Firth's fit: step {steps + 1} moves predictions by {move.relative:.0e}")
        if move.relative < tolerance:
            return Minimum(coef + step, here.loss, inverse.factor, True)
        step = step * min(1, (_LONGEST_MOVE + move.reach) / move.change)
        for _ in range(_MOST_HALVINGS):
            there = objective(coef + step, 1.0)
            if there.loss <= here.loss + 1e-11 * (1 + abs(here.loss)):
                break
            step = step / 2
        else:
            break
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
