"""Ordinal models and conditional logits, beside R's `clm` and `clogit`. All give their errors."""

import multiprocessing
import time
from collections.abc import Iterator
from multiprocessing.synchronize import Event

import numpy as np
import pandas as pd

import oddsmith as om
from benchmarks import workloads
from benchmarks.harness import Row, limited_to, run_r, timed

CLM = """
rows$y <- factor(rows$y, ordered = TRUE)
seconds <- system.time(errors <- sqrt(diag(vcov(fit <- ordinal::clm(y ~ ., data = rows)))))
cat(seconds[["elapsed"]], fit$beta, errors[names(fit$beta)])
"""
CLOGIT = """
library(survival)
formula <- reformulate(c(grep("^x", names(rows), value = TRUE), "strata(set)"), "y")
seconds <- system.time(errors <- sqrt(diag(vcov(fit <- clogit(formula, rows)))))
cat(seconds[["elapsed"]], coef(fit), errors)
"""


def run() -> Iterator[Row]:
    with limited_to(2):
        yield _ordinal()
        yield _matched()


def _beside_r(job: str, seconds: float, fit: om.Fit, peer: str, found: np.ndarray | None) -> Row:
    if found is None:
        return Row(job, seconds)
    coef, errors = found[1:].reshape(2, -1)
    gap = float(np.max(np.abs(fit.coef - coef) / errors))
    assert gap < 0.01 and np.allclose(fit.se, errors, rtol=1e-3), f"{gap} standard errors apart"
    return Row(job, seconds, peer, float(found[0]), note=f"agree to {gap:.0e} SE")


def _statsmodels(started: Event) -> None:
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    X, y = workloads.ordinal()
    started.set()
    assert len(OrderedModel(y, X, distr="logit").fit(method="bfgs", disp=False).bse)


def _statsmodels_seconds(limit: float) -> float | None:
    """None if it is still running at the limit. Its derivatives are by differences."""
    context = multiprocessing.get_context("spawn")
    process = context.Process(target=_statsmodels, args=(started := context.Event(),))
    process.start()
    assert started.wait(120)
    start = time.perf_counter()
    process.join(limit)
    seconds, has_ended = time.perf_counter() - start, process.exitcode is not None
    assert process.exitcode in (None, 0)
    process.kill()
    return seconds if has_ended else None


def _ordinal() -> Row:
    X, y = workloads.ordinal()
    seconds, fit = timed(lambda: om.ordinal(X, y, threads=2), 5)
    found = run_r(CLM, "ordinal", pd.DataFrame(X).add_prefix("x").assign(y=y))
    row = _beside_r("Ordinal, 200,000 × 50, 7 classes", seconds, fit, "R clm", found)
    if row.peer_seconds is None:
        return row
    if theirs := _statsmodels_seconds(row.peer_seconds):
        return Row(row.job, seconds, "statsmodels", theirs, note="quicker than R's clm")
    return Row(
        row.job, seconds, row.peer, row.peer_seconds, note=f"{row.note}; statsmodels is slower"
    )


def _matched() -> Row:
    X, y, sets = workloads.matched()
    seconds, fit = timed(lambda: om.logistic(X, y, matched=sets, threads=2))
    found = run_r(CLOGIT, "survival", pd.DataFrame(X).add_prefix("x").assign(y=y, set=sets))
    return _beside_r("Matched, 100,000 sets of 4 × 20", seconds, fit, "R clogit", found)
