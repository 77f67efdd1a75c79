import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import oddsmith as om
from oddsmith.cli.main import main
from oddsmith.selection.choosing import reselect

FORMULA = "disease ~ age + sex + chest_pain + cholesterol + max_heart_rate"


@pytest.fixture
def choice(heart):
    return om.select(om.logistic(FORMULA, heart), "aic")


def test_the_table_ranks_and_weighs(choice):
    table = choice.table
    assert list(table)[:6] == ["terms", "k", "loglik", "criterion", "delta", "weight"]
    assert_allclose(table.criterion, 2 * table.k + table.deviance)
    assert_allclose(table.delta, table.criterion - choice.best.aic, atol=1e-9)
    assert_allclose(table.weight / table.weight[0], np.exp(-table.delta / 2))
    assert "selective" in choice.best.summary()


def test_a_linear_criterion_counts_the_variance(small):
    table = om.select(om.linear("x ~ y", small), "aic", keep="y").table
    assert (table.k[0], round(table.criterion[0], 4)) == (3, 39.1426)


def test_weights_give_the_search_of_the_repeated_rows(small):
    repeated = small.loc[small.index.repeat(small.w)]
    weighted = om.select(om.logistic("y ~ log(x) + c", small, weights="w"), "bic").table
    pd.testing.assert_frame_equal(
        weighted, om.select(om.logistic("y ~ log(x) + c", repeated), "bic").table
    )


def test_a_separated_winner_is_a_warning_with_a_finite_model_beside_it(small):
    with pytest.warns(om.SeparationWarning):
        fit = om.logistic("y ~ x + g + w", small)
    with pytest.warns(om.SeparationWarning, match="best finite model found has AIC 12.45: x"):
        choice = om.select(fit, "aic", top=2)
    assert choice.proven and choice.table.separated.all()
    assert (choice.table.terms[0], choice.table.criterion[0]) == (("x", "g"), 6)
    assert choice.best_finite.formula == "y ~ x"
    assert "Best finite" in choice.summary() and "(separated)" in choice.summary()


def test_all_models_use_the_same_rows_and_refit_brings_the_others_back(heart):
    heart["noise"] = np.where(np.arange(len(heart)) % 10 == 0, np.nan, np.arange(len(heart)) % 7)
    heart.loc[:4, "max_heart_rate"] = np.nan
    full = om.logistic("disease ~ max_heart_rate + noise", heart)
    choice = om.select(full, "bic")
    assert choice.best.formula == "disease ~ max_heart_rate"
    assert {fit.n for fit in choice.fits} == {full.n}
    assert choice.best.dropped_rows == full.dropped_rows
    again = choice.best.refit()
    assert_allclose(again.coef, om.logistic("disease ~ max_heart_rate", heart).coef)
    assert f"cost it {again.n - full.n} rows" in " ".join(choice.summary().split())
    assert "selective" in again.summary()


def test_predictions_are_averaged_by_weight(choice, heart):
    new = heart.head(20).copy()
    new.loc[3, "cholesterol"] = np.nan
    parts = zip(choice.table.weight / choice.table.weight.sum(), choice.fits, strict=True)
    expected = sum(weight * fit.predict_proba(new) for weight, fit in parts)
    pd.testing.assert_frame_equal(choice.predict_proba(new), expected)
    labels = choice.predict(new, threshold=0.3)
    assert labels.isna().tolist() == [at == 3 for at in range(20)]
    assert (labels.dropna() == "yes").tolist() == (expected.yes.dropna() > 0.3).tolist()


def test_ordinal_predictions_are_averaged_too(heart):
    choice = om.select(om.ordinal("vessels ~ age + sex + rest_bp", heart), "aic")
    parts = zip(choice.table.weight / choice.table.weight.sum(), choice.fits, strict=True)
    expected = sum(weight * fit.predict_proba(heart) for weight, fit in parts)
    assert_allclose(choice.predict_proba(heart), expected)


def test_linear_predictions_are_averaged_too(heart):
    X = heart[["age", "rest_bp", "cholesterol"]].to_numpy(float)
    choice = om.select(om.linear(X, heart.max_heart_rate), "aic")
    parts = zip(choice.table.weight / choice.table.weight.sum(), choice.fits, strict=True)
    assert_allclose(choice.predict(X), sum(weight * fit.predict(X) for weight, fit in parts))


def test_the_paths_pass_through_the_winner(heart):
    choice = om.select(om.linear("max_heart_rate ~ poly(age, 3) + sex + disease", heart), "aic")
    degrees, sizes = choice.by_degree(), choice.by_size()
    assert degrees.degree.tolist() == [0, 1, 2, 3] and set(degrees.variable) == {"age"}
    assert sizes.k.tolist() == [2, 3, 4, 5, 6, 7]
    for table in (degrees, sizes):
        assert table.rss.is_monotonic_decreasing
        assert table.criterion[table.chosen].item() == pytest.approx(choice.best.aic)
        assert table.criterion.min() == pytest.approx(choice.best.aic)


def test_reselecting_on_other_rows_is_a_whole_new_search(choice, heart):
    table = choice.best.trained.rows.table.changed(
        lambda frame: frame.rows(frame.position_array() % 3 == 0)
    )
    direct = om.select(om.logistic(FORMULA, heart[::3]), "aic").best
    assert direct.formula != choice.best.formula
    assert str(reselect(choice.best.model, table)[0].schema.formula) == direct.formula


def test_a_saved_winner_remembers_its_search(choice, tmp_path):
    choice.best.save(tmp_path / "best.json")
    assert om.load(tmp_path / "best.json").model.selected == choice.best.model.selected


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"cluster": "rest_bp"}, "cluster"),
        ({"firth": True}, "Firth"),
        ({"ridge": 0.1}, "penalised"),
        ({"weights": "rest_bp", "weight_kind": "sampling"}, "sampling"),
    ],
)
def test_fits_without_a_criterion_are_refused(options, reason, heart):
    with pytest.raises(om.OddsmithError, match=reason):
        om.select(om.logistic("disease ~ age", heart, **options), "aic")


@pytest.mark.parametrize(
    "options",
    [
        {"criterion": "dic"},
        {"method": "sideways"},
        {"top": 0},
        {"time_limit": -1},
        {"keep": 3},
        {"threads": 0},
    ],
)
def test_bad_options_are_named(options, small):
    with pytest.raises(om.OddsmithError, match=next(iter(options))):
        om.select(om.logistic("y ~ x", small), **{"criterion": "aic"} | options)


def test_too_few_rows_for_any_aicc_are_refused():
    with pytest.raises(om.OddsmithError, match="finite AICc"):
        om.select(om.linear("y ~ x", {"x": [1, 2, 3], "y": [1, 3, 2]}), "aicc")


def test_the_command_line_has_the_same_options(heart_path):
    command = ["logistic", str(heart_path), FORMULA, "--json", "--top", "2", "--keep", "age"]
    assert "--select" in CliRunner().invoke(main, command).stderr
    result = CliRunner().invoke(main, [*command, "--select", "BIC", "--stability", "2"])
    record, fit = json.loads(result.stdout), om.logistic(FORMULA, heart_path)
    expected = om.select(fit, "bic", top=2, keep="age")
    assert record["formula"] == expected.best.formula and record["selection"]["proven"]
    assert [row["weight"] for row in record["selection"]["table"]] == list(expected.table.weight)
    assert len(record["selection"]["stability"]) == 5


def test_searching_a_winner_again_is_a_warning(heart):
    choice = om.select(om.logistic(FORMULA, heart), "aic")
    with pytest.warns(UserWarning, match="already chosen"):
        om.select(choice.best, "bic")


def test_a_selection_taken_for_a_fit_points_to_its_winner(small):
    choice = om.select(om.logistic("y ~ x", small), "aic")
    with pytest.raises(AttributeError, match=r"\.best\.odds_ratios"):
        choice.odds_ratios()
    with pytest.raises(om.OddsmithError, match=r"its \.best"):
        om.compare(choice, choice.full)
