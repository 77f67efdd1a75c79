"""One short run through every dependency. CI repeats it at their lowest versions."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith as om

HEART = Path(__file__).parents[1] / "examples" / "heart.csv"
FORMULA = "disease ~ age + sex + chest_pain + vessels"


@pytest.mark.filterwarnings("ignore:The text is not UTF-8")
@pytest.mark.parametrize("suffix", [".parquet", ".dta", ".xlsx", ".csv"])
def test_a_file_is_fitted_and_scored(suffix, tmp_path):
    heart, path, model = pd.read_csv(HEART), tmp_path / f"heart{suffix}", tmp_path / "model.json"
    {
        ".parquet": lambda: heart.to_parquet(path),
        ".dta": lambda: heart.dropna(subset="thallium").to_stata(path, write_index=False),
        ".xlsx": lambda: heart.to_excel(path, index=False, engine="xlsxwriter"),
        ".csv": lambda: heart.replace("female", "féminin").to_csv(
            path, encoding="cp1252", index=False
        ),
    }[suffix]()
    fit = om.logistic(FORMULA + " + thallium", path)
    assert fit.loglik == pytest.approx(om.logistic(FORMULA + " + thallium", heart).loglik)
    fit.save(model)
    assert_allclose(om.load(model).predict_proba(path), fit.predict_proba(path))


def test_the_command_chooses_a_model_and_reports_it(tmp_path):
    page = tmp_path / "report.html"
    command = ["logistic", HEART, FORMULA, "--select", "bic", "--report", page]
    done = subprocess.run([sys.executable, "-m", "oddsmith", *command], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"Proven" in done.stdout
    assert page.read_text("utf-8").count("<img") >= 4


def test_separation_is_found():
    with pytest.warns(om.SeparationWarning):
        fit = om.logistic(
            "y ~ x + z", {"x": [*range(8)], "z": [0] * 6 + [1] * 2, "y": [0, 0, 1, 0, 1, 0, 1, 1]}
        )
    assert fit.infinite == ["z"]
