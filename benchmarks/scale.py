"""A fit on a local Dask cluster beside dask-glm, whose solvers dask-ml uses; and its traffic."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import numpy as np

import oddsmith as om
from benchmarks import workloads
from benchmarks.harness import Row, installed, timed

N_ROWS, N_COLUMNS, N_PARTS, N_WORKERS = 2_000_000, 100, 16, 2
AGREEMENT = 1e-3  # of a standard error: what a peer must reach, where we reach about 1e-8


@dataclass
class Traffic:
    rounds: int = 0
    sent: int = 0  # bytes of functions, to each worker
    sums: int = 0  # bytes of results that reach the client, but for the largest
    sample: int = 0


def traffic_of(client: Any, X: Any, y: Any) -> Traffic:
    traffic, sizes, gather, submit = Traffic(), [], client.gather, client.map

    def gathered(futures: Any, **options: Any) -> Any:
        results = gather(futures, **options)
        sizes.append(len(pickle.dumps(results)))
        return results

    def submitted(task: Any, inputs: Any, pickled: bytes, pure: bool) -> Any:
        traffic.sent += len(pickled)
        return submit(task, inputs, pickled=pickled, pure=pure)

    with patch.object(client, "gather", gathered), patch.object(client, "map", submitted):
        om.logistic(X, y)
    traffic.rounds, traffic.sample = len(sizes), max(sizes)
    traffic.sums = sum(sizes) - max(sizes)
    return traffic


def on_workers(client: Any, values: np.ndarray) -> Any:
    import dask.array as da

    workers, blocks = sorted(client.nthreads()), []
    for at, piece in enumerate(np.array_split(values, N_PARTS)):
        sent = client.scatter(piece, workers=workers[at * len(workers) // N_PARTS])
        blocks.append(da.from_delayed(sent, piece.shape, piece.dtype))
    # What is sent arrives at odd addresses. Copies are as fast as arrays that a worker read itself.
    return da.concatenate(blocks).map_blocks(np.copy).persist()


def race(client: Any, X: np.ndarray, y: Any, seconds: float, fit: om.Fit) -> Iterator[Row]:
    from dask_glm import algorithms
    from distributed import wait

    with_ones = on_workers(client, np.column_stack([np.ones(len(X)), X]))
    wait(with_ones)
    settings = {"newton": [{"tol": 1e-2}, {"tol": 1e-4}], "lbfgs": [{"tol": 1e-4}]}
    for name, attempts in settings.items():
        for options in attempts:
            solve = getattr(algorithms, name)
            peer_seconds, coef = timed(lambda f=solve, o=options: f(with_ones, y, **o), 1)
            error = np.abs((np.asarray(coef) - fit.coef) / fit.se).max()
            if error < AGREEMENT:
                break
        assert error < 1, (name, error)
        job = f"Binary, {len(X):,} × {N_COLUMNS}, {N_WORKERS} workers"
        note = f"the peer's estimates are within {error:.0e} of a standard error of ours"
        yield Row(job, seconds, f"dask-glm {name}", peer_seconds, threads=N_WORKERS, note=note)


def run(n_rows: int = N_ROWS) -> Iterator[Row]:
    if not installed("distributed"):
        return
    from distributed import Client, LocalCluster, wait

    cluster = LocalCluster(
        n_workers=N_WORKERS,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address="127.0.0.1:0",
    )
    with cluster, Client(cluster) as client:
        X, y = workloads.binary(n_rows, N_COLUMNS)
        spread = on_workers(client, X), on_workers(client, y)
        wait(spread)
        seconds, fit = timed(lambda: om.logistic(*spread))
        local_seconds, local = timed(lambda: om.logistic(X, y, threads=N_WORKERS))
        np.testing.assert_allclose(fit.coef, local.coef, rtol=1e-8)
        traffic = traffic_of(client, *spread)
        if installed("dask_glm"):
            yield from race(client, X, spread[1], seconds, fit)
        note = (
            f"{traffic.rounds} rounds; {traffic.sent / 1e3:.0f} kB sent to each "
            f"worker; {traffic.sums / 1e3:.0f} kB of sums and a sample of "
            f"{traffic.sample / 1e6:.0f} MB received, of {X.nbytes / 1e6:,.0f} MB of data"
        )
        yield Row("The same: its traffic", note=note)
        yield Row("The same, in one process's memory", local_seconds)
