"""Frames kept in a temporary file, so that text is parsed once however many passes follow."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from oddsmith.design.columns import Column, Numbers
from oddsmith.design.deferred import CompleteNumbers
from oddsmith.design.frame import Frame
from oddsmith.design.variables import Tally, tally
from oddsmith.engine.data.threads import in_order, steady_arithmetic, tree_reduce
from oddsmith.engine.progress import report_progress
from oddsmith.errors import OddsmithError

T = TypeVar("T")

_DISK_OVERHEAD = 20.0  # a disk delivers about 1 GB a second, and memory twenty times that


@dataclass(frozen=True)
class _Stored:
    """Where a column of finite numbers lies in the file. A pass that ignores it never reads it."""

    offset: int
    dtype: str
    is_boolean: bool
    tally: Tally  # taken while the numbers were at hand, which spares the fit a pass


class _Store:
    """A file with no name, which only this process can reach and which cannot outlive it."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="oddsmith-")  # noqa: SIM115
        self._lock = threading.Lock()
        self.close = weakref.finalize(self, self._file.raw.close)
        self.extents: list[tuple[int, int]] = []

    def append(self, frame: Frame) -> None:
        columns = {name: self._set_aside(column) for name, column in frame.columns.items()}
        described = pickle.dumps((replace(frame, columns={}), columns), pickle.HIGHEST_PROTOCOL)
        self.extents.append((self._file.tell(), self._file.write(described)))
        self._file.flush()

    def _set_aside(self, column: Column) -> Column | _Stored:
        if (
            not isinstance(column, Numbers)
            or column.exact is not None
            or not np.isfinite(column.values).all()
        ):
            return column
        values = np.ascontiguousarray(column.values)
        for narrow in (np.int8, np.float32):
            if all(np.array_equal(part.astype(narrow), part) for part in (values[:16], values)):
                values = values.astype(narrow)
                break
        stored = _Stored(
            self._file.tell(), values.dtype.str, column.is_boolean, tally(column, None)
        )
        self._file.write(values.data)
        return stored

    def frame(self, extent: tuple[int, int]) -> Frame:
        frame, columns = pickle.loads(self._read(*extent, "u1").data)
        for name, column in columns.items():
            if isinstance(column, _Stored):
                fetch = partial(self._numbers, column)
                columns[name] = CompleteNumbers(
                    fetch, frame.n_rows, column.is_boolean, column.tally
                )
        return replace(frame, columns=columns)

    def _numbers(self, stored: _Stored, run: slice) -> np.ndarray:
        offset = stored.offset + run.start * np.dtype(stored.dtype).itemsize
        return self._read(offset, run.stop - run.start, stored.dtype).astype(float, copy=False)

    def _read(self, offset: int, count: int, dtype: str) -> np.ndarray:
        values = np.empty(count, dtype)
        with self._lock:
            self._file.seek(offset)
            self._file.readinto(values.data)
        return values


@dataclass(frozen=True)
class Spool:
    """`Partitions` on disk. Changes are made at every visit, so they take no further space."""

    store: _Store
    n_rows: int
    threads: int
    change: Callable[[Any], Any] = lambda frame: frame

    @classmethod
    def of(cls, frames: Iterable[Frame], threads: int) -> "Spool":
        store, n_rows = _writing(_Store), 0
        try:
            for frame in frames:
                _writing(partial(store.append, frame))
                n_rows += frame.n_rows
        except BaseException:
            store.close()  # a notebook would keep it alive with the traceback
            raise
        return cls(store, n_rows, threads)

    def overhead(self, row_cost: int) -> float:
        return _DISK_OVERHEAD

    def map_reduce(self, function: Callable[[Any], T], combine: Callable[[T, T], T]) -> T:
        store, change = self.store, self.change

        def visit(extent: tuple[int, int]) -> T:
            return function(change(store.frame(extent)))

        def results() -> Iterator[T]:
            for done, result in enumerate(in_order(visit, store.extents, self.threads), 1):
                report_progress(f"Scanning {self.n_rows:,} rows", done / len(store.extents))
                yield result

        with steady_arithmetic():
            return tree_reduce(results(), combine)

    def mapped(self, change: Callable[[Any], Any]) -> "Spool":
        earlier = self.change
        return replace(self, change=lambda frame: change(earlier(frame)))


def _writing(action: Callable[[], T]) -> T:
    try:
        with np.errstate(all="ignore"):
            return action()
    except OSError as error:
        raise OddsmithError(
            f"The rows do not fit in memory, and cannot be kept in {tempfile.gettempdir()} "
            f"either: {error.strerror}. Set TMPDIR to a folder on a disk with more room."
        ) from None
