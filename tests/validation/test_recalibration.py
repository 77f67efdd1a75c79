import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit

import oddsmith as om

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")

SMALL = "disease ~ age + sex + st_depression"
FITS = {
    "binary": lambda d: om.logistic(SMALL, d),
    "offset": lambda d: om.logistic(SMALL + " + offset(log(rest_bp))", d),
    "firth": lambda d: om.logistic(SMALL, d, firth=True),
    "lasso": lambda d: om.logistic(SMALL, d, lasso=0.01),
    "clustered": lambda d: om.logistic(SMALL, d, cluster="rest_bp"),
    "selected": lambda d: om.select(om.logistic(SMALL + " + cholesterol", d), "bic").best,
    "imputed": lambda d: om.logistic("disease ~ age + vessels", d, impute=2),
    "multinomial": lambda d: om.logistic("st_slope ~ age + st_depression", d),
    "ordinal": lambda d: om.ordinal(
        "st_slope ~ st_depression", d, ["upsloping", "flat", "downsloping"]
    ),
    "linear": lambda d: om.linear("max_heart_rate ~ age + sex", d),
}


def slopes(fit):
    return fit.coef.drop("Intercept", errors="ignore").to_numpy()


@pytest.mark.parametrize("kind", FITS)
def test_an_adjusted_model_has_scaled_slopes_and_saves(heart, tmp_path, kind):
    fit = FITS[kind](heart[:200])
    shrunk, updated = fit.shrink(0.8), fit.recalibrate(heart[200:])
    assert_allclose(slopes(shrunk), 0.8 * slopes(fit))
    assert_allclose(slopes(updated), updated.model.adjustments[0].slope * slopes(fit))
    loss = "rmse" if kind == "linear" else "log_loss"
    losses = [
        each.metrics(heart[200:])[loss]
        for each in (updated, fit.recalibrate(heart[200:], slope=False), fit)
    ]
    assert losses == sorted(losses)
    for model, word in (shrunk, "Shrunk"), (updated, "Recalibrated to 103"):
        model.save(tmp_path / "model.json")
        for again in om.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
            assert again.predict(heart).equals(model.predict(heart))
            assert (
                word in again.summary() and np.isnan(again.aic) and again.se.isna().all(axis=None)
            )


def test_recalibration_is_a_logit_on_the_predicted_log_odds(heart):
    fit, new = FITS["binary"](heart[:200]), heart[200:]
    direct = om.logistic("disease ~ lp", new.assign(lp=logit(fit.predict_proba(new)["yes"])))
    assert_allclose(fit.recalibrate(new).predict_proba(new), direct.predict_proba(), rtol=1e-7)


@pytest.mark.parametrize("kind", ["binary", "offset", "multinomial"])
def test_shrinking_takes_the_corrected_slope_and_keeps_the_mean_risks(heart, kind):
    fit = FITS[kind](heart)
    shrunk, factor = fit.shrink(samples=10), fit.validate(10).corrected["calibration_slope"]
    assert_allclose(slopes(shrunk), factor * slopes(fit))
    assert_allclose(shrunk.predict_proba(heart).mean(), fit.predict_proba().mean(), rtol=1e-7)


def test_an_adjusted_model_is_handed_over_like_any_other(heart, tmp_path):
    shrunk = FITS["selected"](heart).shrink(0.9)
    shrunk.report(tmp_path / "page.html", test=heart)
    assert "multiplied by 0.900" in (tmp_path / "page.html").read_text("utf-8")
    assert "SELECT" in shrunk.to_sql()


def test_what_cannot_be_adjusted_is_refused(heart):
    fit = FITS["binary"](heart)
    for call, reason in [
        (lambda: fit.shrink(-1), "factor is -1"),
        (fit.shrink(0.9).cross_validate, "shrunk model"),
        (lambda: fit.recalibrate(heart[heart.disease == "no"]), "class 'yes'"),
        (om.logistic("disease ~ 0 + age", heart).shrink, "intercept"),
        (om.logistic("I(age > 50) ~ age", heart).shrink, "separated"),
    ]:
        with pytest.raises(om.OddsmithError, match=reason):
            call()
