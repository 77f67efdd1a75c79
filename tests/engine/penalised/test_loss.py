import numpy as np
import pytest
from numpy.testing import assert_allclose

from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import DesignMatrix
from oddsmith.engine.data.sources import MemorySource
from oddsmith.engine.families.logit import Logit
from oddsmith.engine.solvers.penalised.loss import hessian_times, loss_and_gradient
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
    above, below = (loss_and_gradient(problem, coef + h * direction, False) for h in (1e-5, -1e-5))
    gradient = loss_and_gradient(problem, coef, False)[1]
    assert_allclose(np.sum(gradient * direction), (above[0] - below[0]) / 2e-5, atol=1e-9)
    product = hessian_times(problem, coef, direction[None], False)[0]
    assert_allclose(product, (above[1] - below[1]) / 2e-5, atol=1e-9)


def test_the_compiled_pass_agrees_to_single_precision(posed):
    problem, coef, direction = posed

    def sums(compiled):
        product = hessian_times(problem, coef, direction[None], compiled)
        return *loss_and_gradient(problem, coef, compiled), product

    for found, expected in zip(sums(True), sums(False), strict=True):
        assert_allclose(found, expected, atol=2e-6)
