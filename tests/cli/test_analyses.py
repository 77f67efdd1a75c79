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
        pd.testing.assert_frame_equal(pd.DataFrame(record[key]), expected, check_dtype=False)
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
    assert "odds_ratio" in (tmp_path / "main.md").read_text()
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
        ("--ci profile --cov hc1", "wald"),
    ],
)
def test_a_bad_request_gets_one_message(small, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    small.to_csv("rows.csv", index=False)
    result = run("logistic", "rows.csv", "y ~ x", *flags.split())
    assert result.exit_code != 0 and message in result.stderr and result.stdout == ""
