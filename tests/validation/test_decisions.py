import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import oddsmith as om

SMALL = "disease ~ sex + st_depression"  # which ties many rows


@pytest.fixture
def scored(heart):
    fit = om.logistic(SMALL, heart)
    return fit, fit.predict_proba()["yes"].round(12).to_numpy(), (heart.disease == "yes").to_numpy()


def test_net_benefit_counts_the_rows_above_each_threshold(scored):
    fit, risk, y = scored
    curve = fit.evaluate().decision_curve([0, 0.1, 0.45, 0.999])
    for at, benefit, everyone in curve.to_numpy():
        gains = np.where(y, 1, -at / (1 - at))
        assert_allclose([benefit, everyone], [(gains * (risk > at)).mean(), gains.mean()])
    with pytest.raises(om.OddsmithError, match="probabilities"):
        fit.evaluate().decision_curve([10, 20])


def test_precision_and_recall_are_those_of_scikit_learn(scored, heart):
    fit, risk, y = scored
    precision, recall, _ = metrics.precision_recall_curve(y, risk)
    table = fit.evaluate().precision_recall()
    assert_allclose(table[["precision", "recall"]].T, [precision[-2::-1], recall[-2::-1]])
    expected = metrics.average_precision_score(y, risk), metrics.f1_score(y, risk > 0.5)
    assert_allclose(fit.metrics()[["average_precision", "f1"]], expected)
    many = om.logistic("st_slope ~ age + st_depression", heart)
    macro = metrics.f1_score(heart.st_slope, many.predict(), average="macro")
    assert many.metrics()["f1"] == pytest.approx(macro)


@pytest.mark.parametrize(
    ("asked", "gain"),
    [
        ({}, metrics.balanced_accuracy_score),
        ({"by": "f1"}, metrics.f1_score),
        ({"cost_ratio": 4}, lambda y, flagged: -4 * (y & ~flagged).sum() - (flagged & ~y).sum()),
    ],
)
def test_no_threshold_beats_the_best(scored, asked, gain):
    fit, risk, y = scored
    flagged = fit.with_threshold(fit.best_threshold(**asked)).predict().to_numpy() == "yes"
    assert gain(y, flagged) == pytest.approx(max(gain(y, risk >= at) for at in np.unique(risk)))


def test_a_threshold_stays_with_its_model(scored, heart, tmp_path):
    fit, risk, _ = scored
    fit.with_threshold(0.3).save(tmp_path / "model.json")
    loaded = om.load(tmp_path / "model.json")
    assert ((loaded.predict(heart) == "yes") == (risk > 0.3)).all() and fit.threshold == 0.5
    assert loaded.predict(heart, threshold=0.5).equals(fit.predict(heart))
    assert loaded.with_baseline("yes").predict(heart).equals(loaded.predict(heart))
    assert (
        loaded.metrics(heart)["threshold"]
        == 0.3
        == fit.with_threshold(0.3).cross_validate(2)["threshold"]
    )
    with pytest.raises(om.OddsmithError, match="two classes"):
        om.linear("age ~ sex", heart).with_threshold(0.3)


def test_a_summary_leads_with_the_auc_and_owns_up_to_finding_no_one():
    rng = np.random.default_rng(0)
    fit = om.logistic(
        "y ~ x", pd.DataFrame({"x": rng.normal(size=400), "y": rng.random(400) < 0.05})
    )
    text = repr(fit.holdout(0.5))
    assert text.index("AUC") < text.index("Calibration slope") < text.index("Accuracy")
    assert "finds no case" in text


def test_the_paired_test_is_delongs(heart):
    old, new = heart[:200], heart[200:]
    fits = om.logistic(SMALL, old), om.logistic("disease ~ age + vessels", old)
    found = fits[0].evaluate(new).compare_auc(fits[1].evaluate(new))
    both = new.dropna(subset="vessels")
    y = (both.disease == "yes").to_numpy()
    risks = [fit.predict_proba(both)["yes"].round(12).to_numpy() for fit in fits]
    wins = [(np.sign(risk[y, None] - risk[~y]) + 1) / 2 for risk in risks]
    gap = wins[0] - wins[1]
    variance = sum(gap.mean(axis).var(ddof=1) / gap.shape[1 - axis] for axis in (0, 1))
    assert_allclose(found[["n", "difference", "se"]], [len(both), gap.mean(), np.sqrt(variance)])
    assert fits[0].out_of_fold(3).compare_auc(fits[0].out_of_fold(3))["p"] == 1
    with pytest.raises(om.OddsmithError, match="training rows"):
        fits[0].evaluate().compare_auc(fits[1].evaluate())
    with pytest.raises(om.OddsmithError, match="same table"):
        fits[0].evaluate(new).compare_auc(fits[1].evaluate(old))
