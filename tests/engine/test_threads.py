from concurrent.futures import ThreadPoolExecutor
from operator import add

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import oddsmith as om
from oddsmith.engine.data.threads import parallel_reduce


@pytest.mark.parametrize("count", [1, 2, 7, 64, 201])
def test_results_are_combined_in_order(count):
    assert parallel_reduce(lambda i: [i], range(count), add, threads=3) == list(range(count))


def test_a_fit_is_the_same_bit_for_bit_on_any_number_of_threads():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150_000, 12))
    y = X[:, 0] + rng.logistic(size=len(X)) > 0
    one, three = om.logistic(X, y, threads=1), om.logistic(X, y, threads=3)
    assert_array_equal(one.coef, three.coef)
    assert_array_equal(one.se, three.se)


def test_concurrent_fits_agree_and_leave_blas_as_it_was(heart):
    with threadpool_limits(2), ThreadPoolExecutor(4) as pool:
        before = [library["num_threads"] for library in threadpool_info()]
        logliks = set(pool.map(lambda _: om.logistic("disease ~ .", heart).loglik, range(16)))
        assert [library["num_threads"] for library in threadpool_info()] == before
    assert len(logliks) == 1
