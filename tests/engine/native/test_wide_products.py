"""The sparse and float32 kernels, and coordinate descent, against array code."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import DesignMatrix
from oddsmith.engine.families.logit import Logit
from oddsmith.engine.native.coordinate_descent import CompressedColumns, NativeDescent
from oddsmith.engine.native.wide_products import NativeSparse, float32_predictors, float32_sums
from oddsmith.engine.row_sums import row_sums


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("n", "d"), [(0, 3), (5, 0), (37, 23)])
@pytest.mark.parametrize("m", [0, 1, 2, 7, 19, 25, 53])
def test_sparse_products_equal_dense_ones(m, n, d, intercept):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.3)
    native, X = NativeSparse(sparse.csr_array(X), intercept), np.c_[np.ones((n, int(intercept))), X]
    coef, values = rng.normal(size=(m, d + intercept)), rng.normal(size=(m, n))
    assert_allclose(native.times(coef), coef @ X.T, atol=1e-12)
    assert_allclose(native.transposed_times(values), values @ X, atol=1e-12)


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
@pytest.mark.parametrize(("n", "d"), [(1, 1), (33, 7), (70, 67)])
@pytest.mark.parametrize("n_classes", [2, 4, 9])
def test_the_float32_pass_agrees_to_single_precision(n_classes, n, d, dtype):
    rng = np.random.default_rng(0)
    X, shift = rng.uniform(0, 255, (n, d)).astype(dtype), rng.integers(100, 150, d) / 1.0
    coef, y = rng.normal(size=(n_classes - 1, 1 + d)) / 300, rng.integers(n_classes, size=n)
    matrix = DesignMatrix.of(X - shift, intercept=True)
    assert_allclose(float32_predictors(X, shift, coef), matrix.times(coef), atol=1e-5)
    for rows in ((None, None), (rng.random(n), rng.normal(size=n))):
        expected = row_sums(Block(matrix, y, *rows), Logit(n_classes), coef, 1)
        loss, gradient = float32_sums(X, shift, coef, y, *rows)
        assert loss == pytest.approx(expected.loss, rel=1e-6)
        assert_allclose(gradient, expected.gradient, atol=1e-3)


@pytest.mark.parametrize("intercept", [True, False])
def test_sweeps_report_their_gain_and_end_at_the_minimum(intercept):
    rng = np.random.default_rng(0)
    X = rng.normal(1, size=(50, 9)) * (rng.random((50, 9)) < 0.4)
    columns, variances, coupling = np.arange(1, 8), rng.random(50), rng.normal(size=50)
    gradient, ridge, lasso, start = table = rng.random((4, 8)) * np.array([[1], [1], [4], [1]])
    table[1:, 0], gradient[0] = 0, gradient[0] * intercept
    design = np.c_[np.ones(50) * intercept, X[:, columns]]
    compressed = CompressedColumns(sparse.csc_array(X))
    descent = NativeDescent(
        compressed, columns, variances, table, intercept=intercept, is_coupled=True
    )
    descent.coupling[:] = coupling

    def objective(coef):
        r = design @ (coef - start)
        model = gradient @ (coef - start) + variances @ r**2 / 2 + coupling @ r
        return model + ridge @ coef**2 / 2 + lasso @ abs(coef)

    gain = sum(descent.sweep(rng) for _ in range(200))
    best = descent.coef
    assert gain == pytest.approx(objective(start) - objective(best))
    assert_allclose(descent.change, design @ (best - start), atol=1e-12)
    assert 0 < np.count_nonzero(best[1:]) < 7
    for nudge in 1e-5 * np.vstack([np.eye(8), -np.eye(8)]):
        assert objective(best + nudge) >= objective(best)
