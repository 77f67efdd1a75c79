"""The one entry to unpenalised fitting."""

import numpy as np

from oddsmith.engine.data.sources import Source
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.engine.families.family import Family
from oddsmith.engine.objective import PROBE_ROWS, Likelihood
from oddsmith.engine.solution import Solution
from oddsmith.engine.solvers.least_squares import solve_least_squares
from oddsmith.engine.solvers.maximum_likelihood import maximise_likelihood


def solve(
    source: Source, family: Family, *, intercept: bool, start: np.ndarray | None = None
) -> Solution:
    """Fit any columns: aliased, badly conditioned or separating.

    Args:
        intercept: Whether column 0 is all ones.
        start: Coefficients of shape (m, p) near the answer, if some are known.
    """
    with steady_arithmetic():
        probe = source.sample(PROBE_ROWS)
        if probe.matrix.n_columns == 0:
            coef = np.zeros((family.n_predictors, 0))
            loss = Likelihood(source, family, probe)(coef, 0.0).loss
            return Solution(coef, loss, np.zeros((0, 0)), np.zeros(0, int), np.zeros((0, 0)))
        if family.is_quadratic:
            return solve_least_squares(source, family, probe, intercept=intercept)
        return maximise_likelihood(source, family, probe, intercept=intercept, start=start)
