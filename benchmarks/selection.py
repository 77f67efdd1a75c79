"""Exact search beside BranchGLM and lmSubsets, on hard cases, and stepwise on a million rows.

The real cases are not part of the project. Point ODDSMITH_SUBSETS at a folder with parkinsons.csv,
wpbc.csv, diabetes64.csv, biodeg.csv and german.csv (a response `y`, and a column for each term).
"""

import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import oddsmith as om
from benchmarks import workloads
from benchmarks.harness import Row, timed

HEART = Path(__file__).parent.parent / "examples" / "heart.csv"
_FIRST = "fit and search, as the first call of a new process"

# Prints the seconds, and the winner's criterion. Like the peers', they leave out reading the file.
FIRST_CALL = """
import sys, time, warnings, pandas as pd, oddsmith as om
warnings.simplefilter("ignore", om.OddsmithWarning)
path, kind, formula, criterion, top = sys.argv[1:]
data, fit_model = pd.read_csv(path), getattr(om, kind)
start = time.perf_counter()
choice = om.select(fit_model(formula, data, threads=1), criterion, top=int(top))
print(time.perf_counter() - start, getattr(choice.best, criterion))
assert choice.proven
"""

# Each gives the chosen columns of the data frame `d`, by criterion `metric`.
PEERS = {
    "BranchGLM": """
        d[names(d) != "y"] <- scale(d[names(d) != "y"])
        found <- VariableSelection(y ~ ., d, family = "binomial", link = "logit", metric = metric,
                                   type = "switch branch and bound", showprogress = FALSE)
        chosen <- rownames(found$bestmodels)[found$bestmodels[, 1] != 0]""",
    "lmSubsets": """
        found <- lmSelect(y ~ ., d, penalty = metric)
        chosen <- variable.names(found)""",
}
PEER_SCRIPT = """
given <- commandArgs(TRUE)
if (!suppressWarnings(require(given[1], character.only = TRUE, quietly = TRUE))) quit(status = 3)
d <- read.csv(given[2]); metric <- given[3]
cat(system.time({ %s })[["elapsed"]], intersect(chosen, names(d)))
"""


def run() -> Iterator[Row]:
    warnings.simplefilter("ignore", om.OddsmithWarning)
    seconds, _ = _first_call(HEART, "logistic", "disease ~ .", "bic", top=5)
    yield Row("Heart: best 5 of 13 terms by BIC", seconds, threads=1, note=_FIRST)
    choice = om.select(om.logistic("disease ~ .", HEART, threads=1), "bic")
    seconds, _ = timed(lambda: choice.stability(200), repeats=1)
    yield Row("Heart: that search on 200 bootstrap samples", seconds, threads=1)

    for criterion in ("aic", "bic"):
        yield _beside_peer("Simulated linear", _simulated(50, linear=True), criterion)
    yield _beside_peer("Simulated binary", _simulated(20, linear=False), "aic")
    yield from _real_cases()

    X, y = workloads.binary()
    fit_seconds, fit = timed(lambda: om.logistic(X, y))
    for method in ("backward", "forward", "exact"):
        seconds, choice = timed(lambda m=method: om.select(fit, "bic", method=m), repeats=1)
        note = f"as long as {seconds / fit_seconds:.1f} plain fits; keeps {choice.best.k - 1} terms"
        note += f", {_standing(choice)}" * (method == "exact")
        yield Row(f"Binary 1,000,000 × 100: {method} search by BIC", seconds, note=note)


def _first_call(
    path: Path, kind: str, formula: str, criterion: str, top: int = 1
) -> tuple[float, float]:
    command = [sys.executable, "-c", FIRST_CALL, str(path), kind, formula, criterion, str(top)]
    runs = [subprocess.check_output(command, stderr=subprocess.DEVNULL).split() for _ in range(3)]
    return min((float(seconds), float(value)) for seconds, value in runs)


def _simulated(n_terms: int, *, linear: bool) -> pd.DataFrame:
    """Correlated columns with many weak effects, which is what makes a search hard."""
    rng = np.random.default_rng(0)
    X = workloads.Columns.draw(400, n_terms, seed=1).standard
    eta = X @ (rng.normal(size=n_terms) * (0.08 if linear else 0.25))
    y = eta + rng.normal(size=400) if linear else (eta + rng.logistic(size=400) > 0).astype(int)
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def _standing(choice: om.Selection) -> str:
    return "proven" if choice.proven else f"gap {choice.gap:.2f}"


def _beside_peer(name: str, data: pd.DataFrame, criterion: str) -> Row:
    kind, peer = ("logistic", "BranchGLM") if data["y"].nunique() == 2 else ("linear", "lmSubsets")
    job = f"{name}: best of {data.shape[1] - 1} terms by {criterion.upper()}"
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder, "data.csv"), index=False)
        seconds, ours = _first_call(path, kind, "y ~ .", criterion)
        answer = _ask(peer, path, criterion)
    note = f"{_FIRST}; {ours:.3f}, proven"
    if answer is None:
        return Row(job, seconds, threads=1, note=note)
    theirs = getattr(getattr(om, kind)(f"y ~ {' + '.join(['1', *answer[1]])}", data), criterion)
    assert ours <= theirs + 1e-6, f"{peer} found {theirs}, below our {ours}"
    note += f"; the peer's model scores {theirs:.3f}"
    return Row(job, seconds, peer, answer[0], threads=1, note=note)


def _ask(peer: str, path: Path, criterion: str) -> tuple[float, list[str]] | None:
    """The peer's seconds on one thread and the columns that it chose, if R has it."""
    command = ["Rscript", "-e", PEER_SCRIPT % PEERS[peer], peer, str(path), criterion.upper()]
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    done = shutil.which("Rscript") and subprocess.run(
        command, capture_output=True, text=True, env=one_thread
    )
    if not done or done.returncode == 3:
        print(f"R's {peer} is not installed, so it is left out.", file=sys.stderr)
        return None
    done.check_returncode()
    seconds, *columns = done.stdout.split()
    return float(seconds), columns


def _real_cases() -> Iterator[Row]:
    if "ODDSMITH_SUBSETS" not in os.environ:
        print("ODDSMITH_SUBSETS is not set, so the real cases are left out.", file=sys.stderr)
        return
    folder = Path(os.environ["ODDSMITH_SUBSETS"])
    files = {path.stem: path for path in folder.rglob("*.csv")}
    for name in ("parkinsons", "wpbc"):
        yield _beside_peer(name, pd.read_csv(files[name]), "aic")
    first_45 = pd.read_csv(files["diabetes64"]).iloc[:, :46]
    yield _beside_peer("diabetes64, first columns", first_45, "aic")

    fit = om.logistic("y ~ .", files["biodeg"])
    seconds, choice = timed(lambda: om.select(fit, "bic", top=1, threads=2), repeats=1)
    note = f"{choice.best.bic:.3f}, {_standing(choice)}"
    yield Row("biodeg: best of 41 terms by BIC", seconds, note=note)

    fit = om.logistic("y ~ .", files["german"])
    seconds, choice = timed(lambda: om.select(fit, "aic", top=1, threads=2), repeats=1)
    note = f"{choice.best.aic:.3f}, {_standing(choice)}"
    yield Row("german: best of 61 terms by AIC", seconds, note=note)
