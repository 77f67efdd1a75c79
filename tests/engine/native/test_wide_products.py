"""The sparse and float32 kernels, and coordinate descent, against array code."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import DesignMatrix
from oddsmith.engine.families.gaussian import Gaussian
from oddsmith.engine.families.logit import Logit
from oddsmith.engine.native.coordinate_descent import CompressedColumns, NativeDescent
from oddsmith.engine.native.wide_products import (
    NativeSparse,
    contiguous_moments,
    float32_predictors,
    float32_sums,
    scaled_rows,
)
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
    assert_allclose(native.transposed_squares(values), values @ X**2, atol=1e-12)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n", [0, 8, 37])
@pytest.mark.parametrize("n_classes", [1, 2, 3, 30])
def test_the_sparse_pass_equals_the_dense_one(n_classes, n, intercept):
    rng, family = np.random.default_rng(0), Logit(n_classes) if n_classes > 1 else Gaussian()
    X = rng.normal(size=(n, 40)) * (rng.random((n, 40)) < rng.random((n, 1)))
    y = rng.integers(n_classes, size=n) if n_classes > 1 else rng.normal(size=n)
    coef = rng.normal(size=(family.n_predictors, 40 + intercept))
    native = NativeSparse(sparse.csr_array(X), intercept)
    for rows in ((None, None), (rng.random(n), rng.normal(size=n))):
        block = Block(DesignMatrix.of(X, intercept=intercept), y, *rows)
        expected = row_sums(block, family, coef, 1)
        loss, gradient = native.loss_and_gradient(family.kernel, coef, y, *rows)
        assert loss == pytest.approx(expected.loss, rel=1e-12)
        assert_allclose(gradient, expected.gradient, atol=1e-11)


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_contiguous_rows_are_summed_and_copied(dtype):
    rng = np.random.default_rng(0)
    X, shift, weights = rng.uniform(0, 255, (21, 19)).astype(dtype), rng.random(19), rng.random(21)
    moved = X - shift
    assert_allclose(contiguous_moments(X, shift, weights), [weights @ moved, weights @ moved**2])
    rows = np.array([20, 3, 3, 0])
    for at in (np.arange(19), np.array([0, 4, 18])):
        expected = weights[:4, None] * np.c_[np.ones(4), moved[rows][:, at] * weights[at]]
        found = scaled_rows(X, rows, weights[:4], at, shift[at], weights[at])
        assert_allclose(found, expected, rtol=1e-6)
    with pytest.raises(ValueError, match="outside"):
        scaled_rows(X, rows + 1, weights[:4], at, shift[at], weights[at])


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
        coefs = np.array([coef, -coef / 2])
        expected = row_sums(Block(matrix, y, *rows), Logit(n_classes), coefs, 1)
        loss, gradient = float32_sums(X, shift, coefs, y, *rows)
        assert loss == pytest.approx(expected.loss, rel=1e-6)
        assert_allclose(gradient, expected.gradient, atol=1e-3)


@pytest.mark.parametrize("intercept", [True, False])
def test_sweeps_report_their_gain_and_end_at_the_minimum(intercept):
    rng = np.random.default_rng(0)
    X = rng.normal(1, size=(50, 9)).astype("f4") * (rng.random((50, 9)) < 0.4)
    scale = 2.0 ** np.arange(-4, 5)
    columns, variances, coupling = np.arange(1, 8), rng.random(50), rng.normal(size=50)
    gradient, ridge, lasso, start = table = rng.random((4, 8)) * np.array([[1], [1], [4], [1]])
    table[1:, 0], gradient[0] = 0, gradient[0] * intercept
    design = np.c_[np.ones(50) * intercept, X[:, columns]]
    compressed = CompressedColumns(NativeSparse(sparse.csr_array(X / scale), intercept), scale)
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
