"""A proximal quasi-Newton solver that keeps its state, so that a nearby penalty starts warm.

Each step minimises the penalty plus a quadratic model of the loss: a metric, corrected by BFGS.
With the exact Hessian as the metric that is Newton's method, and with no lasso it is L-BFGS.
"""

from collections import deque
from dataclasses import dataclass
from math import log

import numpy as np

from oddsmith.engine.families import Gaussian
from oddsmith.engine.penalised.hessians import Sketcher
from oddsmith.engine.penalised.loss import loss_and_gradient
from oddsmith.engine.penalised.metrics import Metric
from oddsmith.engine.penalised.planning import Plan, best_plan, build_metric, pass_cost, plan_of
from oddsmith.engine.penalised.problem import Problem, null_start
from oddsmith.engine.penalised.steps import (
    Corrected,
    Secants,
    best_shift,
    lasso_step,
    smooth_step,
)
from oddsmith.engine.progress import report_progress
from oddsmith.errors import ConvergenceError

TIGHT = 1e-20  # of the objective, which leaves about 1e-10 in the coefficients
LOOSE = 1e-6  # for large problems that are too wide for a Hessian
_MOST_STEPS = 5_000
_PERFECT_RATE = 1e-4  # what a pass does to the gap with a fresh, exact Hessian
DEBUG = False


@dataclass(frozen=True)
class Estimate:
    coef: np.ndarray  # in the problem's coordinates
    ridge: float
    lasso: float
    loss: float  # the mean, without the penalty; as accurate as the objective
    tolerance: float
    steps: int


@dataclass
class Working:
    """The columns whose coefficients may move, and a metric in them."""

    columns: np.ndarray
    metric: Metric
    plan: Plan
    waste: float = 0.0  # the cost of the passes that a perfect metric would have saved


class Solver:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.sketcher = problem, Sketcher(problem)
        self.pass_cost = pass_cost(problem)
        self.is_large = self.pass_cost > 0.01
        exact = plan_of(problem, "exact", problem.shape[1], 1, False)
        self.is_wide = self.is_large and exact.cost > 40 * self.pass_cost
        self.coef, self._response_square = null_start(problem)
        self.single = False
        self.loss, self.gradient = np.nan, np.zeros(problem.shape)
        self.working: Working | None = None
        self._past: deque[tuple[np.ndarray, np.ndarray]] = deque()
        self._waste, self._renewals, self._scale = 0.0, 0, 1.0
        self._ridge = self._lasso = np.zeros(problem.shape[1])

    def continue_from(self, other: "Solver", coef: np.ndarray) -> None:
        """Start at `coef`, with the metric of a solver for other rows of the same data."""
        self.coef, self.loss, self.working, self._waste = coef, np.nan, other.working, other._waste

    def solve(
        self, ridge: float, lasso: float, tolerance: float = TIGHT, loose: float = LOOSE
    ) -> Estimate:
        """Minimise until the objective is estimated to be within a tolerance of its least value.

        The relative `tolerance` applies unless the problem is large and no metric in use holds
        the whole Hessian; then `loose` does.
        """
        factors = self.problem.factors
        self._ridge, self._lasso, self._renewals = ridge * factors**2, lasso * factors, 0
        self._set_precision(loose >= 1e-7 and self.is_wide)
        promises: list[float] = []
        for steps in range(1, _MOST_STEPS):
            objective = self.loss + self._penalty(self.coef)
            working, outside = self._prepare(promises, objective, tolerance, loose)
            step, promise = self._step(working)
            if DEBUG:
                print(
                    steps,
                    working.plan.kind,
                    len(working.columns),
                    np.count_nonzero(self.coef),
                    objective * self.problem.weight,
                    f"{promise / objective:.1e} {outside / objective:.1e} {self._scale:.2f}",
                )
            promises.append(promise + outside)
            wanted = self._wanted(working, tolerance, loose)
            if self._has_converged(promises, objective, wanted, working.plan.is_whole):
                coef = self.coef + step
                loss = max(objective - promise - self._penalty(coef), 0.0)
                return Estimate(self._balanced(coef), ridge, lasso, loss, wanted, steps)
            if self.is_large:
                report_progress(f"Fitting: step {steps} gains {promise / objective:.0e}")
            if not self._advance(step, objective, promise):
                self._recover(working)
        raise ConvergenceError(
            f"The penalised fit did not converge in {_MOST_STEPS:,} steps. Use a stronger "
            "penalty, or standardize=True."
        )

    def _wanted(self, working: Working, tolerance: float, loose: float) -> float:
        is_loose = self.single or (self.is_wide and not working.plan.is_whole)
        return max(loose, tolerance) if is_loose else tolerance

    def _set_precision(self, single: bool) -> None:
        single = single and self.problem.suits_single
        if single != self.single or np.isnan(self.loss):
            self.single = single
            self.loss, self.gradient = loss_and_gradient(self.problem, self.coef, single)

    def _penalty(self, coef: np.ndarray) -> float:
        return float(np.sum(coef**2 @ self._ridge / 2 + np.abs(coef) @ self._lasso))

    def _balanced(self, coef: np.ndarray) -> np.ndarray:
        """Use the freedom to move all classes alike, which only the penalty notices."""
        if not self.problem.is_symmetric:
            return coef
        shift = coef.mean(axis=0)
        if self._lasso.any():
            shift = np.where(self._lasso > 0, best_shift(coef, self._ridge, self._lasso), shift)
        return coef - shift

    def _noise(self, objective: float) -> float:
        """How much of the objective is rounding."""
        size = (objective * (objective + self._response_square)) ** 0.5
        return size * (1e-7 if self.single else 3e-14)

    def _has_converged(
        self, promises: list[float], objective: float, tolerance: float, is_whole: bool
    ) -> bool:
        floor = 1e-30 * self._response_square
        if promises[-1] <= TIGHT * objective + floor:
            return True
        # A metric that leaves much out promises too little, so several steps must agree.
        recent = promises[-1:] if is_whole else promises[-max(3, len(promises) // 8) :]
        if sum(recent) <= tolerance * objective and (is_whole or len(promises) > 1):
            return True
        patience = 4 if is_whole else 20
        is_stalled = len(promises) > patience and min(promises[-patience:]) >= min(
            promises[:-patience]
        )
        return is_stalled and promises[-1] <= self._noise(objective)

    def _prepare(
        self, promises: list[float], objective: float, tolerance: float, loose: float
    ) -> tuple[Working, float]:
        """Renew the metric if that is due. Also returns the gain that lies outside its columns."""
        working, wanted, outside = self.working, self._wanted_columns(), 0.0
        is_due = working is None
        if working is not None and len(working.columns) < len(self._lasso):
            gains = self._gains()
            inside = float(gains[working.columns].sum())
            gains[working.columns] = 0
            outside = float(gains.sum())
            is_left_out = np.delete(self.coef, working.columns, axis=1).any()
            is_due = is_left_out or outside > 0.1 * inside
        rate = 0.0
        if working is not None and len(promises) > 1:
            rate = min(max(promises[-1] / promises[-2], _PERFECT_RATE), 1.0)
            waste = self.pass_cost * (1 - log(rate) / log(_PERFECT_RATE))
            working.waste, self._waste = working.waste + waste, self._waste + waste
        plan = self._plan(len(wanted))
        if working is not None and rate and not is_due:
            is_final = isinstance(self.problem.family, Gaussian) and working.plan.kind == plan.kind
            is_final = (
                is_final
                and working.plan.single == plan.single
                and working.plan.n_rows == plan.n_rows
            )
            goal = self._wanted(working, tolerance, loose) * objective
            left = _passes_left(promises, goal) * self.pass_cost
            is_due = not is_final and working.waste >= PAY * plan.cost and left > plan.cost
            is_due = is_due or (not is_final and working.waste >= 3 * plan.cost)
        if working is None or is_due:
            working, outside = self._renew(plan, wanted), 0.0
        working.metric.set_ridge(np.tile(self._ridge[working.columns], len(self.coef)))
        return working, outside

    def _plan(self, width: int) -> Plan:
        budget = max(0.003, 6 * self.pass_cost, BUD * self._waste)
        effort = 1.5 ** max(0, min(self._renewals, 30) - 3)
        single = self.is_large and self.problem.suits_single and (self.single or self._renewals < 4)
        return best_plan(self.problem, width, budget, effort, single)

    def _renew(self, plan: Plan, columns: np.ndarray) -> Working:
        if self.working is not None and self.working.waste > 0:
            self._renewals += 1
        self.working = None  # frees the old matrices first
        metric = build_metric(self.sketcher, plan, self.coef, columns, not self._lasso.any())
        self.working, self._scale = Working(columns, metric, plan), 1.0
        kept = 0 if plan.is_whole else KEEP
        self._past = deque(
            list(self._past)[len(self._past) - kept :] if kept < len(self._past) else self._past,
            MEM if not self._lasso.any() else LMEM,
        )
        return self.working

    def _gains(self) -> np.ndarray:
        """Roughly what moving each column alone would gain, at a curvature of 1."""
        slope = self.gradient + self._ridge * self.coef
        at_zero = np.maximum(np.abs(slope) - self._lasso * (1 + 1e-12), 0)
        pull = np.where(self.coef == 0, at_zero, slope + self._lasso * np.sign(self.coef))
        return (pull**2).sum(axis=0)

    def _wanted_columns(self) -> np.ndarray:
        """The columns in use, and as many again of those nearest to entering."""
        p = len(self._lasso)
        if not self._lasso.any():
            return np.arange(p)
        is_used = self.coef.any(axis=0) | (self._lasso == 0)
        nearness = np.where(is_used, np.inf, np.abs(self.gradient).max(axis=0) / self._lasso)
        size = max(50, 2 * np.count_nonzero(is_used))
        if not self.problem.is_dense:
            size = max(size, np.count_nonzero(nearness > 0.8))
        if size > 0.7 * p:
            return np.arange(p)
        return np.sort(np.argpartition(nearness, -size)[-size:])

    def _step(self, working: Working) -> tuple[np.ndarray, float]:
        columns, metric, m = working.columns, working.metric, len(self.coef)
        at = slice(None) if len(columns) == len(self._lasso) else columns
        coef, ridge = self.coef[:, at].ravel(), np.tile(self._ridge[at], m)
        slope, past = self.gradient[:, at].ravel() + ridge * coef, self._secants(at, ridge)
        is_smooth = not self._lasso.any()
        free = np.ones(len(coef), bool) if is_smooth else coef != 0
        if len(past.steps) and (
            working.plan.kind == "diagonal" or SCALE and not working.plan.is_whole
        ):
            change = past.changes[-1] * free
            found = float(change @ metric.solve(change[None], free)[0])
            self._scale = min(max(found, 1e-3), 1e3) if found > 0 else self._scale
        if is_smooth:

            def precondition(vector: np.ndarray) -> np.ndarray:
                solved = metric.solve(vector[None], free)[0].reshape(m, -1) / self._scale
                return (solved - solved.mean(axis=0) if m > 1 else solved).ravel()

            flat = smooth_step(precondition, past, slope)
            promise = -float(slope @ flat) / 2
        else:
            is_wary = working.plan.kind != "diagonal"
            flat, promise = lasso_step(
                Corrected(metric, self._scale, past),
                slope,
                coef,
                np.tile(self._lasso[at], m),
                rounds=200 if working.plan.is_whole else ROUNDS,
                is_wary=is_wary,
            )
        step = np.zeros_like(self.coef)
        step[:, at] = flat.reshape(m, -1)
        return step, max(promise, 0.0)

    def _secants(self, at: slice | np.ndarray, ridge: np.ndarray) -> Secants:
        steps, changes = np.empty((2, len(self._past), len(ridge)))
        count = 0
        for step, change in self._past:
            step = step[:, at].ravel()
            change = change[:, at].ravel() + ridge * step
            if (curvature := float(step @ change)) > 0:
                steps[count], changes[count] = step / curvature**0.5, change / curvature**0.5
                count += 1
        return Secants(steps[:count], changes[:count])

    def _advance(self, step: np.ndarray, objective: float, promise: float) -> bool:
        """Take the step, or as much of it as lowers the objective."""
        length, noise = 1.0, self._noise(objective)
        for _ in range(60):
            coef = self.coef + length * step
            loss, gradient = loss_and_gradient(self.problem, coef, self.single)
            balanced = self._balanced(coef)
            rise = loss + self._penalty(balanced) - objective
            if rise <= noise - 1e-4 * length * promise:
                if length * promise > 1e-28 * (objective + self._response_square):
                    self._past.append((coef - self.coef, gradient - self.gradient))
                self.coef, self.loss, self.gradient = balanced, loss, gradient
                return True
            if DEBUG:
                print("   back", rise / objective)
            expected = 2 * promise * length
            length *= (
                min(max(expected / (2 * (rise + expected)), 0.1), 0.5) if rise < np.inf else 0.1
            )
        return False

    def _recover(self, working: Working) -> None:
        """No step helped. Drop every shortcut; if there was none, give up."""
        if not (self.single or self._past or working.waste):
            raise ConvergenceError(
                "The penalised fit did not converge: rounding hides which way the objective "
                "falls. Use a stronger penalty, or standardize=True."
            )
        self._set_precision(False)
        self._past.clear()
        self.working = None


PAY, BUD, KEEP, MEM, LMEM, SCALE, ROUNDS = 0.7, 2.0, 5, 20, 8, True, 4


def _passes_left(promises: list[float], goal: float) -> float:
    span = min(len(promises) - 1, 4)
    rate = min((promises[-1] / promises[-1 - span]) ** (1 / span), 0.95)
    return log(max(goal / promises[-1], 1e-300)) / log(max(rate, 1e-300))
