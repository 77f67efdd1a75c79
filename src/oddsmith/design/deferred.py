"""Columns whose numbers lie on a disk or a GPU, and are fetched only if a pass needs them."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from oddsmith.design.columns import Labels, Numbers
from oddsmith.design.variables import Tally
from oddsmith.engine.data.arrays import Array, to_float, to_host


class CompleteNumbers(Numbers):
    """Numbers that are known to have no gaps. `fetch` gets a run of them."""

    fetch: Callable[[slice], np.ndarray]
    n_rows: int

    def __init__(self, fetch: Callable[[slice], np.ndarray], n_rows: int, is_boolean: bool) -> None:
        vars(self).update(fetch=fetch, n_rows=n_rows, is_boolean=is_boolean)

    @cached_property
    def values(self) -> np.ndarray:
        return self.fetch(slice(0, self.n_rows))

    def missing(self) -> np.ndarray:
        return np.zeros(self.n_rows, bool)

    def rows(self, which: np.ndarray | slice) -> Numbers:
        if isinstance(which, slice):
            start, stop, step = which.indices(self.n_rows)
            is_run = step == 1 and start <= stop
            values = self.fetch(slice(start, stop)) if is_run else self.values[which]
            return Numbers(values, self.is_boolean)
        which = np.flatnonzero(which) if which.dtype == bool else which
        return CompleteNumbers(lambda run: self.values[which[run]], len(which), self.is_boolean)


class StoredNumbers(CompleteNumbers):
    """Finite numbers on a disk. `read(start, out)` fills an array with those from a row on."""

    read: Callable[[int, np.ndarray], np.ndarray]
    tally: Tally  # without weights

    def __init__(
        self,
        read: Callable[[int, np.ndarray], np.ndarray],
        n_rows: int,
        is_boolean: bool,
        tally: Tally,
    ) -> None:
        vars(self).update(read=read, n_rows=n_rows, is_boolean=is_boolean, tally=tally)

    def fetch(self, run: slice) -> np.ndarray:
        return self.read(run.start, np.empty(run.stop - run.start))


class _DeviceNumbers(CompleteNumbers):
    tensor: Array

    def __init__(self, tensor: Array, is_boolean: bool) -> None:
        super().__init__(lambda run: to_host(to_float(tensor[run])), len(tensor), is_boolean)
        vars(self).update(tensor=tensor)

    @cached_property
    def as_labels(self) -> Labels:
        """Classes are usually small counting numbers, of which only a byte each need travel."""
        codes = self.tensor.char()
        if not ((codes == to_float(self.tensor)) & (codes >= 0)).all():
            return super().as_labels
        levels = range(int(codes.max()) + 1)
        return Labels(to_host(codes), tuple(map(bool if self.is_boolean else int, levels)))


def tensor_column(tensor: Array) -> Numbers:
    """Wrap a vector of real numbers on a torch device."""
    is_boolean = str(tensor.dtype) == "torch.bool"
    if len(tensor) == 0 or tensor.isnan().any():
        return Numbers(to_host(to_float(tensor)), is_boolean)
    return _DeviceNumbers(tensor, is_boolean)
