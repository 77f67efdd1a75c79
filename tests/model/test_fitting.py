import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import oddsmith as om

MODELS = [(om.logistic, "y"), (om.logistic, "k"), (om.linear, "c")]


def assert_same(first, second):
    for name in ("coef", "se", "n", "k", "loglik", "null_loglik", "aic", "bic"):
        assert_allclose(getattr(first, name), getattr(second, name), rtol=1e-9, atol=1e-12)


def test_small_fits_give_rs_values(small):
    fit = om.logistic("y ~ x", small)
    assert_allclose([*fit.coef, *fit.se], [-2.67338, 0.594084, 2.12073, 0.432242], rtol=3e-6)
    assert_allclose(fit.table().loc[1, ["low", "high"]].tolist(), [-0.2531, 1.4413], atol=1e-4)
    assert_allclose(fit.odds_ratios().loc[1, "odds_ratio"], 1.811, atol=1e-3)
    assert_allclose(om.linear("x ~ y", small).aic, 39.1426, atol=1e-4)
    weighted = om.logistic("y ~ x", small, weights="w")
    assert_allclose([weighted.coef["x"], weighted.bic], [0.936865, 16.0729], rtol=3e-6)
    assert_allclose(om.logistic("k ~ x", small, weights="w").bic, 34.7343, atol=1e-4)


@pytest.mark.parametrize("terms", ["age * sex + thallium", "0 + age + rest_bp"])
def test_linear_fits_equal_statsmodels(heart, terms):
    formula = f"max_heart_rate ~ {terms}"
    fit, wanted = om.linear(formula, heart), smf.ols(formula, heart).fit()
    table = fit.table(0.9).set_index("term").loc[wanted.params.index]
    assert_allclose(table[["estimate", "se", "p"]].T, [wanted.params, wanted.bse, wanted.pvalues])
    assert_allclose(table[["low", "high"]], wanted.conf_int(0.1))
    assert_allclose([fit.aic - 2, fit.rss], [wanted.aic, wanted.ssr])
    assert_allclose([fit.r_squared, fit.adj_r_squared], [wanted.rsquared, wanted.rsquared_adj])


def test_a_multinomial_fit_equals_statsmodels_by_class_and_term(heart):
    X, y = heart[["age", "rest_bp", "max_heart_rate"]], heart["st_slope"]
    fit, wanted = om.logistic(X, y), sm.MNLogit(y, sm.add_constant(X)).fit(disp=0, tol=1e-12)
    table = fit.table(0.5).set_index(["class", "term"])
    assert_allclose(fit.coef, wanted.params)
    assert_allclose(fit.cov, wanted.cov_params(), rtol=1e-6)
    assert_allclose(table[["low", "high"]], wanted.conf_int(0.5))
    assert table.loc[("upsloping", "age"), "se"] == fit.se.loc["age", "upsloping"]
    assert_allclose(fit.r_squared, wanted.prsquared, rtol=1e-6)


@pytest.mark.parametrize(("fit", "response"), MODELS)
@pytest.mark.parametrize("term", ["x", "poly(x, 1)", "scale(x)"])
def test_weights_repeat_rows(small, fit, response, term):
    formula = f"{response} ~ {term}"
    repeated = small.loc[small.index.repeat(small["w"])]
    assert_same(fit(formula, small, weights="w", offset="z"), fit(formula, repeated, offset="z"))


def test_rows_of_weight_zero_are_ignored_whatever_they_hold(small):
    junk = pd.concat([small, pd.DataFrame({"x": [np.inf], "y": [7], "w": [0]})])
    assert_same(om.logistic("y ~ x", junk, weights="w"), om.logistic("y ~ x", small, weights="w"))


def test_trials_equal_their_expanded_rows():
    grouped = pd.DataFrame({"dose": [1, 2, 3, 4], "dead": [0, 2, 3, 6], "total": [5, 6, 5, 6]})
    rows = [(dose, at < dead) for dose, dead, total in grouped.to_numpy() for at in range(total)]
    expanded = pd.DataFrame(rows, columns=["dose", "dead"])
    assert_same(om.logistic("dead ~ .", grouped, trials="total"), om.logistic("dead ~ .", expanded))
    with pytest.raises(om.OddsmithError, match="successes in 5 trials"):
        om.logistic("dead ~ dose", grouped.assign(dead=6), trials="total")


def test_an_offset_equals_statsmodels(small):
    wanted = smf.glm("y ~ x", small, family=sm.families.Binomial(), offset=small["c"]).fit(
        tol=1e-13
    )
    fit = om.logistic("y ~ x + offset(c)", small)
    assert_allclose([*fit.coef, fit.null_loglik], [*wanted.params, wanted.llnull], rtol=1e-6)
    assert_same(fit, om.logistic("y ~ x", small, offset=small["c"].to_numpy()))


@pytest.mark.parametrize(("fit", "response"), MODELS)
@pytest.mark.parametrize(("scale", "origin"), [(1e-9, 0), (1e12, 0), (1, 2000), (1, 1.7e9)])
def test_units_origin_and_row_order_do_not_matter(small, fit, response, scale, origin):
    moved = small.assign(x=small["x"] * scale + origin).sample(frac=1, random_state=0)
    first, second = fit(f"{response} ~ x", small), fit(f"{response} ~ x", moved)
    assert_allclose(second.coef.loc["x"] * scale, first.coef.loc["x"], rtol=1e-10)
    assert_allclose(second.se.loc["x"] * scale, first.se.loc["x"], rtol=1e-10)
    assert_allclose(second.loglik, first.loglik, rtol=1e-12)


def test_transforms_are_learned_after_missing_rows_are_dropped(small):
    fit = om.logistic("y ~ poly(x, 2)", small.assign(x=small["x"].mask(small.index == 0)))
    assert fit.dropped_rows == 1
    assert_same(fit, om.logistic("y ~ poly(x, 2)", small[1:]))


def test_gaps_in_an_array_drop_their_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50_000, 3)), rng.integers(2, size=50_000)
    X[31_234, 1] = np.nan
    for fit in (om.logistic, om.linear):
        assert_same(fit(X, y), fit(np.delete(X, 31_234, axis=0), np.delete(y, 31_234)))
        assert "x1 (1)" in str(fit(X, y))
    X[40_000, 2] = -np.inf
    with pytest.raises(
        om.OddsmithError, match="'x2' has the infinite value -inf in data row 40,001"
    ):
        om.logistic(X, y)


@pytest.mark.parametrize(
    ("formula", "change", "options", "message"),
    [
        ("y ~ x", {"x": [1, 2, np.inf, 4, 5, 6, 7, 8]}, {}, "'x' has the infinite value.*index 2"),
        ("y ~ x", {"x": ["0", "1", "abc", "3", "1", "0", "1", "3"]}, {}, "numbers, but also 'abc'"),
        ("y ~ x", {"x": pd.date_range("2020", periods=8)}, {}, "'x' holds dates"),
        ("y ~ x", {"x": np.nan}, {}, r"No rows are left.*x \(8\)"),
        ("y ~ g", {"g": list("aAbbaabb")}, {}, "look like one label"),
        ("y ~ g", {"g": "a"}, {}, "'a' in every row"),
        ("y ~ x * g * k", {}, {}, "too few rows: 8, for a model with 12 columns"),
        ("y ~ x", {"w": 1 / 3}, {"weights": "w"}, "weight_kind"),
        ("y ~ x", {"w": -1}, {"weights": "w"}, "negative"),
        ("y ~ x", {}, {"weights": [1, 2]}, "weights has 2 values"),
        ("y ~ x", {}, {"cov": "hc9"}, "must be one of"),
        ("y ~ x", {}, {"threads": 0}, "whole number"),
        ("y ~ heigth", {"height": 1}, {}, "Did you mean 'height'"),
    ],
)
def test_bad_input_gets_one_clear_error(small, formula, change, options, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.logistic(formula, small.assign(**change), **options)


def test_the_dot_leaves_out_a_constant_label_but_not_a_flag_with_blanks(heart):
    with pytest.warns(om.OddsmithWarning, match="same label in every row: 'site'"):
        fit = om.logistic("disease ~ .", heart.assign(site="Cleveland"))
    assert fit.coef.equals(om.logistic("disease ~ .", heart).coef)
    with pytest.raises(om.OddsmithError, match="'smoker' is 'x' in every row used"):
        om.logistic("disease ~ .", heart.assign(smoker=np.where(heart["age"] > 50, "x", None)))


def test_an_unknown_option_is_an_error(small):
    with pytest.raises(TypeError, match="wieghts"):
        om.logistic("y ~ x", small, wieghts="w")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("patient_id", np.arange(303) * 7 + 1000),
        ("n", np.arange(303)[::-1]),
    ],
)
def test_an_identifier_swept_in_by_the_dot_is_refused(heart, name, values):
    data = heart.assign(**{name: values})
    with pytest.raises(om.OddsmithError, match=f"'{name}' looks like an identifier"):
        om.logistic("disease ~ .", data)
    assert_same(om.logistic(f"disease ~ . - {name}", data), om.logistic("disease ~ .", heart))
