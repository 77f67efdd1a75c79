import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

import oddsmith as om
from oddsmith.cli.main import main


def run(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


def test_the_command_prints_the_summary(heart_path):
    result = run("logistic", heart_path, "disease ~ .")
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout == f"{om.logistic('disease ~ .', heart_path)}\n"


def test_json_is_strict_and_warnings_go_to_standard_error(small, tmp_path):
    small.to_csv(tmp_path / "small.csv", index=False)
    result = run(
        "logistic", tmp_path / "small.csv", "y ~ z", "--json", "--event", "0", "--weights", "w"
    )
    record = json.loads(result.stdout, parse_constant=pytest.fail)
    assert (record["n"], record["coef"]["z"], record["se"]["z"]) == (14, "-inf", None)
    assert result.stderr.startswith("Warning: Separation")


@pytest.mark.parametrize(
    ("file", "formula", "message"),
    [("heart.csv", "age ~ cholestrol", "cholesterol"), ("hart.csv", "age ~ .", "heart.csv")],
)
def test_bad_input_gives_one_message(heart_path, file, formula, message):
    result = run("linear", heart_path.with_name(file), formula)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert f"Did you mean '{message}'" in result.stderr


def test_every_command_has_examples_in_its_help():
    for command in main.list_commands(None):
        assert f"  oddsmith {command} " in run(command, "--help").stdout


def test_a_plain_fit_imports_nothing_heavy(heart_path):
    arguments = ["-X", "importtime", "-m", "oddsmith", "logistic", heart_path, "disease ~ ."]
    log = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, check=True
    ).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "scipy.linalg" in imported
    assert not imported & {"sklearn", "matplotlib", "scipy.stats", "torch", "dask"}
