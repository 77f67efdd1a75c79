import numpy as np
import pytest
from numpy.testing import assert_allclose

from oddsmith.engine.data.products import weighted_gram, weighted_grams


@pytest.mark.parametrize("n", [0, 5, 9_001])
@pytest.mark.parametrize(("p", "q"), [(1, 6), (20, 21), (19, 6), (32, 10)])
def test_each_matrix_is_the_weighted_sum_of_products(n, p, q):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(n, p)), rng.normal(size=(q, n))
    expected = [(X.T * row) @ X for row in weights]
    assert_allclose(weighted_grams(X, weights), expected, atol=1e-9)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("n", "p"), [(10, 3), (30_001, 7), (2_500, 100), (50, 300), (20_000, 0)])
def test_tiles_add_up_to_the_whole(n, p, order):
    rng = np.random.default_rng(0)
    X, weights = np.asarray(rng.normal(size=(n, p)), order=order), rng.random(n)
    assert_allclose(weighted_gram(X, weights), (X.T * weights) @ X, atol=1e-9)
