"""Bounds must hold wherever they are taken from, converged or not."""

import numpy as np
import pytest
from scipy.special import xlog1py

from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.selection.choosing import checked_request, problem_of
from oddsmith.selection.expansion import Expansion
from oddsmith.selection.geometry import Geometry
from oddsmith.selection.rows import cell_excess
from oddsmith.selection.scope import Scope
from oddsmith.selection.surfaces import whole_surface
from tests.selection.problems import generate


def test_the_excess_of_a_cell_is_bounded_from_above_and_closely():
    x = np.concatenate([np.linspace(-1, 3, 4001), np.geomspace(3, 1e6, 200)])
    exact = 2 * xlog1py(1 + x, x) - 2 * x - x * x
    assert (cell_excess(x) >= exact - 1e-15).all()
    assert (cell_excess(x) - exact)[abs(x) < 0.5].max() < 0.01


@pytest.mark.parametrize("kind", ["linear", "binary", "multinomial"])
def test_floors_are_never_above_the_deviance_and_are_mostly_near_it(kind):
    shortfalls = []
    for seed in range(10, 16):
        fit = generate(seed, kind).full()
        request = checked_request("aic", "exact", 1, (), None)
        problem = problem_of(fit._model, fit._rows, Scope(fit._model.schema), request)
        centre = problem.removals(problem.everything)[0]
        models = [centre, problem.everything, problem.forced, *problem.removals(centre)]
        with steady_arithmetic():
            here = Expansion(whole_surface(Geometry(problem)), centre)
            floors = here.floors([here.guess(model) for model in models])
        deviances = np.array([-2 * problem.score(model).loglik for model in models])
        assert here.lowest <= deviances[0] <= here.highest
        shortfalls += list(deviances - floors)
    assert min(shortfalls) >= 0
    assert np.quantile(shortfalls, 0.3) < 0.5
