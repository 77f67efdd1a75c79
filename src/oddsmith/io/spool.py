"""Frames kept in temporary files, so that text is parsed once however many passes follow."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from math import isfinite
from typing import Any, NamedTuple, TypeVar

import numpy as np

from oddsmith.design.columns import Column, Numbers
from oddsmith.design.deferred import StoredNumbers
from oddsmith.design.frame import Frame
from oddsmith.design.variables import Range, Tally, tally
from oddsmith.engine.data.threads import in_order, steady_arithmetic, tree_reduce
from oddsmith.engine.progress import report_progress
from oddsmith.errors import OddsmithError

T = TypeVar("T")

_DISK_OVERHEAD = 20.0  # a disk delivers about 1 GB a second, and memory twenty times that
_MOST_FILES = 4  # a fit keeps them open
_MOST_WRITERS = 2  # each holds two frames, while the next is read
_DRAWN_SHARE = 1 / 32  # of the rows are stored twice, so that a sample need not read them all


@dataclass(frozen=True)
class _Stored:
    """Where a column of finite numbers lies in the file. A pass that ignores it never reads it."""

    offset: int
    dtype: str
    is_boolean: bool
    tally: Tally  # taken while the numbers were at hand, which spares the fit a pass


class _Extent(NamedTuple):
    """Where a frame lies."""

    store: "_Store"
    start: int  # of its pickle
    size: int
    n_rows: int
    drawn_numbers: int
    drawn_rows: int


class _Store:
    """A file with no name, which only this process can reach and which cannot outlive it.

    A frame lies in it as its columns of finite numbers, then some of their rows again in random
    order, then a pickle of all else.
    """

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="oddsmith-", buffering=0)  # noqa: SIM115
        self._lock, self._size = threading.Lock(), 0
        self.close = weakref.finalize(self, self._file.close)

    def append(self, frame: Frame) -> _Extent:
        rng = np.random.default_rng(int(frame.positions[0]) if frame.n_rows else 0)
        drawn = rng.choice(frame.n_rows, int(frame.n_rows * _DRAWN_SHARE), replace=False)
        columns = {name: self._set_aside(column) for name, column in frame.columns.items()}
        stored = (frame[name] for name, column in columns.items() if isinstance(column, _Stored))
        again = np.array([column.values[drawn] for column in stored if isinstance(column, Numbers)])
        drawn_at = self._write(again.T)
        described = pickle.dumps((replace(frame, columns={}), columns), pickle.HIGHEST_PROTOCOL)
        start = self._write(np.frombuffer(described, "u1"))
        return _Extent(self, start, len(described), frame.n_rows, drawn_at, self._write(drawn))

    def _set_aside(self, column: Column) -> Column | _Stored:
        if not isinstance(column, Numbers) or column.exact is not None:
            return column
        values, found = column.values, tally(column, None)
        assert isinstance(found.variable, Range)
        if not (isfinite(found.variable.low) and isfinite(found.variable.high)):
            return column
        for narrow in (np.int8, np.float32):
            if all((part.astype(narrow) == part).all() for part in (values[:16], values)):
                values = values.astype(narrow)
                break
        return _Stored(self._write(values), values.dtype.str, column.is_boolean, found)

    def frame(self, extent: _Extent) -> Frame:
        frame, columns = self._described(extent)
        for name, column in columns.items():
            if isinstance(column, _Stored):
                read = partial(self._numbers, column)
                columns[name] = StoredNumbers(read, frame.n_rows, column.is_boolean, column.tally)
        return replace(frame, columns=columns)

    def random_rows(self, share: float, extent: _Extent) -> Frame:
        frame, columns = self._described(extent)
        stored = [name for name, column in columns.items() if isinstance(column, _Stored)]
        count = int(frame.n_rows * min(share, _DRAWN_SHARE))
        rows = self._read(extent.drawn_rows, np.empty(count, np.int64))
        order, others = np.argsort(rows), {n: columns[n] for n in columns.keys() - stored}
        numbers = self._read(extent.drawn_numbers, np.empty((count, len(stored))))[order].T
        lines = zip(stored, numbers, strict=True)
        drawn = replace(frame, columns=others).rows(rows[order])
        return drawn.with_columns({n: Numbers(line, columns[n].is_boolean) for n, line in lines})

    def _described(self, extent: _Extent) -> tuple[Frame, dict[str, Any]]:
        return pickle.loads(self._read(extent.start, np.empty(extent.size, "u1")).data)

    def _numbers(self, stored: _Stored, start: int, out: np.ndarray) -> np.ndarray:
        offset = stored.offset + start * np.dtype(stored.dtype).itemsize
        if out.dtype == stored.dtype:
            return self._read(offset, out)
        out[:] = self._read(offset, np.empty(len(out), stored.dtype))
        return out

    def _write(self, values: np.ndarray) -> int:
        """Returns where they begin."""
        left = values.ravel().view("u1").data
        with self._lock:
            start = self._file.seek(self._size)
            self._size += len(left)
            while left:
                left = left[self._file.write(left) :]
        return start

    def _read(self, offset: int, out: np.ndarray) -> np.ndarray:
        left = out.reshape(-1).view("u1").data
        with self._lock:
            self._file.seek(offset)
            while left:
                if not (count := self._file.readinto(left)):
                    raise OSError("The temporary file of the rows has been cut short.")
                left = left[count:]
        return out


@dataclass(frozen=True)
class Spool:
    """`Partitions` on disk. Changes are made at every visit, so they take no further space."""

    extents: Sequence[_Extent]
    threads: int
    read: Callable[[_Extent], Frame] = lambda extent: extent.store.frame(extent)
    change: Callable[[Any], Any] = lambda frame: frame

    reserve_numbers = 4_000_000  # 32 MB

    @classmethod
    def of(cls, frames: Iterable[Frame], threads: int) -> "Spool":
        """Neighbouring frames go to different files, so that threads need not wait for one."""
        stores = [_writing(_Store) for _ in range(min(threads, _MOST_FILES))]
        jobs = (partial(store.append, frame) for store, frame in zip(cycle(stores), frames))
        try:
            return cls(list(in_order(_writing, jobs, min(threads, _MOST_WRITERS))), threads)
        except BaseException:
            for store in stores:
                store.close()  # a notebook would keep it alive with the traceback
            raise

    @property
    def n_rows(self) -> int:
        return sum(extent.n_rows for extent in self.extents)

    def overhead(self, row_cost: int) -> float:
        return _DISK_OVERHEAD

    def map_reduce(self, function: Callable[[Any], T], combine: Callable[[T, T], T]) -> T:
        read, change, task = self.read, self.change, f"Scanning {self.n_rows:,} rows"

        def visit(extent: _Extent) -> T:
            return function(change(read(extent)))

        def results() -> Iterator[T]:
            for done, result in enumerate(in_order(visit, self.extents, self.threads), 1):
                report_progress(task, done / len(self.extents))
                yield result

        with steady_arithmetic():
            return tree_reduce(results(), combine)

    def mapped(self, change: Callable[[Any], Any]) -> "Spool":
        earlier = self.change
        return replace(self, change=lambda frame: change(earlier(frame)))

    def thinned(self, share: float) -> "Spool | None":
        if share > 2 * _DRAWN_SHARE:
            return None
        return replace(self, read=lambda extent: extent.store.random_rows(share, extent))


def _writing(action: Callable[[], T]) -> T:
    try:
        with np.errstate(all="ignore"):
            return action()
    except OSError as error:
        raise OddsmithError(
            f"The rows do not fit in memory, and cannot be kept in {tempfile.gettempdir()} "
            f"either: {error.strerror}. Set TMPDIR to a folder on a disk with more room."
        ) from None
