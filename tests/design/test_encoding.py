import numpy as np
import pandas as pd
import pytest

import oddsmith as om
from oddsmith.design import encoding

TERMS = "age * sex + chest_pain + st_slope:max_heart_rate + sex:exercise_angina"


def results(fit_model, response, data):
    formula = f"{response} ~ {TERMS}"
    fit = fit_model(formula, data)
    return [
        fit.coef,
        fit_model(formula, data, cov="hc3").se,
        fit_model(formula, data, lasso=0.01).coef,
        fit.marginal_effects().select_dtypes("number"),
        om.select(fit, "aic").best.coef,
    ]


@pytest.mark.parametrize(
    ("fit_model", "response"),
    [(om.logistic, "disease"), (om.logistic, "third"), (om.linear, "rest_bp")],
)
def test_factors_give_the_same_results_as_codes_and_written_out(
    fit_model, response, heart, monkeypatch
):
    heart = heart.assign(third=pd.qcut(heart["cholesterol"], 3, labels=list("abc")))
    monkeypatch.setattr(encoding, "_MOST_DUMMIES", 0)
    coded = results(fit_model, response, heart)
    monkeypatch.setattr(encoding, "_MOST_DUMMIES", 100)

    for found, expected in zip(results(fit_model, response, heart), coded, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-8)
