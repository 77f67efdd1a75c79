"""Bootstrap optimism beside R's rms, and with a search in every sample."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import oddsmith as om
from benchmarks.harness import Row, timed

HEART = Path(__file__).parent.parent / "examples" / "heart.csv"
THREADS = 2

VALIDATE = """
suppressMessages(library(rms))
heart <- na.omit(read.csv(commandArgs(TRUE), na.strings = "", stringsAsFactors = TRUE))
fit <- lrm(disease ~ ., heart, x = TRUE, y = TRUE)
set.seed(1)
run <- function() invisible(capture.output(found <<- validate(fit, B = 500)))
times <- replicate(3, system.time(run())[["elapsed"]])
cat(min(times), found["Dxy", "index.corrected"] / 2 + 0.5, found["Dxy", "n"])
"""


def run() -> Iterator[Row]:
    fit = om.logistic("disease ~ .", HEART, threads=THREADS)
    yield _beside_rms(fit)
    best = om.select(fit, "aic").best
    seconds, _ = timed(lambda: best.validate(200), repeats=2)
    job = "Heart: 200 bootstrap samples, each with an exact AIC search"
    yield Row(job, seconds, threads=THREADS)


def _beside_rms(fit: om.Fit) -> Row:
    job = "Heart: 500 bootstrap refits"
    seconds, table = timed(lambda: fit.validate(500))
    command = ["Rscript", "-e", VALIDATE, str(HEART)]
    done = shutil.which("Rscript") and subprocess.run(command, capture_output=True, text=True)
    if not done or done.returncode:
        print("R's rms could not be run, so it is left out.", file=sys.stderr)
        return Row(job, seconds, threads=1)
    theirs, their_area, used = map(float, done.stdout.split()[-3:])
    area = table.loc["auc", "corrected"]
    assert abs(area - their_area) < 0.005, f"the corrected AUCs are {area} and {their_area}"
    note = (
        f"corrected AUC {area:.3f} against {their_area:.3f}; {table.attrs['separated']} samples "
        f"are separated; we use all 500, and rms {used:.0f}"
    )
    return Row(job, seconds, "R rms::validate", theirs, threads=1, note=note)
