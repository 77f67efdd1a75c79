"""Run blocks on threads, and add their results in an order that does not depend on them."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks for it)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
T = TypeVar("T")

_lock = threading.Lock()
_holders = 0
_blas_threads: list[tuple[Any, int]] = []  # the libraries that were limited, and what they had


@cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def steady_arithmetic() -> Iterator[None]:
    """Hold BLAS to one thread and silence floating-point warnings.

    The limit is process-wide, so only the last of several concurrent fits lifts it.
    """
    global _holders
    with _lock:
        if _holders == 0:
            # The controller's own `limit` takes half as long as a small fit.
            _blas_threads[:] = [(blas, blas.get_num_threads()) for blas in _blas_libraries()]
            for blas, _ in _blas_threads:
                blas.set_num_threads(1)
        _holders += 1
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                for blas, count in _blas_threads:
                    blas.set_num_threads(count)


def tree_reduce(parts: Iterable[T], combine: Callable[[T, T], T]) -> T:
    """Combine neighbours pairwise, in order, holding only log(n) partial results."""
    pending: list[T] = []
    for count, part in enumerate(parts, 1):
        for _ in range((count & -count).bit_length() - 1):
            part = combine(pending.pop(), part)
        pending.append(part)
    total = pending.pop()
    while pending:
        total = combine(pending.pop(), total)
    return total


def in_order(function: Callable[[Item], T], items: Iterable[Item], threads: int) -> Iterator[T]:
    """Map on threads, never running more than a few items ahead of the consumer."""
    if threads == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads, initializer=np.seterr, initargs=("ignore",))
    try:
        running: deque[Future[T]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def parallel_reduce(
    function: Callable[[Item], T], items: Sequence[Item], combine: Callable[[T, T], T], threads: int
) -> T:
    """Map and combine. The result is the same, bit for bit, for any number of threads."""
    # Waking a thread for each item would cost a tenth of a fast pass, so items go in runs.
    length = max(1, len(items) // 32)
    runs = [items[start : start + length] for start in range(0, len(items), length)]

    def reduce_run(run: Sequence[Item]) -> T:
        return tree_reduce(map(function, run), combine)

    with steady_arithmetic():
        return tree_reduce(in_order(reduce_run, runs, min(threads, len(runs))), combine)
