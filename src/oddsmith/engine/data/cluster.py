"""Partitions that stay on the workers of a Dask cluster. Only functions and sums travel."""

import pickle
from collections import ChainMap, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain, islice
from typing import Any, TypeVar

import cloudpickle
from dask.sizeof import sizeof
from distributed import wait

from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import Coded, DesignMatrix
from oddsmith.engine.data.partitions import RowsGoneError
from oddsmith.engine.data.threads import steady_arithmetic, tree_reduce
from oddsmith.errors import OddsmithError

T = TypeVar("T")

_FAN_IN = 16
_ROUND_NUMBERS = 0.9e8  # what one thread could have summed in a round of about 0.05 s


@dataclass(frozen=True)
class ClusterPartitions:
    """If a worker dies, Dask makes its futures again from the tasks that made them.

    A task costs the scheduler as much as the sums of some megabytes, so one task visits a bundle:
    some parts that lie on one worker, as a dict by their positions. Each part keeps its own
    result, so the order of adding does not depend on where they lie.
    """

    client: Any
    runs: Sequence[Sequence[Any]]  # for each run of neighbouring parts, its bundles
    n_rows: int
    n_threads: int  # of all the workers

    reserve_numbers = 2_500_000  # a sample travels far more slowly than workers sum

    @classmethod
    def of(cls, client: Any, futures: Sequence[Any], n_rows: int) -> "ClusterPartitions":
        wait(futures)
        holders, threads = client.who_has(futures), client.nthreads()
        runs = []
        for run in _runs(list(enumerate(futures))):
            by_worker = defaultdict(list)
            for at, future in run:
                by_worker[min(holders.get(future.key, ()), default=None)].append((at, future))
            counts = {w: min(threads.get(w, 1), len(parts)) for w, parts in by_worker.items()}
            runs.append([dict(by_worker[w][k::n]) for w, n in counts.items() for k in range(n)])
        return cls(client, runs, n_rows, sum(threads.values()))

    def overhead(self, row_cost: int) -> float:
        return _ROUND_NUMBERS * self.n_threads / max(self.n_rows * row_cost, 1)

    def map_reduce(self, function: Callable[[Any], T], combine: Callable[[T, T], T]) -> T:
        runs = self.mapped(function).runs
        while len(runs) > 1:
            runs = _runs(self._submit(_reduce, runs, combine))
        total = _combined(self.client.gather(runs[0]), combine)
        if isinstance(total, OddsmithError):
            raise total
        return total

    def mapped(self, change: Callable[[Any], Any]) -> "ClusterPartitions":
        changed = iter(self._submit(_apply, list(chain.from_iterable(self.runs)), change))
        return replace(self, runs=[list(islice(changed, len(run))) for run in self.runs])

    def thinned(self, share: float) -> None:
        """Any rows cost a round."""

    def _submit(self, task: Callable[..., Any], inputs: Sequence[Any], function: Any) -> list[Any]:
        if self.client.status != "running":
            raise RowsGoneError(
                "The training rows were on a Dask cluster whose client has been closed. "
                "Keep it open for as long as you need them, or fit the model again."
            )
        # Pickled once here, the function is neither copied for each task nor opened on the way.
        return self.client.map(task, inputs, pickled=cloudpickle.dumps(function), pure=False)


def _runs(items: list[T]) -> list[list[T]]:
    return [items[at : at + _FAN_IN] for at in range(0, len(items), _FAN_IN)]


def _apply(bundle: dict[int, Any], pickled: bytes) -> dict[int, Any]:
    """A fault in the data returns as a value: the first in row order wins, and no worker logs."""
    function = pickle.loads(pickled)

    def visit(part: Any) -> Any:
        try:
            return part if isinstance(part, OddsmithError) else function(part)
        except OddsmithError as error:
            return error.with_traceback(None)

    with steady_arithmetic():
        return {at: visit(part) for at, part in bundle.items()}


def _reduce(bundles: list[dict[int, Any]], pickled: bytes) -> dict[int, Any]:
    return {min(map(min, bundles)): _combined(bundles, pickle.loads(pickled))}


def _combined(bundles: list[dict[int, Any]], combine: Callable[[Any, Any], Any]) -> Any:
    by_position = ChainMap(*bundles)
    results = [by_position[at] for at in sorted(by_position)]
    for result in results:
        if isinstance(result, OddsmithError):
            return result
    with steady_arithmetic():
        return tree_reduce(results, combine)


def register_sizes(*classes: type) -> None:
    """Tell Dask what these dataclasses weigh, or it would move them between workers at will."""
    sizeof.register(
        classes, lambda value: sum(sizeof(getattr(value, f.name)) for f in fields(value))
    )


register_sizes(Block, DesignMatrix, Coded)
