"""Sweep rows, columns and classes, to show that time grows smoothly where solvers hand over."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import oddsmith as om
from benchmarks import workloads
from benchmarks.harness import Row, timed

# What is held fixed, the sizes swept, the power of the size that the arithmetic grows by, the data.
SWEEPS = [
    (
        "Rows, with 20 columns",
        [100, 300, 1_000, 3_000, 10_000, 30_000, 100_000, 300_000, 10**6, 3 * 10**6, 10**7],
        1,
        lambda n: workloads.binary(n, 20),
    ),
    (
        "Columns, with 100,000 rows",
        [2, 5, 10, 20, 50, 100, 200, 500, 1_000, 2_000],
        2,
        lambda p: workloads.binary(100_000, p),
    ),
    (
        "Classes, with 50,000 × 10",
        [2, 3, 5, 10, 20, 50, 100],
        2,
        lambda k: workloads.multinomial(50_000, 10, k),
    ),
]


def run() -> Iterator[Row]:
    for name, sizes, power, make in SWEEPS:
        times = []
        for size in sizes:
            X, y = make(size)
            fit = partial(om.logistic, X, y, threads=2)
            seconds = timed(fit, repeats=1)[0]
            times.append(seconds if seconds > 2 else min(seconds, timed(fit)[0]))
        steps = zip(pairwise(sizes), pairwise(times), strict=True)
        worst = max(
            after / before / (high / low) ** power for (low, high), (before, after) in steps
        )
        listed = "; ".join(f"{size:,}: {s:.2g} s" for size, s in zip(sizes, times, strict=True))
        yield Row(name, note=f"{listed}. The steepest step is {worst:.1f}× that of the arithmetic.")
