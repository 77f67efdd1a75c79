"""Proximal Newton steps by coordinate descent on a copy of the columns, as in glmnet and LIBLINEAR.

No Hessian is formed, so this suits a lasso on sparse or very wide data. For a softmax, the classes
take turns. If their predictors have changed by r, the model's slope in that of class k is
w p_k (r_k - sum of p_l r_l): its own variance times r_k, and a coupling to the other classes.
"""

import numpy as np

from oddsmith.engine.data.sources import MemorySource
from oddsmith.engine.native.coordinate_descent import NativeDescent
from oddsmith.engine.solvers.penalised.mean_loss import class_variances
from oddsmith.engine.solvers.penalised.planning import Plan
from oddsmith.engine.solvers.penalised.problem import PenalisedProblem
from oddsmith.engine.solvers.penalised.proximal_steps import ProximalStep
from oddsmith.engine.solvers.penalised.strengths import Strengths

_MOST_SWEEPS = 100
_FORCING = 0.03  # the share of a step's gain that may be left for the next step to find
_SECONDS_PER_VALUE = 2e-9


class ColumnDescent:
    """Has the members of a `WorkingSet`, with every column in it."""

    damping, n_steps = None, 0

    def __init__(self, problem: PenalisedProblem, plan: Plan) -> None:
        assert problem.by_column is not None and isinstance(problem.source, MemorySource)
        self.problem, self.plan, self.columns = problem, plan, np.arange(problem.shape[1])
        self._X, self._rows = problem.by_column(), problem.source.whole
        self._centre = problem.scaling.centre * problem.scaling.inverse
        self._is_movable = (problem.factors > 0) & (problem.scaling.inverse > 0)
        self._reached = np.zeros(0), np.zeros(0)  # the end of the last step, and its predictors
        self._rng, self.step_cost = np.random.default_rng(0), 0.0

    def remember(self, step: np.ndarray, gradient_change: np.ndarray) -> None:
        """Each step has the exact Hessian, so the past adds nothing."""

    def step(
        self, coef: np.ndarray, slope: np.ndarray, strengths: Strengths, goal: float
    ) -> ProximalStep:
        problem, rows = self.problem, self._rows
        reached, eta = self._reached
        if not np.array_equal(coef, reached):
            eta = rows.predictor(problem.for_rows(coef))
        variances = class_variances(problem.family, rows, eta) / problem.weight
        shares = problem.family.mean(eta) if problem.is_symmetric else None
        is_wanted = (coef != 0) | (np.abs(slope) > 0.9 * strengths.lasso)
        is_wanted &= self._is_movable
        chosen = [np.flatnonzero(row) for row in is_wanted]
        gradient = slope - strengths.ridge * coef
        parts = zip(chosen, variances, coef, gradient, strict=True)
        descents = [self._descent(*part, strengths) for part in parts]
        starts = [descent.coef.copy() for descent in descents]
        promise, gap = self._descend(descents, shares, goal)

        change = np.zeros_like(coef)
        for row, at, descent, start in zip(change, chosen, descents, starts, strict=True):
            moved = descent.coef - start
            row[at] = moved[1:]
            row[: int(problem.intercept)] = moved[0] + moved[1:] @ self._centre[at]
        if not problem.is_symmetric:  # otherwise the solver rebalances the classes
            self._reached = coef + change, eta + descents[0].change
        return ProximalStep(change, promise, gap)

    def _descent(
        self,
        at: np.ndarray,
        variances: np.ndarray,
        coef: np.ndarray,
        gradient: np.ndarray,
        strengths: Strengths,
    ) -> NativeDescent:
        """One class's part of the model, for columns that are scaled but not centred."""
        problem, table = self.problem, np.zeros((4, 1 + len(at)))
        table[0, 0] = gradient[0] * problem.intercept
        table[0, 1:] = gradient[at] + table[0, 0] * self._centre[at]
        table[1:, 1:] = strengths.ridge[at], strengths.lasso[at], coef[at]
        options = {"intercept": problem.intercept, "is_coupled": problem.is_symmetric}
        return NativeDescent(self._X, at - problem.intercept, variances, table, **options)

    def _descend(
        self, descents: list[NativeDescent], shares: np.ndarray | None, goal: float
    ) -> tuple[float, float]:
        """The fall of the model, and an estimate of the fall to its minimum."""
        weights = self._rows.weighted(np.full(self._rows.n_rows, 1 / self.problem.weight))
        promise, last, left, mean_change, self.step_cost = 0.0, 0.0, 0.0, 0 * weights, 0.0
        for done in range(_MOST_SWEEPS):
            # A random order suits correlated columns, but makes short ones slower to fetch.
            gain, rng = 0.0, self._rng if self.problem.is_dense or done >= 12 else None
            for k, descent in enumerate(descents):
                if shares is not None:
                    mean_change -= shares[k] * descent.change
                    np.multiply(weights * shares[k], -mean_change, out=descent.coupling)
                gain += descent.sweep(rng)
                if shares is not None:
                    mean_change += shares[k] * descent.change
                self.step_cost += descent.work * _SECONDS_PER_VALUE
                if done % 4 in (1, 3):
                    descent.choose(only_used=done % 4 == 1)
            # What is left is taken to fall off as the last two gains did.
            rate = min(gain / last, 0.99) if last else 0.99
            promise, last, left = promise + gain, gain, gain * rate / (1 - rate)
            if left <= max(_FORCING * promise, goal / 10):
                break
        return promise, promise + left
