"""A proximal quasi-Newton solver that keeps its state, so that a nearby penalty starts warm.

Each step minimises the penalty plus a quadratic model of the loss, and is cut until F falls. The
fall that the model promises is the estimate of the gap.

The gap also bounds the error of the probabilities p. If p* are those of the minimum, and the rows
have weights w that total W, then convexity and Pinsker's inequality give, for every row and class,

    W gap >= sum of w_i KL(p*_i, p_i) >= 2 w_i (p_ik - p*_ik)^2.

A gap that is small only beside F does not, since one far row may hold all of it. Far rows
also make the estimate of the gap unreliable, which shows when it rises again. The bound is then
tightened by as much as it rose.
"""

from dataclasses import dataclass
from itertools import starmap
from math import inf
from typing import NamedTuple

import numpy as np

from oddsmith.engine.data.block import Block
from oddsmith.engine.progress import report_progress
from oddsmith.engine.solvers.line_search import backtrack
from oddsmith.engine.solvers.penalised.building import Builder
from oddsmith.engine.solvers.penalised.column_descent import ColumnDescent
from oddsmith.engine.solvers.penalised.mean_loss import loss_and_gradient
from oddsmith.engine.solvers.penalised.planning import Planner
from oddsmith.engine.solvers.penalised.preconditioners import DenseBlock
from oddsmith.engine.solvers.penalised.problem import PenalisedProblem, null_start
from oddsmith.engine.solvers.penalised.proximal_steps import ProximalStep
from oddsmith.engine.solvers.penalised.strengths import Strengths
from oddsmith.engine.solvers.penalised.working_set import WorkingSet, wanted_columns, wanted_width
from oddsmith.errors import ConvergenceError

FULL = 1e-20  # a relative gap that leaves about 1e-10 in the coefficients
PROBABILITY_ERROR = 0.005
_MOST_STEPS = 5_000
_LONGEST_STEP = 30.0  # of a coefficient, beyond twice the largest one
_DAMPED_STEPS = 4
_USUAL_RISE, _MOST_DOUBT = 10, 1e4
_AHEAD = 3  # penalties tried in one pass; the kernels multiply three predictors at a time
_FLOAT32_NOISE = 3e-7  # of a loss that was computed with float32 products
_REMEDY = "Use a stronger penalty, or standardize=True."


@dataclass(frozen=True)
class PenalisedEstimate:
    coef: np.ndarray  # in the problem's coordinates
    ridge: float
    lasso: float
    loss: float  # the mean, without the penalty; as accurate as the objective
    tolerance: float  # on the relative gap
    steps: int


class _Trial(NamedTuple):
    loss: float  # with the penalty
    mean_loss: float
    coef: np.ndarray
    gradient: np.ndarray


class PenalisedSolver:
    def __init__(self, problem: PenalisedProblem) -> None:
        self.problem, self.planner, self._builder = problem, Planner(problem), Builder(problem)
        self.coef, self.response_square = null_start(problem)
        self.loss, self.gradient = np.nan, np.zeros(problem.shape)
        self._first_loss = 0.0
        self.in_float32, self._is_cold = False, True
        self.working: WorkingSet | ColumnDescent | None = None
        self._starts: dict[tuple[float, float], tuple[float, np.ndarray, np.ndarray]] = {}

    def continue_from(self, other: "PenalisedSolver", coef: np.ndarray) -> None:
        """Start at `coef`, with the preconditioner of a solver for most of these rows."""
        self.coef, self.loss, self._is_cold = coef, np.nan, False
        self.working = other.working if isinstance(other.working, WorkingSet) else None

    def finish(self, ridge: float, lasso: float, asked: float | None) -> PenalisedEstimate:
        """Solve for good: in full, unless the problem is too wide and too costly for that."""
        problem, planner = self.problem, self.planner
        is_sparse_lasso = lasso > 0 and not problem.is_dense and problem.by_column is not None
        if not (planner.is_wide and (planner.is_large or is_sparse_lasso)):
            return self.solve(ridge, lasso, FULL)
        if problem.family.is_quadratic:
            return self.solve(ridge, lasso, min(1e-11, asked or inf))
        is_costly = planner.is_large and (problem.is_dense or problem.is_symmetric)
        tolerance = 5e-6 if is_costly else 1e-11
        least_weight = problem.source.map_reduce(_least_weight, min)
        most_gap = 2 * PROBABILITY_ERROR**2 * least_weight / problem.weight
        return self.solve(ridge, lasso, min(tolerance, asked or inf), most_gap)

    def solve(
        self, ridge: float, lasso: float, tolerance: float, most_gap: float = inf
    ) -> PenalisedEstimate:
        """Bring the gap below `most_gap`, and below `tolerance` times the objective."""
        problem = self.problem
        suits_float32 = self.planner.is_large and problem.float32_shift is not None
        self._evaluate(suits_float32 and tolerance > 1e-11)
        if lasso and problem.shape[1] > problem.source.n_rows and problem.is_dense:
            # A long leap would bring in more columns than the rows can tell apart.
            is_penalised = problem.factors > 0
            slopes = np.abs(self.gradient[:, is_penalised]) / problem.factors[is_penalised]
            stage = slopes.max(initial=0) / 5
            while stage > 2 * lasso:
                self._minimise(ridge, stage, 1e-3, inf)
                stage /= 5
        return self._minimise(ridge, lasso, tolerance, most_gap)

    def look_ahead(self, ridges: np.ndarray, lassos: np.ndarray, tolerance: float) -> None:
        """Take the first step to each of the next few penalties, and try them all in one pass.

        With one predictor a pass waits for memory, so the other estimates cost next to nothing.
        """
        problem, working = self.problem, self.working
        is_worthwhile = self.planner.is_large and problem.is_dense and problem.n_classes == 2
        if self._starts or not is_worthwhile or not isinstance(working, WorkingSet):
            return
        pairs, coefs = list(zip(ridges[:_AHEAD], lassos[:_AHEAD], strict=True)), []
        for strengths in starmap(self._strengths, pairs):
            slope = self.gradient + strengths.ridge * self.coef
            step = working.step(self.coef, slope, strengths, 0.0)
            if step.gap <= tolerance * self.loss:  # this one needs no pass
                return
            coefs.append(self.coef + step.change)
        losses, gradients = loss_and_gradient(problem, np.array(coefs), self.in_float32)
        starts = zip(losses.tolist(), coefs, gradients, strict=True)
        self._starts = dict(zip(pairs, starts, strict=True))

    def _take_start(self, pair: tuple[float, float], strengths: Strengths) -> None:
        """Move to the estimate that was tried for this penalty, if it is better."""
        if (start := self._starts.pop(pair, None)) and self.working:
            loss, coef, gradient = start
            if loss + strengths.of(coef) < self.loss + strengths.of(self.coef):
                self.working.remember(coef - self.coef, gradient - self.gradient)
                self.loss, self.coef, self.gradient = start

    def _strengths(self, ridge: float, lasso: float) -> Strengths:
        return Strengths(ridge * self.problem.factors**2, lasso * self.problem.factors)

    def _evaluate(self, in_float32: bool) -> None:
        if in_float32 != self.in_float32 or np.isnan(self.loss):
            self.in_float32, self._starts = in_float32, {}
            self.loss, self.gradient = loss_and_gradient(self.problem, self.coef, in_float32)
            self._first_loss = self.loss

    def _minimise(
        self, ridge: float, lasso: float, tolerance: float, most_gap: float
    ) -> PenalisedEstimate:
        strengths, gaps = self._strengths(ridge, lasso), list[float]()
        self._take_start((ridge, lasso), strengths)
        self.planner.begin()
        self._builder.last_coef = None
        has_failed, least_gap, doubt = False, inf, 1.0
        for steps in range(1, _MOST_STEPS):
            objective = self.loss + strengths.of(self.coef)
            goal = min(tolerance * objective, most_gap / doubt)
            slope = strengths.ridge * self.coef
            slope += self.gradient
            working = self._working(strengths, slope, gaps, goal)
            step = working.step(self.coef, slope, strengths, goal)
            gaps.append(max(step.gap, 1e-300))
            if step.gap <= max(goal, self._noise(objective)):
                # This gain needs no model, so not even a broken one can fake convergence.
                gaps[-1] = max(gaps[-1], strengths.lone_gains(self.coef, slope).max(initial=0))
            least_gap = min(least_gap, gaps[-1])
            doubt = min(max(doubt, gaps[-1] / least_gap / _USUAL_RISE), _MOST_DOUBT)
            if gaps[-1] <= goal and self._hides_gain(strengths, slope, most_gap):
                goal = 0.0
            is_whole, is_damped = working.plan.is_whole, working.damping is not None
            if not is_damped and self._has_converged(gaps, objective, goal, is_whole):
                coef = self.coef + step.change
                loss = max(objective - step.promise - strengths.of(coef), 0.0)
                reached = min(tolerance, most_gap / (objective or 1))
                return PenalisedEstimate(
                    strengths.balanced(coef), ridge, lasso, loss, reached, steps
                )
            if self.planner.is_large:
                report_progress(f"Fitting: step {steps} gains {step.promise / objective:.0e}")
            is_rounding = self.in_float32 and self._is_stalled(gaps, objective, 20)
            if not is_rounding and self._advance(working, step, strengths, objective, tolerance):
                has_failed = False
            elif has_failed:
                raise ConvergenceError(
                    "The penalised fit did not converge: rounding hides which way the objective "
                    f"falls. {_REMEDY}"
                )
            else:
                has_failed, self.working = True, None
                self._evaluate(False)
                gaps.clear()
            del working  # so that a renewal can free its matrices
        raise ConvergenceError(
            f"The penalised fit did not converge in {_MOST_STEPS:,} steps. {_REMEDY}"
        )

    def _working(
        self, strengths: Strengths, slope: np.ndarray, gaps: list[float], goal: float
    ) -> WorkingSet | ColumnDescent:
        """Renew the working set if its preconditioner is stale, or too much lies outside it."""
        problem, old, p = self.problem, self.working, self.problem.shape[1]
        width = wanted_width(self.coef, self.gradient, strengths, problem.is_dense)
        if problem.family.is_quadratic and problem.is_dense and p <= 1_000 < problem.source.n_rows:
            width = p  # this Hessian will serve for good
        n_free = self.coef.size if strengths.is_smooth else int(np.count_nonzero(self.coef))
        plan, past = self.planner.best(width, n_free, strengths.is_smooth), None
        if old is not None and old.plan.is_smooth == plan.is_smooth:
            is_due = self.planner.is_due(old.plan, old.step_cost, plan, gaps, goal)
            if old.damping is not None:
                is_due = old.n_steps >= _DAMPED_STEPS
            if len(old.columns) < p:
                gains, is_outside = (
                    strengths.lone_gains(self.coef, slope).sum(axis=0),
                    np.ones(p, bool),
                )
                is_outside[old.columns] = False
                is_due |= bool(gains @ is_outside > 0.1 * gains[old.columns].sum())
                is_due |= bool(self.coef[:, is_outside].any())
            if not is_due:
                return old
        columns = wanted_columns(self.coef, self.gradient, strengths.lasso, width)
        if isinstance(old, WorkingSet) and np.array_equal(old.columns, columns):
            past = old.past if old.plan.is_smooth == plan.is_smooth else None
        # A start that was not reached through other penalties is far from the minimum.
        gap = min(gaps[-1], self.loss / 2) if gaps else self.loss / 2 * self._is_cold
        gap *= gap > max(goal, self._noise(self.loss))  # the end needs a model with no damping
        self.working, old, self._is_cold = None, None, False
        if plan.kind == "descent":
            self.working = ColumnDescent(problem, plan)
        else:
            built, damping = self._builder.build(plan, self.coef, columns, strengths.ridge, gap)
            self.working = WorkingSet(columns, built, plan, problem.shape, past, damping)
            self.planner.renew(damping is not None)
        return self.working

    def _hides_gain(self, strengths: Strengths, slope: np.ndarray, most_gap: float) -> bool:
        """Whether one coefficient would gain more than the bound, but for its column's far rows.

        As such a row becomes certain, its curvature fades, yet hides that gain from every model.
        """
        if most_gap == inf:
            return False
        gains = strengths.lone_gains(self.coef, slope, self.problem.usual_variances())
        return bool((gains > most_gap).any())

    def _noise(self, objective: float) -> float:
        """How much of the objective is rounding."""
        size = objective**0.5 * (objective + self.response_square) ** 0.5
        return size * (_FLOAT32_NOISE if self.in_float32 else 3e-14)

    def _has_converged(
        self, gaps: list[float], objective: float, goal: float, is_whole: bool
    ) -> bool:
        unit = self.response_square if self.problem.family.is_quadratic else 1.0
        if gaps[-1] <= FULL * objective + 1e-30 * unit + 1e-300:
            return True
        # A preconditioner that leaves much out promises too little, so several steps must agree.
        recent = gaps[-1:] if is_whole else gaps[-max(3, len(gaps) // 12) :]
        if sum(recent) <= goal and (is_whole or len(gaps) > 1):
            return True
        return not self.in_float32 and self._is_stalled(gaps, objective, 4 if is_whole else 20)

    def _is_stalled(self, gaps: list[float], objective: float, patience: int) -> bool:
        is_level = len(gaps) > patience and min(gaps[-patience:]) >= min(gaps[:-patience])
        return is_level and gaps[-1] <= self._noise(objective)

    def _advance(
        self,
        working: WorkingSet | ColumnDescent,
        step: ProximalStep,
        strengths: Strengths,
        objective: float,
        tolerance: float,
    ) -> bool:
        """Take the step, or as much of it as lowers the objective."""
        if not step.promise > 0:
            return False
        # A rare column that the drawn rows missed has next to no curvature, and so a wild step.
        reach = max(step.change.max(), -step.change.min())
        if reach > _LONGEST_STEP and not self.problem.family.is_quadratic:
            share = min((_LONGEST_STEP + 2 * np.abs(self.coef).max()) / reach, 1)
            step = ProximalStep(share * step.change, share * step.promise, step.gap)

        def trial(length: float) -> _Trial:
            change = step.change if length == 1 else length * step.change
            coef = self.coef + change
            coef = coef if strengths.is_smooth else strengths.balanced(coef)
            loss, gradient = self._after(coef, working, tolerance)
            return _Trial(loss + strengths.of(coef), loss, coef, gradient)

        found = backtrack(trial, objective + self._noise(objective), 2 * step.promise)
        if found is None:
            return False
        length, reached = found
        if length * step.promise > 1e-26 * (objective + self.response_square):
            change = step.change if length == 1 else length * step.change
            working.remember(change, reached.gradient - self.gradient)
        _, self.loss, self.coef, self.gradient = reached
        return True

    def _after(
        self, coef: np.ndarray, working: WorkingSet | ColumnDescent, tolerance: float
    ) -> tuple[float, np.ndarray]:
        """The loss and gradient at `coef`. Along a linear model's path, that takes no pass."""
        is_known = working.plan.kind == "exact" and len(working.columns) == coef.size
        if is_known and self.problem.family.is_quadratic and tolerance > FULL:
            assert isinstance(working, WorkingSet) and isinstance(
                working.preconditioner, DenseBlock
            )
            change = coef - self.coef
            moved = change @ working.preconditioner.gram
            loss = self.loss + float(np.sum((self.gradient + moved / 2) * change))
            if loss > 1e-6 * self._first_loss:  # or else it has lost too many digits
                return loss, self.gradient + moved
        return loss_and_gradient(self.problem, coef, self.in_float32)


def _least_weight(block: Block) -> float:
    if block.n_rows == 0:
        return inf
    return 1.0 if block.weights is None else float(block.weights.min())
