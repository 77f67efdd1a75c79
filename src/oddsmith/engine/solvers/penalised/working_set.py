"""The working set: the columns that may move, their preconditioner, and the steps taken."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from oddsmith.engine.solvers.penalised.planning import Plan
from oddsmith.engine.solvers.penalised.preconditioners import Preconditioner
from oddsmith.engine.solvers.penalised.steps import (
    Corrected,
    ProximalStep,
    Secants,
    lasso_step,
    smooth_step,
)
from oddsmith.engine.solvers.penalised.strengths import Strengths

Secant = tuple[np.ndarray, np.ndarray]  # a step, and what it did to the gradient of the loss

_MEMORY_NUMBERS = 800_000
# Between two classes that are confused, the curvature is twice what their own blocks say.
_BY_CLASS_SCALE = 1.7


def wanted_columns(
    coef: np.ndarray, gradient: np.ndarray, strengths: Strengths, is_dense: bool
) -> np.ndarray:
    """The columns in use, and as many again of those nearest to entering."""
    lasso, p = strengths.lasso, coef.shape[1]
    if strengths.is_smooth:
        return np.arange(p)
    is_used = coef.any(axis=0) | (lasso == 0)
    nearness = np.where(is_used, np.inf, np.abs(gradient).max(axis=0) / lasso)
    size = max(50, 2 * int(is_used.sum()))
    if not is_dense:
        size = max(size, int(np.sum(nearness > 0.8)))
    if size > 0.7 * p:
        return np.arange(p)
    return np.sort(np.argpartition(nearness, -size)[-size:])


class WorkingSet:
    def __init__(
        self,
        columns: np.ndarray,
        preconditioner: Preconditioner,
        plan: Plan,
        earlier: Sequence[Secant],
        memory_size: int,
    ) -> None:
        """`earlier` steps correct a partial preconditioner. `memory_size` is that of one step."""
        self.columns, self.preconditioner, self.plan = columns, preconditioner, plan
        length = min(max(_MEMORY_NUMBERS // memory_size, 8), 25) if plan.is_smooth else 8
        self.past = deque([] if plan.is_whole else list(earlier)[-3:], length)
        self._scale = _BY_CLASS_SCALE if plan.kind == "by class" else 1.0

    def step(self, coef: np.ndarray, gradient: np.ndarray, strengths: Strengths) -> ProximalStep:
        try:
            step = self._step(coef, gradient, strengths)
            if step.promise > 0 or not self.past:
                return step
        except np.linalg.LinAlgError:
            pass
        self.past.clear()  # the corrections have cancelled to nonsense
        return self._step(coef, gradient, strengths)

    def _step(self, coef: np.ndarray, gradient: np.ndarray, strengths: Strengths) -> ProximalStep:
        m, p = coef.shape
        at = slice(None) if len(self.columns) == p else self.columns
        here, ridge = coef[:, at].ravel(), np.tile(strengths.ridge[at], m)
        slope, past = gradient[:, at].ravel() + ridge * here, self._secants(at, ridge)
        self.preconditioner.set_ridge(ridge)
        free = (here != 0) | strengths.is_smooth
        if len(past.steps) and self.plan.kind in ("shared", "low rank", "diagonal"):
            change = past.changes[-1] * free
            scale = float(change @ self.preconditioner.solve(change[None], free)[0])
            self._scale = min(max(scale, 1e-3), 1e3) if scale > 0 else self._scale

        def precondition(vector: np.ndarray) -> np.ndarray:
            solved = self.preconditioner.solve(vector[None], free)[0].reshape(m, -1) / self._scale
            return strengths.balanced(solved).ravel()

        if strengths.is_smooth:
            found = smooth_step(precondition, past, slope)
        else:
            found = lasso_step(
                Corrected(self.preconditioner, self._scale, past),
                slope,
                here,
                np.tile(strengths.lasso[at], m),
                rounds=200 if self.plan.is_whole else 4,
                is_wary=self.plan.kind not in ("low rank", "diagonal"),
                n_tied=m if self.plan.is_whole and not ridge.any() else 1,
            )
        change = np.zeros_like(coef)
        change[:, at] = found.change.reshape(m, -1)
        return found._replace(change=change)

    def _secants(self, at: slice | np.ndarray, ridge: np.ndarray) -> Secants:
        steps, changes = np.empty((2, len(self.past), len(ridge)))
        count = 0
        for step, change in self.past:
            step = step[:, at].ravel()
            change = change[:, at].ravel() + ridge * step
            if (curvature := float(step @ change)) > 0:
                np.multiply(step, curvature**-0.5, out=steps[count])
                np.multiply(change, curvature**-0.5, out=changes[count])
                count += 1
        return Secants(steps[:count], changes[:count])
