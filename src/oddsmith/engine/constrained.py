"""The least loss of a logistic model when some combinations of its coefficients are held fixed."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from oddsmith.engine.firth import FirthObjective, descend
from oddsmith.engine.newton import minimise
from oddsmith.engine.objective import Curvature, Movement, Objective
from oddsmith.engine.progress import quietly
from oddsmith.errors import ConvergenceError

_STALL = 1e-10  # under separation the least loss is only approached; this close will do
_UNFINISHED = 1e-5  # a further step that promises this much shows that the search failed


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
                return descend(self, self._likeliest(start, self.objective)).loss
            found = minimise(self, start, stall=_STALL)
        if not found.converged:
            gradient = self(found.coef, 0.0).gradient
            if not gradient @ found.factor.solve(gradient) < _UNFINISHED:
                raise ConvergenceError(
                    "A fit with one coefficient held fixed did not converge: the classes are "
                    "nearly separated. Use Wald intervals, fewer terms or firth=True."
                )
        return found.loss

    def _likeliest(self, start: np.ndarray, firth: FirthObjective) -> np.ndarray:
        """Far from the estimate the information may vanish, so plain steps go first."""
        plain = Subspace(firth.likelihood, self.origin, self.axes)
        rough = minimise(plain, start, stall=1.0, tolerance=1e-2).coef
        return min(start, rough, key=lambda u: self(u, 1.0).loss)
