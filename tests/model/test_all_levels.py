import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith as om

PENALTIES = [{"ridge": 0.03}, {"lasso": 0.004}, {"ridge": 0.01, "lasso": 0.003}]


@pytest.mark.parametrize("penalty", [*PENALTIES, {"lasso": "bic"}], ids=str)
@pytest.mark.parametrize(
    ("model", "formula"),
    [
        (om.logistic, "disease ~ age + {pain} + {sex}"),
        (om.logistic, "disease ~ poly(age, 2) * {pain} + {pain}:{sex}"),
        (om.logistic, "thallium ~ {pain}:{sex} + age:{sex}"),
        (om.linear, "age ~ 0 + {pain} * {sex}"),
    ],
)
def test_the_reference_levels_change_no_prediction(model, formula, penalty, heart):
    def predictions(pain, sex):
        parts = {"pain": f"C(chest_pain, ref='{pain}')", "sex": f"C(sex, ref='{sex}')"}
        fit = model(formula.format(**parts), heart, **penalty)
        return fit.predict(heart) if model is om.linear else fit.predict_proba(heart)

    assert_allclose(
        predictions("asymptomatic", "female"), predictions("typical", "male"), atol=1e-6
    )


@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
def test_levels_are_unscaled_and_their_slopes_have_the_scale_of_the_number(penalty, heart):
    levels, age = pd.get_dummies(heart.chest_pain).to_numpy(float), heart.age.to_numpy(float)
    age = age[:, None] / age.std()
    X = np.hstack([age, levels, age * levels])
    by_hand = om.logistic(X, heart.disease, standardize=False, **penalty)
    fit = om.logistic("disease ~ age * chest_pain", heart, **penalty)
    assert_allclose(fit.predict_proba(heart), by_hand.predict_proba(X), atol=1e-7)
    assert fit.k == pytest.approx(by_hand.k, abs=1e-4)
    assert "every level of a factor alike" in " ".join(fit.summary().split())


def test_without_standardising_the_columns_are_penalised_as_coded(heart):
    X = pd.get_dummies(heart.chest_pain, drop_first=True, dtype=float)
    options = {"ridge": 0.05, "standardize": False}
    fit = om.logistic("disease ~ chest_pain", heart, **options)
    assert_allclose(fit.coef, om.logistic(X, heart.disease, **options).coef, atol=1e-9)
