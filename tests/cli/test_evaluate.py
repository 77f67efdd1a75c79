import json

import pandas as pd
import pytest
from click.testing import CliRunner

import oddsmith as om
from oddsmith.cli.main import main

SMALL = "disease ~ age + sex + st_depression"


@pytest.fixture
def run(heart, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    heart[:200].to_csv("old.csv", index=False)
    heart[200:].to_csv("new.csv", index=False)

    def invoke(*arguments, code=0):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.stderr if code else result.stdout

    return invoke


def test_the_flags_give_the_figures_of_python(run):
    flags = [
        "--validate",
        "6",
        "--holdout",
        "0.2",
        "--cross-validate",
        "--folds",
        "3",
        "--repeats",
        "2",
        "--seed",
        "3",
    ]
    found, fit = (
        json.loads(run("logistic", "old.csv", SMALL, *flags, "--json")),
        om.logistic(SMALL, "old.csv"),
    )
    assert found["optimism"]["auc"]["corrected"] == fit.validate(6, 3).corrected["auc"]
    assert found["test_metrics"]["auc"] == fit.holdout(0.2, seed=3).metrics()["auc"]
    assert found["repeats"][0]["sd"] == fit.cross_validate(3, repeats=2, seed=3)["auc_sd"]
    text = run("logistic", "old.csv", SMALL, *flags, "--decision-curve")
    for heading in "6 bootstrap samples", "repeated 2 times", "Net benefit on held-out rows":
        assert heading in text


def test_a_model_is_saved_shrunk_and_with_its_threshold(run):
    flags = ["--save", "m.json", "--shrink", "--validate", "8", "--save-threshold", "cost=4"]
    assert "The saved model predicts" in run("logistic", "old.csv", SMALL, *flags)
    saved, shrunk = om.load("m.json"), om.logistic(SMALL, "old.csv").shrink(samples=8)
    assert saved.coef.equals(shrunk.coef)
    assert saved.threshold == pytest.approx(shrunk.evaluate("old.csv").best_threshold(cost_ratio=4))
    run("predict", "m.json", "new.csv", "-o", "scored.csv")
    scored = pd.read_csv("scored.csv")
    assert scored.predicted.tolist() == saved.predict("new.csv").tolist()
    assert "need --save" in run("logistic", "old.csv", SMALL, "--shrink", code=2)


def test_evaluate_tests_compares_recalibrates_and_reports(run, tmp_path):
    fit, other = om.logistic(SMALL, "old.csv"), om.logistic("disease ~ age", "old.csv")
    fit.save("m.json")
    other.save("other.json")
    flags = [
        "--versus",
        "other.json",
        "--recalibrate",
        "local.json",
        "--export",
        "decision-curve=d.csv",
    ]
    found = json.loads(run("evaluate", "m.json", "new.csv", *flags, "--report", "r.html", "--json"))
    assert found["test_metrics"]["calibration_slope"] == fit.metrics("new.csv")["calibration_slope"]
    assert found["versus"]["other_auc"] == pytest.approx(other.metrics("new.csv")["auc"])
    assert om.load("local.json").metrics("new.csv")["calibration_slope"] == pytest.approx(1)
    assert "Decision curve" in (tmp_path / "r.html").read_text("utf-8")
    assert "net_benefit" in (tmp_path / "d.csv").read_text("utf-8")
    assert "Paired test" in run("evaluate", "m.json", "new.csv", "--versus", "other.json")
    assert "m.json" in run("evaluate", "m.json", "new.csv", "--recalibrate", "m.json", code=1)
