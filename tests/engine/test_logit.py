"""Large data takes samples, sketches and BFGS steps. It must end where plain Newton does."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import oddsmith as om


def problem(kind, n=120_000, p=30):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) + rng.uniform(-2, 2, p)
    eta = (X - X.mean(axis=0)) @ rng.normal(size=p) * 0.25 - (7 if kind == "rare events" else 1)
    y = (eta + rng.logistic(size=n) > 0).astype(float)
    if kind == "sorted":
        X, y = X[np.argsort(eta)], y[np.argsort(eta)]
    if kind == "rare column":
        X[:, 3] = 0
        X[[*np.flatnonzero(y)[:2], *np.flatnonzero(1 - y)[:3]], 3] = 1
    if kind == "far row":
        X[777, 0] = 3e3
    if kind == "float32":
        X = np.asfortranarray(X * np.logspace(0, 2, p), dtype="f4")
    return X, y


@pytest.mark.filterwarnings("ignore::RuntimeWarning:statsmodels")
@pytest.mark.parametrize(
    "kind", ["plain", "sorted", "rare events", "rare column", "far row", "float32"]
)
def test_large_binary_fits_are_the_maximum(kind):
    X, y = problem(kind)
    fit, model = om.logistic(X, y), sm.Logit(y, sm.add_constant(X.astype(float)))
    covariance = np.linalg.inv(-model.hessian(fit.coef.to_numpy()))
    assert_allclose(fit.se, np.sqrt(covariance.diagonal()), rtol=5e-8)
    assert_allclose(covariance @ model.score(fit.coef.to_numpy()) / fit.se, 0, atol=1e-7)


def test_a_large_multinomial_fit_is_the_maximum():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(70_000, 8))
    y = np.argmax(X @ rng.normal(size=(8, 4)) / 2 + rng.gumbel(size=(len(X), 4)), axis=1)
    fit, model = om.logistic(X, y), sm.MNLogit(y, sm.add_constant(X))
    coef, se = fit.coef.to_numpy().ravel("F"), fit.se.to_numpy().ravel("F")
    covariance = np.linalg.inv(-model.hessian(coef))
    assert_allclose(se, np.sqrt(covariance.diagonal()), rtol=5e-8)
    assert_allclose(covariance @ model.score(coef) / se, 0, atol=1e-7)


@pytest.mark.parametrize("fit", [om.logistic, om.linear])
def test_factors_as_codes_equal_their_dummies(fit):
    rng, n = np.random.default_rng(2), 30_000
    data = pd.DataFrame({"x": rng.normal(size=n), "y": rng.integers(2, size=n)})
    data["g"], data["h"] = rng.integers(40, size=n), rng.choice(list("abc"), n)
    g, h = (pd.get_dummies(data[name], drop_first=True).to_numpy(float) for name in "gh")
    coded = fit("y ~ C(g) + x * h", data)
    dense = fit(np.column_stack([g, data["x"], h, h * data[["x"]].to_numpy()]), data["y"])
    assert_allclose(coded.coef, dense.coef, atol=1e-10)
    assert_allclose(coded.se, dense.se, rtol=1e-7)
