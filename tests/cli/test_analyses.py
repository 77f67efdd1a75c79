import json

import pandas as pd
import pytest
from click.testing import CliRunner

import oddsmith as om
from oddsmith.cli.main import main

EVERYTHING = [
    "--term-tests",
    "--margins",
    "--importance",
    "--vif",
    "--influence",
    "--metrics",
    "--cross-validate",
    "--folds",
    "3",
    "--contrast",
    "age",
    "--contrast",
    "sex[T.male]=1",
    "--level",
    "0.9",
    "--ci",
    "profile",
    "--per",
    "age=10",
]


def run(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


@pytest.mark.parametrize("response", ["disease", "chest_pain", "max_heart_rate"])
def test_every_analysis_fits_a_terminal_and_equals_the_library(heart_path, response):
    command, formula = "linear" if "rate" in response else "logistic", f"{response} ~ age + sex"
    arguments = [command, heart_path, formula, *EVERYTHING, "--test", heart_path]
    text = run(*arguments)
    assert text.exit_code == 0, text.output
    assert max(map(len, text.stdout.splitlines())) <= 80
    for words in "90% interval", "age (per 10)", "on the training rows", "All at once", "new data":
        assert words in text.stdout
    record = json.loads(run(*arguments, "--json").stdout, parse_constant=pytest.fail)
    fit = getattr(om, command)(formula, heart_path)
    tables = {
        "table": fit.table(0.9, "profile", per={"age": 10}),
        "marginal_effects": fit.marginal_effects(0.9),
        "term_tests": fit.term_tests(),
    }
    for key, expected in tables.items():
        pd.testing.assert_frame_equal(
            pd.DataFrame(record[key]), expected, check_dtype=False, check_frame_type=False
        )
    score = "rmse" if command == "linear" else "brier"
    assert record["cross_validation"][score] == pytest.approx(fit.cross_validate(3)[score])


def test_tables_are_exported_by_name(heart_path, tmp_path):
    exports = [tmp_path / "main.md", f"roc={tmp_path / 'roc.csv'}", f"metrics={tmp_path / 'm.tex'}"]
    flags = [part for path in exports for part in ("--export", path)]
    result = run(
        "logistic", heart_path, "disease ~ age", "--threshold", 0.4, "--calibration", *flags
    )
    assert result.exit_code == 0, result.output
    assert "Calibration on the training rows" in result.stdout
    assert "OR (95% CI)" in (tmp_path / "main.md").read_text()
    assert pd.read_csv(tmp_path / "roc.csv").sensitivity.iloc[-1] == 1
    assert r"threshold & $0.400$" in (tmp_path / "m.tex").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--folds 5", "needs --cross-validate"),
        ("--per age", "age=10"),
        ("--level 95", "between 0 and 1"),
        ("--export odds=x.csv", "no table 'odds'"),
        ("--export x.doc", ".tex"),
        ("--export rows.csv", "overwrite the input"),
        ("--seed 1", "--seed needs --cross-validate"),
        ("--ci profile --cov hc1", "wald"),
    ],
)
def test_a_bad_request_gets_one_message(small, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    small.to_csv("rows.csv", index=False)
    result = run("logistic", "rows.csv", "y ~ x", *flags.split())
    assert result.exit_code != 0 and message in result.stderr and result.stdout == ""


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--save no/m.json", "does not exist"),
        ("--report no/r.html", "does not exist"),
        ("--export no/t.csv", "does not exist"),
        ("--plot roc no/p.png", "does not exist"),
        ("--save .", "is a folder"),
        ("--save t.csv --export ./t.csv", "its own name"),
        ("--export t.csv --export vif=t.csv", "its own name"),
        ("--test row.csv", "Did you mean 'rows.csv'"),
        ("--per g=2", "not a term with a slope"),
        ("--contrast q", "no coefficient 'q'"),
    ],
)
def test_a_slip_is_refused_before_the_search(small, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("oddsmith.cli.selection_flags.select_terms", None)
    small.to_csv("rows.csv", index=False)
    result = run("logistic", "rows.csv", "y ~ x", "--select", "aic", *flags.split())
    assert message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["rows.csv"]


def test_a_step_may_name_a_term_that_the_search_drops(heart_path):
    flags = ["--select", "bic", "--per", "age=10", "--per", "max_heart_rate=10", "--json"]
    result = run("logistic", heart_path, "disease ~ age + max_heart_rate", *flags)
    steps = {row["term"]: row["per"] for row in json.loads(result.stdout)["table"]}
    assert steps == {"Intercept": 1, "max_heart_rate": 10}


def test_the_seed_reaches_the_bootstrap(heart_path):
    formula = "disease ~ age + cholesterol + rest_bp"
    flags = ["--select", "aic", "--stability", 9, "--seed", 3, "--json"]
    found = json.loads(run("logistic", heart_path, formula, *flags).stdout)["selection"]
    expected = om.select(om.logistic(formula, heart_path), "aic").stability(9, seed=3)
    assert [row["rate"] for row in found["stability"]] == expected.rate.tolist()
