import numpy as np
import pytest
from numpy.testing import assert_allclose

import oddsmith as om

FORMULA = "disease ~ poly(age, 2) + chest_pain + max_heart_rate"
OLDER_MEN = "Age > 50 & sex == 'male'"


@pytest.fixture
def chosen(heart):
    return (heart.age > 50) & (heart.sex == "male")


@pytest.mark.parametrize(
    "options",
    [{}, {"cluster": "rest_bp"}, {"cov": "hc1"}, {"firth": True}, {"ridge": "cv"}],
    ids=str,
)
def test_a_condition_a_column_and_a_mask_equal_filtering_first(heart, chosen, options):
    expected = om.logistic(FORMULA, heart[chosen], **options)
    for subset in (OLDER_MEN, "in study", chosen, chosen.to_numpy(), chosen.tolist()):
        fit = om.logistic(FORMULA, heart.assign(**{"in study": chosen}), subset=subset, **options)
        assert_allclose([fit.coef, fit.se], [expected.coef, expected.se], rtol=1e-9)
        assert fit.n == expected.n


def test_later_analyses_keep_to_the_subset(heart, chosen):
    formula = f"{FORMULA} + thallium + rest_bp"
    fit, expected = (
        om.logistic(formula, heart, subset=OLDER_MEN),
        om.logistic(formula, heart[chosen]),
    )
    assert_allclose(fit.cross_validate(3), expected.cross_validate(3))
    best, wanted = om.select(fit, "bic").best, om.select(expected, "bic").best
    assert_allclose(best.refit().coef, wanted.refit().coef)
    assert len(fit.predict()) == len(heart) and len(fit.residuals()) == fit.n
    outside = f"Left out {(~chosen).sum()} rows outside the subset age > 50 & sex == 'male'."
    assert outside in " ".join(best.summary().split())
    assert (
        len(
            om.compare(
                om.logistic(FORMULA, heart, subset=chosen), om.logistic(FORMULA, heart[chosen])
            )
        )
        == 2
    )


def test_the_dot_keeps_what_still_varies(heart, chosen):
    data = heart[["disease", "age", "sex", "rest_bp"]]
    with pytest.warns(om.OddsmithWarning, match="same label in every row: 'sex'"):
        assert (
            om.logistic("disease ~ .", data, subset=OLDER_MEN).formula == "disease ~ age + rest_bp"
        )
    flagged = data.drop(columns="sex").assign(flag=1 * chosen)
    assert om.logistic("disease ~ .", flagged, subset="flag").formula == "disease ~ age + rest_bp"


def test_x_and_y_take_a_subset(heart):
    X, older = heart[["age", "rest_bp"]].astype(float), heart.age > 50
    expected = om.linear(X[older], heart.cholesterol[older]).coef
    for given, subset in [(X, "age > 50"), (X, older), (X.to_numpy(), older.to_numpy())]:
        assert_allclose(om.linear(given, heart.cholesterol, subset=subset).coef, expected)


def test_a_missing_value_decides_nothing(small):
    data = small.assign(u=[np.nan, np.nan, 1, 1, 0, 1, 1, 1])
    assert om.linear("w ~ x", data, subset="u == 1 | x == 1").n == 6
    assert om.linear("w ~ x", data, subset="!(u == 0)").n == 5


@pytest.mark.parametrize(
    ("subset", "message"),
    [
        ("sex != 'mael'", "Did you mean 'male'"),
        ("sex = 'male'", "Compare with =="),
        ("age > 50 and sex == 'male'", "join with &"),
        ("sex == male", "no column 'male'"),
        ("sex", "such as \"sex == 'male'\""),
        ("age", "true or false"),
        ("scale(age) > 0", "cannot stand in subset"),
        ("age > 200", "No row is in the subset"),
        (np.arange(303), "true or false"),
    ],
)
def test_a_doubtful_subset_is_refused(heart, subset, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.logistic("disease ~ age", heart, subset=subset)
