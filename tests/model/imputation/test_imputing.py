import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import t

import oddsmith as om
from oddsmith.engine.progress import listening
from oddsmith.model.imputation.chained import nearest
from oddsmith.validation.cross_validation import cross_validate

TERMS = " ~ x + z + g + C(k)"


def test_donors_are_the_five_nearest():
    rng = np.random.default_rng(0)
    offered, wanted = rng.normal(size=(3, 40)), np.repeat([[-9, -0.3, 0.4, 9]] * 3, 200, axis=1)
    drawn = nearest(offered, wanted, rng).reshape(3, 4, 200)
    for chain, at in np.ndindex(3, 4):
        five = np.argsort(abs(offered[chain] - wanted[chain, 200 * at]))[:5]
        assert set(drawn[chain, at]) == set(five)


def test_rows_that_tie_are_all_donors():
    offered = np.tile(np.repeat([0.0, 1.0], 30), (20, 1))
    drawn = nearest(offered, np.full((20, 100), 0.9), np.random.default_rng(0))
    assert set(drawn.ravel()) == set(range(30, 60))


@pytest.mark.parametrize("name", ["x", "g"])
def test_imputation_removes_the_bias_of_complete_cases(name):
    rng, n = np.random.default_rng(2), 6_000
    z = rng.normal(size=n)
    data = pd.DataFrame({"z": z, "x": z + rng.normal(size=n)})
    data["g"] = np.where(z + rng.logistic(size=n) > 0, "b", "a")
    data["y"] = data.x + 2 * (data.g == "b") + 2 * rng.normal(size=n)
    before = om.linear("y ~ x + g + z", data)
    data[name] = data[name].mask(data.y + 2 * rng.logistic(size=n) > 2)
    imputed = om.linear("y ~ x + g + z", data, impute=5)
    assert imputed.n == n and (imputed.se > 0.97 * before.se).all()
    assert (abs(imputed.coef - before.coef) < 2.5 * before.se).all()
    assert (abs(om.linear("y ~ x + g + z", data).coef - before.coef) > 5 * before.se).any()


def test_results_depend_on_the_seed_alone_and_progress_is_shown(gapped):
    before, told = gapped.copy(), []
    with listening(lambda activity, _: told.append(activity)):
        one, two, other = (
            om.logistic("y ~ x + k", gapped, impute=25, seed=seed, threads=threads).table()
            for seed, threads in [(1, 1), (1, 3), (2, 1)]
        )
    assert one.equals(two) and not one.equals(other) and gapped.equals(before)
    assert "Imputing: 25 of 25 completions" in told


def test_an_auxiliary_column_restores_information_and_is_no_term(gapped, whole):
    data = gapped[["y", "x"]].assign(copy=whole.x + whole["shift"] / 10)
    helped = om.logistic("y ~ .", data, impute=10, auxiliary="copy")
    alone = om.logistic("y ~ x", data, impute=10)
    assert helped.formula == "y ~ x" and helped.predict({"x": None}).notna().all()
    lost = [fit.missing_information().missing_information[1] for fit in (helped, alone)]
    assert lost[0] < 0.03 < lost[1]


def test_rows_without_an_outcome_play_no_part(gapped):
    more = pd.concat([gapped, gapped[:40].assign(y=None)], ignore_index=True)
    fit = om.logistic("y" + TERMS, more, impute=3)
    assert (fit.n, fit.dropped_rows) == (300, 40)
    assert fit.table().equals(om.logistic("y" + TERMS, gapped, impute=3).table())


def test_frequency_weights_give_the_results_of_the_expanded_rows(gapped):
    weighted = om.logistic("y" + TERMS, gapped, weights="w", impute=3)
    expanded = om.logistic("y" + TERMS, gapped.loc[gapped.index.repeat(gapped.w)], impute=3)
    pd.testing.assert_frame_equal(weighted.table(), expanded.table())
    pd.testing.assert_frame_equal(weighted.marginal_effects(), expanded.marginal_effects())


def test_separated_and_collinear_imputation_models_do_not_stop_it(gapped, whole):
    data = gapped.assign(tell=whole.g, twice=2 * whole.z, flat=1.0, same=whole.x)
    fit = om.linear("v ~ x + g + z", data, impute=3, auxiliary=["tell", "twice", "flat", "same"])
    truth = om.linear("v ~ x + g + z", whole)
    assert (abs(fit.coef - truth.coef) < 0.6 * truth.se).all()


def test_separated_completions_take_firths_estimates(gapped):
    data = gapped.assign(rare=(gapped.v > 4.5).astype(int))
    with pytest.warns(om.SeparationWarning, match="3 of the 3 completions"):
        fit = om.logistic("y ~ x + rare", data, impute=3)
    assert_allclose(fit.coef, om.logistic("y ~ x + rare", data, impute=3, firth=True).coef)


@pytest.mark.parametrize(
    ("model", "y", "options"),
    [
        (om.linear, "v", {"weights": "w", "weight_kind": "precision"}),
        (om.linear, "v", {"cov": "hc3", "subset": "z > -1"}),
        (om.linear, "v", {"lasso": "bic"}),
        (om.logistic, "y", {"offset": "shift", "firth": True}),
        (om.logistic, "y", {"weights": "w", "weight_kind": "sampling", "cluster": "site"}),
        (om.logistic, "y", {"ridge": 0.05, "class_weight": "balanced"}),
        (om.logistic, "I(v > 0)", {"trials": "w"}),
        (om.logistic, "grade", {}),
        (om.ordinal, "grade", {}),
    ],
)
def test_one_gap_changes_little_whatever_the_model(whole, tmp_path, model, y, options):
    data = whole.assign(x=whole.x.mask(whole.index == 7))
    fit, truth = model(y + TERMS, data, impute=3, **options), model(y + TERMS, whole, **options)
    assert fit.n == truth.n and "3 completions" in " ".join(str(fit).split())
    assert_allclose(fit.coef, truth.coef, atol=0.06)
    assert_allclose(fit.se, truth.se, rtol=0.05)
    fit.save(tmp_path / "model.json")
    assert str(om.load(tmp_path / "model.json")) == str(fit)


@pytest.mark.parametrize("impute", [2, "fill"])
def test_a_held_out_outcome_cannot_reach_its_own_prediction(gapped, impute):
    row = int(gapped.x.isna().argmax())

    def held_out(data):
        fit = om.select(om.linear("v ~ x + z + k", data, impute=impute), "aic").best
        found = cross_validate(fit.model, fit.trained.rows, folds=3)
        return pd.Series(found.scores[0], found.positions).sort_index()

    before, after = (
        held_out(gapped),
        held_out(gapped.assign(v=gapped.v + 9 * (gapped.index == row))),
    )
    assert before.notna().all() and before[row] == after[row] and not before.equals(after)


def test_a_chosen_model_has_every_output_and_needs_only_its_own_columns(gapped, tmp_path):
    choice = om.select(om.logistic("y ~ poly(x, 3) + C(k) + shift", gapped, impute=3), "bic")
    assert choice.best.formula == "y ~ x" and choice.best.refit() is choice.best
    assert choice.best.predict(gapped[["x"]]).notna().all()
    assert choice.best.metrics().auc == choice.best.metrics(gapped).auc
    assert choice.stability(3).rate.iloc[0] == 1
    choice.best.report(tmp_path / "report.html", folds=2)
    assert "impute=3" in (tmp_path / "report.html").read_text()


def test_a_chosen_terms_p_value_is_conditional_on_its_pooled_statistic_passing_aic():
    rng, n = np.random.default_rng(0), 2_000
    data = pd.DataFrame({"x": rng.normal(size=n), "y": rng.integers(0, 2, n)})
    data["x"] = (data.x + 0.13 * data.y).mask(rng.random(n) < 0.5)
    best = om.select(om.logistic("y ~ x", data, impute=30), "aic").best
    row, df = best.table().iloc[1], best.missing_information().df[1]
    assert 1.8 < abs(row.statistic) < 2.6
    assert row.p == pytest.approx(t.sf(abs(row.statistic), df) / t.sf(2**0.5, df), rel=0.2)


def test_arrays_are_imputed_as_tables_are(gapped):
    X = gapped[["x", "z"]].to_numpy()
    for impute in (3, "fill"):
        fit, named = (om.linear(*d, impute=impute) for d in [(X, gapped.v), ("v ~ x + z", gapped)])
        assert_allclose(fit.coef, named.coef)
        assert_allclose(fit.predict(X), named.predict(gapped))


def test_complete_data_gives_the_plain_fit_which_still_fills(whole, gapped):
    fit = om.logistic("y" + TERMS, whole, impute=20)
    assert fit.aic == om.logistic("y" + TERMS, whole).aic and fit.predict(gapped).notna().all()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"impute": 1}, "from 2 to 1,000"),
        ({}, {"impute": True}, "impute is True"),
        ({}, {"impute": "mean"}, '"fill"'),
        ({}, {"impute": 2, "seed": -1}, "seed is -1"),
        ({}, {"auxiliary": "z"}, "impute=20"),
        ({}, {"impute": 2, "auxiliary": "shfit"}, "Did you mean 'shift'"),
        ({}, {"impute": 2, "matched": "site"}, "matched sets"),
        ({}, {"min_count": 500}, "Lower min_count"),
        ({"x": np.nan}, {"impute": 2}, "'x' has no value"),
        ({"x": np.inf}, {"impute": "fill"}, "infinite value"),
        ({"g": ["a", "b", "B", None] * 75}, {"impute": "fill"}, "look like one label"),
        ({"w": 10**6}, {"impute": 2, "weights": "w"}, 'weight_kind="sampling"'),
    ],
)
def test_bad_requests_are_refused(gapped, change, options, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.logistic("y ~ x + g", gapped.assign(**change), **options)
