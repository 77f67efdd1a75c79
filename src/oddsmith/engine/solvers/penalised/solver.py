"""A proximal quasi-Newton solver that keeps its state, so that a nearby penalty starts warm.

Each step minimises the penalty plus a quadratic model of the loss: a preconditioner, corrected by
BFGS. With the exact Hessian that is Newton's method, and with no lasso it is L-BFGS.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oddsmith.engine.progress import report_progress
from oddsmith.engine.solvers.line_search import backtrack
from oddsmith.engine.solvers.penalised.mean_loss import loss_and_gradient
from oddsmith.engine.solvers.penalised.planning import Planner
from oddsmith.engine.solvers.penalised.preconditioners import DenseBlock
from oddsmith.engine.solvers.penalised.problem import PenalisedProblem, null_start
from oddsmith.engine.solvers.penalised.steps import ProximalStep
from oddsmith.engine.solvers.penalised.strengths import Strengths
from oddsmith.engine.solvers.penalised.working_set import WorkingSet, wanted_columns
from oddsmith.errors import ConvergenceError

_MOST_STEPS = 5_000
_REMEDY = "Use a stronger penalty, or standardize=True."


class Tolerance(NamedTuple):
    """How far the objective may be estimated to lie above its least value, relative to it."""

    usual: float
    wide: float  # for large data with too many columns for a Hessian


FULL = 1e-20  # leaves about 1e-10 in the coefficients


def final_tolerance(problem: PenalisedProblem) -> Tolerance:
    return Tolerance(FULL, 5e-6 if problem.is_dense else 1e-11)


@dataclass(frozen=True)
class PenalisedEstimate:
    coef: np.ndarray  # in the problem's coordinates
    ridge: float
    lasso: float
    loss: float  # the mean, without the penalty; as accurate as the objective
    tolerance: float
    steps: int


class _Trial(NamedTuple):
    loss: float  # with the penalty
    mean_loss: float
    coef: np.ndarray
    gradient: np.ndarray


class PenalisedSolver:
    def __init__(self, problem: PenalisedProblem) -> None:
        self.problem, self.planner = problem, Planner(problem)
        self.coef, self._response_square = null_start(problem)
        self.loss, self.gradient = np.nan, np.zeros(problem.shape)
        self._first_loss = 0.0
        self.working: WorkingSet | None = None

    def continue_from(self, other: "PenalisedSolver", coef: np.ndarray) -> None:
        """Start at `coef`, with the preconditioner of a solver for most of these rows."""
        self.coef, self.loss, self.working = coef, np.nan, other.working

    def solve(self, ridge: float, lasso: float, tolerance: Tolerance) -> PenalisedEstimate:
        problem, planner = self.problem, self.planner
        is_wide = planner.is_wide and planner.is_large
        wanted = tolerance.wide if is_wide else tolerance.usual
        self._evaluate()
        if lasso and problem.shape[1] > problem.source.n_rows:
            # A long leap would bring in more columns than the rows can tell apart.
            is_penalised = problem.factors > 0
            slopes = np.abs(self.gradient[:, is_penalised]) / problem.factors[is_penalised]
            stage = slopes.max(initial=0) / 5
            while stage > 2 * lasso:
                self._minimise(ridge, stage, 1e-3)
                stage /= 5
        return self._minimise(ridge, lasso, wanted)

    def _evaluate(self) -> None:
        if np.isnan(self.loss):
            self.loss, self.gradient = loss_and_gradient(self.problem, self.coef)
            self._first_loss = self.loss

    def _minimise(self, ridge: float, lasso: float, tolerance: float) -> PenalisedEstimate:
        factors = self.problem.factors
        strengths, gaps = Strengths(ridge * factors**2, lasso * factors), list[float]()
        self.planner.begin()
        has_failed = False
        for steps in range(1, _MOST_STEPS):
            objective = self.loss + strengths.of(self.coef)
            gains = strengths.sure_gains(self.coef, self.gradient)
            working = self._working(strengths, gains.sum(axis=0), gaps, tolerance * objective)
            step = working.step(self.coef, self.gradient, strengths)
            # The sure gain needs no preconditioner, so not even a broken one can fake convergence.
            gaps.append(max(step.gap, float(gains.max(initial=0)), 1e-300))
            if self._has_converged(gaps, objective, tolerance, working.plan.is_whole):
                coef = self.coef + step.change
                loss = max(objective - step.promise - strengths.of(coef), 0.0)
                return PenalisedEstimate(
                    strengths.balanced(coef), ridge, lasso, loss, tolerance, steps
                )
            if self.planner.is_large:
                report_progress(f"Fitting: step {steps} gains {step.promise / objective:.0e}")
            if self._advance(working, step, strengths, objective, tolerance):
                has_failed = False
            elif has_failed:
                raise ConvergenceError(
                    "The penalised fit did not converge: rounding hides which way the objective "
                    f"falls. {_REMEDY}"
                )
            else:
                has_failed, self.working = True, None
            del working  # so that a renewal can free its matrices
        raise ConvergenceError(
            f"The penalised fit did not converge in {_MOST_STEPS:,} steps. {_REMEDY}"
        )

    def _working(
        self, strengths: Strengths, gains: np.ndarray, gaps: list[float], goal: float
    ) -> WorkingSet:
        """Renew the working set if its preconditioner is stale, or too much lies outside it."""
        columns = wanted_columns(self.coef, self.gradient, strengths, self.problem.is_dense)
        if self.problem.family.is_quadratic and len(gains) <= 1_000 < self.problem.source.n_rows:
            columns = np.arange(len(gains))  # this Hessian will serve for good
        n_free = self.coef.size if strengths.is_smooth else int(np.count_nonzero(self.coef))
        plan, old = self.planner.best(len(columns), n_free, strengths.is_smooth), self.working
        if old is not None:
            is_due = self.planner.is_due(old.plan, plan, gaps, goal)
            if len(old.columns) < len(gains):
                is_outside = np.ones(len(gains), bool)
                is_outside[old.columns] = False
                is_due |= bool(gains @ is_outside > 0.1 * gains[old.columns].sum())
                is_due |= bool(self.coef[:, is_outside].any())
            if not is_due and old.plan.is_smooth == plan.is_smooth:
                return old
        earlier = [] if old is None else old.past
        self.working = old = None
        preconditioner = self.planner.build(plan, self.coef, columns)
        self.working = WorkingSet(columns, preconditioner, plan, earlier, self.coef.size)
        return self.working

    def _noise(self, objective: float) -> float:
        """How much of the objective is rounding."""
        size = objective**0.5 * (objective + self._response_square) ** 0.5
        return size * 3e-14

    def _has_converged(
        self, gaps: list[float], objective: float, tolerance: float, is_whole: bool
    ) -> bool:
        if gaps[-1] <= FULL * objective + 1e-30 * self._response_square + 1e-300:
            return True
        # A preconditioner that leaves much out promises too little, so several steps must agree.
        recent = gaps[-1:] if is_whole else gaps[-max(3, len(gaps) // 8) :]
        if sum(recent) <= tolerance * objective and (is_whole or len(gaps) > 1):
            return True
        patience = 4 if is_whole else 20
        is_stalled = len(gaps) > patience and min(gaps[-patience:]) >= min(gaps[:-patience])
        return is_stalled and gaps[-1] <= self._noise(objective)

    def _advance(
        self,
        working: WorkingSet,
        step: ProximalStep,
        strengths: Strengths,
        objective: float,
        tolerance: float,
    ) -> bool:
        """Take the step, or as much of it as lowers the objective."""
        if not step.promise > 0:
            return False

        def trial(length: float) -> _Trial:
            coef = strengths.balanced(self.coef + length * step.change)
            loss, gradient = self._after(length * step.change, working, tolerance)
            return _Trial(loss + strengths.of(coef), loss, coef, gradient)

        found = backtrack(trial, objective + self._noise(objective), 2e-4 * step.promise)
        if found is None:
            return False
        length, reached = found
        if length * step.promise > 1e-26 * (objective + self._response_square):
            working.past.append((length * step.change, reached.gradient - self.gradient))
        _, self.loss, self.coef, self.gradient = reached
        return True

    def _after(
        self, change: np.ndarray, working: WorkingSet, tolerance: float
    ) -> tuple[float, np.ndarray]:
        """The loss and gradient after a step. Along a linear model's path, that takes no pass."""
        plan, preconditioner = working.plan, working.preconditioner
        is_known = plan.kind == "exact" and not plan.single and len(working.columns) == change.size
        if (
            is_known
            and self.problem.family.is_quadratic
            and tolerance > FULL
            and isinstance(preconditioner, DenseBlock)
        ):
            moved = preconditioner.times(change) - preconditioner.added * change
            loss = self.loss + float(np.sum((self.gradient + moved / 2) * change))
            if loss > 1e-6 * self._first_loss:  # or else it has lost too many digits
                return loss, self.gradient + moved
        return loss_and_gradient(self.problem, self.coef + change)
