"""Keep a model's ranking of the rows, and correct its level and its spread.

With linear predictors eta, less any offset, the corrected ones are `a + s eta`. Each predictor has
an intercept a of its own, any thresholds are estimated again, and all share the slope s.
"""

from dataclasses import dataclass

import numpy as np

from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import DesignMatrix
from oddsmith.engine.data.sources import MemorySource
from oddsmith.engine.families.family import Family
from oddsmith.engine.objective import Likelihood
from oddsmith.engine.solvers.newton import minimise, take_full_steps
from oddsmith.engine.solvers.subspace import Subspace
from oddsmith.validation.scored_rows import Predicted

STALL = 1e-6  # a step that promises less, and still moves the predictors, shows separation


@dataclass(frozen=True)
class Correction:
    intercepts: np.ndarray  # (m,)
    slope: float
    thresholds: np.ndarray
    loss: float


def best_correction(rows: Predicted, slope: float | None = None) -> Correction | None:
    """By maximum likelihood, with this slope if one is given. None if there is no maximum."""
    family, m = rows.family, rows.family.n_predictors
    highest, lowest = rows.eta.max(), rows.eta.min()
    if slope is None and not highest - lowest > 1e-12 * max(highest, -lowest):
        return None
    # A number may have any origin; from its mean, the solver's tolerances suit it.
    centre = rows.eta.mean() if family.is_quadratic else 0.0
    start = np.zeros((m, 1 + m + family.n_thresholds))
    start[:, 0], start[:, m + 1 :] = centre, rows.thresholds
    np.fill_diagonal(start[:, 1:], 1.0 if slope is None else slope)
    matrix = DesignMatrix.of(rows.eta.T - centre, intercept=True)
    block = Block(matrix, rows.y, rows.weights, rows.offset)
    likelihood = Likelihood(MemorySource(block), family)
    if m == 1 and slope is None:
        # From an overconfident slope, full steps overshoot; from too low a one, they do not.
        coef, found = take_full_steps(likelihood, start.ravel() / 2, STALL)
        found = found or minimise(likelihood, coef, stall=_stall(family))
        coef = found.coef
    else:
        is_slope = np.zeros(start.shape, bool)
        is_slope[:, 1 : m + 1] = True
        shared = [(start * is_slope).ravel()] if slope is None else []
        axes = np.column_stack([np.eye(start.size)[:, ~is_slope.ravel()], *shared])
        space = Subspace(likelihood, start.ravel(), axes)
        found = minimise(space, np.zeros(axes.shape[1]), stall=_stall(family))
        coef = space.parameters(found.coef)
    if not found.converged:
        return None
    coef = coef.reshape(m, -1)
    intercepts = coef[:, 0] - coef[0, 1] * centre
    return Correction(intercepts, float(coef[0, 1]), coef[0, m + 1 :], max(found.loss, 0.0))


def _stall(family: Family) -> float:
    return 0.0 if family.is_quadratic else STALL
