"""The least loss of a logistic model when some combinations of its coefficients are held fixed."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from oddsmith.engine.objective import Curvature, Movement, Objective
from oddsmith.engine.progress import quietly
from oddsmith.engine.solvers.firth import FirthObjective, descend
from oddsmith.engine.solvers.newton import minimise
from oddsmith.errors import ConvergenceError

_STALL = 1e-10  # under separation the least loss is only approached; this close will do
_ROUGH = 1e-6  # on the predictors; the loss is then right to about its square
_UNFINISHED = 1e-5  # a further step that promises this much shows that the search failed
_FAILURE = (
    "A fit with some coefficients held fixed did not converge: the classes are nearly separated. "
    "Use Wald intervals and tests, or fewer terms."
)


@dataclass(frozen=True)
class Subspace:
    """An objective in coordinates u, where the coefficients are `origin + axes @ u`."""

    objective: Objective
    origin: np.ndarray
    axes: np.ndarray

    @property
    def hessian_cost(self) -> float:
        return self.objective.hessian_cost

    @property
    def sketch_share(self) -> float:
        return self.objective.sketch_share

    def __call__(self, u: np.ndarray, /, hessian_share: float) -> Curvature:
        full, axes = self.objective(self.origin + self.axes @ u, hessian_share), self.axes
        hessian = None if full.hessian is None else axes.T @ full.hessian @ axes
        return Curvature(full.loss, full.gradient @ axes, hessian)

    def movement(self, u: np.ndarray, step: np.ndarray, /, *, exact: bool) -> Movement:
        return self.objective.movement(self.origin + self.axes @ u, self.axes @ step, exact=exact)

    def where(self, constraints: np.ndarray, values: np.ndarray) -> "Subspace":
        """The part with `constraints @ u == values`, about its point nearest to the origin."""
        count = len(constraints)
        turned, triangle = np.linalg.qr(constraints.T, mode="complete")
        nearest = turned[:, :count] @ solve_triangular(triangle[:count], values, trans="T")
        origin = self.origin + self.axes @ nearest
        return Subspace(self.objective, origin, self.axes @ turned[:, count:])

    def least_loss(self) -> float:
        """The minimum; or, under separation, the limit."""
        start = np.zeros(self.axes.shape[1])
        if len(start) == 0:
            return self(start, 0.0).loss
        with quietly():
            if isinstance(self.objective, FirthObjective):
                return self._least_of_firth(self.objective)
            found = minimise(self, start, stall=_STALL)
        if not found.converged:
            gradient = self(found.coef, 0.0).gradient
            if not gradient @ found.factor.solve(gradient) < _UNFINISHED:
                raise ConvergenceError(_FAILURE)
        return found.loss

    def _least_of_firth(self, firth: FirthObjective) -> float:
        """Far from the estimate Firth's objective may have several minima, so starts vary."""
        nearest, smallest = (
            np.zeros(self.axes.shape[1]),
            np.linalg.lstsq(self.axes, -self.origin)[0],
        )
        plain = Subspace(firth.likelihood, self.origin, self.axes)
        likeliest = minimise(plain, nearest, stall=1.0, tolerance=1e-2).coef
        losses = []
        for start in (likeliest, nearest, smallest) if not plain.hessian_cost else (likeliest,):
            with suppress(ConvergenceError):  # the information may vanish at a start
                losses.append(descend(self, start, _ROUGH).loss)
        if not losses:
            raise ConvergenceError(_FAILURE)
        return min(losses)
