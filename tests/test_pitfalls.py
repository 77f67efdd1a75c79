"""Mistakes that other regression software makes, as a user would meet them. Figures are R's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith as om


def test_a_shift_leaves_multinomial_errors_alone(small):
    fit = om.logistic("k ~ x", small.assign(x=small.x + 2000))
    assert_allclose(fit.coef.loc["x"], [0.646925, 0.723181], atol=1e-6)
    assert_allclose(fit.se.loc["x"], [0.5855, 0.5998], atol=1e-4)


def test_multinomial_separation_is_named():
    rows = pd.DataFrame({"x": range(1, 7), "k": list("AABBCC")})
    with pytest.warns(om.SeparationWarning, match="'x'"):
        fit = om.logistic("k ~ x", rows)
    assert fit.coef.loc["x"].tolist() == [np.inf, np.inf]
    assert fit.loglik == 0


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
def test_raw_powers_fit_as_orthogonal_ones_in_any_unit(heart, unit):
    rows = heart.assign(x=heart.cholesterol * unit)
    powers = [f"I(x^{degree})" for degree in range(1, 8)]
    raw = [om.linear(f"age ~ {'+'.join(powers[:d])}", rows).rss for d in range(1, 8)]
    assert_allclose(raw, [om.linear(f"age ~ poly(x, {d})", rows).rss for d in range(1, 8)])
    assert raw == sorted(raw, reverse=True)


def test_many_float32_rows_of_unlike_scales_keep_their_rank():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600_000, 2), dtype=np.float32) * np.float32([1, 100])
    y = X @ [2, 0.03] + rng.normal(size=len(X))
    assert_allclose(om.linear(X, y).coef, om.linear(X.astype(float), y).coef, atol=1e-9)


@pytest.mark.parametrize("method", ["backward", "both", "exact"])
def test_an_empty_cell_does_not_stop_a_search(small, method):
    rows = pd.concat([small] * 4).query("not (g == 'a' and k == 'A')")
    rows = rows.assign(noise=np.resize([1.0, 2, 3, 5], len(rows)).cumsum() % 7)
    with pytest.warns(om.AliasWarning):
        full = om.linear("noise ~ g * k", rows)
    assert om.select(full, "bic", method=method).best.formula == "noise ~ 1"


@pytest.mark.parametrize("method", ["forward", "backward", "exact"])
def test_a_search_takes_transformed_terms_from_the_formula(small, method):
    full = om.linear("c ~ log(x) + w", small)
    assert om.select(full, "aic", method=method).best.formula == "c ~ log(x)"


def test_the_scale_of_sampling_weights_moves_no_estimate(small):
    fit = om.logistic("y ~ x", small, weights=np.full(8, 1 / 8), weight_kind="sampling")
    assert_allclose(fit.coef, [-2.67338, 0.594084], atol=1e-5)


def test_numbered_classes_label_coefficients_and_probabilities(small):
    fit = om.logistic("k ~ x", small.assign(k=small.k.map({"A": -1, "B": 0, "C": 1})))
    assert_allclose(fit.coef.loc["x", [0, 1]], [0.646925, 0.723181], atol=1e-6)
    one = fit.predict_proba({"x": 4})
    assert one.shape == (1, 3) and one.columns.tolist() == [-1, 0, 1]
