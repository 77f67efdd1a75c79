import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, softmax

import oddsmith as om


def test_separation_gets_a_finite_estimate_and_a_penalised_profile(small):
    row = om.logistic("y ~ z", small, firth=True).table(ci="profile").iloc[1]
    assert_allclose([row.estimate, row.low, row.high], [2.19722, -0.7549, 7.2834], atol=1e-4)


def test_a_saturated_model_adds_a_half_to_every_count():
    counts = np.array([[5, 0, 2], [0, 0, 9]])
    data = pd.DataFrame({"g": list("aaabbb"), "k": list("ABCABC"), "n": counts.ravel()})
    data.loc[1, "n"] = counts[0, 1] = 1
    fit = om.logistic("k ~ g", data, weights="n", firth=True)
    expected = (counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True)
    assert_allclose(fit.predict_proba({"g": ["a", "b"]}), expected, rtol=1e-8)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("seed", range(6))
def test_the_estimate_maximises_the_penalised_likelihood(n_classes, seed):
    rng = np.random.default_rng(seed)
    X, offset = rng.normal(size=(25, 4)) * [1, 30, 0.01, 1], rng.normal(size=25)
    y = np.argsort(np.argsort(X[:, 0] + seed % 2 * rng.normal(size=25))) * n_classes // 25
    fit = om.logistic(X, y, offset=offset, firth=True)
    design = np.column_stack([np.ones(25), X])

    def parts(coef):
        eta = design @ coef.reshape(-1, 5).T + offset[:, None]
        shares = softmax(np.column_stack([np.zeros(25), eta]), axis=1)
        pairs = zip(shares[:, 1:], design, strict=True)
        information = sum(np.kron(np.diag(p) - np.outer(p, p), np.outer(x, x)) for p, x in pairs)
        return np.log(shares[np.arange(25), y]).sum(), information

    def penalised(coef):
        loglik, information = parts(coef)
        return loglik + np.linalg.slogdet(information)[1] / 2

    coef = fit.coef.to_numpy().T.ravel()
    assert fit.loglik == pytest.approx(parts(coef)[0])
    assert_allclose(fit.cov, np.linalg.inv(parts(coef)[1]), rtol=1e-5)
    for step in 1e-4 * np.linalg.cholesky(fit.cov).T:
        assert abs(penalised(coef + step) - penalised(coef - step)) < 1e-9
        assert penalised(coef + 100 * step) < penalised(coef)


def test_complete_separation_of_many_rows_converges():
    x = np.random.default_rng(0).normal(size=(3_000, 3))
    fit = om.logistic(x, x[:, 0] > 0, firth=True)
    assert 20 < fit.coef["x0"] < np.inf and fit.metrics()["accuracy"] > 0.995


def test_a_model_with_no_columns_has_nothing_to_correct(small):
    assert om.logistic("y ~ 0", small, firth=True).loglik == pytest.approx(8 * np.log(0.5))


def heavy_tailed(seed):
    """Few rows, some far out: the penalised likelihood often has several peaks."""
    rng = np.random.default_rng(seed)
    n = int(rng.choice([20, 30, 40]))
    X = rng.standard_t(3, (n, 3)).round(2)
    return X, 1.0 * (X @ rng.normal(size=3) * 3 + rng.logistic(size=n) > 0)


def least_by_many_starts(X, y, starts, held=None):
    design = np.column_stack([np.ones(len(y)), X])

    def loss(coef):
        eta = np.clip(design @ coef, -500, 500)
        weights = expit(eta) * expit(-eta)
        information = design.T * weights @ design + 1e-300 * np.eye(len(coef))
        hats = weights * np.vecdot(design @ np.linalg.pinv(information), design)
        gradient = (expit(eta) - y - hats * (0.5 - expit(eta))) @ design
        value = np.logaddexp(0, eta).sum() - y @ eta - np.linalg.slogdet(information)[1] / 2
        return min(value, 1e9), gradient * (np.arange(len(coef)) != held)

    return min(minimize(loss, start, jac=True).fun for start in starts)


def test_the_highest_peak_is_found():
    fit = om.logistic(*heavy_tailed(115), firth=True)
    assert_allclose(fit.coef, [0.539546, 3.4543715, 0.2522318, -0.0151812], atol=1e-3)  # brglm2


@pytest.mark.parametrize(
    ("seed", "column", "side"), [(110, 3, "low"), (123, 2, "high"), (131, 3, "high")]
)
def test_a_bound_lies_on_the_highest_branch(seed, column, side):
    X, y = heavy_tailed(seed)
    row = om.logistic(X, y, firth=True).table()
    noise = np.random.default_rng(0).normal(size=(20, 4)) * row.se.to_numpy()
    starts = 2 * (row.estimate.to_numpy() + noise)
    least = least_by_many_starts(X, y, [row.estimate, *starts[:5]])
    starts[:, column] = row[side][column]
    assert 2 * (least_by_many_starts(X, y, starts, column) - least) == pytest.approx(
        3.8415, abs=1e-3
    )
