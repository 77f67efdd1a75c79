import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith as om
from oddsmith.engine.solvers import maximum_likelihood
from oddsmith.validation import optimism
from oddsmith.validation.resampled_fits import FromTable

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")

SMALL = "disease ~ age + sex + st_depression"


def drawn(data, seed, number):
    return data.iloc[
        np.sort(np.random.default_rng([seed, number]).integers(len(data), size=len(data)))
    ]


def with_gaps(data):
    return data.assign(vessels=data.vessels.mask(data.cholesterol % 4 == 0))


PROCEDURES = {
    "binary": lambda d: om.logistic(SMALL, d),
    "spline": lambda d: om.logistic("disease ~ ns(age, 3) + sex", d),
    "firth": lambda d: om.logistic(SMALL, d, firth=True),
    "tuned": lambda d: om.logistic(SMALL, d, ridge="aic"),
    "selected": lambda d: om.select(om.logistic(SMALL + " + cholesterol + rest_bp", d), "aic").best,
    "degree": lambda d: om.select(om.linear("max_heart_rate ~ poly(age, 4) + sex", d), "aic").best,
    "multinomial": lambda d: om.logistic("st_slope ~ age + st_depression", d),
    "ordinal": lambda d: om.ordinal("st_slope ~ age", d, ["upsloping", "flat", "downsloping"]),
    "linear": lambda d: om.linear("max_heart_rate ~ age + sex", d),
    "sampling": lambda d: om.logistic(SMALL, d, weights="rest_bp", weight_kind="sampling"),
    "filled": lambda d: om.logistic("disease ~ age + vessels", with_gaps(d), impute="fill"),
    "imputed": lambda d: om.logistic("disease ~ age + vessels", with_gaps(d), impute=2),
}


@pytest.mark.parametrize("kind", PROCEDURES)
def test_optimism_is_that_of_fitting_each_sample_by_hand(heart, kind):
    fit_to, gaps = PROCEDURES[kind], []
    for number in range(3):
        sample = drawn(heart, 5, number)
        fit = fit_to(sample)
        gaps.append(fit.metrics(with_gaps(sample)) - fit.metrics(with_gaps(heart)))
    fit = fit_to(heart)
    table = fit.validate(3, seed=5)
    shared = table.index.intersection(gaps[0].index)
    assert len(shared) >= 3
    assert_allclose(table.optimism[shared], pd.DataFrame(gaps)[shared].mean(), atol=1e-6)
    assert_allclose(table.apparent[shared], fit.metrics()[shared], atol=1e-6)
    assert_allclose(table.corrected, table.apparent - table.optimism)
    assert table.notna().all(axis=None)


def test_a_search_among_noise_is_corrected_more_than_its_winner_alone():
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.normal(size=(60, 16))).add_prefix("x")
    best = om.select(om.linear("x0 ~ .", data), "aic").best
    alone = om.linear(best.formula, data).validate(40).optimism["r_squared"]
    assert best.validate(40).optimism["r_squared"] > alone + 0.1


@pytest.mark.parametrize("formula", ["disease ~ age + rest_ecg", "disease ~ ns(age, 2) + rest_ecg"])
def test_separated_samples_are_counted_and_scored_without_a_proof(heart, monkeypatch, formula):
    samples = [drawn(heart, 0, number) for number in range(25)]
    rare = [sample.disease[sample.rest_ecg == "abnormal"] for sample in samples]
    fit = om.logistic(formula, heart)
    monkeypatch.setattr(maximum_likelihood, "find_separation", None)
    table = fit.validate(25)
    assert table.attrs["separated"] == sum(each.nunique() == 1 for each in rare) > 3
    assert np.isfinite(table).all(axis=None) and "None is left out" in table.attrs["notes"][0]


def test_the_rule_for_a_separated_fit_is_one_more_observation():
    data = pd.DataFrame({"g": list("aaaabbbbbb"), "y": [0, 0, 0, 0, 0, 1, 1, 0, 1, 1]})
    a, b = (np.array([0, 4 / 6]) + 1 / 20) / (1 + 1 / 10)
    loss = -(4 * np.log(1 - a) + 4 * np.log(b) + 2 * np.log(1 - b)) / 10
    assert om.logistic("y ~ g", data).validate(5).apparent["log_loss"] == pytest.approx(loss)


def test_both_routes_agree_where_a_sample_lacks_a_level(heart, monkeypatch):
    fit = om.logistic(
        "disease ~ age + site", heart.assign(site=["a"] * 2 + ["b", "c"] * 150 + ["b"])
    )
    quick = fit.validate(20)
    monkeypatch.setattr(optimism, "sample_fitter", lambda procedure, _: FromTable(procedure))
    assert_allclose(fit.validate(20), quick, atol=1e-6)
    assert any("lacked a level" in note for note in quick.attrs["notes"])


def test_both_routes_agree_on_separated_samples(heart, monkeypatch):
    fit = om.logistic("disease ~ .", heart)
    quick = fit.validate(12)
    monkeypatch.setattr(optimism, "sample_fitter", lambda procedure, _: FromTable(procedure))
    general = fit.validate(12)
    assert_allclose(general, quick, atol=1e-6)
    assert general.attrs == quick.attrs and quick.attrs["separated"] > 1


def test_the_result_depends_on_the_seed_and_not_on_the_threads(heart):
    one, three = (om.select(om.logistic(SMALL, heart, threads=n), "aic").best for n in (1, 3))
    assert one.validate(8).equals(three.validate(8))
    assert not one.validate(8).equals(one.validate(8, seed=1))


def test_counts_and_trials_are_drawn_as_the_observations_that_they_stand_for():
    counts = pd.DataFrame({"g": list("aabb"), "y": [0, 1, 0, 1], "n": [30, 10, 12, 28]})
    trials = pd.DataFrame({"g": ["a", "b"], "y": [10, 28], "n": [40, 40]})
    weighted = om.logistic("y ~ g", counts, weights="n").validate(200)
    assert_allclose(om.logistic("y ~ g", trials, trials="n").validate(200), weighted, atol=1e-9)
    # As in AIC, the log loss is flattered by about k / n.
    assert weighted.optimism["log_loss"] == pytest.approx(-2 / 80, abs=0.012)


def test_clusters_are_drawn_whole(heart):
    few = heart[:60].assign(patient=range(60))
    copies = om.logistic(SMALL, few.loc[few.index.repeat(4)], cluster="patient").validate(10)
    assert_allclose(copies, om.logistic(SMALL, few).validate(10), atol=1e-7)


def test_a_sample_without_an_event_is_drawn_again(heart):
    table = om.logistic("y ~ age", heart[:40].assign(y=[0, 0, 1] + [0] * 37)).validate(20)
    assert any("drawn again" in note for note in table.attrs["notes"])
    assert np.isfinite(table.corrected["auc"])


def test_what_cannot_be_validated_is_refused(heart, tmp_path):
    fit = om.logistic(SMALL, heart)
    fit.save(tmp_path / "model.json")
    for call, reason in [
        (om.load(tmp_path / "model.json").validate, "training rows"),
        (om.logistic(SMALL, heart, matched="rest_ecg").validate, "predict"),
        (lambda: fit.validate(0.5), "samples is 0.5"),
        (lambda: fit.validate(seed=-1), "seed is -1"),
    ]:
        with pytest.raises(om.OddsmithError, match=reason):
            call()


def test_repeats_give_the_mean_and_the_spread_over_seeds(heart):
    fit = om.logistic(SMALL, heart)
    areas = pd.Series([fit.cross_validate(3, seed=seed)["auc"] for seed in (4, 5, 6)])
    found = fit.cross_validate(3, repeats=3, seed=4)
    assert_allclose(
        found[["auc", "auc_sd", "auc_min", "auc_max"]], areas.agg(["mean", "std", "min", "max"])
    )


@pytest.mark.parametrize("share", [0.2, 0.3, 0.5])
def test_held_out_rows_are_predicted_by_a_fit_without_them(heart, share):
    found = om.logistic(SMALL, heart).holdout(share, seed=2)
    held = found.assessment.rows.positions
    assert abs(len(held) - share * 303) <= 3
    expected = om.logistic(SMALL, heart.drop(held)).metrics(heart.loc[held])
    assert_allclose(found.metrics(), expected, rtol=1e-6)


def test_a_report_shows_the_optimism_with_the_performance(heart, tmp_path):
    om.linear("max_heart_rate ~ age", heart).report(tmp_path / "page.html", validate=4)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page.index("<h2>Performance") < page.index("by 4 bootstrap samples")
