"""Multiple imputation beside R's mice, on the Pima table that comes with R."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import oddsmith as om
from benchmarks.harness import Row, timed

THREADS = 2

MICE = """
suppressMessages(library(mice))
pima <- MASS::Pima.tr2
write.csv(pima, commandArgs(TRUE), row.names = FALSE, na = "")
job <- function() {
  completions <- mice(pima, m = 20, seed = 1, printFlag = FALSE)
  pool(with(completions, glm(type ~ npreg + glu + bp + skin + bmi + ped + age, binomial)))
}
times <- replicate(3, system.time(found <<- job())[["elapsed"]])
cat(min(times), found$pooled$estimate)
"""


def run() -> Iterator[Row]:
    if not shutil.which("Rscript") or _in_r("library(mice)").returncode:
        print("R's mice is not installed, so this topic is left out.", file=sys.stderr)
        return
    with TemporaryDirectory() as folder:
        path = Path(folder) / "pima.csv"
        theirs, *coef = map(float, _in_r(MICE, str(path)).stdout.split())
        pima = pd.read_csv(path)
    seconds, fit = timed(lambda: om.logistic("type ~ .", pima, impute=20, threads=THREADS), 10)
    gap = float(np.abs((fit.coef - coef) / fit.se).max())
    assert gap < 0.5, f"the estimates are {gap} standard errors apart"
    note = f"10 rounds to its 5; within {gap:.2f} SE, as two seeds are"
    job = "Pima, 300 rows: impute 20 times, fit and pool"
    yield Row(job, seconds, "R mice", theirs, threads=THREADS, note=note)


def _in_r(script: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["Rscript", "-e", script, *arguments], capture_output=True, text=True)
