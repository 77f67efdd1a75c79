from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import gammaln, logsumexp, softmax

from oddsmith.engine.data import matrix
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import DesignMatrix
from oddsmith.engine.data.sources import MemorySource
from oddsmith.engine.families.conditional import ConditionalLogit
from oddsmith.engine.objective import Likelihood
from oddsmith.engine.solvers.solve import solve


def matched(sizes, cases, seed=0):
    rng = np.random.default_rng(seed)
    sets = np.repeat(np.arange(len(sizes)), sizes)
    y = np.concatenate([rng.permutation(n) < k for n, k in zip(sizes, cases, strict=True)])
    X = rng.normal(size=(len(y), 3)) + 0.4 * y[:, None]
    weights = (rng.random(len(sizes)) + 0.5)[sets]
    return Block(DesignMatrix.of(X), y.astype(int), weights, rng.normal(size=len(y)), sets=sets)


def likelihood(block):
    return Likelihood(MemorySource(block), ConditionalLogit())


def test_the_sums_equal_those_over_every_choice_of_cases():
    block = matched([2, 2, 3, 4, 5, 5, 7, 8, 9, 9], [1, 1, 2, 1, 2, 4, 3, 4, 1, 6])
    coef, loss, gradient, hessian = np.array([0.5, -1.0, 2.0]), 0, 0, 0
    for code in range(10):
        own = block.rows(np.flatnonzero(block.sets == code))
        choices = np.array(
            [np.isin(range(own.n_rows), c) for c in combinations(range(own.n_rows), own.y.sum())]
        )
        eta, X, weight = own.predictor(coef[None])[0], own.matrix.numeric, own.weights[0]
        chances, totals = softmax(choices @ eta), choices @ X
        loss += weight * (logsumexp(choices @ eta) - own.y @ eta)
        gradient += weight * (chances @ totals - own.y @ X)
        hessian += weight * np.cov(totals.T, aweights=chances, bias=True)
    here = likelihood(block)(coef, 1.0)
    assert_allclose(here.loss, loss)
    assert_allclose(here.gradient, gradient)
    assert_allclose(here.hessian, hessian)


@pytest.mark.parametrize(("size", "cases"), [(400, 200), (500, 1), (1_500, 3), (1_500, 1_490)])
def test_large_sets_neither_overflow_nor_underflow(size, cases):
    block = matched([size], [cases])
    block = Block(block.matrix, block.y, offset=np.full(size, 900.0), sets=block.sets)
    here = likelihood(block)(np.zeros(3), 1.0)
    assert_allclose(here.loss, gammaln(size + 1) - gammaln(cases + 1) - gammaln(size - cases + 1))
    assert_allclose(
        here.hessian, np.cov(block.matrix.numeric.T) * cases * (1 - cases / size), atol=1e-7
    )
    assert np.isfinite(likelihood(block)(np.full(3, 30.0), 1.0).hessian).all()


def test_blocks_and_samples_keep_sets_whole(monkeypatch):
    block = matched([3, 4, 5] * 400, [1, 2, 2] * 400)
    whole = solve(MemorySource(block), ConditionalLogit(), intercept=False)
    monkeypatch.setattr(matrix, "_BLOCK_NUMBERS", 1_000)
    source = MemorySource(block)
    assert source.map_reduce(lambda part: 1) > 10
    assert_allclose(solve(source, ConditionalLogit(), intercept=False).coef, whole.coef)
    codes, sizes = np.unique(source.sample(500).sets, return_counts=True)
    assert_array_equal(sizes, 3 + codes % 3)


def test_an_exposure_of_cases_alone_is_infinite_and_leaves_the_other_rows():
    block = matched([4, 5] * 30, [1, 2] * 30)
    is_exposed = (block.y == 1) & (np.arange(block.n_rows) % 7 == 0)
    wider = block.with_matrix(DesignMatrix.of(np.column_stack([block.matrix.numeric, is_exposed])))
    found = solve(MemorySource(wider), ConditionalLogit(), intercept=False)
    rest = solve(
        MemorySource(block.rows(np.flatnonzero(~is_exposed))), ConditionalLogit(), intercept=False
    )
    assert_array_equal(found.separation.limits, [[0, 0, 0, np.inf]])
    assert_allclose(found.loss, rest.loss)
    assert_allclose(found.coef[:, :3], rest.coef)
