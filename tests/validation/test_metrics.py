import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn import metrics as reference

import oddsmith as om
from oddsmith.validation import assessment

HEART = "disease ~ age + sex + chest_pain + max_heart_rate"


def test_the_auc_and_its_interval_equal_those_of_proc(heart):
    found = om.logistic(HEART, heart).metrics()
    assert_allclose(found[["auc_low", "auc", "auc_high"]], [0.823086866, 0.863748026, 0.904409186])
    assert found.name == "training rows"


def test_the_auc_never_guesses_its_direction(small):
    assert om.logistic("y ~ 0 + offset(-x)", small).metrics()["auc"] == 0.1875


def test_new_binary_rows_are_scored_as_by_scikit_learn(heart):
    fit, new = om.logistic(HEART, heart[:200]), heart[200:]
    evaluation = fit.evaluate(new, threshold=0.3)
    y, risk, found = new.disease == "yes", fit.predict_proba(new)["yes"], evaluation.metrics()
    expected = {
        "accuracy": reference.accuracy_score(y, risk > 0.3),
        "balanced_accuracy": reference.balanced_accuracy_score(y, risk > 0.3),
        "sensitivity": reference.recall_score(y, risk > 0.3),
        "specificity": reference.recall_score(~y, risk <= 0.3),
        "ppv": reference.precision_score(y, risk > 0.3),
        "npv": reference.precision_score(~y, risk <= 0.3),
        "log_loss": reference.log_loss(y, risk),
        "brier": reference.brier_score_loss(y, risk),
        "auc": reference.roc_auc_score(y, risk),
        "calibration_slope": om.logistic(logit(risk).to_numpy(), y).coef["x0"],
        "calibration_intercept": om.logistic("disease ~ 1", new, offset=logit(risk)).coef.item(),
    }
    assert_allclose(found[list(expected)], list(expected.values()), rtol=1e-7)
    assert (found.name, found["hosmer_lemeshow_df"]) == ("new data", 10)
    assert_allclose(evaluation.confusion_matrix(), reference.confusion_matrix(y, risk > 0.3))
    alarms, hits, cuts = reference.roc_curve(y, risk, drop_intermediate=False)
    assert_allclose(evaluation.roc(), np.column_stack([cuts, hits, 1 - alarms]), atol=1e-9)


def test_classes_are_scored_as_by_scikit_learn_whatever_the_baseline(heart):
    fit = om.logistic("st_slope ~ age + st_depression", heart, baseline="flat")
    y, shares, found = heart.st_slope, fit.predict_proba(), fit.metrics()
    assert found["auc"] == pytest.approx(reference.roc_auc_score(y, shares, multi_class="ovr"))
    assert found["log_loss"] == pytest.approx(reference.log_loss(y, shares))
    assert found["brier"] == pytest.approx(((shares - pd.get_dummies(y)) ** 2).sum(axis=1).mean())
    assert_allclose(fit.confusion_matrix(), reference.confusion_matrix(y, fit.predict()))
    recalls = reference.recall_score(y, fit.predict(), average=None)
    assert_allclose(fit.evaluate().by_class().sensitivity, recalls)
    groups = pd.qcut(1 - shares["flat"], 10)
    observed, expected = pd.get_dummies(y).groupby(groups).sum(), shares.groupby(groups).sum()
    statistic = ((observed - expected) ** 2 / expected).to_numpy().sum()
    assert_allclose(found[["hosmer_lemeshow", "hosmer_lemeshow_df"]], [statistic, 16])


def test_linear_metrics_keep_their_digits_far_from_zero(heart):
    data = heart.assign(age=heart.age + 1e9)
    fit, new = om.linear("age ~ max_heart_rate", data[:200]), data[200:]
    found, errors = fit.metrics(new), new.age - fit.predict(new)
    expected = [np.sqrt((errors**2).mean()), errors.abs().mean()]
    assert_allclose(found[["rmse", "mae"]], expected)
    assert found["r_squared"] == pytest.approx(reference.r2_score(new.age, fit.predict(new)))
    assert fit.metrics()["r_squared"] == pytest.approx(fit.r_squared)


def test_tied_risks_stay_together_and_cut_the_degrees_of_freedom(small, heart):
    fit = om.logistic("y ~ g", small)
    assert fit.evaluate().calibration().n.tolist() == [4, 4]
    assert fit.metrics()["hosmer_lemeshow_df"] == 0 and np.isnan(fit.metrics()["hosmer_lemeshow_p"])
    assert om.logistic("disease ~ chest_pain", heart).metrics(heart)["hosmer_lemeshow_df"] == 4


def test_calibration_has_wilsons_interval(small):
    row = om.logistic("y ~ g", small).evaluate().calibration().iloc[0]
    assert_allclose(row, [4, 0.25, 0.25, 0.04558726, 0.69935816], rtol=1e-6)


def test_weights_and_trials_equal_the_expanded_rows(heart):
    expected = om.logistic("disease ~ age + sex", heart).metrics()
    counts = heart[["disease", "age", "sex"]].value_counts().reset_index()
    weighted = om.logistic("disease ~ age + sex", counts, weights="count")
    groups = (heart.disease == "yes").groupby([heart.age, heart.sex]).agg(["sum", "size"])
    grouped = om.logistic("sum ~ age + sex", groups.reset_index(), trials="size")
    assert_allclose(weighted.metrics(), expected, atol=1e-8)
    assert_allclose(grouped.metrics(), expected, atol=1e-8)
    same = expected.index.drop(["hosmer_lemeshow_df", "hosmer_lemeshow_p"])
    for found in (
        weighted.metrics(counts),
        weighted.metrics(heart),
        grouped.metrics(groups.reset_index()),
    ):
        assert_allclose(found[same], expected[same], atol=1e-8)


def test_tests_that_assume_independent_rows_are_withheld(heart):
    clustered = om.logistic(HEART, heart, cluster="rest_bp").metrics()
    assert clustered[["auc_low", "hosmer_lemeshow_p"]].isna().all()
    sampled = om.logistic(HEART, heart, weights=np.full(303, 50), weight_kind="sampling").metrics()
    assert sampled["auc_low"] == pytest.approx(0.823086866)
    assert np.isnan(sampled["hosmer_lemeshow_p"])


def test_new_rows_with_gaps_are_counted_and_arrays_take_their_response(heart):
    X, y = heart[["age", "vessels"]].to_numpy(), heart.disease.where(heart.index != 0)
    fit = om.logistic(X, y)
    assert fit.metrics(X, y)[["n", "unscored"]].tolist() == [298, 5]
    assert fit.metrics(X, y)["auc"] == pytest.approx(fit.metrics()["auc"])
    with pytest.raises(om.OddsmithError, match=r"metrics\(X, y\)"):
        fit.metrics(X)
    with pytest.raises(om.OddsmithError, match=r"No row can be scored.*'maybe'"):
        fit.metrics(X[:1], ["maybe"])
    assert np.isnan(fit.metrics(X[:2], ["no", "no"])["auc"])


def test_certain_predictions_are_scored_at_their_limit(small):
    with pytest.warns(om.SeparationWarning):
        fit = om.logistic("y ~ z", small)
    assert fit.metrics()["log_loss"] == pytest.approx(-fit.loglik / 8)
    assert fit.metrics(small.assign(y=1 - small.y))["log_loss"] == np.inf


def test_binned_scores_of_large_data_change_next_to_nothing(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=80_000)
    fit = om.logistic(x, x + rng.logistic(size=len(x)) > 0)
    exact = fit.metrics()
    monkeypatch.setattr(assessment, "_EXACT_SCORES", 0)
    assert len(fit.evaluate().roc()) < 75_000
    rest = exact.index.drop(["hosmer_lemeshow", "hosmer_lemeshow_p"])
    assert_allclose(fit.metrics()[rest], exact[rest], atol=1e-6)


def test_new_rows_cannot_be_scored_without_their_trials(small):
    fit = om.logistic("y ~ x", small, trials=small.w.to_numpy())
    with pytest.raises(om.OddsmithError, match="trials were an array"):
        fit.metrics(small)
