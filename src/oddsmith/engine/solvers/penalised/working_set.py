"""The working set: the columns that may move, and the quadratic model that finds steps in them."""

import numpy as np

from oddsmith.engine.solvers.penalised.planning import Plan
from oddsmith.engine.solvers.penalised.preconditioners import ForLasso, Preconditioner
from oddsmith.engine.solvers.penalised.proximal_steps import (
    CorrectedPreconditioner,
    ProximalStep,
    Secants,
    lasso_step,
)
from oddsmith.engine.solvers.penalised.strengths import Strengths

_SECANT_NUMBERS = 800_000  # beyond this, a longer memory costs more to read than it saves
# Between two classes that are confused, the curvature is twice what their own blocks say.
_BY_CLASS_SCALE = 1.7


def wanted_width(
    coef: np.ndarray, gradient: np.ndarray, strengths: Strengths, is_dense: bool
) -> int:
    """Room for the columns in use, and for as many again."""
    lasso, p = strengths.lasso, coef.shape[1]
    if strengths.is_smooth or p <= 70:
        return p
    is_used = coef.any(axis=0) | (lasso == 0)
    width = max(50, 2 * int(np.count_nonzero(is_used)))
    if not is_dense:
        is_near = is_used | (np.abs(gradient) > 0.8 * lasso).any(axis=0)
        width = max(width, int(np.count_nonzero(is_near)))
    return p if width > 0.7 * p else width


def wanted_columns(
    coef: np.ndarray, gradient: np.ndarray, lasso: np.ndarray, width: int
) -> np.ndarray:
    """Those in use, and those nearest to entering."""
    if width == len(lasso):
        return np.arange(width)
    nearness = np.where(
        coef.any(axis=0) | (lasso == 0), np.inf, np.abs(gradient).max(axis=0) / lasso
    )
    return np.sort(np.argpartition(nearness, -width)[-width:])


class WorkingSet:
    def __init__(
        self,
        columns: np.ndarray,
        preconditioner: Preconditioner,
        plan: Plan,
        shape: tuple[int, int],
        past: Secants | None = None,
        damping: np.ndarray | None = None,
    ) -> None:
        """`past` holds secants in the same columns, which still correct a partial Hessian."""
        self.columns, self.preconditioner, self.plan = columns, preconditioner, plan
        size = shape[0] * len(columns)
        length = min(max(_SECANT_NUMBERS // size, 5), 25) if plan.is_smooth else 8
        is_superseded = plan.is_whole or plan.kind == "by class"
        self.past = Secants(size, length) if past is None or is_superseded else past
        self.damping, self.n_steps = damping, 0
        self._at = slice(None) if len(columns) == shape[1] else columns
        self._scale = _BY_CLASS_SCALE if plan.kind == "by class" else 1.0
        self._strengths: Strengths | None = None
        self.step_cost = plan.step_cost

    def remember(self, step: np.ndarray, gradient_change: np.ndarray) -> None:
        self.past.add(step[:, self._at].ravel(), gradient_change[:, self._at].ravel())

    def step(
        self, coef: np.ndarray, slope: np.ndarray, strengths: Strengths, goal: float
    ) -> ProximalStep:
        """`slope` is the gradient of the loss and the ridge; a gap below `goal` is as good as 0."""
        if strengths is not self._strengths:
            self._strengths, ridge = strengths, np.tile(strengths.ridge[self._at], len(coef))
            extra = 0 if self.damping is None else np.tile(self.damping[self._at], len(coef))
            self.preconditioner.set_ridge(ridge + extra)
            self.past.set_ridge(ridge)
        self.n_steps += 1
        try:
            step = self._step(coef, slope, strengths)
            if step.promise > 0 or not self.past.order:
                return step
        except np.linalg.LinAlgError:
            pass
        self.past.order.clear()  # the corrections have cancelled to nonsense
        return self._step(coef, slope, strengths)

    def _step(self, coef: np.ndarray, slope: np.ndarray, strengths: Strengths) -> ProximalStep:
        m, plan, past, solve = len(coef), self.plan, self.past, self.preconditioner.solve
        here, slope = coef[:, self._at].ravel(), slope[:, self._at].ravel()
        free = np.ones(len(here), bool) if strengths.is_smooth else here != 0
        if past.order and plan.kind in ("shared", "diagonal"):
            step, change = past.steps[past.order[-1]], past.changes[past.order[-1]]
            scale = float(change @ solve(change[None], free)[0] / (step @ change))
            self._scale = min(max(scale, 1e-3), 1e3) if scale > 0 else self._scale

        def precondition(vector: np.ndarray) -> np.ndarray:
            solved = solve(vector[None], free).reshape(m, -1)
            solved /= self._scale
            return strengths.balanced(solved).ravel()

        if strengths.is_smooth:
            solved = past.solve(precondition, slope)
            promise = float(slope @ solved) / 2
            return ProximalStep(
                np.negative(solved, out=solved).reshape(m, -1), promise, abs(promise)
            )
        assert isinstance(self.preconditioner, ForLasso)
        found = lasso_step(
            CorrectedPreconditioner(self.preconditioner, self._scale, past),
            slope,
            here,
            np.tile(strengths.lasso[self._at], m),
            rounds=200 if plan.is_whole else 4,
            is_wary=plan.kind != "diagonal",
            n_tied=m if plan.is_whole and not strengths.ridge.any() else 1,
        )
        change = np.zeros_like(coef)
        change[:, self._at] = found.change.reshape(m, -1)
        return found._replace(change=change)
