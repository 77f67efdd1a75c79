import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import oddsmith as om

SLOPE, SHIFT = (
    [f"calibration_{name}{end}" for end in ("", "_low", "_high")] for name in ("slope", "intercept")
)
BOUNDS = ["estimate", "low", "high"]


def test_the_intervals_are_those_of_a_logit_on_the_log_odds(heart):
    fit, new = om.logistic("disease ~ age + sex + st_depression", heart[:150]), heart[150:]
    risk, found = fit.predict_proba(new)["yes"], fit.metrics(new, level=0.9)
    new = new.assign(lp=logit(risk))
    assert_allclose(
        found[SLOPE],
        om.logistic("disease ~ lp", new).table(0.9).loc[1, BOUNDS].astype(float),
        rtol=1e-6,
    )
    shifted = om.logistic("disease ~ 1", new, offset="lp").table(0.9)
    assert_allclose(found[SHIFT], shifted[BOUNDS].iloc[0], rtol=1e-6)
    events = (new.disease == "yes").sum()
    ratio, error = events / risk.sum(), np.sqrt((1 - events / len(new)) / events)
    assert found["observed_over_expected"] == pytest.approx(ratio)
    assert found["observed_over_expected_high"] == pytest.approx(ratio * np.exp(1.6448536 * error))


def test_sampling_weights_give_a_sandwich_and_clusters_no_interval(heart):
    options = {"weights": "cholesterol", "weight_kind": "sampling"}
    fit, new = om.logistic("disease ~ age + sex", heart[:150], **options), heart[150:]
    direct = om.logistic(
        "disease ~ lp", new.assign(lp=logit(fit.predict_proba(new)["yes"])), **options
    )
    slope, low, _ = fit.metrics(new)[SLOPE]
    assert (slope - low) / 1.959964 == pytest.approx(direct.se["lp"], rel=0.01)
    assert om.logistic("disease ~ age", heart, cluster="rest_bp").metrics()[SLOPE[1:]].isna().all()


def test_a_linear_model_has_the_intervals_of_least_squares(heart):
    fit, new = om.linear("max_heart_rate ~ age + sex", heart[:150]), heart[150:]
    found, new = fit.metrics(new), new.assign(value=fit.predict(new))
    assert_allclose(found[SLOPE], om.linear("max_heart_rate ~ value", new).table()[BOUNDS].iloc[1])
    assert_allclose(
        found[SHIFT], om.linear("max_heart_rate ~ 1", new, offset="value").table()[BOUNDS].iloc[0]
    )


def test_the_smooth_curve_finds_a_bend_that_the_model_lacks():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 20_000)
    data = pd.DataFrame({"x": x, "y": rng.random(len(x)) < expit(x + 0.3 * x**2)})
    fit = om.logistic("y ~ x", data)
    curve = fit.evaluate().smooth_calibration()
    at = (logit(curve.predicted) - fit.coef["Intercept"]) / fit.coef["x"]
    assert_allclose(curve.observed, expit(at + 0.3 * at**2), atol=0.025)
    assert (curve.predicted < curve.low).any() and (curve.predicted > curve.high).any()


def test_a_model_of_no_terms_has_no_curve(heart):
    assert om.logistic("disease ~ 1", heart).evaluate().smooth_calibration().empty
