"""The C kernels against array code. `ODDSMITH_INSTRUCTIONS` chooses which build is tested."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, log_expit

from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import Coded, DesignMatrix
from oddsmith.engine.data.sources import MemorySource
from oddsmith.engine.families.gaussian import Gaussian
from oddsmith.engine.families.logit import Logit
from oddsmith.engine.objective import Likelihood
from oddsmith.engine.row_sums import row_sums
from oddsmith.engine.solvers.newton import minimise, take_full_steps

FAMILIES = [Gaussian(), Logit(2), Logit(3), Logit(6)]
STORAGE = {
    "by row": lambda X: X,
    "by column": np.asfortranarray,
    "float32": lambda X: X.astype("f4"),
    "float32 by column": lambda X: np.asfortranarray(X, "f4"),
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1],
    "integers": lambda X: (4 * X).astype("i2"),
    "other byte order": lambda X: X.astype(X.dtype.newbyteorder()),
    "unaligned": lambda X: np.frombuffer(b"." + X.tobytes(), offset=1).reshape(X.shape),
}


def random_matrix(rng, storage, n, d):
    """Numeric and coded columns in any order, some of them left out, and perhaps shifted."""
    intercept, sizes = bool(rng.integers(2)), rng.integers(1, 7, rng.integers(4))
    p = intercept + d + sizes.sum()
    numeric_at, *coded_at = np.split(
        rng.permutation(p - intercept) + intercept, np.cumsum([d, *sizes])
    )
    coded = tuple(
        Coded(rng.integers(len(at) + 1, size=n), np.append(-1, at), maybe(rng, rng.normal(size=n)))
        for at in coded_at[:-1]
    )
    numeric = STORAGE[storage](rng.normal(size=(n, d)))
    matrix = DesignMatrix(numeric, np.sort(numeric_at), p, intercept, coded)
    if rng.integers(2):
        matrix = matrix.shifted(np.isin(np.arange(p), numeric_at) * rng.normal(size=p))
    return matrix.columns(np.flatnonzero(rng.random(p) < 0.9)) if rng.integers(2) else matrix


def maybe(rng, values):
    return values if rng.integers(2) else None


def random_block(rng, matrix, family):
    n = matrix.n_rows
    y = rng.normal(size=n) if family.is_quadratic else rng.integers(family.n_classes, size=n)
    return Block(matrix, y, maybe(rng, rng.random(n)), maybe(rng, rng.normal(size=n)))


def shapes(rng):
    """Rows and columns on each side of the widths of vectors and tiles."""
    return [(n, d) for n in (0, 1, 7, 33, 128, 531) for d in rng.choice(20, 2)] + [(70, 403)]


@pytest.mark.parametrize("storage", STORAGE)
def test_products_equal_those_of_array_code_and_of_the_dense_matrix(storage):
    rng = np.random.default_rng(0)
    for n, d in shapes(rng):
        matrix, count = random_matrix(rng, storage, n, d), rng.integers(1, 8)
        coef, weights = rng.normal(size=(count, matrix.n_columns)), rng.normal(size=(count, n))
        X = matrix.dense()
        for products in (matrix.native, matrix.array_products):
            assert_allclose(products.times(coef), coef @ X.T, atol=1e-11)
            assert_allclose(products.transposed_times(weights), weights @ X, atol=1e-11)
            assert_allclose(products.grams(weights), (X.T * weights[:, None]) @ X, atol=1e-10)
            assert_allclose(products.grams(None)[0], X.T @ X, atol=1e-10)


@pytest.mark.parametrize("family", FAMILIES, ids=str)
@pytest.mark.parametrize("storage", ["by row", "float32 by column"])
def test_row_sums_equal_the_familys_own_statement(family, storage):
    rng = np.random.default_rng(1)
    for n, d in shapes(rng):
        block = random_block(rng, random_matrix(rng, storage, n, d), family)
        X = block.matrix.dense()
        sets = rng.normal(size=(3, family.n_predictors, X.shape[1])) / np.sqrt(d + 1)
        together = row_sums(block, family, sets, 2)
        for at, coef in enumerate(sets):
            rows = family.loss(block, coef @ X.T + (0 if block.offset is None else block.offset))
            expected = rows.total, rows.slope @ X, (X.T * rows.curvature()[:, None]) @ X
            for order in range(3):
                alone = row_sums(block, family, coef, order)
                for name, value in zip(
                    ("loss", "gradient", "grams")[: order + 1], expected, strict=False
                ):
                    assert_allclose(getattr(alone, name), value, rtol=1e-12, atol=1e-11)
                    assert_allclose(getattr(together, name)[at], value, rtol=1e-12, atol=1e-11)
        assert (together.extents >= np.abs(X).max(axis=0, initial=0)).all()
        dense = block.matrix.dense_columns
        assert_array_equal(together.extents[dense], np.abs(X[:, dense]).max(axis=0, initial=0))


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_the_array_pass_equals_the_kernel(family):
    rng = np.random.default_rng(2)
    block = random_block(rng, random_matrix(rng, "by row", 200, 5), family)
    unmarked = replace(block, allowed=np.ones((family.n_predictors + 1, 200), bool))
    sets = rng.normal(size=(2, family.n_predictors, block.matrix.n_columns))
    for coef, share in ((sets, 1.0), (sets[0], 1.0), (sets[0], 0.5)):
        native, arrays = (row_sums(rows, family, coef, 2, share) for rows in (block, unmarked))
        for name in ("loss", "gradient", "grams"):
            assert_allclose(getattr(native, name), getattr(arrays, name), rtol=1e-11, atol=1e-11)


def test_exp_and_log_are_right_to_the_last_digits_in_both_tails():
    eta = np.concatenate([np.linspace(-700, 700, 2_001), np.linspace(-3, 3, 2_001), [1e300]])
    one_row = Block(DesignMatrix.of(np.ones((1, 1))), np.array([0]))
    sums = row_sums(one_row, Logit(2), eta[:, None, None], 2)
    assert_allclose(sums.loss, -log_expit(-eta), rtol=1e-15)
    assert_allclose(sums.gradient.ravel(), expit(eta), rtol=1e-15)
    assert_allclose(sums.grams.ravel(), expit(eta) * expit(-eta), rtol=2e-15)


@pytest.mark.parametrize("family", FAMILIES, ids=str)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_shows_in_the_sums(family, value):
    X = np.ones((40, 3))
    X[17, 1] = value
    block = random_block(np.random.default_rng(0), DesignMatrix.of(X), family)
    sums = row_sums(block, family, np.zeros((family.n_predictors, 3)), 2)
    assert not np.isfinite(sums.gradient[:, 1]).any()
    assert not np.isfinite(sums.grams[:, 1, 1]).any()


def test_the_largest_change_is_that_of_the_predictors():
    rng = np.random.default_rng(3)
    for n, d in shapes(rng):
        matrix, offset = random_matrix(rng, "by row", n, d), rng.normal(size=n)
        both = rng.normal(size=(6, matrix.n_columns))
        reach, change = np.split(both @ matrix.dense().T, 2)
        figures = change, change / (1 + abs(reach + offset)), reach
        expected = [np.abs(figure).max(initial=0) for figure in figures]
        assert_allclose(matrix.native.largest_change(both, offset), expected, rtol=1e-11)


def test_a_code_out_of_range_fills_nothing():
    part = Coded(np.array([0, -1, 1, 2, 10**12]), np.array([0, 1]))
    matrix = DesignMatrix(np.empty((5, 0)), np.empty(0, int), 2, coded=(part,))
    assert_array_equal(matrix.times(np.array([[3.0, 4.0]])), [[3, 0, 4, 0, 0]])
    assert_array_equal(matrix.gram(None), np.eye(2))


def test_shapes_that_do_not_agree_never_reach_the_kernel():
    matrix = DesignMatrix.of(np.ones((5, 2)))
    for call in (
        lambda: matrix.times(np.ones((1, 3))),
        lambda: matrix.gram(np.ones(4)),
        lambda: row_sums(Block(matrix, np.zeros(6, int)), Logit(2), np.ones((1, 2)), 1),
        lambda: replace(matrix, n_columns=1).gram(None),
        lambda: replace(matrix, picked=np.array([0, 2])).gram(None),
        lambda: replace(matrix, coded=(Coded(np.zeros(5, int), np.array([2])),)).gram(None),
    ):
        with pytest.raises(ValueError, match=r"shape|agree"):
            call()


def test_a_pickled_matrix_holds_no_address():
    matrix = DesignMatrix.of(np.ones((5, 2)))
    matrix.gram(None)
    assert "native" not in vars(pickle.loads(pickle.dumps(matrix)))


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_full_steps_reach_the_minimum_that_the_safeguarded_ones_do(family):
    rng = np.random.default_rng(4)
    matrix = DesignMatrix.of(rng.normal(size=(300, 9)), intercept=True)
    likelihood = Likelihood(MemorySource(random_block(rng, matrix, family)), family)
    start = np.zeros(10 * family.n_predictors)
    found, expected = take_full_steps(likelihood, start, 1e-6)[1], minimise(likelihood, start)
    assert_allclose(found.coef, expected.coef, atol=1e-12)
    assert_allclose(found.loss, expected.loss, rtol=1e-13)
    assert_allclose(found.factor.triangle, expected.factor.triangle, atol=1e-9)


def test_full_steps_stop_short_of_a_separated_fit():
    x = np.arange(8.0) - 3.5
    block = Block(DesignMatrix.of(x[:, None], intercept=True), (x > 0).astype(int))
    coef, minimum = take_full_steps(Likelihood(MemorySource(block), Logit(2)), np.zeros(2), 1e-6)
    assert minimum is None
    assert 10 < coef[1] < 100


@pytest.mark.parametrize("family", FAMILIES[:2], ids=str)
@pytest.mark.parametrize("storage", ["by row", "float32", "unaligned"])
@pytest.mark.parametrize(("n", "d"), [(0, 16), (1, 17), (8, 16), (29, 19), (203, 42)])
def test_the_direct_pass_equals_the_dense_products(n, d, storage, family):
    rng = np.random.default_rng(3)
    plain = DesignMatrix.of(STORAGE[storage](rng.normal(size=(n, d))), intercept=bool(d % 2))
    shift = np.append([0] * plain.intercept, rng.normal(size=d))
    for matrix in (plain, plain.shifted(shift)):
        block, X = random_block(rng, matrix, family), matrix.dense()
        coef, values = rng.normal(size=(1, X.shape[1])) / 4, rng.normal(size=(1, n))
        rows = family.loss(block, coef @ X.T + (0 if block.offset is None else block.offset))
        loss, gradient, _, _, curvature = matrix.native.row_sums(
            family.kernel, coef, block.y, block.weights, block.offset, 2, True
        )
        assert_allclose(loss, rows.total, rtol=1e-12)
        assert_allclose(gradient, rows.slope @ X, atol=1e-11)
        assert_allclose(curvature, rows.curvature(), atol=1e-13)
        assert_allclose(matrix.times(coef), coef @ X.T, atol=1e-12)
        assert_allclose(matrix.transposed_times(values), values @ X, atol=1e-11)


@pytest.mark.parametrize("storage", ["by row", "float32"])
@pytest.mark.parametrize("count", [0, 3, 301])
def test_grams_of_drawn_rows_equal_those_of_a_copy(count, storage):
    rng = np.random.default_rng(4)
    whole = DesignMatrix.of(STORAGE[storage](rng.normal(size=(500, 11))), intercept=True)
    drawn, weights = rng.integers(500, size=count), rng.random((2, count))
    for matrix in (whole, whole.columns(np.array([0, 1, 3, 4, 5, 6, 9]))):
        assert_allclose(matrix.native.grams(weights, drawn), matrix.rows(drawn).grams(weights))
    with pytest.raises(ValueError, match="cannot draw"):
        whole.native.grams(np.ones((1, 1)), np.array([500]))
