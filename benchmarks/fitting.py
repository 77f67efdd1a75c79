"""Plain fits. Our times include the checks of the input and the standard errors."""

import subprocess
import sys
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import oddsmith as om
from benchmarks import workloads
from benchmarks.harness import Row, installed, limited_to, timed
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import DesignMatrix
from oddsmith.engine.data.sources import MemorySource
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.engine.families.logit import Logit
from oddsmith.engine.solvers.solve import solve

HEART = Path(__file__).parent.parent / "examples" / "heart.csv"
THREADS = 2


def run() -> Iterator[Row]:
    with limited_to(THREADS):
        yield from _heart()
        yield _small_refit()
        yield from _binary()
        yield _wide()
        yield from _linear()
        yield from _multinomial()
        yield from _mixed()


def _ours(fit, *arguments, repeats: int = 5) -> tuple[float, om.Fit]:
    def with_errors() -> om.Fit:
        fitted = fit(*arguments, threads=THREADS)
        assert np.isfinite(fitted.se.to_numpy()).all()
        return fitted

    return timed(with_errors, repeats)


def _agreement(fit: om.Fit, theirs: np.ndarray) -> str:
    gap = float(np.max(np.abs(fit.coef.to_numpy() - theirs) / fit.se.to_numpy()))
    assert gap < 0.1, f"the answers are {gap} standard errors apart"
    return f"agree to {gap:.0e} SE"


def _floor(X: np.ndarray, n_products: int = 1) -> float:
    """The symmetric products behind the standard errors, split perfectly among the threads."""
    blocks = np.array_split(X, len(X) // 4_000)
    with limited_to(1):
        return n_products * timed(lambda: [block.T @ block for block in blocks])[0] / THREADS


def _glum(family: str, X, y, *, errors: bool) -> tuple[float, np.ndarray]:
    from glum import GeneralizedLinearRegressor

    def fit() -> np.ndarray:
        model = GeneralizedLinearRegressor(family=family, alpha=0, drop_first=True).fit(X, y)
        if errors:
            model.std_errors(X, y, robust=False)
        return np.append(model.intercept_, model.coef_)

    return timed(fit, repeats=2)


def _beside_glum(job, fit, arguments, family, X, y, floor=None) -> Row:
    seconds, ours = _ours(fit, *arguments)
    if not installed("glum"):
        return Row(job, seconds, floor_seconds=floor)
    errors = not job.startswith("Binary")
    theirs, coef = _glum(family, X, y, errors=errors)
    peer = "glum" if errors else "glum, without errors"
    return Row(job, seconds, peer, theirs, floor_seconds=floor, note=_agreement(ours, coef))


def _binary() -> Iterator[Row]:
    X, y = workloads.binary()
    job = "Binary, 1,000,000 × 100"
    usual = _beside_glum(job, om.logistic, (X, y), "binomial", X, y, _floor(X))
    yield usual

    tracemalloc.start()
    om.logistic(X, y, threads=THREADS)
    share = tracemalloc.get_traced_memory()[1] / X.nbytes
    tracemalloc.stop()
    yield Row("The same: peak memory", note=f"{share:.1%} above the input")

    order = np.argsort(y, kind="stable")
    forms = {
        "sorted by the response": lambda: (X[order], y[order]),
        "column-major": lambda: (np.asfortranarray(X), y),
        "float32": lambda: (X.astype(np.float32), y),
        "1 event in 1,000": lambda: workloads.binary(intercept=-7.7),
    }
    for name, make in forms.items():
        seconds = _ours(om.logistic, *make(), repeats=3)[0]
        yield Row(
            f"The same, {name}",
            seconds,
            note=f"{seconds / usual.seconds:.2f}× the time",
        )
    tenth = _ours(om.logistic, X[:100_000], y[:100_000])[0]
    note = f"ten times the rows take {usual.seconds / tenth:.1f}× the time"
    yield Row("The same, a tenth of the rows", tenth, note=note)


def _wide() -> Row:
    X, y = workloads.binary(100_000, 2_000)
    seconds = _ours(om.logistic, X, y, repeats=1)[0]
    floor = timed(lambda: X.T @ X, 1)[0]
    note = f"{seconds / floor:.1f}× one X'X"
    return Row("Binary, 100,000 × 2,000", seconds, floor_seconds=floor, note=note)


def _small_refit() -> Row:
    """What a bootstrap or an imputation repeats: new weights, from the whole sample's estimates."""
    X, y = workloads.binary(300, 19)
    matrix, y, family = DesignMatrix.of(X, intercept=True), y.astype(np.int16), Logit(2)
    start = solve(MemorySource(Block(matrix, y)), family, intercept=True).coef
    counts = np.random.default_rng(0).multinomial(300, np.full(300, 1 / 300), 200).astype(float)

    def refit_all() -> None:
        with steady_arithmetic():
            for weights in counts:
                solve(MemorySource(Block(matrix, y, weights)), family, intercept=True, start=start)

    seconds = timed(refit_all, 5)[0] / len(counts)
    return Row("One inner refit, 300 × 20", seconds, threads=1, note="with its covariance")


def _linear() -> Iterator[Row]:
    X, y = workloads.linear()
    yield _beside_glum("Linear, 1,000,000 × 100", om.linear, (X, y), "normal", X, y, _floor(X))


def _mixed() -> Iterator[Row]:
    table, formula = workloads.mixed()
    job, X = "Factors, 1,000,000 × 1,270, from a frame", table.drop(columns="y")
    yield _beside_glum(job, om.logistic, (formula, table), "binomial", X, table["y"])


def _multinomial() -> Iterator[Row]:
    from sklearn.linear_model import LogisticRegression

    X, y = workloads.multinomial()
    seconds, ours = _ours(om.logistic, X, y)
    theirs, model = timed(
        lambda: LogisticRegression(C=np.inf, solver="newton-cholesky").fit(X, y), 1
    )
    coef = np.column_stack([model.intercept_, model.coef_])
    note = _agreement(ours, (coef[1:] - coef[0]).T)
    job, peer = "Multinomial, 200,000 × 50, 7 classes", "scikit-learn newton-cholesky"
    yield Row(job, seconds, peer, theirs, floor_seconds=_floor(X, 21), note=note)


def _heart() -> Iterator[Row]:
    import statsmodels.formula.api as smf

    table = pd.read_csv(HEART)
    table["disease"] = (table["disease"] == "yes").astype(int)
    formula = "disease ~ " + " + ".join(table.columns.drop("disease"))

    def statsmodels() -> pd.Series:
        result = smf.logit(formula, table).fit(disp=0)
        assert np.isfinite(result.bse).all()
        return result.params

    seconds, ours = _ours(om.logistic, formula, table, repeats=20)
    theirs, coef = timed(statsmodels, 20)
    note = _agreement(ours, coef[ours.coef.index].to_numpy())
    yield Row("Heart, from a frame and a formula", seconds, "statsmodels", theirs, note=note)

    command = [sys.executable, "-m", "oddsmith", "logistic", HEART, "disease ~ ."]
    seconds = timed(lambda: subprocess.run(command, check=True, capture_output=True))[0]
    yield Row("Heart, the whole command", seconds, note="with the start of Python")
