import numpy as np
import pytest
from numpy.testing import assert_allclose

from oddsmith.engine.data.matrix import Coded, DesignMatrix

N = 1_203
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N, 3))
G, H, V = RNG.integers(4, size=N), RNG.integers(3, size=N), RNG.normal(size=N)


def cases():
    ones, g, h = np.ones((N, 1)), np.eye(4)[G], np.eye(3)[H]
    coded = (Coded(G, np.array([-1, 2, 3, 4])), Coded(H, np.array([6, -1, 7]), V))
    mixed = np.hstack([ones, X[:, :1], g[:, 1:], X[:, 1:2], h[:, [0, 2]] * V[:, None], X[:, 2:]])
    strided = np.asfortranarray(np.vstack([X, X]))[:N]
    return {
        "plain": (DesignMatrix.of(X), X),
        "strided": (DesignMatrix.of(strided, intercept=True), np.hstack([ones, X])),
        "float32": (DesignMatrix.of(X.astype("f4")), X.astype("f4").astype(float)),
        "coded": (DesignMatrix(X, np.array([1, 5, 8]), 9, True, coded), mixed),
    }


def variations(matrix, dense):
    p = dense.shape[1]
    yield matrix, dense
    yield matrix.rows(slice(5, 90)), dense[5:90]
    yield matrix.rows(slice(0)), dense[:0]
    yield matrix.stacked([matrix.rows(np.array([3, 1]))]), np.vstack([dense, dense[[3, 1]]])
    for kept in (np.arange(0, p, 2), np.arange(1, p)):
        yield matrix.columns(kept), dense[:, kept]
    for shifted in (matrix.dense_columns, np.arange(1, p)):
        shift = np.isin(np.arange(p), shifted) * 2.5
        yield matrix.shifted(shift).columns(np.arange(p - 1)), (dense - shift)[:, :-1]


@pytest.mark.parametrize("name", cases())
def test_every_operation_equals_that_of_the_dense_matrix(name):
    rng = np.random.default_rng(1)
    for matrix, dense in variations(*cases()[name]):
        n, p = dense.shape
        coef, weights = rng.normal(size=(2, p)), rng.random((7, n))
        assert_allclose(matrix.dense(), dense)
        assert_allclose(matrix.times(coef), coef @ dense.T, atol=1e-12)
        assert_allclose(matrix.transposed_times(weights), weights @ dense, atol=1e-10)
        for values in (weights, weights[:1]):
            assert_allclose(matrix.moments(values), [values @ dense, values @ dense**2], atol=1e-9)
        assert_allclose(matrix.gram(None), dense.T @ dense, atol=1e-10)
        grams = np.einsum("qn,ni,nj->qij", weights, dense, dense)
        assert_allclose(matrix.gram(weights[0]), grams[0], atol=1e-10)
        assert_allclose(matrix.grams(weights), grams, atol=1e-10)
