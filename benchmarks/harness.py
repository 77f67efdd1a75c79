"""What every benchmark shares: a result row, a timer and a thread limit."""

import copy
import gc
import importlib.util
import multiprocessing
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

T = TypeVar("T")


@dataclass(frozen=True)
class Row:
    """One line of the speed table."""

    job: str
    seconds: float | None = None  # ours
    peer: str = ""
    peer_seconds: float | None = None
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


def first_call(
    function: Callable[..., T], *arguments: Any, processes: int = 3, **options: Any
) -> tuple[float, T]:
    """As `timed`, but each run is the first call of a new process."""
    runs = []
    for _ in range(processes):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            runs.append(pool.apply(_call_once, (function, arguments, options)))
    return min(runs, key=lambda run: run[0])


def _call_once(function: Callable[..., T], arguments: Any, options: Any) -> tuple[float, T]:
    arguments = copy.deepcopy(arguments)  # what was sent lies in pages that NumPy did not allocate
    return timed(lambda: function(*arguments, **options), 1)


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


def run_r(script: str, package: str, rows: pd.DataFrame) -> np.ndarray | None:
    """The numbers that a script prints, given these `rows`; None if R or the package is missing."""
    check = ["Rscript", "-e", f"library({package})"]
    if not shutil.which("Rscript") or subprocess.run(check, capture_output=True).returncode:
        print(f"R's {package} is not installed, so it is left out.", file=sys.stderr)
        return None
    reading = f"""options(digits = 15)
    rows <- as.data.frame(matrix(readBin("rows", "double", {rows.size}), {len(rows)}))
    names(rows) <- commandArgs(TRUE)
    """
    with tempfile.TemporaryDirectory() as folder:
        rows.to_numpy(float).T.tofile(f"{folder}/rows")
        command = ["Rscript", "-e", reading + script, *rows.columns]
        return np.array(subprocess.check_output(command, cwd=folder).split(), float)
