import numpy as np
import pytest
from numpy.testing import assert_allclose

from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import DesignMatrix
from oddsmith.engine.data.sources import MemorySource
from oddsmith.engine.families.logit import Logit
from oddsmith.engine.solvers.penalised.mean_loss import loss_and_gradient
from oddsmith.engine.solvers.penalised.problem import pose


@pytest.fixture(params=[2, 5])
def posed(request, simulate):
    X, y = simulate(203, 7, request.param)
    rng = np.random.default_rng(2)
    block = Block(DesignMatrix.of(X, intercept=True), y, rng.random(203), rng.normal(size=203))
    family = Logit(request.param)
    problem = pose(MemorySource(block), family, intercept=True, unit=None, is_smooth=True)
    return problem, *(0.3 * rng.normal(size=(2, *problem.shape)))


def test_derivatives_equal_finite_differences(posed):
    problem, coef, direction = posed
    above, below = (loss_and_gradient(problem, coef + h * direction) for h in (1e-5, -1e-5))
    gradient = loss_and_gradient(problem, coef)[1]
    assert_allclose(np.sum(gradient * direction), (above[0] - below[0]) / 2e-5, atol=1e-9)
