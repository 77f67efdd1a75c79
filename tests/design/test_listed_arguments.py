"""`cut`, `ns(knots=)` and `C(levels=)`, and the messages for R's habits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith as om


@pytest.mark.parametrize(
    ("term", "breaks", "options"),
    [
        ("cut(age, [45, 60])", [-np.inf, 45, 60, np.inf], {}),
        ("cut(age, c(0, 45, 60, Inf))", [0, 45, 60, np.inf], {}),
        ("cut(age, breaks=[-Inf, 45, 60, 99], right=FALSE)", [0, 45, 60, 99], {"right": False}),
        ("cut(age, [29, 45, 77], include.lowest=TRUE)", [29, 45, 77], {"include_lowest": True}),
    ],
)
def test_cut_gives_the_fit_of_a_column_cut_beforehand(heart, term, breaks, options):
    fit = om.logistic(f"disease ~ {term} * sex", heart)
    by_hand = om.logistic("disease ~ g * sex", heart.assign(g=pd.cut(heart.age, breaks, **options)))

    assert_allclose(fit.coef, by_hand.coef, rtol=1e-8)
    assert_allclose(fit.marginal_effects().estimate, by_hand.marginal_effects().estimate)


def test_intervals_are_named_as_in_r_or_by_their_labels(heart):
    def levels(term):
        return om.logistic(f"disease ~ 0 + {term}", heart).model.schema.groups[0].parts[0].levels

    assert levels("cut(age, [0, 45.5, 60])") == ["(0,45.5]", "(45.5,60]", "(60,Inf]"]
    assert levels("cut(age, [45, 60], labels=['y', 'm', 'o'])") == ["y", "m", "o"]
    assert levels("cut(age, [0, 45, 99], labels=['y', 'o'])") == ["y", "o"]


@pytest.mark.parametrize(
    ("term", "coef"),
    [  # R: coef(glm(disease == "yes" ~ term, binomial, heart))
        ("ns(age, knots=c(45, 60))", [-0.561064838, 2.38753952, -0.79245292, -0.0387014955]),
        ("ns(age, knots=50, Boundary.knots=c(40, 65))", [-1.21575603, 2.2218709, 0.943377163]),
    ],
)
def test_a_spline_with_given_knots_is_rs(heart, term, coef):
    assert_allclose(om.logistic(f"disease ~ {term}", heart).coef, coef, rtol=1e-6)


def test_listed_levels_keep_their_order(heart):
    order = ["upsloping", "flat", "downsloping"]
    fit = om.logistic(f"disease ~ C(st_slope, levels={[*order, 'absent']})", heart)
    declared = heart.assign(st_slope=pd.Categorical(heart.st_slope, order))

    assert_allclose(fit.coef, om.logistic("disease ~ st_slope", declared).coef)
    assert om.logistic(f"C(st_slope, levels={order}) ~ age", heart).classes == order


def test_a_saved_model_keeps_its_lists(heart, tmp_path):
    fit = om.logistic(
        "disease ~ cut(age, [-Inf, 50, 60], labels=['a', \"b's\", 'c'], ref='c')"
        " + ns(rest_bp, knots=[120, 140]) + C(vessels, levels=[3, 2, 1, 0])",
        heart,
    )
    fit.save(tmp_path / "m.json")
    loaded = om.load(tmp_path / "m.json")

    assert loaded.formula == fit.formula
    pd.testing.assert_frame_equal(loaded.predict_proba(heart), fit.predict_proba(heart))


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("age + (1|clinic)", "no random effects"),
        ("age + (age || sex)", "no random effects"),
        ("s(age, bs='cr')", r"no s\(\)\. Use a natural spline"),
        ("relevel(factor(sex), ref='male')", r"C\(x, ref="),
        ("age %in% sex", "no %in%"),
        ("heart$age", r"no \$"),
        ("cut(age, 3)", "list of rising numbers"),
        ("cut(age, [60, 40])", "list of rising numbers"),
        ("cut(age, [40, 60], labels=['a', 'b'])", "1 or 3 names"),
        ("cut(sex, [1])", "used as a number"),
        ("log(cut(age, [50]))", "cannot stand there"),
        ("log([1, 2])", "wrong arguments"),
        ("ns(age, 3, knots=[50])", "wrong arguments"),
        ("ns(age, knots=[50, 90])", "strictly between 29 and 77"),
        ("ns(age, knots=['a'])", "rising numbers"),
        ("C(sex, levels=['male', 'femal'])", "does not list 'female'"),
        ("C(sex, levels=[male, female])", "in quotes"),
    ],
)
def test_a_refusal_says_what_to_write(heart, terms, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.logistic(f"disease ~ {terms}", heart)
