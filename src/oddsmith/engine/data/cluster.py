"""Partitions that stay on the workers of a Dask cluster. Only functions and sums travel."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import cloudpickle
from dask.sizeof import sizeof

from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import Coded, DesignMatrix
from oddsmith.engine.data.partitions import RowsGoneError
from oddsmith.engine.data.threads import steady_arithmetic, tree_reduce
from oddsmith.errors import OddsmithError

T = TypeVar("T")

_FAN_IN = 16
_ROUND_NUMBERS = 1.5e8  # what one thread could have summed in a round of about 0.1 s


@dataclass(frozen=True)
class ClusterPartitions:
    """If a worker dies, Dask makes its futures again from the tasks that made them."""

    client: Any
    futures: Sequence[Any]
    n_rows: int
    n_threads: int  # of all the workers

    def overhead(self, row_cost: int) -> float:
        return _ROUND_NUMBERS * self.n_threads / max(self.n_rows * row_cost, 1)

    def map_reduce(self, function: Callable[[Any], T], combine: Callable[[T, T], T]) -> T:
        results = self._submit(_apply, self.futures, function)
        while len(results) > _FAN_IN:
            runs = [results[at : at + _FAN_IN] for at in range(0, len(results), _FAN_IN)]
            results = self._submit(_reduce, runs, combine)
        total = _combined(self.client.gather(results), combine)
        if isinstance(total, OddsmithError):
            raise total
        return total

    def mapped(self, change: Callable[[Any], Any]) -> "ClusterPartitions":
        return replace(self, futures=self._submit(_apply, self.futures, change))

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


def _apply(part: Any, pickled: bytes) -> Any:
    """A fault in the data returns as a value: the first in row order wins, and no worker logs."""
    if isinstance(part, OddsmithError):
        return part
    try:
        with steady_arithmetic():
            return pickle.loads(pickled)(part)
    except OddsmithError as error:
        return error.with_traceback(None)


def _reduce(results: list[Any], pickled: bytes) -> Any:
    return _combined(results, pickle.loads(pickled))


def _combined(results: list[Any], combine: Callable[[Any, Any], Any]) -> Any:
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
