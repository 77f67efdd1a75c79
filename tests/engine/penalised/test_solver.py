from dataclasses import replace
from itertools import product
from math import inf

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oddsmith as om
from oddsmith.engine.solvers.penalised import planning

PENALTIES = [{"ridge": 0.02}, {"lasso": 0.02}, {"ridge": 0.01, "lasso": 0.005}]


def fit_to(X, y, n_classes, **options):
    return (om.linear if n_classes == 1 else om.logistic)(X, y, **options)


@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
@pytest.mark.parametrize("n_classes", [1, 2, 4])
@pytest.mark.parametrize(
    ("n", "p", "density"), [(200, 8, 1), (40, 300, 1), (9_000, 30, 1), (600, 400, 0.05)]
)
def test_the_estimate_is_a_minimum(n, p, density, n_classes, penalty, simulate, violation):
    X, y = simulate(n, p, n_classes, density)
    weights = np.random.default_rng(1).uniform(0.1, 3, n)
    fit = fit_to(X, y, n_classes, weights=weights, **penalty)
    assert violation(fit, X, y, weights) < 1e-8


@pytest.mark.parametrize(
    ("kind", "penalty"),
    [("by class", PENALTIES[0]), *product(["sampled", "shared", "diagonal"], PENALTIES[:2])],
    ids=str,
)
def test_every_preconditioner_reaches_the_same_minimum(
    kind, penalty, simulate, violation, monkeypatch
):
    X, y = simulate(1_500, 20, 4)

    def best(planner, width, n_free, is_smooth):
        plan = planning._plan(
            planner.problem, kind, width, 1, in_float32=False, is_smooth=is_smooth
        )
        return replace(plan, cost=1.0) if plan.cost == inf else plan

    monkeypatch.setattr(planning.Planner, "best", best)
    assert violation(om.logistic(X, y, **penalty), X, y) < 1e-7


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_columns_that_a_sample_misses_do_not_stop_a_lasso(
    n_classes, intercept, simulate, monkeypatch
):
    X, y = simulate(4_000, 5, n_classes)
    X = np.hstack([X, np.eye(4_000, 8)])
    expected = fit_to(X, y, n_classes, lasso=1e-3, intercept=intercept)
    best = planning.Planner.best

    def sampled(planner, width, n_free, is_smooth):
        plan = best(planner, width, n_free, is_smooth)
        return plan if planner._renewals > 3 else replace(plan, kind="sampled", n_rows=500)

    monkeypatch.setattr(planning.Planner, "best", sampled)
    fit = fit_to(X, y, n_classes, lasso=1e-3, intercept=intercept)
    assert_allclose(fit.coef, expected.coef, atol=1e-6)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("penalty", PENALTIES[1:], ids=str)
@pytest.mark.parametrize("n_classes", [1, 2, 4])
def test_coordinate_descent_reaches_the_same_minimum(
    n_classes, penalty, intercept, simulate, monkeypatch
):
    X, y = simulate(800, 300, n_classes, density=0.05)
    rng = np.random.default_rng(1)
    options = {
        "weights": rng.uniform(0.1, 3, 800),
        "offset": rng.normal(size=800),
        "intercept": intercept,
    }
    expected = fit_to(X.toarray(), y, n_classes, **options, **penalty)
    descent = planning.Plan("descent", 0, False, False, 1.0, 0.0)
    monkeypatch.setattr(planning.Planner, "best", lambda *_: descent)
    fit = fit_to(X, y, n_classes, **options, **penalty)
    assert_allclose(fit.coef, expected.coef, atol=1e-6)
    assert fit.model.penalised.iterations < 25


@pytest.mark.parametrize("storage", [np.float32, np.asfortranarray])
def test_a_wide_fit_bounds_the_error_of_every_probability(storage, monkeypatch):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(4_000, 60))
    y = np.argmax(X @ rng.normal(size=(60, 5)) * 0.3 + rng.gumbel(size=(4_000, 5)), axis=1)
    X[:, :10], X[5, 22], X[:, 30] = rng.standard_cauchy((4_000, 10)), 1e7, X[:, 30] + 1e4
    X = storage(X)
    exact = om.logistic(X, y, ridge=0.01)
    monkeypatch.setattr(planning, "pass_cost", lambda _: 0.011)
    monkeypatch.setattr(planning, "WIDEST", 100)
    wide = om.logistic(X, y, ridge=0.01)
    assert 1e-10 < wide.model.penalised.tolerance <= 5e-5 / -exact.loglik
    assert_allclose(wide.predict_proba(X), exact.predict_proba(X), atol=0.005)


@pytest.mark.parametrize("seed", [161, 73], ids=["the gap rises again", "a far row hides a gain"])
def test_heavy_tails_do_not_end_a_wide_fit_early(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    y, centres = rng.integers(8, size=8_000), rng.normal(size=(8, 60)) * 0.2
    centres += rng.normal(size=(2, 60)).repeat(4, axis=0) * rng.choice([0, 0.4])
    X = centres[y] + rng.normal(size=(8_000, 60))
    X[:, :10], X[5, 22] = rng.standard_cauchy((8_000, 10)), 10 ** rng.uniform(2, 7)
    X[:, 30:40] *= rng.random((8_000, 10)) < 1e-3
    options = {"ridge": 10 ** rng.uniform(-4.5, -2), "standardize": False}
    exact = om.logistic(X, y, **options)
    monkeypatch.setattr(planning, "pass_cost", lambda _: 0.011)
    monkeypatch.setattr(planning, "WIDEST", 100)
    wide = om.logistic(X, y, **options)
    assert exact.model.penalised.tolerance < 1e-15 < wide.model.penalised.tolerance
    assert_allclose(wide.predict_proba(X), exact.predict_proba(X), atol=0.005)


@pytest.mark.parametrize("n_classes", [1, 2, 3])
def test_a_lasso_copes_with_repeated_and_constant_columns(n_classes, simulate, violation):
    X, y = simulate(150, 6, n_classes)
    X = np.column_stack([X, 2 * X[:, 0], X[:, 1] + X[:, 2], np.full(150, 7.0)])
    fit = fit_to(X, y, n_classes, lasso=0.01)
    assert violation(fit, X, y) < 1e-8
    assert not fit.affine()[0][:, -1].any()


def test_separated_classes_have_a_finite_minimum(violation):
    X = np.arange(20.0)[:, None]
    y = (X[:, 0] > 9).astype(int)
    for penalty in ({"ridge": 1e-8}, {"lasso": 1e-8}):
        assert violation(om.logistic(X, y, **penalty), X, y) < 1e-12


@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
def test_units_origin_and_storage_do_not_matter(penalty, simulate):
    X, y = simulate(6_000, 40, 3, density=0.2)
    dense = X.toarray()
    moved = dense * 10.0 ** np.linspace(-6, 6, 40)
    moved[:, 20] += 1e5
    expected = om.logistic(X, y, **penalty).predict_proba(X)
    for other in (dense, moved):
        assert_allclose(om.logistic(other, y, **penalty).predict_proba(other), expected, atol=1e-8)
