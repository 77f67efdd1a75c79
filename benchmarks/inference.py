"""Profile intervals beside R, and the cost of margins, robust errors and selective intervals."""

import shutil
import subprocess
import sys
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import oddsmith as om
from benchmarks import workloads
from benchmarks.harness import Row, limited_to, timed

HEART = Path(__file__).parent.parent / "examples" / "heart.csv"
THREADS = 2

CONFINT = """
library(MASS)
heart <- read.csv(commandArgs(TRUE), na.strings = "", stringsAsFactors = TRUE)
fit <- glm(disease ~ ., binomial, heart)
times <- replicate(5, system.time(bounds <<- suppressMessages(confint(fit)))[["elapsed"]])
cat(min(times), t(bounds))
"""


def run() -> Iterator[Row]:
    with limited_to(THREADS):
        yield _profile()
        yield from _after_a_search()
        yield from _on_many_rows()


def _profile() -> Row:
    job = "Heart: profile intervals for all columns"
    fits = [om.logistic("disease ~ .", HEART) for _ in range(20)]  # a fit keeps its intervals
    seconds, table = timed(lambda: fits.pop().table(ci="profile"), repeats=len(fits))
    if shutil.which("Rscript") is None:
        print("R is not installed, so it is left out.", file=sys.stderr)
        return Row(job, seconds, threads=1)
    command = ["Rscript", "-e", CONFINT, str(HEART)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    theirs, *bounds = map(float, output.split())
    gaps = np.abs(table[["low", "high"]].to_numpy() - np.reshape(bounds, (-1, 2)))
    gap = float((gaps.T / table.se.to_numpy()).max())
    assert gap < 0.01, f"the bounds are {gap} standard errors apart"
    note = f"agree to {gap:.0e} SE; ours includes the likelihood-ratio tests"
    return Row(job, seconds, "R confint", theirs, threads=1, note=note)


def _peak_bytes(job: Callable[[], object]) -> int:
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _after_a_search() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2_000, 100)) + 0.7 * rng.normal(size=(2_000, 1))
    y = X[:, :10].sum(axis=1) / 8 + rng.logistic(size=len(X)) > 0
    for name, full, method in (
        ("heart's AIC winner, of 13 terms", om.logistic("disease ~ .", HEART), "exact"),
        ("a stepwise AIC winner, of 100 terms", om.logistic(X, y), "both"),
    ):
        winners = [om.select(full, "aic", method=method).best for _ in range(3)]
        seconds, _ = timed(lambda winners=winners: winners.pop().table())
        yield Row(f"Selective intervals for {name}", seconds)


def _on_many_rows() -> Iterator[Row]:
    X, y = workloads.binary()
    rng = np.random.default_rng(0)
    few, many = rng.integers(0, 1_000, len(y)), np.arange(len(y)) // 5

    def fit_with(**options: object) -> om.Fit:
        return om.logistic(X, y, threads=THREADS, **options)

    one_fit, fit = timed(fit_with)
    jobs = {
        "marginal effects": fit.marginal_effects,
        "fit with HC0 errors": lambda: fit_with(cov="hc0"),
        "fit with HC3 errors": lambda: fit_with(cov="hc3"),
        "fit with 1,000 clusters, shuffled": lambda: fit_with(cluster=few),
        "fit with 200,000 clusters": lambda: fit_with(cluster=many),
    }
    for name, job in jobs.items():
        seconds, _ = timed(job, repeats=2)
        fits = seconds / one_fit - name.startswith("fit")
        note = f"adds {fits:.1f} plain fits; peak memory {_peak_bytes(job) / X.nbytes:.0%} of X"
        yield Row(f"Binary, 1,000,000 × 100: {name}", seconds, threads=THREADS, note=note)
