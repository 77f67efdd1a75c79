from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose

from oddsmith.design.transforms import learn_polynomial, learn_spline, quantiles

X, NEW = np.array([1.0, 2, 4, 7, 8, 11, 12, 15, 20]), np.array([0.0, 5, 25])


def summing_over(x, weights=None):
    weights = np.ones(len(x)) if weights is None else weights
    frames = [(x[rows], weights[rows]) for rows in (slice(3), slice(0), slice(3, None))]
    return lambda function, combine: reduce(combine, (function(*frame) for frame in frames))


def test_polynomials_equal_rs_also_beyond_the_data():
    wanted = [
        [-0.502518907630, -0.219852022088, 0.910815520079],
        [0.609982303526, -0.104511004705, 1.798775537985],
        [-0.874558784159, 0.432755418883, 4.148141886921],
    ]
    for origin in (0, 1e9):
        basis = learn_polynomial(summing_over(X + origin), "poly", 3)
        assert_allclose(basis(NEW + origin), wanted, rtol=1e-10)


def test_natural_splines_equal_rs_also_beyond_the_data():
    wanted = [
        [0.0575426429494, -0.1282803709464, -0.8553227633069],
        [-0.1504961430984, 0.5060131524844, 0.5062287655719],
        [0.0929535001490, -0.3125375353580, 1.3490939977350],
    ]
    assert_allclose(learn_spline(summing_over(X), "ns", 3)(NEW), wanted, rtol=1e-10)


@pytest.mark.parametrize("decimals", [0, 12])
def test_quantiles_are_those_of_the_repeated_rows(decimals):
    rng, shares = np.random.default_rng(0), np.linspace(0, 1, 14)
    x, weights = rng.lognormal(sigma=4, size=5_000).round(decimals), rng.integers(1, 4, 5_000)
    found = quantiles(summing_over(x, weights.astype(float)), shares)
    assert_allclose(found, np.quantile(np.repeat(x, weights), shares), rtol=1e-12)
