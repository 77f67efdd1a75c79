import numpy as np
import pytest
from numpy.testing import assert_allclose

from oddsmith.engine.grams import weighted_grams


@pytest.mark.parametrize("n", [0, 5, 9_001])
@pytest.mark.parametrize(("p", "q"), [(1, 6), (20, 21), (19, 6), (32, 10)])
def test_each_matrix_is_the_weighted_sum_of_products(n, p, q):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(n, p)), rng.normal(size=(q, n))
    expected = [(X.T * row) @ X for row in weights]
    assert_allclose(weighted_grams(X, weights), expected, atol=1e-9)
