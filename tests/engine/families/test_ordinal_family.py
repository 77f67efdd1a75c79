import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import DesignMatrix
from oddsmith.engine.data.sources import MemorySource
from oddsmith.engine.families.logit import Logit
from oddsmith.engine.families.ordinal import ProportionalOdds
from oddsmith.engine.objective import Likelihood
from oddsmith.engine.solvers.solve import solve


def rows(n_classes, n=200, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    y = np.digitize(X @ [1, -0.5] + rng.logistic(size=n), np.linspace(-1.5, 1.5, n_classes - 1))
    return Block(DesignMatrix.of(X, intercept=True), y, rng.random(n) + 0.5, rng.normal(size=n) / 3)


def fitted(X, y):
    block = Block(
        DesignMatrix.of(np.array(X, float).reshape(len(y), -1), intercept=True), np.array(y)
    )
    return solve(MemorySource(block), ProportionalOdds(max(y) + 1), intercept=True)


def differences(function, at):
    steps = np.eye(len(at)) * 1e-5
    return np.array([(function(at + step) - function(at - step)) / 2e-5 for step in steps])


@pytest.mark.parametrize("n_classes", [2, 3, 6])
def test_the_loss_and_its_derivatives_follow_from_the_cumulative_probabilities(n_classes):
    block = rows(n_classes)
    likelihood = Likelihood(MemorySource(block), ProportionalOdds(n_classes))
    at = np.array([0.3, 0.8, -0.2, *np.arange(1, n_classes - 1) * 0.7])
    at_most = expit(np.array([-np.inf, 0, *at[3:], np.inf])[:, None] - block.predictor(at[None]))
    own = np.diff(at_most, axis=0)[block.y, np.arange(block.n_rows)]
    here = likelihood(at, 1.0)
    assert_allclose(here.loss, -block.weights @ np.log(own))
    assert_allclose(here.gradient, differences(lambda u: likelihood(u, 0.0).loss, at), atol=1e-6)
    assert_allclose(here.hessian, differences(lambda u: likelihood(u, 0.0).gradient, at), atol=1e-6)


def test_the_derivatives_of_the_mean_equal_finite_differences():
    eta, at = np.array([[-1.0, 0.2, 3.0]]), np.array([0.0, 0.6, 2.0])

    def mean(u):
        return ProportionalOdds(4).at(u[1:]).mean(eta + u[0])

    family = ProportionalOdds(4).at(at[1:])
    assert_allclose(mean(at).sum(axis=0), 1)
    assert_allclose(
        family.mean_derivative(mean(at)), differences(mean, at).swapaxes(0, 1), atol=1e-9
    )
    bends = differences(lambda u: family.mean_derivative(mean(u)), at)[0]
    assert_allclose(family.mean_curvature(mean(at), np.ones((1, 3))), bends, atol=1e-9)
    links = differences(lambda u: family.at(u[1:]).link(eta + u[0])[0], at)
    assert_allclose(family.link(eta)[1], links.transpose(2, 1, 0), atol=1e-8)


def test_two_classes_give_the_logit():
    source = MemorySource(rows(2))
    ordinal, logit = (solve(source, kind(2), intercept=True) for kind in (ProportionalOdds, Logit))
    assert_allclose(ordinal.coef, logit.coef)
    assert_allclose(ordinal.root, logit.root)


def test_a_far_centre_and_an_aliased_column_change_nothing():
    block = rows(4)
    X = block.matrix.numeric
    plain = fitted(X, block.y)
    awkward = fitted(np.column_stack([X + 1e6, X.sum(axis=1)]), block.y)
    assert list(awkward.aliased) == [3]
    assert_allclose(awkward.coef[0, 1:3], plain.coef[0, 1:], rtol=1e-8)
    assert_allclose(awkward.thresholds, plain.thresholds, rtol=1e-8)


def test_a_level_with_the_top_class_alone_is_infinite_and_leaves_the_rest():
    block = rows(4)
    X, is_marked = block.matrix.numeric, (block.y == 3) & (np.arange(200) % 5 == 0)
    found, rest = (
        fitted(np.column_stack([X, is_marked]), block.y),
        fitted(X[~is_marked], block.y[~is_marked]),
    )
    assert_array_equal(found.separation.limits, [[0, 0, 0, np.inf, 0, 0]])
    assert_allclose(found.loss, rest.loss)
    assert_allclose(found.thresholds, rest.thresholds)
    assert_allclose(found.coef[:, :3], rest.coef)


def test_complete_separation_carries_the_thresholds_off_too():
    found = fitted(range(9), [0, 0, 0, 1, 1, 1, 2, 2, 2])
    assert found.loss == 0
    assert_array_equal(found.separation.limits, [[-np.inf, np.inf, np.inf]])


def test_a_level_with_a_middle_class_alone_is_finite():
    assert fitted([0, 0, 0, 0, 0, 0, 1, 1], [0, 0, 1, 2, 2, 2, 1, 1]).separation is None
