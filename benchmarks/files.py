"""Fitting from a 200 MB CSV file, and scoring it, beside pandas merely reading it."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import oddsmith as om
from benchmarks.harness import Row, timed

N_ROWS, N_NUMERIC = 1_300_000, 20


def write_csv(path: Path) -> None:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_NUMERIC, N_ROWS)).round(4)
    columns = {f"x{j}": column for j, column in enumerate(X)}
    columns["region"] = rng.choice(["north", "south", "east"], N_ROWS)
    columns["y"] = (rng.normal(0, 0.3, N_NUMERIC) @ X > rng.logistic(size=N_ROWS)).astype(int)
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        data, model, scored = (Path(folder, name) for name in ("in.csv", "m.json", "out.csv"))
        write_csv(data)
        size = f"{data.stat().st_size / 1e6:.0f} MB CSV"
        reading, frame = timed(lambda: pd.read_csv(data), repeats=5)
        seconds, fit = timed(lambda: om.logistic("y ~ .", data), repeats=5)
        expected = om.logistic("y ~ .", frame)
        np.testing.assert_allclose(fit.coef, expected.coef, rtol=1e-9)
        yield Row(
            f"Read a {size} and fit it",
            seconds,
            f"pandas {pd.__version__} read_csv alone",
            reading,
            note="same coefficients as from pandas' table",
        )

        fit.save(model)
        command = [sys.executable, "-m", "oddsmith", "predict", model, data, "-o", scored]
        seconds, _ = timed(lambda: subprocess.run(command, check=True, capture_output=True), 2)
        written = pd.read_csv(scored, usecols=["p_1"])["p_1"]
        np.testing.assert_allclose(written, expected.predict_proba(frame)[1], rtol=1e-7)
        yield Row(f"oddsmith predict, from and to a {size}", seconds, note="start-up included")
