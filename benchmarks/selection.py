"""Exact search beside BranchGLM and lmSubsets, on threads, and stepwise on a million rows.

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

FIRST_RUN = """
import sys, time, oddsmith as om
fit = om.logistic("disease ~ .", sys.argv[1])
start = time.perf_counter()
assert om.select(fit, "bic").proven
print(time.perf_counter() - start)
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
    command = [sys.executable, "-c", FIRST_RUN, str(HEART)]
    seconds = min(float(subprocess.check_output(command)) for _ in range(3))
    note = "the first search of a new process; the target is 0.2 s"
    yield Row("Heart: best 5 of 13 terms by BIC", seconds, threads=1, note=note)

    om.select(om.linear("y ~ .", _simulated(64, linear=True)), "aic", top=1)  # compiles
    for criterion in ("aic", "bic"):
        yield _beside_peer("Simulated linear", _simulated(50, linear=True), criterion, target=1)
    yield _beside_peer("Simulated binary", _simulated(20, linear=False), "aic")
    yield from _real_cases()

    fit = om.logistic(*workloads.binary())
    for method in ("backward", "forward", "exact"):
        seconds, choice = timed(lambda m=method: om.select(fit, "bic", method=m, top=1), repeats=1)
        note = f"keeps {choice.best.k - 1} terms; BIC {choice.best.bic:.2f}"
        note += f", {_standing(choice)}" * (method == "exact")
        yield Row(f"Binary 1,000,000 × 100: {method} search by BIC", seconds, note=note)


def _simulated(n_terms: int, *, linear: bool) -> pd.DataFrame:
    """Correlated columns with many weak effects, which is what makes a search hard."""
    rng = np.random.default_rng(0)
    X = workloads.Columns.draw(400, n_terms, seed=1).standard
    eta = X @ (rng.normal(size=n_terms) * (0.08 if linear else 0.25))
    y = eta + rng.normal(size=400) if linear else (eta + rng.logistic(size=400) > 0).astype(int)
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def _standing(choice: om.Selection) -> str:
    return "proven" if choice.proven else f"gap {choice.gap:.2f}"


def _beside_peer(name: str, data: pd.DataFrame, criterion: str, target: float | None = None) -> Row:
    is_binary = data["y"].nunique() == 2
    fit_model, peer = (om.logistic, "BranchGLM") if is_binary else (om.linear, "lmSubsets")
    job = f"{name}: best of {data.shape[1] - 1} terms by {criterion.upper()}"
    seconds, choice = timed(
        lambda: om.select(fit_model("y ~ .", data, threads=1), criterion, top=1)
    )
    ours = getattr(choice.best, criterion)
    assert choice.proven
    if (answer := _ask(peer, data, criterion)) is None:
        return Row(job, seconds, threads=1, note=f"{ours:.3f}, proven")
    theirs = getattr(fit_model(f"y ~ {' + '.join(['1', *answer[1]])}", data), criterion)
    assert ours <= theirs + 1e-6, f"{peer} found {theirs}, below our {ours}"
    note = f"{ours:.3f}, proven; the peer's model scores {theirs:.3f}"
    return Row(job, seconds, peer, answer[0], target, threads=1, note=note)


def _ask(peer: str, data: pd.DataFrame, criterion: str) -> tuple[float, list[str]] | None:
    """The peer's seconds on one thread and the columns that it chose, if R has it."""
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder, "data.csv"), index=False)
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
        yield _beside_peer(name, pd.read_csv(files[name]), "aic", target=50)
    first_45 = pd.read_csv(files["diabetes64"]).iloc[:, :46]
    yield _beside_peer("diabetes64, first columns", first_45, "aic")

    fit = om.logistic("y ~ .", files["biodeg"])
    (alone, _), (seconds, choice) = (
        timed(lambda n=n: om.select(fit, "bic", top=1, threads=n, time_limit=None), repeats=1)
        for n in (1, 2)
    )
    note = f"{choice.best.bic:.3f}, {_standing(choice)}"
    yield Row("biodeg: best of 41 terms by BIC", seconds, "one thread", alone, 1.7, note=note)

    fit = om.logistic("y ~ .", files["german"])
    seconds, choice = timed(lambda: om.select(fit, "aic", top=1, threads=2), repeats=1)
    note = f"{choice.best.aic:.3f}, {_standing(choice)}"
    yield Row("german: best of 61 terms by AIC", seconds, note=note)
