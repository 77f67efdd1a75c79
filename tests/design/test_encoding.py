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


def test_a_large_design_shares_the_numbers_that_were_read(heart, tmp_path, monkeypatch):
    data = heart.dropna()
    for at, part in enumerate([data[:100], data[100:]]):
        part.to_csv(tmp_path / f"{at}.csv", index=False)
    formula = "disease ~ age + sex * rest_bp + chest_pain + cholesterol"
    expected = om.logistic(formula, data)
    monkeypatch.setattr(encoding, "_COSTLY_COPY", 0)
    fit = om.logistic(formula, tmp_path)

    rows = fit.trained.rows
    assert np.shares_memory(rows.source.whole.matrix.numeric, rows.table.frame["age"].values)
    np.testing.assert_allclose([fit.coef, fit.se], [expected.coef, expected.se], rtol=1e-7)
    assert om.select(fit, "bic").best.formula == om.select(expected, "bic").best.formula
