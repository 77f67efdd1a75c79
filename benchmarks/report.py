"""How long a report takes: on the heart data, and on a million rows."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import oddsmith as om
from benchmarks.harness import Row, timed

HEART = Path(__file__).parent.parent / "examples" / "heart.csv"


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder) / "report.html"

        def row(job: str, seconds: float, note: str) -> Row:
            return Row(job, seconds, note=f"{note}; {page.stat().st_size / 1e6:.1f} MB")

        winners = [om.select(om.logistic("disease ~ .", HEART), "bic").best for _ in range(3)]
        seconds, _ = timed(lambda: winners.pop().report(page))
        yield row("Heart report, of the winner by BIC", seconds, "repeats the search in 10 folds")

        command = [sys.executable, "-m", "oddsmith", "logistic", HEART, "disease ~ ."]
        command += ["--select", "bic", "--report", page]
        seconds, _ = timed(lambda: subprocess.run(command, check=True, capture_output=True))
        yield row("The same from the command line", seconds, "with start-up, fit and search")

        rng = np.random.default_rng(0)
        X = rng.normal(size=(1_000_000, 20))
        large = om.logistic(X, X @ rng.normal(size=20) / 3 + rng.logistic(size=len(X)) > 0)
        seconds, _ = timed(lambda: large.report(page), repeats=1)
        yield row("Report on 1,000,000 × 20", seconds, "cross-validates a sample")
