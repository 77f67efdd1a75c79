import numpy as np
import pytest
from numpy.testing import assert_allclose

from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import DesignMatrix
from oddsmith.engine.data.sources import MemorySource
from oddsmith.engine.families.gaussian import Gaussian
from oddsmith.engine.families.logit import Logit
from oddsmith.engine.objective import Likelihood


def likelihood(family, n=60):
    rng = np.random.default_rng(0)
    y = rng.integers(family.n_classes, size=n) if isinstance(family, Logit) else rng.normal(size=n)
    matrix = DesignMatrix.of(rng.normal(size=(n, 2)), intercept=True)
    return Likelihood(MemorySource(Block(matrix, y, rng.random(n), rng.normal(size=n))), family)


@pytest.mark.parametrize("family", [Gaussian(), Logit(2), Logit(3), Logit(5)], ids=str)
def test_derivatives_equal_finite_differences(family):
    objective = likelihood(family)
    coef = np.random.default_rng(1).normal(size=3 * family.n_predictors)
    here = objective(coef, 1.0)
    for j, step in enumerate(np.eye(len(coef)) * 1e-5):
        above, below = objective(coef + step, 0.0), objective(coef - step, 0.0)
        assert_allclose((above.loss - below.loss) / 2e-5, here.gradient[j], atol=1e-6)
        assert_allclose((above.gradient - below.gradient) / 2e-5, here.hessian[j], atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_sketched_hessian_is_near_the_exact_one(n_classes):
    objective, coef = likelihood(Logit(n_classes), 40_000), np.ones(3 * (n_classes - 1))
    exact = objective(coef, 1.0).hessian
    assert_allclose(objective(coef, 0.2).hessian, exact, atol=0.05 * exact.max())


@pytest.mark.parametrize("n_classes", [2, 3])
def test_both_tails_keep_their_digits(n_classes):
    block = Block(DesignMatrix.of(np.ones((1, 1))), np.array([0]))
    objective = Likelihood(MemorySource(block), Logit(n_classes))
    rivals = n_classes - 1
    assert_allclose(objective(np.full(rivals, -100.0), 0.0).loss, rivals * np.exp(-100))
    assert_allclose(objective(np.full(rivals, 2e3), 0.0).loss, 2e3 + np.log(rivals))
