from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith as om


def exact_least_squares(columns, y):
    """Solve the normal equations in rational arithmetic."""
    vectors = [[Fraction(value) for value in vector] for vector in [*columns, y]]
    rows = [[sum(map(Fraction.__mul__, a, b)) for b in vectors] for a in vectors[:-1]]
    for j, _ in enumerate(rows):
        rows[j] = [value / rows[j][j] for value in rows[j]]
        for i in set(range(len(rows))) - {j}:
            rows[i] = [a - rows[i][j] * b for a, b in zip(rows[i], rows[j], strict=True)]
    return [float(row[-1]) for row in rows]


def test_a_raw_cubic_in_the_year_matches_exact_arithmetic():
    year = np.arange(1990.0, 2021)
    data = pd.DataFrame({"year": year, "y": np.random.default_rng(0).normal(size=len(year))})
    fit = om.linear("y ~ year + I(year^2) + I(year^3)", data)
    assert_allclose(
        fit.coef, exact_least_squares([year**k for k in range(4)], data["y"]), rtol=1e-8
    )


def test_the_residual_sum_of_squares_never_rises_with_the_degree(heart):
    sums = [om.linear(f"age ~ poly(cholesterol, {d}, raw=True)", heart).rss for d in range(1, 10)]
    assert sums == sorted(sums, reverse=True)
    assert_allclose(sums[-1], om.linear("age ~ poly(cholesterol, 9)", heart).rss, rtol=1e-9)


@pytest.mark.parametrize("n", [200, 60_000], ids=["by QR", "by Cholesky"])
@pytest.mark.parametrize("fit", [om.logistic, om.linear])
def test_aliased_columns_are_named_and_cost_no_parameter(fit, n):
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(n, 12 if n == 200 else 60)) + 3, rng.integers(2, size=n)
    X[:, 4], X[:, 6], X[:, 7] = 0.1 * X[:, 0] - 7 * X[:, 2], 0.1, 0
    with pytest.warns(
        om.AliasWarning, match="'x4' is an exact combination of 'x0', 'x2'; 'x6' is co"
    ):
        full = fit(X, y)
    reduced = fit(np.delete(X, [4, 6, 7], axis=1), y)
    assert full.aliased == ["x4", "x6", "x7"]
    assert (full.k, full.aic) == (reduced.k, pytest.approx(reduced.aic, rel=1e-12))
    assert_allclose(full.coef.dropna(), reduced.coef, atol=1e-9)
    assert_allclose(full.se.dropna(), reduced.se, rtol=1e-7)


@pytest.mark.parametrize("n", [200, 60_000])
def test_a_nearly_collinear_column_is_kept(n):
    rng = np.random.default_rng(2)
    X, hidden = rng.normal(size=(n, 60)), rng.normal(size=n)
    y = hidden + rng.normal(size=n)
    plain = om.linear(np.column_stack([X, hidden]), y)
    fit = om.linear(np.column_stack([X, X[:, 0] + 1e-8 * hidden]), y)
    assert_allclose(fit.coef.iloc[-1] * 1e-8, plain.coef.iloc[-1], rtol=1e-5)


def test_a_difference_of_timestamps_is_aliased_despite_rounding():
    rng = np.random.default_rng(3)
    start, duration = 1.7e9 + rng.integers(1e6, size=50) / 1e3, rng.integers(1e5, size=50) / 1e3
    with pytest.warns(om.AliasWarning):
        fit = om.linear(np.column_stack([start, start + duration, duration]), rng.normal(size=50))
    assert fit.aliased == ["x2"]


@pytest.mark.parametrize("n", [20, 300_000])
def test_an_exact_fit_has_no_residual(n):
    X = np.random.default_rng(4).normal(size=(n, 30 if n > 20 else 2)).round(2)
    fit = om.linear(X, 0.7 + 0.1 * X[:, 0] - 2.3 * X[:, 1])
    assert (fit.rss, fit.loglik, fit.aic, fit.se.max()) == (0, np.inf, -np.inf, 0)
    assert "exact" in str(fit)
