import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith as om
from oddsmith.engine.solvers.cholesky import BorderedFactor, factorise, factorise_in_any_order


def design(before, after):
    """A factor of 250 levels between other columns, with another factor right behind it."""
    rng = np.random.default_rng(0)
    many, few = np.eye(250)[np.arange(2_000) % 250], np.eye(40)[rng.integers(40, size=2_000)]
    numbers = rng.normal(size=(2_000, before + after)) * np.geomspace(1e-3, 1e3, before + after)
    return np.column_stack([numbers[:, :before], many, few[:, 1:], numbers[:, before:]])


@pytest.mark.parametrize(("before", "after"), [(3, 0), (0, 3), (2, 2)])
def test_a_diagonal_block_gives_the_answers_of_the_plain_factor(before, after):
    X = design(before, after)
    bordered, plain = factorise_in_any_order(X.T @ X), factorise(X.T @ X)
    assert isinstance(bordered, BorderedFactor) and bordered.block == slice(before, before + 250)
    assert_allclose(bordered.solve(X[:3]), plain.solve(X[:3]), rtol=1e-7)
    assert_allclose(bordered.solve(X[0]), plain.solve(X[0]), rtol=1e-7)
    root = X @ bordered.inverse_root()
    assert_allclose(root.T @ root, np.eye(X.shape[1]), atol=1e-10)
    assert bordered.condition == pytest.approx(plain.condition, rel=0.3)


def test_a_singular_matrix_with_such_a_block_is_noticed():
    X = np.column_stack([np.ones(2_000), design(1, 1)])
    assert factorise_in_any_order(X.T @ X).condition > 1e13


def test_a_fit_with_many_levels_has_the_errors_of_its_hessian():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=12_000), "g": np.arange(12_000) % 300})
    data["y"] = data.x + rng.logistic(size=12_000) > 0
    fit = om.logistic("y ~ x + C(g)", data)
    X = np.column_stack([np.ones(12_000), data.x, np.eye(300)[data.g][:, 1:]])
    risk = fit.predict_proba()[True].to_numpy()
    assert_allclose(X.T @ (data.y - risk), 0, atol=1e-6)
    assert_allclose(fit.cov, np.linalg.inv(X.T * (risk * (1 - risk)) @ X), rtol=1e-5, atol=1e-9)
