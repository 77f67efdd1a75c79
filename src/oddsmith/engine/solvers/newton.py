"""Safeguarded Newton's method that, on large data, fills the gaps between Hessians with BFGS.

With gradient g and an approximate Hessian H, the step is `-inverse(H) g`, and its *promise* is the
fall of the quadratic model, `g' inverse(H) g / 2`. H is exact, a *sketch* from a share of the rows,
or either one corrected by the steps taken since. Steps are measured by how far they move the linear
predictors, which does not depend on the units of the columns.
"""

from dataclasses import dataclass, field
from math import isnan, log

import numpy as np

from oddsmith.engine.objective import Curvature, Likelihood, Objective
from oddsmith.engine.progress import report_progress
from oddsmith.engine.solvers.cholesky import CholeskyFactor, Factor, factorise_in_any_order
from oddsmith.engine.solvers.line_search import backtrack
from oddsmith.errors import ConvergenceError

# On the last change of any linear predictor, relative to 1 + |eta|. That step is still taken, so
# estimates are off by about its square, and standard errors by a fraction of it.
TOLERANCE = 1e-6
_POLISHED = 1e-11  # where Hessians are cheap, one more is taken unless the change is below this
_MOST_STEPS = 400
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
        if not self.history:
            return self.factor.solve(gradient)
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
    here: Curvature | None = None,
    factor: Factor | None = None,
    stall: float = 0.0,
    tolerance: float = TOLERANCE,
) -> Minimum:
    """Minimise a convex objective, ending on an exact Hessian.

    Convergence is judged on the linear predictors: a test on the loss would also pass when an
    estimate runs off to infinity. If they still move when a step promises less than `stall`,
    or when no step helps, the result is marked as not converged.

    Args:
        here: The derivatives at the start, with the objective's `sketch_share`, if they are known.
        factor: Of the Hessian in `here`; or without that, of a rough one for the first steps.
    """
    cost, share = objective.hessian_cost, objective.sketch_share
    if here is None:
        share = 0.0 if factor and cost > 1 else share
        here, factor = objective(start, share), None if share else factor
    inverse = InverseHessian(factor or factor_of(here), share == 1)
    coef, sketches, last_size = start, int(0 < share < 1), np.inf
    wants_polish = not cost and tolerance == TOLERANCE
    for steps in range(_MOST_STEPS):
        if inverse.factor.is_damped and not inverse.is_from_all_rows:  # it missed a rare column
            here = objective(coef, 1.0)
            inverse = InverseHessian(factor_of(here), True)
        step, is_exact = -inverse.times(here.gradient), inverse.is_exact
        promise = -float(here.gradient.dot(step)) / 2
        move = objective.movement(coef, step, tolerance if is_exact else 0.0)
        is_stalled = promise < stall and move.change > 0.1
        if is_exact and move.relative < tolerance:
            if not wants_polish or move.relative < _POLISHED:
                return Minimum(coef + step, here.loss - promise, inverse.factor, True)
            wants_polish = False
        elif is_exact and is_stalled:
            break
        size, share = move.relative / tolerance, 1.0
        if cost:
            report_progress(f"Fitting: step {steps + 1} moves predictions by {move.relative:.0e}")
            inverse.drift += move.relative
            share = (
                1.0 if is_stalled else _next_share(objective, inverse, size, last_size, sketches)
            )
        # A fixed cap is too tight for large estimates; no cap lets a row's weight underflow.
        found = take_step(objective, coef, here, step, move.change / (10 + 2 * move.reach), share)
        if found is None and is_exact:
            break
        step, there = found or (0 * step, objective(coef, share := 1.0))
        if there.hessian is None:
            inverse.learn(step, there.gradient - here.gradient)
        else:
            inverse = InverseHessian(factor_of(there), share == 1)
            sketches += share < 1
        coef, here, last_size = coef + step, there, size
    factor = inverse.factor if inverse.is_exact else factor_of(objective(coef, 1.0))
    return Minimum(coef, here.loss, factor, False)


def take_full_steps(
    likelihood: Likelihood, start: np.ndarray, stall: float
) -> tuple[np.ndarray, Minimum | None]:
    """Go as far as steps that need no safeguard lead, if the problem is small enough for C.

    Returns where they led; and the minimum, if they reached it.
    """
    block, kernel = likelihood.probe, likelihood.family.kernel
    is_small = not likelihood.hessian_cost and block.n_rows == likelihood.source.n_rows
    if not is_small or kernel is None or block.allowed is not None or not block.matrix.native:
        return start, None
    rows, limits = (block.y, block.weights, block.offset), (stall, TOLERANCE, _POLISHED)
    loss, coef, hessian, triangle = block.matrix.native.full_steps(
        kernel, start.reshape(likelihood.shape), rows, limits
    )
    factor = CholeskyFactor(triangle, hessian, is_damped=False)
    return coef, None if isnan(loss) else Minimum(coef, loss, factor, True)


def not_converged() -> ConvergenceError:
    return ConvergenceError(
        "The fit did not converge: the classes are separated to within rounding, or nearly so. "
        "Use fewer terms, firth=True or a ridge penalty."
    )


def factor_of(here: Curvature) -> Factor:
    assert here.hessian is not None
    return factorise_in_any_order(here.hessian)


def _next_share(
    objective: Objective, inverse: InverseHessian, size: float, last_size: float, sketches: int
) -> float:
    """Decide how much of a Hessian to take next. Sizes are in units of the tolerance."""
    cost = objective.hessian_cost
    if cost <= 1 or size < 1 or inverse.factor.is_damped:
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
        # A sketch that costs many gradients first serves a few steps.
        is_spent = not sketches or inverse.age >= (cost * objective.sketch_share) // 4
        return objective.sketch_share if is_spent else 0.0
    steps_left = log(size) / -log(rate)
    is_slow = inverse.age >= max(2, cost / 4) and steps_left > cost + 3
    return float(is_slow or inverse.age > 10 + 2 * min(cost, 40))


def take_step(
    objective: Objective,
    coef: np.ndarray,
    here: Curvature,
    step: np.ndarray,
    excess: float,
    hessian_share: float,
    slack: float = 0.0,
) -> tuple[np.ndarray, Curvature] | None:
    """Cut a step that is `excess` times too long, and halve it until the loss does not rise."""
    step = step / excess if excess > 1 else step

    def point_at(length: float) -> Curvature:
        return (
            objective(coef + step, hessian_share)
            if length == 1
            else objective(coef + length * step, 0.0)
        )

    found = backtrack(point_at, here.loss + 1e-12 * abs(here.loss) + slack)
    if found is None or found[0] == 1:
        return found and (step, found[1])
    step, there = found[0] * step, found[1]
    is_complete = there.hessian is not None or not hessian_share
    return step, there if is_complete else objective(coef + step, hessian_share)
