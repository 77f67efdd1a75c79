import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

import oddsmith as om


def limits_by_linear_programs(X, y):
    """For each coefficient: 0 if it is finite, else the sign that it must take, or NaN."""
    codes = np.eye(y.max() + 1)[:, 1:]
    rows = np.column_stack([np.ones(len(X)), X])
    A = np.array(
        [np.kron(codes[own] - rival, x) for x, own in zip(rows, y, strict=True) for rival in codes]
    )

    def can_reach(target):
        return linprog(-target, A_ub=-A, b_ub=np.zeros(len(A)), bounds=(-1, 1)).fun < -1e-7

    reach = [(can_reach(unit), can_reach(-unit)) for unit in np.eye(A.shape[1])]
    names = {(False, False): 0, (True, False): np.inf, (False, True): -np.inf, (True, True): np.nan}
    return [names[pair] for pair in reach]


def generated(seed):
    rng = np.random.default_rng(seed)
    n, p, n_classes = rng.integers(10, 40), rng.integers(1, 5), rng.integers(2, 5)
    X = rng.integers(-3, 4, size=(n, p)).astype(float)
    X[:, 0] = rng.random(n) < 0.2 if seed % 2 else X[:, 0]
    scores = X @ rng.normal(size=(p, n_classes)) * rng.choice([0.5, 2, 5])
    y = np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
    return X, np.unique(y, return_inverse=True)[1]


def quiet_fit(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", om.OddsmithWarning)
        return om.logistic(*arguments, **options)


@pytest.mark.parametrize("seed", range(60))
def test_infinite_estimates_are_those_that_linear_programs_find(seed):
    X, y = generated(seed)
    X, y = np.vstack([X, np.eye(X.shape[1])]), np.append(y, np.arange(X.shape[1]) == 0)
    y[0] = 0
    fit = quiet_fit(X, np.unique(y, return_inverse=True)[1])
    coef = fit.coef.to_numpy().ravel("F")
    wanted = limits_by_linear_programs(X, np.unique(y, return_inverse=True)[1])
    assert_array_equal(np.where(np.isfinite(coef), 0, coef), wanted)


@pytest.mark.parametrize("n", [300, 80_000])
def test_the_other_estimates_are_those_of_the_overlapping_rows(n):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"x": rng.normal(size=n), "g": rng.integers(n // 60 if n < 999 else 90, size=n)}
    )
    data["y"] = data["x"] + rng.logistic(size=n) > 0
    data.loc[data["g"] == 2, "y"], data.loc[data["g"] == 3, "y"] = False, True
    with pytest.warns(om.SeparationWarning, match=r"C\(g\)\[T.2\].*firth"):
        fit = om.logistic("y ~ x + C(g)", data)
    rest = om.logistic("y ~ x + C(g)", data[~data["g"].isin([2, 3])])
    assert fit.coef[fit.infinite].to_dict() == {"C(g)[T.2]": -np.inf, "C(g)[T.3]": np.inf}
    assert_allclose(fit.coef.drop(fit.infinite), rest.coef, atol=1e-9)
    assert_allclose(fit.se.dropna(), rest.se, rtol=1e-7)
    assert_allclose(fit.loglik, rest.loglik, rtol=1e-11)


def test_terms_may_separate_together_although_neither_does_alone(small):
    assert not om.logistic("y ~ x", small).infinite
    assert not om.logistic("y ~ g", small).infinite
    with pytest.warns(om.SeparationWarning, match="every row"):
        fit = om.logistic("y ~ x + g", small)
    assert (fit.loglik, fit.aic, fit.infinite) == (0, 6, ["Intercept", "x", "g[T.b]"])


def test_multinomial_separation_names_classes_and_terms():
    data = pd.DataFrame({"x": range(1, 7), "k": list("AABBCC")})
    with pytest.warns(om.SeparationWarning, match="'x'.*'B', 'C' against 'A'"):
        fit = om.logistic("k ~ x", data)
    assert fit.coef.loc["x"].tolist() == [np.inf, np.inf]
    with pytest.warns(om.SeparationWarning, match="exactly 0 or 1"):
        assert fit.predict(data).tolist() == list("AABBCC")


@pytest.mark.parametrize(("scale", "origin"), [(1e-9, 0), (1e12, 0), (1, 1.7e9)])
def test_separation_does_not_depend_on_units_or_origin(small, scale, origin):
    moved = small.assign(z=small["z"] * scale + origin, x=small["x"] * scale + origin)
    assert "z" in quiet_fit("y ~ z", moved).infinite
    assert_allclose(quiet_fit("y ~ z", moved).loglik, quiet_fit("y ~ z", small).loglik)
    assert quiet_fit("y ~ x + g", moved).loglik == 0


def test_a_narrow_overlap_or_a_far_row_is_not_separation():
    x, y = np.array([-3, -2, -1, 1e-6, 0, 1, 2, 3]), np.arange(8) > 3
    assert om.logistic(x, y).coef["x0"] > 10
    assert om.logistic([-1e7, -2, -1, 1, 0, 1, 2, 1e7], y).coef["x0"] < 10


def test_predictions_of_a_separated_fit_do_not_depend_on_the_order_of_rows():
    rng = np.random.default_rng(1)
    X, new = rng.normal(size=(900, 4)), rng.normal(size=(3_000, 4))
    y, order = X.sum(axis=1) > 0, rng.permutation(900)
    with pytest.warns(om.SeparationWarning):
        first, second = om.logistic(X, y).predict(new), om.logistic(X[order], y[order]).predict(new)
    assert first.equals(second)
    assert (first == (new.sum(axis=1) > 0)).mean() > 0.99
