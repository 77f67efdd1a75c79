"""Decide where the training rows are kept: in memory, on disk, on a cluster or on a GPU."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from oddsmith.design.frame import Frame
from oddsmith.design.tables import (
    DeviceTable,
    MemoryTable,
    Origin,
    PartitionedTable,
    Table,
    with_origin,
)
from oddsmith.engine.data.arrays import is_on_device, to_host
from oddsmith.engine.data.device import find_device, move_matrix
from oddsmith.engine.data.matrix import DesignMatrix
from oddsmith.engine.data.threads import available_cores
from oddsmith.errors import OddsmithError, warn
from oddsmith.io.files import Files
from oddsmith.io.memory import parse_size
from oddsmith.io.scan import Findings
from oddsmith.io.streaming import read_within
from oddsmith.io.user_data import aligned_column, is_dask
from oddsmith.io.wanted import Wanted

_ON_DISK = "streamed from disk. Fit a sample of the rows, or allow more memory"
_ON_DASK = "held by Dask. Fit a sample of the rows, such as data.sample(frac=0.01).compute()"


@dataclass(frozen=True)
class Resources:
    threads: int | None = None
    memory: str | int | None = None
    device: str | None = None

    def __post_init__(self) -> None:
        threads = self.threads
        if threads is not None and (not isinstance(threads, int | np.integer) or threads < 1):
            raise OddsmithError(f"threads is {threads!r}, but it must be a whole number from 1 up.")
        # Bad values are refused before any data is read.
        self._memory_limit()
        self._torch_device()

    def table_of(self, frame: Frame, beside: Mapping[str, Any] | None = None) -> Table:
        """The table of rows in memory. `beside` are further columns, as the user gave them."""
        frame, device, matrix = _with(frame, beside or {}), self._torch_device(), frame.matrix
        if isinstance(matrix, DesignMatrix) and is_on_device(matrix.numeric):
            if self.device is None:
                device = matrix.numeric.device
            elif device is None:
                frame = replace(frame, matrix=replace(matrix, numeric=to_host(matrix.numeric)))
        if device is None:
            return MemoryTable(frame, self._threads())
        moved = None if matrix is None else move_matrix(matrix, device)
        return DeviceTable(replace(frame, matrix=moved), device)

    def load(self, data: Any, wanted: Wanted | None, beside: Mapping[str, Any]) -> Table:
        """The table of files, of a Dask collection, or of a pandas or Arrow table."""
        if not isinstance(data, Files):
            if is_dask(data):
                return self._on_dask(data, wanted, beside, Findings())
            assert wanted is not None
            return self.table_of(wanted.taken_from(data), beside)
        assert wanted is not None
        read = self._on_dask if data.are_read_by_workers else self._from_files
        table = read(data, wanted, beside, findings := Findings())
        for note in findings.notes.values():
            if note.is_doubtful:
                warn(note.text)
        paths = tuple(path.absolute() for path in data.paths)
        notes = tuple(note.text for note in findings.notes.values())
        return with_origin(table, Origin(paths, notes, findings.variable_labels))

    def _from_files(
        self, files: Files, wanted: Wanted, beside: Mapping[str, Any], findings: Findings
    ) -> Table:
        rows = read_within(files, wanted, findings, self._memory_limit(), self._threads())
        if isinstance(rows, Frame):
            return self.table_of(rows, beside)
        self._refuse_device("The file does not fit in memory")
        given = _with(Frame({}, range(rows.n_rows)), beside)

        def completed(frame: Frame) -> Frame:
            at = frame.positions
            run = slice(at.start, at.stop) if isinstance(at, range) else at
            return frame.with_columns({n: column.rows(run) for n, column in given.columns.items()})

        return PartitionedTable(rows, _ON_DISK, completed)

    def _on_dask(
        self, data: Any, wanted: Wanted | None, beside: Mapping[str, Any], findings: Findings
    ) -> Table:
        self._refuse_device("The data is held by Dask")
        if not find_spec("distributed"):
            raise OddsmithError(
                'Dask data needs the dask extra. In the project: pip install ".[dask]"'
            )
        from oddsmith.io.dask_inputs import spread_frames

        frames = spread_frames(data, wanted, beside, findings, self._threads())
        names = frozenset([*(wanted.spellings if wanted else ()), *beside])
        return PartitionedTable(frames, _ON_DASK, names=names)

    def _refuse_device(self, reason: str) -> None:
        if self._torch_device() is not None:
            raise OddsmithError(f"{reason}, so it cannot move to {self.device}. Leave device out.")

    def _threads(self) -> int:
        return self.threads or available_cores()

    def _memory_limit(self) -> int | None:
        return None if self.memory is None else parse_size(self.memory)

    def _torch_device(self) -> Any:
        return None if self.device is None else find_device(self.device)


def _with(frame: Frame, beside: Mapping[str, Any]) -> Frame:
    return frame.with_columns({name: aligned_column(v, name, frame) for name, v in beside.items()})
