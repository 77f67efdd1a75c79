"""Safeguarded Newton's method that, on large data, fills the gaps between Hessians with BFGS."""

from dataclasses import dataclass, field
from math import log

import numpy as np

from oddsmith.engine.objective import Curvature, Movement, Objective
from oddsmith.engine.progress import report_progress
from oddsmith.engine.solvers.cholesky import Factor, factorise
from oddsmith.errors import ConvergenceError

# On the last change of any linear predictor, relative to 1 + |eta|. That step is still taken, so
# estimates are off by about its square, and standard errors by about a hundredth of it.
TOLERANCE = 1e-6
_POLISHED = 1e-11  # where Hessians are cheap, one more is taken unless the change is below this
_MOST_STEPS = 400
_MOST_HALVINGS = 50
_MOST_SKETCHES = 5


@dataclass(frozen=True, slots=True)
class Minimum:
    coef: np.ndarray
    loss: float
    factor: Factor  # of the exact Hessian
    converged: bool  # if not, the loss has stalled while the predictors still move


@dataclass(slots=True)
class InverseHessian:
    """A factored Hessian, corrected by the steps taken since (the L-BFGS recursion)."""

    factor: Factor
    is_from_all_rows: bool
    history: list[tuple[np.ndarray, np.ndarray, float]] = field(default_factory=list)
    age: int = 0
    drift: float = 0.0  # how far the predictors have moved since it was computed

    @property
    def is_exact(self) -> bool:
        return self.is_from_all_rows and self.age == 0

    def times(self, gradient: np.ndarray) -> np.ndarray:
        shares = []
        for step, change, curvature in reversed(self.history):
            shares.append(step @ gradient / curvature)
            gradient = gradient - shares[-1] * change
        direction = self.factor.solve(gradient)
        for step, change, curvature in self.history:
            direction += (shares.pop() - change @ direction / curvature) * step
        return direction

    def learn(self, step: np.ndarray, gradient_change: np.ndarray) -> None:
        self.age += 1
        curvature = float(step @ gradient_change)
        if curvature > 0:
            self.history.append((step, gradient_change, curvature))


def minimise(
    objective: Objective,
    start: np.ndarray,
    *,
    hessian: np.ndarray | Factor | None = None,
    stall: float = 0.0,
    tolerance: float = TOLERANCE,
) -> Minimum:
    """Minimise a convex objective, ending on an exact Hessian.

    Convergence is judged on the linear predictors: a test on the loss would also pass when an
    estimate runs off to infinity. If they still move when a step promises less than `stall`,
    or when no step helps, the result is marked as not converged. `hessian` is a rough one for
    the first steps.
    """
    share = _first_share(objective, hessian)
    coef, sketches, last_size, within_tolerance = start, int(0 < share < 1), np.inf, False
    here = objective(coef, share)
    inverse = _invert(hessian if here.hessian is None else here.hessian, share)
    for steps in range(_MOST_STEPS):
        step = -inverse.times(here.gradient)
        promise = -float(here.gradient @ step) / 2
        spares_passes = objective.hessian_cost == 1 and promise >= stall
        move = objective.movement(coef, step, exact=inverse.is_exact and not spares_passes)
        if spares_passes and inverse.is_exact and move.relative < tolerance:
            move = objective.movement(coef, step, exact=True)
        is_stalled = promise < stall and move.change > 0.1
        if inverse.is_exact:
            if move.relative < tolerance:
                polish = not objective.hessian_cost and tolerance == TOLERANCE
                if within_tolerance or not polish or move.relative < _POLISHED:
                    return Minimum(coef + step, here.loss - promise, inverse.factor, True)
                within_tolerance = True
            elif is_stalled:
                break
        if objective.hessian_cost:
            report_progress(f"Fitting: step {steps + 1} moves predictions by {move.relative:.0e}")
        inverse.drift += move.relative
        share = _next_share(objective, inverse, move.relative / tolerance, last_size, sketches)
        share = 1.0 if is_stalled else share
        found = _line_search(objective, coef, here, step, move, share)
        if found is None and inverse.is_exact:
            break
        step, there = found or (0 * step, objective(coef, share := 1.0))
        if there.hessian is None:
            inverse.learn(step, there.gradient - here.gradient)
        else:
            inverse = _invert(there.hessian, share)
            sketches += share < 1
        coef, here, last_size = coef + step, there, move.relative / tolerance
    if not inverse.is_exact:
        inverse = _invert(objective(coef, 1.0).hessian, 1.0)
    return Minimum(coef, here.loss, inverse.factor, False)


def converged(minimum: Minimum) -> Minimum:
    """Pass a converged result through; anything else is an error."""
    if not minimum.converged:
        raise ConvergenceError(
            "The fit did not converge: the classes are separated to within rounding, or nearly so. "
            "Use fewer terms, firth=True or a ridge penalty."
        )
    return minimum


def _invert(hessian: np.ndarray | Factor | None, share: float) -> InverseHessian:
    assert hessian is not None
    factor = hessian if isinstance(hessian, Factor) else factorise(hessian)
    return InverseHessian(factor, is_from_all_rows=share == 1)


def _first_share(objective: Objective, hessian: np.ndarray | Factor | None) -> float:
    if objective.hessian_cost <= 1:
        return 1.0
    return objective.sketch_share if hessian is None else 0.0


def _next_share(
    objective: Objective, inverse: InverseHessian, size: float, last_size: float, sketches: int
) -> float:
    """Decide how much of a Hessian to take next. Sizes are in units of the tolerance."""
    cost = objective.hessian_cost
    if cost <= 1 or size < 1 or not np.isfinite(inverse.factor.norm):
        return 1.0
    rate = size / last_size or 0.5
    if inverse.is_from_all_rows:
        # Such a Hessian is off only by as much as the predictors have moved since.
        rate = inverse.drift / 2 if inverse.is_exact else max(rate, min(inverse.drift / 2, 0.05))
    rate = min(rate, 0.99)
    if size * rate < 0.5:
        return 1.0
    is_rough = inverse.drift > 0.75 or not (sketches or inverse.is_from_all_rows)
    if is_rough and objective.sketch_share < 1 and sketches < _MOST_SKETCHES:
        return objective.sketch_share
    steps_left = log(size) / -log(rate)
    is_slow = inverse.age >= max(2, cost / 4) and steps_left > cost + 3
    return float(is_slow or inverse.age > 10 + 2 * min(cost, 40))


def _line_search(
    objective: Objective,
    coef: np.ndarray,
    here: Curvature,
    step: np.ndarray,
    move: Movement,
    hessian_share: float,
) -> tuple[np.ndarray, Curvature] | None:
    # A fixed cap is too tight for large estimates; no cap lets a row's weight underflow.
    cap = 10 + 2 * move.reach
    if move.change > cap:
        step = step * (cap / move.change)
    slack = 1e-12 * abs(here.loss)
    for halvings in range(_MOST_HALVINGS):
        there = objective(coef + step, 0.0 if halvings else hessian_share)
        if there.loss <= here.loss + slack:
            redo = halvings and hessian_share
            return step, objective(coef + step, hessian_share) if redo else there
        step = step / 2
    return None
