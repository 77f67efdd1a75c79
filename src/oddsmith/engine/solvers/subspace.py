"""An objective with some combinations of its parameters held fixed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from oddsmith.engine.objective import Curvature, Movement, Objective


@dataclass(frozen=True)
class Subspace:
    """An objective in coordinates u, where the parameters are `origin + axes @ u`."""

    objective: Objective
    origin: np.ndarray
    axes: Any  # an array; or a sparse one, if they only pick parameters

    @classmethod
    def of_some(cls, objective: Objective, free: np.ndarray, size: int) -> "Subspace":
        """The parameters at these positions; the others are zero."""
        from scipy.sparse import eye_array

        return cls(objective, np.zeros(size), eye_array(size, format="csc")[:, free])

    @property
    def hessian_cost(self) -> float:
        return self.objective.hessian_cost

    @property
    def sketch_share(self) -> float:
        return self.objective.sketch_share

    def parameters(self, u: np.ndarray) -> np.ndarray:
        return self.origin + self.axes @ u

    def __call__(self, u: np.ndarray, /, hessian_share: float) -> Curvature:
        full, axes = self.objective(self.parameters(u), hessian_share), self.axes
        hessian = None if full.hessian is None else axes.T @ full.hessian @ axes
        return Curvature(full.loss, full.gradient @ axes, hessian)

    def movement(self, u: np.ndarray, step: np.ndarray, /, tolerance: float = 0.0) -> Movement:
        return self.objective.movement(self.parameters(u), self.axes @ step, tolerance)

    def where(self, constraints: np.ndarray, values: np.ndarray) -> "Subspace":
        """The part with `constraints @ u == values`, about its point nearest to the origin."""
        count = len(constraints)
        turned, triangle = np.linalg.qr(constraints.T, mode="complete")
        nearest = turned[:, :count] @ solve_triangular(triangle[:count], values, trans="T")
        return Subspace(self.objective, self.parameters(nearest), self.axes @ turned[:, count:])
