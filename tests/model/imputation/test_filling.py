import io
import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import oddsmith as om
from oddsmith.cli.main import main


@pytest.fixture
def with_rare(whole):
    return whole.assign(g=["r1"] * 6 + ["r2"] * 5 + whole.g[11:].tolist())


def test_a_gap_takes_its_regression_on_the_rows_other_predictors(whole):
    fit = om.logistic("y ~ x + z + g", whole, impute=2)
    new = whole[:20].assign(x=np.nan)
    assert_allclose(fit.filled(new).x, om.linear("x ~ z + g", whole).predict(new), atol=0.03)
    assert fit.predict_proba(new).equals(fit.predict_proba(new.assign(x=fit.filled(new).x)))
    assert fit.predict_proba(new).attrs["filled"] == {"x": 20}
    ends = fit.filled({"x": [-3, 3, None], "z": [-3, 3, 99], "g": [None, None, "c"]})
    assert ends.g[:2].tolist() == ["a", "c"] and ends.x[2] == whole.x.max()
    assert ends.isna().sum().to_dict() == {"x": 2, "g": 1}


@pytest.mark.parametrize("impute", [3, "fill"])
def test_a_saved_model_scores_each_row_by_itself_and_without_its_outcome(gapped, tmp_path, impute):
    fit = om.logistic("y ~ ns(x, 2) + z + g + C(k)", gapped, impute=impute)
    fit.save(tmp_path / "model.json")
    model, scores = om.load(tmp_path / "model.json"), fit.predict_proba()
    assert scores.notna().all(axis=None)
    assert_allclose(model.predict_proba(gapped[["x", "z", "g", "k"]]), scores)
    for row in range(12):
        assert_allclose(model.predict_proba(gapped.iloc[row]), scores[row : row + 1])
    assert model.predict(dict.fromkeys("xzgk")).notna().all()
    with pytest.warns(om.OddsmithWarning, match="too narrow"):
        model.predict_interval(gapped)


def test_fill_is_medians_with_indicators_and_a_level(gapped):
    fit = om.logistic("y ~ x + g + C(k)", gapped, impute="fill")
    by_hand = gapped.fillna({"x": gapped.x.median(), "g": "z", "k": 9}).assign(m=gapped.x.isna())
    truth = om.logistic("y ~ x + g + C(k) + m", by_hand)
    assert_allclose(fit.coef, truth.coef)
    assert f"A missing x is {float(gapped.x.median())!r}." in fit.equation()
    assert {"missing(x)", "g[T.(missing)]", "C(k)[T.(missing)]"} <= set(fit.coef.index)
    assert_allclose(fit.predict_proba(gapped), truth.predict_proba(by_hand))


def test_columns_that_go_missing_together_are_marked_once(whole):
    data = whole.assign(**{name: whole[name].mask(whole.index < 40) for name in "xzg"})
    fit = om.linear("v ~ x + z + g", data, impute="fill")
    assert not fit.aliased and sum("missing" in name for name in fit.coef.index) == 1
    assert fit.predict({"x": 1, "z": None, "g": "a"}).notna().all()


def test_rare_levels_are_pooled(with_rare):
    fit = om.linear("v ~ x + g", with_rare, min_count=10)
    by_hand = with_rare.replace({"g": {"r1": "z", "r2": "z"}})
    truth = om.linear("v ~ x + g", by_hand)
    assert_allclose(fit.coef, truth.coef)
    assert_allclose(fit.predict(with_rare), truth.predict(by_hand))
    assert "'r1', 'r2'" in str(fit) and fit.coef.index[-1] == "g[T.(other)]"
    new = {"x": [0, 0], "g": [" R1", "new"]}
    assert fit.predict(new, unseen="pool").nunique() == 1
    with pytest.raises(om.OddsmithError, match="'new'"):
        fit.predict(new)
    with pytest.raises(om.OddsmithError, match="min_count"):
        truth.predict(new, unseen="pool")


def test_an_unseen_level_can_be_scored_as_the_average(whole):
    data = whole.assign(k=whole.k.astype(str) + "k")
    fit = om.linear("v ~ g * k + x:g + I(g == 'a'):z", data)
    new = pd.DataFrame({"x": [1, 2, 3], "z": 1, "g": ["new", "new", "a"], "k": ["1k", "new", "2k"]})
    by_g, by_k = (data[name].value_counts(normalize=True).items() for name in "gk")
    expected, by_k = 0, list(by_k)
    for g, p in by_g:
        for k, q in by_k:
            expected += p * q * fit.predict(new.replace({"g": {"new": g}, "k": {"new": k}}))
    assert_allclose(fit.predict(new, unseen="average"), expected)
    assert fit.filled(new, unseen="average").g[:2].tolist() == ["(average)"] * 2


def test_an_unseen_level_is_not_taken_for_a_gap(gapped):
    fit, new = om.linear("v ~ x + g", gapped, impute=2), {"x": [None, 1], "g": ["new", None]}
    assert fit.predict(new, unseen="nan").isna().tolist() == [True, False]


def test_the_summary_names_the_option_when_many_rows_are_lost(whole):
    for lost, is_named in [(15, False), (16, True)]:
        data = whole.assign(x=whole.x.mask(whole.index < lost))
        assert ("impute=20" in str(om.linear("v ~ x", data))) == is_named
    assert "impute" not in str(om.linear("x ~ v", data))


@pytest.mark.parametrize("impute", ["3", "fill"])
def test_the_command_line_imputes_and_says_what_it_filled(gapped, tmp_path, monkeypatch, impute):
    monkeypatch.chdir(tmp_path)
    data = gapped.assign(k=gapped.k.mask(gapped.index < 8, gapped.index + 7))
    data.to_csv("data.csv", index=False)
    flags = ["--impute", impute, "--seed", "4", "--min-count", "5", "--save", "m.json", "--json"]
    result = CliRunner().invoke(main, ["logistic", "data.csv", "y ~ x + g + C(k)", *flags])
    asked = {"impute": 3 if impute == "3" else impute, "seed": 4, "min_count": 5}
    fit, record = om.logistic("y ~ x + g + C(k)", data, **asked), json.loads(result.stdout)
    assert record["coef"] == pytest.approx(fit.coef.to_dict())
    assert record["filled"] == data[["x", "g", "k"]].isna().sum().to_dict()
    result = CliRunner().invoke(main, ["predict", "m.json", "data.csv"])
    scored = pd.read_csv(io.StringIO(result.stdout))
    assert_allclose(scored.p_yes, fit.predict_proba(data)["yes"])
    assert (scored.filled.str.contains("x=", na=False) == data.x.isna()).all()
    assert f"With values filled in: {scored.filled.notna().sum()}" in result.stderr


@pytest.mark.parametrize("impute", [3, "fill"])
def test_an_explanation_adds_up_to_the_filled_rows_prediction(gapped, impute):
    fit = om.linear("v ~ x + z + g", gapped, impute=impute)
    assert_allclose(fit.explain(gapped).sum(axis=1), fit.predict(gapped))


def test_a_query_fills_and_pools_as_the_model_does(gapped):
    data = gapped[["v", "x", "g", "k"]].assign(k=gapped.k.mask(gapped.index < 8, gapped.index + 7))
    fit = om.linear("v ~ x + g + C(k)", data, impute="fill", min_count=5)
    with closing(sqlite3.connect(":memory:")) as database:
        data.to_sql("rows", database)
        assert_allclose(pd.read_sql(fit.to_sql("rows"), database).predicted, fit.predict(data))
