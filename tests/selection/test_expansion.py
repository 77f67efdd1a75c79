"""Bounds must hold wherever they are taken from, converged or not."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import xlog1py

from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.selection.dual_bound import cell_excess
from oddsmith.selection.expansion import expand
from oddsmith.selection.region_loss import RegionLoss
from oddsmith.selection.search_space import subset_of
from oddsmith.selection.spans import ColumnSpans
from tests.selection.problems import generate, space_for


def test_the_excess_of_a_cell_is_bounded_from_above_and_closely():
    x = np.concatenate([np.linspace(-1, 3, 4001), np.geomspace(3, 1e6, 200)])
    exact = 2 * xlog1py(1 + x, x) - 2 * x - x * x
    assert (cell_excess(x) >= exact - 1e-15).all()
    assert (cell_excess(x) - exact)[abs(x) < 0.5].max() < 0.01


@pytest.mark.parametrize("kind", ["linear", "binary", "multinomial"])
def test_floors_are_never_above_the_deviance_and_are_mostly_near_it(kind):
    shortfalls, differences, widths = [], [], []
    for seed in range(10, 16):
        space = space_for(generate(seed, kind).full())
        centre = subset_of(space.neighbours(space.everything, removing=True, adding=False)[0])
        others = space.neighbours(centre, removing=True, adding=True)
        marks = np.vstack([space.marks([centre, space.forced]), others])
        deviances = np.array([-2 * space.fit(subset_of(row)).loglik for row in marks])
        with steady_arithmetic():
            loss = RegionLoss.whole(ColumnSpans(space))
            native = expand(loss, centre)
            engine = expand(replace(loss, may_copy_rows=False), centre)
            lowest, highest = native.bounds(marks, np.full(len(marks), np.inf))
            floors = [native.floors(marks), engine.floors(marks)]
        assert (lowest <= deviances).all() and (deviances <= highest).all()
        widths += list(highest - lowest)
        shortfalls += [*(deviances - floors[0]), *(deviances - floors[1])]
        differences += list(abs(floors[0] - floors[1]))
    assert np.median(widths) < 0.01
    assert min(shortfalls) >= 0
    assert np.quantile(shortfalls, 0.3) < 0.5
    assert np.median(differences) < 0.05  # the C and the NumPy statement of the bound
