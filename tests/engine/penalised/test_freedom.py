import numpy as np
import pytest

import oddsmith as om
from oddsmith.engine.solvers.penalised import freedom


def test_a_linear_ridge_has_the_trace_of_its_hat_matrix(simulate):
    X, y = simulate(30, 50, 1)
    squares = np.linalg.svd((X - X.mean(axis=0)) / X.std(axis=0), compute_uv=False) ** 2
    expected = np.sum(squares / (squares + 30 * 0.3)) + 2  # the intercept and the variance
    assert om.linear(X, y, ridge=0.3).k == pytest.approx(expected, rel=1e-8)


def test_a_lasso_has_the_rank_of_its_columns(simulate):
    X, y = simulate(200, 20, 2)
    fit = om.logistic(X, y, lasso=0.03)
    assert 1 < fit.k == np.count_nonzero(fit.coef) < 21


def test_a_softmax_goes_from_its_intercepts_to_all_its_coefficients(simulate):
    X, y = simulate(500, 6, 3)
    assert om.logistic(X, y, ridge=1e8).k == pytest.approx(2, abs=1e-4)
    assert om.logistic(X, y, ridge=1e-9).k == pytest.approx(14, abs=1e-3)


def test_probing_comes_near_the_exact_trace(simulate, monkeypatch):
    X, y = simulate(1_000, 150, 3)
    exact = om.logistic(X, y, ridge=0.1).k
    monkeypatch.setattr(freedom, "exact_cost", lambda *_: np.inf)
    monkeypatch.setattr(freedom, "DenseBlock", type("Absent", (), {}))
    probed = om.logistic(X, y, ridge=0.1)
    assert "about" in probed.summary()
    assert probed.k == pytest.approx(exact, rel=0.05)
