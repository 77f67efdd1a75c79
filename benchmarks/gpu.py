"""Fits on a GPU with the data already there, beside torch's L-BFGS and scikit-learn's.

A peer is timed only until its objective is within a stated share of the least value, and without
a penalty it is given standardised columns, which it needs to converge in good time.
"""

import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import oddsmith as om
from benchmarks.harness import Row, installed, timed
from benchmarks.wide_softmax import colour_fields

MOST_PEER_SECONDS = 20


@dataclass(frozen=True)
class Job:
    name: str
    X: Any
    y: Any
    is_penalised: bool  # if so, by half the sum of squares: scikit-learn's C=1
    gap: float

    @property
    def n_classes(self) -> int:
        return int(self.y.max()) + 1

    def objective(self, X: Any, slopes: Any, intercepts: Any) -> Any:
        from torch.nn import functional

        scores = X @ slopes.T + intercepts
        if len(slopes) == 1:
            events = self.y.to(scores.dtype)
            loss = functional.binary_cross_entropy_with_logits(scores[:, 0], events)
        else:
            loss = functional.cross_entropy(scores, self.y)
        return loss + (slopes**2).sum() / (2 * len(X)) if self.is_penalised else loss

    def for_peer(self) -> Any:
        X = self.X.double()
        return X if self.is_penalised else (X - X.mean(0)).div_(X.std(0))


def correlated(n: int, p: int, n_classes: int) -> tuple[Any, Any]:
    """Columns with a correlation of 0.6 between neighbours, each at its own scale and centre."""
    import torch

    torch.manual_seed(0)
    with torch.device("cuda"):
        lags = (torch.arange(p)[:, None] - torch.arange(p)).abs()
        X = torch.randn(n, p).double() @ torch.linalg.cholesky(0.6 ** lags.double()).T
        scores = (
            X @ (torch.randn(p, n_classes).double() * 1.1 / p**0.5) + torch.randn(n_classes) / 2
        )
        y = torch.multinomial(scores.softmax(1), 1)[:, 0]
        return X.add_(4 * torch.rand(p) - 2).mul_(10 ** (2 * torch.rand(p) - 1)), y


def finished(job: Callable[[], Any]) -> Callable[[], Any]:
    """Wait for the GPU, which works behind the call that started it."""
    import torch

    def waited() -> Any:
        result = job()
        torch.cuda.synchronize()
        return result

    return waited


def ours(job: Job) -> om.Fit:
    penalty = {"ridge": 1 / len(job.y), "standardize": False} if job.is_penalised else {}
    return om.logistic(job.X, job.y, **penalty)


def reached_by(job: Job, fit: om.Fit) -> float:
    import torch

    A, b = (torch.tensor(part, device="cuda") for part in fit.affine())
    return float(job.objective(job.X.double(), A - A.mean(0), b))


def torch_lbfgs(job: Job, goal: float) -> tuple[float, float]:
    """The seconds taken to reach the goal, or to give up; and the least objective seen."""
    import torch

    start, X, least = time.perf_counter(), job.for_peer(), float("inf")
    rows = 1 if job.n_classes == 2 else job.n_classes
    slopes = X.new_zeros((rows, X.shape[1]), requires_grad=True)
    intercepts = X.new_zeros(rows, requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [slopes, intercepts],
        max_iter=100_000,
        tolerance_grad=0,
        tolerance_change=0,
        history_size=20,
        line_search_fn="strong_wolfe",
    )

    def closure() -> Any:
        nonlocal least
        optimiser.zero_grad()
        loss = job.objective(X, slopes, intercepts)
        least = min(least, loss.item())
        if least <= goal or time.perf_counter() - start > MOST_PEER_SECONDS:
            raise StopIteration
        loss.backward()
        return loss

    with suppress(StopIteration):
        optimiser.step(closure)
    return time.perf_counter() - start, least


def sklearn_lbfgs(job: Job, goal: float) -> tuple[float, float]:
    """As `torch_lbfgs`, for the loosest tolerance that reaches the goal."""
    from sklearn import config_context
    from sklearn.linear_model import LogisticRegression

    os.environ["SCIPY_ARRAY_API"] = "1"
    strength = 1 if job.is_penalised else float("inf")
    for digits in range(4, 12):
        model = LogisticRegression(C=strength, tol=10.0**-digits, max_iter=4_000)
        with config_context(array_api_dispatch=True), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            seconds, _ = timed(finished(lambda model=model: model.fit(job.for_peer(), job.y)), 1)
        least = float(job.objective(job.for_peer(), model.coef_, model.intercept_))
        if least <= goal or model.n_iter_[0] == model.max_iter or seconds > MOST_PEER_SECONDS:
            break
    return seconds, least


def race(job: Job, card: str) -> Iterator[Row]:
    seconds, fit = timed(finished(lambda: ours(job)), 4)
    best = reached_by(job, fit)
    peers = {"torch L-BFGS": torch_lbfgs}
    if installed("sklearn"):
        peers["scikit-learn lbfgs, array API"] = sklearn_lbfgs
    for peer, solve in peers.items():
        goal = best * (1 + job.gap)
        peer_seconds, least = solve(job, goal)
        if peer_seconds < 3:  # the first run also loads the peer's kernels
            peer_seconds, least = min(solve(job, goal) for _ in range(2))
        assert least >= best * (1 - job.gap), (peer, least, best)
        outcome = "within" if least <= goal else "stopped short,"
        note = f"{card}; peer {outcome} {least / best - 1:.0e} of our objective"
        yield Row(job.name, seconds, peer, peer_seconds, threads=1, note=note)


def jobs() -> Iterator[Job]:
    import torch

    yield Job("GPU: binary, 10,000,000 × 100", *correlated(10_000_000, 100, 2), False, 1e-10)
    yield Job("GPU: 7 classes, 200,000 × 50", *correlated(200_000, 50, 7), False, 1e-10)
    X, y = (torch.tensor(part, device="cuda") for part in colour_fields())
    yield Job("GPU: ridge softmax, 50,000 × 3,072, 10 classes", X, y, True, 1e-6)


def run() -> Iterator[Row]:
    if not installed("torch"):
        return
    import torch

    if not torch.cuda.is_available():
        print("There is no GPU, so its benchmarks are left out.", file=sys.stderr)
        return
    for job in jobs():
        yield from race(job, torch.cuda.get_device_name())
