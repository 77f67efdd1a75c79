"""Build the preconditioner that a plan names."""

import numpy as np

from oddsmith.engine.data.arrays import Array
from oddsmith.engine.solvers.penalised.hessians import Sketcher, exact_hessian
from oddsmith.engine.solvers.penalised.mean_loss import hessian_diagonal
from oddsmith.engine.solvers.penalised.planning import Plan
from oddsmith.engine.solvers.penalised.preconditioners import (
    ByGroup,
    DenseBlock,
    Diagonal,
    Preconditioner,
    SharedBlock,
    SharedForLasso,
)
from oddsmith.engine.solvers.penalised.problem import PenalisedProblem

_ROWS_PER_CENTRE = 200
_MOST_BLUR = 10  # of a predictor, as a variance, in a preconditioner that may serve to the end
_EXTRAPOLATION = 0.3  # of the move since the last renewal: later steps go on in much the same way


class Builder:
    def __init__(self, problem: PenalisedProblem) -> None:
        self.problem, self._sketcher = problem, Sketcher(problem)
        self.last_coef: np.ndarray | None = None  # at the last blocks by group, for this penalty

    def build(
        self, plan: Plan, coef: np.ndarray, columns: np.ndarray, ridge: np.ndarray, gap: float
    ) -> tuple[Preconditioner, np.ndarray | None]:
        """Also returns a damping, if the preconditioner is made stiff and must be renewed soon.

        That is a ridge in proportion to the gap (Levenberg-Marquardt). Far from the minimum, it
        keeps a few rows from pulling rare columns too far.
        """
        problem, factors = self.problem, self.problem.factors
        if plan.kind == "diagonal":
            return Diagonal(hessian_diagonal(problem, coef)[:, columns]), None
        if plan.kind == "exact":
            return DenseBlock(exact_hessian(problem, coef, columns)), None
        if plan.kind == "sampled":
            eta, drawing = self._sketcher.predictors(coef), (plan.n_rows, plan.in_float32)
            return DenseBlock(self._sketcher.hessian(eta, columns, *drawing), is_rough=True), None
        variance = np.median(factors[factors > 0] ** -2.0) if factors.any() else 0.0
        damping = gap / (2 * len(coef)) * variance * factors**2
        is_stiff = plan.may_be_damped and bool((damping > 2 * ridge).any())
        if plan.kind == "shared":
            return self._shared(plan, coef, columns), damping if is_stiff else None
        by_group, blur = self._by_group(plan, coef, columns, ridge, gap)
        return by_group, damping if is_stiff or blur > _MOST_BLUR else None

    def _pooled(self, plan: Plan, variances: Array, columns: np.ndarray) -> Array:
        weights = variances.mean(axis=0)[None]
        return self._sketcher.grams(weights, columns, plan.n_rows, plan.in_float32)[0]

    def _shared(self, plan: Plan, coef: np.ndarray, columns: np.ndarray) -> Preconditioner:
        sketcher, centres = self._sketcher, np.zeros_like(coef)
        if coef[:, int(self.problem.intercept) :].any() or sketcher.has_offset:
            variances = sketcher.variances(sketcher.predictors(coef))
        else:
            variances = sketcher.null_variances(coef)
        gram = self._pooled(plan, variances, columns)
        if not plan.is_smooth:
            return SharedForLasso(gram, len(coef))
        if len(variances) > 1:
            centres = sketcher.centres(variances, _ROWS_PER_CENTRE * len(coef))
        return SharedBlock(DenseBlock(gram, is_rough=True), centres)

    def _by_group(
        self, plan: Plan, coef: np.ndarray, columns: np.ndarray, ridge: np.ndarray, gap: float
    ) -> tuple[ByGroup, float]:
        """Also returns the most that any row was blurred.

        A far row that is flat now may bend the loss sharply after the next step. So each row's
        predictors are blurred by the variance of the change that is still to come in them.
        """
        sketcher, last, self.last_coef = self._sketcher, self.last_coef, coef
        eta = sketcher.predictors(coef if last is None else coef + _EXTRAPOLATION * (coef - last))
        if sketcher.leverages is None:
            pooled = DenseBlock(self._pooled(plan, sketcher.variances(eta), columns), is_rough=True)
            pooled.set_ridge(ridge[columns])
            sketcher.leverages = sketcher.leverages_under(pooled, columns)
        blurs = sketcher.leverages * (2 * gap / coef.size)
        groups, variances = sketcher.group_variances(eta / (1 + blurs) ** 0.5)
        grams = sketcher.grams(variances, columns, plan.n_rows, plan.in_float32)
        blocks = [DenseBlock(gram, is_rough=True) for gram in grams]
        return ByGroup(blocks, groups), float(blurs.max())
