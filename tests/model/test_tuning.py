import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith as om


def test_bic_chooses_the_lasso_that_glmnet_does(heart):
    heart = heart.dropna()
    X = pd.get_dummies(heart.drop(columns="disease"), drop_first=True, dtype=float)
    fit = om.logistic(X, heart.disease, lasso="bic")
    assert fit.penalty == pytest.approx({"ridge": 0, "lasso": 0.000202623}, rel=1e-5)
    assert (fit.k, fit.bic) == pytest.approx((17, 288.4587))


@pytest.mark.parametrize("kind", ["ridge", "lasso"])
@pytest.mark.parametrize(
    ("model", "formula"),
    [(om.logistic, "disease ~ ."), (om.logistic, "thallium ~ ."), (om.linear, "age ~ .")],
)
def test_a_path_scores_as_separate_fits_do(model, formula, kind, heart):
    fit = model(formula, heart, **{kind: "aic"})
    path = fit.penalty_path()
    assert fit.aic == pytest.approx(path.score.min())
    assert path[kind][path.chosen].item() == fit.penalty[kind]
    for _, row in path[5::15].iterrows():
        assert model(formula, heart, **{kind: row[kind]}).aic == pytest.approx(row.score, abs=1e-3)


def test_with_a_fold_for_each_row_the_score_is_that_of_leaving_one_out(small):
    options = {"standardize": False}
    path = om.linear("x ~ w + c", small, ridge="cv", **options).penalty_path()
    for _, row in path[::10].iterrows():
        fits = (om.linear("x ~ w + c", small.drop(i), ridge=row.ridge, **options) for i in range(8))
        errors = [fit.predict(small)[i] - small.x[i] for i, fit in enumerate(fits)]
        assert row.score == pytest.approx(np.mean(np.square(errors)), rel=1e-6)


@pytest.mark.parametrize("strength", [0.01, "bic", "cv"])
def test_weights_equal_repeated_rows(strength, heart):
    heart["times"] = np.arange(len(heart)) % 3
    repeated = heart.loc[heart.index.repeat(heart.times)]
    formula = "disease ~ age + sex + chest_pain + rest_bp"
    weighted = om.logistic(formula, heart, weights="times", lasso=strength)
    assert_allclose(weighted.coef, om.logistic(formula, repeated, lasso=strength).coef, atol=1e-8)


def test_the_baseline_does_not_change_a_softmax(heart):
    fits = [om.logistic("thallium ~ .", heart, lasso=0.02, baseline=b) for b in ("normal", "fixed")]
    pd.testing.assert_frame_equal(*(fit.predict_proba(heart) for fit in fits), atol=1e-9)


def test_choosing_both_strengths_is_no_worse_than_a_lasso(heart):
    both = om.logistic("disease ~ .", heart, ridge="aic", lasso="aic")
    assert both.aic <= om.logistic("disease ~ .", heart, lasso="aic").aic + 1e-6


def test_a_penalised_fit_shows_its_penalty_and_no_p_values(heart):
    fit = om.logistic("disease ~ age + sex", heart, ridge=0.25)
    assert "ridge 0.25" in fit.summary()
    assert fit.table()["p"].isna().all()
    with pytest.raises(om.OddsmithError, match="Only a chosen penalty"):
        fit.penalty_path()


@pytest.mark.parametrize(
    "options",
    [{"ridge": -1}, {"lasso": np.nan}, {"lasso": "top"}, {"ridge": "cv", "lasso": "aic"}],
)
def test_a_strength_that_makes_no_sense_is_refused(options, heart):
    with pytest.raises(om.OddsmithError, match=r"ridge|lasso"):
        om.logistic("disease ~ age", heart, **options)
