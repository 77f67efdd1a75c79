from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import oddsmith as om
from oddsmith.validation.cross_validation import cross_validate


def run(fit, **options):
    return cross_validate(fit.model, fit.trained.rows, **options)


def test_leaving_one_out_gives_the_press_statistic(heart):
    fit = om.linear("max_heart_rate ~ age + sex", heart[:40])
    table = fit.influence()
    press = ((table.residual / (1 - table.hat)) ** 2).mean()
    assert fit.cross_validate(40)["rmse"] == pytest.approx(np.sqrt(press))


@pytest.mark.parametrize("options", [{}, {"firth": True}, {"ridge": "aic"}], ids=str)
def test_each_fold_learns_its_own_transforms_and_penalty(heart, options):
    formula, options = "st_slope ~ ns(age, 3) + sex", options | {"baseline": "flat"}
    found = run(om.logistic(formula, heart, **options), folds=3)
    held = found.positions[found.fold == 1]
    expected = om.logistic(formula, heart.drop(held), **options).predict_proba(heart.loc[held])
    shares = softmax(found.scores[:, found.fold == 1], axis=0).T
    assert_allclose(shares, expected[["flat", "downsloping", "upsloping"]], rtol=1e-6)


def test_folds_are_stratified_and_seeded(heart):
    fit = om.logistic("chest_pain ~ age", heart)
    found = run(fit, folds=5)
    assert sorted(found.positions) == list(range(303))
    counts = pd.crosstab(found.fold, found.y)
    assert (counts.max() - counts.min()).max() <= 1
    assert fit.cross_validate(3).equals(fit.cross_validate(3))
    assert fit.cross_validate(3, seed=1)["log_loss"] != fit.cross_validate(3)["log_loss"]


def test_clusters_stay_together(heart):
    found = run(om.logistic("disease ~ age", heart, cluster="rest_bp"), folds=4)
    folds = pd.Series(found.fold).groupby(heart.rest_bp[found.positions].to_numpy())
    assert (folds.nunique() == 1).all() and len(set(found.fold)) == 4
    with pytest.raises(om.OddsmithError, match="number of clusters, 2"):
        om.logistic("disease ~ age", heart, cluster="sex").cross_validate()


def test_counts_and_trials_are_split_among_the_folds():
    data = pd.DataFrame({"g": list("aabb"), "y": [0, 1, 0, 1], "n": [300, 100, 120, 280]})
    trials = pd.DataFrame({"g": ["a", "b"], "y": [100, 280], "n": [400, 400]})
    for fit in om.logistic("y ~ g", data, weights="n"), om.logistic("y ~ g", trials, trials="n"):
        found = run(fit)
        assert_allclose(np.bincount(found.fold, found.weights), 80)
        assert_allclose(np.bincount(found.fold, found.weights * found.y), 38)
        assert 0 < fit.cross_validate()["log_loss"] - fit.metrics()["log_loss"] < 0.01


def test_a_search_among_noise_is_repeated_and_so_gains_nothing():
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.normal(size=(50, 21))).add_prefix("x")
    best = om.select(om.linear("x0 ~ .", data), "aic", method="backward").best
    honest = run(best, folds=5)
    assert len(set(honest.formulas)) > 1
    flattered = om.linear(best.formula, data).cross_validate(5)["r_squared"]
    assert best.cross_validate(5)["r_squared"] < min(0, flattered - 0.1)


@pytest.mark.parametrize("column", ["chest_pain", "site"])
@pytest.mark.parametrize("selects", [False, True])
def test_a_level_that_training_lacks_is_survived(heart, column, selects):
    data = heart.assign(site="main")
    data.loc[0, column] = "other"
    fit = om.linear(f"max_heart_rate ~ age + {column}", data)
    found = run(om.select(fit, "aic", keep=["age"]).best if selects else fit, folds=3).assessment
    assert (found.n, found.unscored) == ((302, 1) if column == "chest_pain" else (303, 0))
    if found.unscored:
        with pytest.warns(om.OddsmithWarning, match="Not scored: 1 "):
            fit.cross_validate(3)


def test_a_class_that_training_lacks_is_survived(heart):
    data = heart.assign(k=heart.disease.where(heart.age != heart.age.median(), "no"))
    data.loc[data.index[data.age == 56][0], "k"] = "absent"
    found = om.logistic("C(k) ~ age", data).cross_validate(3)
    assert found["n"] == 303 and np.isfinite(found["log_loss"])
    assert "absent from the training rows of 1" in found.attrs["notes"][0]


def test_a_fold_that_happens_to_be_separated_leaves_the_log_loss_finite(heart):
    found = om.logistic("disease ~ age + rest_ecg", heart).cross_validate()
    assert np.isfinite(found[["log_loss", "calibration_slope"]]).all()
    assert "Firth" in found.attrs["notes"][0]


def test_a_fold_that_cannot_be_fitted_is_named(small):
    with pytest.raises(om.OddsmithError, match=r"outside fold . of 2.*one class"):
        om.logistic("I(w == 2) ~ x", small).cross_validate(2)
    with pytest.raises(om.OddsmithError, match="number of rows, 8"):
        om.logistic("y ~ x", small).cross_validate()


def test_ctrl_c_in_a_folds_search_stops_it_all(heart, monkeypatch):
    best = om.select(om.logistic("disease ~ age + sex", heart), "aic").best
    interrupted = replace(best.model, selected=replace(best.model.selected, stopped_by="interrupt"))
    found = interrupted, best.trained.rows
    monkeypatch.setattr("oddsmith.validation.refitting.reselect", lambda *_: found)
    with pytest.raises(KeyboardInterrupt):
        best.cross_validate()


def test_a_separated_ordinal_fold_is_scored_finitely():
    data = pd.DataFrame({"x": range(12), "y": [0, 0, 0, 1, 0, 1, 1, 1, 2, 2, 2, 2]})
    found = om.ordinal("y ~ x", data).cross_validate(12)
    (note,) = found.attrs["notes"]
    assert np.isfinite(found["log_loss"]) and "one more observation" in note
