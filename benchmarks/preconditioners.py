"""Time each part of the penalised solver on the job that it is for, and that job without it."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from math import inf
from typing import Any
from unittest.mock import patch

import numpy as np

import oddsmith as om
from benchmarks import penalties, wide_softmax, workloads
from benchmarks.harness import Row
from oddsmith.engine.solvers.penalised import building, hessians, planning, problem, solver

PATIENCE = 4  # times as long as with the part, after which the fit without it is stopped


class TooSlowError(Exception):
    pass


def without_kind(kind: str) -> Any:
    """The planner finds this kind too dear. Its estimate of the exact Hessian's cost stays."""
    plan, start = planning._plan, planning.Planner.__init__

    def priced(posed: problem.PenalisedProblem, name: Any, *rest: Any, **options: Any) -> Any:
        found = plan(posed, name, *rest, **options)
        return replace(found, cost=inf) if name == kind else found

    def forbidding(planner: planning.Planner, posed: problem.PenalisedProblem) -> None:
        start(planner, posed)
        planner._plan = cache(partial(priced, posed))

    return patch.object(planning.Planner, "__init__", forbidding)


def measured(fit: Callable[[], om.Fit], deadline: float = inf) -> tuple[float, int, om.Fit | None]:
    """The seconds, the passes over the rows, and the fit if it ended in time."""
    passes, evaluate, start = [], solver.loss_and_gradient, time.perf_counter()

    def counted(*arguments: Any) -> Any:
        passes.append(None)
        if time.perf_counter() - start > deadline:
            raise TooSlowError
        return evaluate(*arguments)

    try:
        with patch.object(solver, "loss_and_gradient", counted):
            found = fit()
    except TooSlowError:
        found = None
    return time.perf_counter() - start, len(passes), found


def compare(
    job: str, data: tuple[Any, Any], parts: dict[str, Any], **options: Any
) -> Iterator[Row]:
    def fit() -> om.Fit:
        return om.logistic(*data, threads=1, **options)

    seconds, passes, whole = min((measured(fit) for _ in range(2)), key=lambda run: run[0])
    for name, removal in parts.items():
        with removal:
            slower, more, other = measured(fit, PATIENCE * seconds)
        assert whole and (other is None or abs(other.loglik / whole.loglik - 1) < 1e-3)
        note = f"{slower / seconds:.1f} times as long; {more:,} passes, against {passes:,}"
        note = note if other else f"stopped at {PATIENCE} times as long"
        yield Row(f"{job}: {name}", seconds, threads=1, note=f"without that, {note}")


def as_scikit_learn(y: np.ndarray, C: float, kind: str = "ridge") -> dict[str, Any]:
    return {kind: 1 / (C * len(y)), "standardize": False}


def run() -> Iterator[Row]:
    X, y = workloads.binary(500, 30)
    alike = X / X.std(axis=0) + 10 * X[:, :1] / X[:, 0].std()
    parts = {"the exact Hessian": without_kind("exact")}
    yield from compare("Lasso path, 500 × 30, collinear", (alike, y), parts, lasso="bic")
    parts = {
        "the sampled Hessian": without_kind("sampled"),
        "looking ahead": patch.object(solver.PenalisedSolver, "look_ahead", lambda *_: None),
    }
    yield from compare("Lasso path, 100,000 × 500", penalties.correlated(), parts, lasso="bic")
    X, y = penalties.documents(5_000, 10_000)
    parts = {"coordinate descent": patch.object(problem, "_column_copier", lambda *_: None)}
    yield from compare("Small sparse lasso", (X, y), parts, **as_scikit_learn(y, 10, "lasso"))
    X, y = wide_softmax.topics()
    level = patch.object(building, "hessian_diagonal", lambda _, c: np.full(c.shape, 1 / len(c)))
    yield from compare("Text", (X, y), {"the diagonal": level}, **as_scikit_learn(y, 100))
    X, y = wide_softmax.embeddings()
    parts = {
        "the shared block": without_kind("shared"),
        "its centres": patch.object(
            hessians.Sketcher, "centres", lambda s, *_: np.zeros(s.problem.shape)
        ),
    }
    yield from compare("Embeddings", (X, y), parts, **as_scikit_learn(y, 10))
    if wide_softmax.FASHION.exists():
        X, y = wide_softmax.fashion_mnist()
        parts = {
            "blocks by class": without_kind("by class"),
            "blocks for groups": patch.object(hessians, "close_groups", lambda _: []),
            "damping": patch.object(planning, "_CHEAP_PASSES", 0),
        }
        yield from compare("Fashion-MNIST", (X, y), parts, **as_scikit_learn(y, 1))
        even = patch.object(hessians.Sketcher, "leverages_under", lambda *_: np.ones(len(y)))
        yield from compare("The same, standardised", (X, y), {"leverages": even}, ridge=1e-4)
