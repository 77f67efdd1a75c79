import numpy as np
import pytest
from numpy.testing import assert_allclose

import oddsmith as om

FIGURES = ["estimate", "se", "p", "low", "high"]


def test_a_joint_test_equals_that_of_car(heart):
    fit = om.logistic("disease ~ age + sex + chest_pain + max_heart_rate", heart)
    hypotheses = ["chest_pain[T.atypical] = chest_pain[T.typical]", "10 * age = 0.5"]
    assert_allclose(fit.wald_test(hypotheses), [2, 0.210872663, 0.899931768], rtol=1e-6)
    assert_allclose(fit.wald_test([*hypotheses, "age/5 == 1e-2"]), fit.wald_test(hypotheses))
    with pytest.raises(om.OddsmithError, match="contradicts"):
        fit.wald_test([*hypotheses, "age = 1"])


def test_a_difference_of_levels_equals_a_change_of_reference(fit_terms):
    found = fit_terms("x + g").contrast("g[T.c] - g[T.b]", level=0.8)
    table = fit_terms("x + C(g, ref='b')").table(0.8)
    assert_allclose(found[FIGURES], table[table.term.str.endswith("[T.c]")][FIGURES], rtol=1e-7)


def test_every_spelling_gives_the_same_combination(study):
    fit = om.linear("value ~ x + I(x^2) + x:u", study)
    spellings = ["2*x-I(x ** 2)+x:u/2", "-I(x ** 2) + x * 2 = -0.5 * x:u", [0, 2, -1, 0.5]]
    table = fit.contrast([*spellings, {"x": 2, "I(x ** 2)": -1, "x:u": 0.5}])
    assert_allclose(table.estimate, fit.coef @ [0, 2, -1, 0.5])
    assert table.term[3] == "2 * x - I(x ** 2) + 0.5 * x:u"


def test_coefficients_are_addressed_by_class_and_term(study):
    fit = om.logistic("multi ~ x + u + shift", study)
    against = fit.with_baseline("lo").table().query("term == 'u'")
    found = fit.contrast(["hi: u - lo: u", {("mid", "u"): 1, ("lo", "u"): -1}])
    assert_allclose(found[FIGURES], against[FIGURES])
    assert fit.contrast("u")["class"].tolist() == ["lo", "mid"]
    assert fit.wald_test("u")["df"] == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x + uu", "Did you mean 'u'"),
        ("x * u", "not a linear"),
        ("2 / x", "not a linear"),
        ("x +", "not a linear"),
        ("x = u = 0", "more than one"),
        ("x - x", "finite weight"),
        ("x / 0", "finite weight"),
        ([1, 2], "3 numbers"),
        ([], "nothing"),
    ],
)
def test_a_bad_combination_is_explained(study, text, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.linear("value ~ x + u", study).contrast(text)


@pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")
def test_only_what_the_data_determines_is_estimated(small):
    aliased = om.linear("y ~ x + I(2 * x)", small)
    assert aliased.contrast("x + 2 * I(2 * x)").estimate[0] == pytest.approx(aliased.coef["x"])
    with pytest.raises(om.OddsmithError, match="aliased"):
        aliased.contrast("I(2 * x)")
    separated = om.logistic("y ~ I(1 - z)", small)
    assert separated.contrast("Intercept + I(1 - z)").odds_ratio[0] == pytest.approx(0.5)
    with pytest.raises(om.OddsmithError, match="firth"):
        separated.contrast("Intercept")


@pytest.mark.parametrize("ci", ["wald", "profile"])
def test_odds_ratios_per_ten_units_are_those_of_the_rescaled_column(heart, ci):
    fit = om.logistic("disease ~ age + sex", heart)
    decades = om.logistic("disease ~ age + sex", heart.assign(age=heart.age / 10))
    found = fit.odds_ratios(ci=ci, per={"age": 10})
    assert_allclose(found.iloc[:, 1:5], decades.odds_ratios(ci=ci).iloc[:, 1:], rtol=1e-6)
    assert "age (per 10)" in fit.summary(per={"age": 10})
    for per in ({"sex[T.male]": 2}, {"age": 0}):
        with pytest.raises(om.OddsmithError, match="per"):
            fit.odds_ratios(per=per)


@pytest.mark.parametrize("options", [{}, {"cluster": "site"}, {"firth": True}, {"ridge": 0.1}])
@pytest.mark.parametrize(("response", "baseline"), [("binary", "1"), ("multi", "mid")])
def test_a_change_of_baseline_equals_a_refit(study, response, baseline, options):
    changed = om.logistic(f"{response} ~ x + g", study, **options).with_baseline(baseline)
    refitted = om.logistic(f"{response} ~ x + g", study, baseline=baseline, **options)
    assert changed.baseline == refitted.baseline
    for table in (om.Fit.table, om.Fit.marginal_effects):
        assert_allclose(table(changed)[FIGURES], table(refitted)[FIGURES], rtol=1e-4, atol=1e-7)


def test_a_change_of_baseline_mirrors_separation_and_refuses_an_offset(small):
    with pytest.warns(om.SeparationWarning):
        fit = om.logistic("y ~ z", small)
    assert fit.with_baseline(1).coef["z"] == -np.inf
    assert fit.with_baseline(1).metrics()["auc"] == fit.metrics()["auc"]
    with pytest.raises(om.OddsmithError, match="offset"):
        om.logistic("k ~ x", small, offset="z").with_baseline("B")


def test_the_level_reaches_multinomial_tables(small):
    row = om.logistic("k ~ x", small).table(0.5).iloc[1]
    assert (row.high - row.estimate) / row.se == pytest.approx(0.6744898)


def test_a_step_needs_a_term_with_a_slope(small):
    with pytest.raises(om.OddsmithError, match="Give each term its step"):
        om.logistic("y ~ x", small).table(per=10)
    with pytest.raises(om.OddsmithError, match="no single slope"):
        om.linear("w ~ poly(x, 2)", small).table(per={"x": 10})
