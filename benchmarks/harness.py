"""What every benchmark shares: a result row, a timer and a thread limit."""

import gc
import importlib.util
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from threadpoolctl import threadpool_limits

T = TypeVar("T")


@dataclass(frozen=True)
class Row:
    """One line of the speed table."""

    job: str
    seconds: float | None = None  # ours
    peer: str = ""
    peer_seconds: float | None = None
    target: float | None = None  # wanted peer_seconds / seconds
    threads: int = 2
    floor_seconds: float | None = None  # the unavoidable matrix products alone
    note: str = ""  # agreement with the peer, memory, or any figure that is not a time


def timed(job: Callable[[], T], repeats: int = 3) -> tuple[float, T]:
    """Return the shortest wall time of several runs, and the last result."""
    best = float("inf")
    for _ in range(repeats):
        gc.collect()
        start = time.perf_counter()
        result = job()
        best = min(best, time.perf_counter() - start)
    return best, result


@contextmanager
def limited_to(threads: int) -> Iterator[None]:
    """Hold a peer's BLAS and OpenMP to the threads that we use."""
    with threadpool_limits(threads):
        yield


def installed(module: str) -> bool:
    """Say whether a peer can be imported, with a message if not."""
    found = importlib.util.find_spec(module) is not None
    if not found:
        print(f"{module} is not installed, so it is left out.", file=sys.stderr)
    return found
