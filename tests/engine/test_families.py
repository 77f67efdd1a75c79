import numpy as np
import pytest
from numpy.testing import assert_allclose

from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import DesignMatrix
from oddsmith.engine.families.gaussian import Gaussian
from oddsmith.engine.families.logit import Logit

pytestmark = pytest.mark.parametrize("family", [Gaussian(), Logit(2), Logit(4)], ids=repr)


def drawn(family):
    """Predictors, and a direction in which to move them."""
    return np.random.default_rng(0).normal(size=(2, family.n_predictors, 9))


def rate(function, eta, move):
    return (function(eta + 1e-6 * move) - function(eta - 1e-6 * move)) / 2e-6


def test_derivatives_equal_finite_differences(family):
    eta, move = drawn(family)
    mean, (linked, gradient) = family.mean(eta), family.link(eta)

    def derivative(at):
        return family.mean_derivative(family.mean(at))

    assert_allclose((derivative(eta) * move).sum(axis=1), rate(family.mean, eta, move), atol=1e-8)
    assert_allclose(family.mean_curvature(mean, move), rate(derivative, eta, move), atol=1e-8)
    assert_allclose(family.inverse_link(linked), mean)
    along = np.einsum("njm,mn->jn", gradient, move)
    assert_allclose(along, rate(lambda at: family.link(at)[0], eta, move), atol=1e-8)


def test_residuals_agree_with_the_loss(family):
    eta, _ = drawn(family)
    y = np.arange(9) % (family.n_predictors + 1)
    found, mean = (
        family.loss(Block(DesignMatrix.of(eta.T, intercept=True), y), eta),
        family.mean(eta),
    )

    assert_allclose(family.residuals(y, mean), -found.slope)
    deviance = family.scaled_residuals(family.observed(y), mean)[1]
    assert_allclose(deviance @ deviance, 2 * found.total)
    assert_allclose(family.loss_at(family.loglik(found.total, 9, 0.3), 9, 0.3), found.total)
