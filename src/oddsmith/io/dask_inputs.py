"""Turn Dask collections, or files that workers read, into frames that stay on the workers."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, islice, pairwise
from math import prod
from typing import Any

import dask
import distributed
import numpy as np
import pandas as pd
from dask.sizeof import sizeof

from oddsmith.design.columns import Labels, Numbers
from oddsmith.design.conversion import to_column
from oddsmith.design.frame import Frame
from oddsmith.design.joining import KindsSeen, join_frames, kinds_in, with_text_levels
from oddsmith.engine.data.cluster import ClusterPartitions, register_sizes
from oddsmith.errors import OddsmithError
from oddsmith.io.files import Files, Member
from oddsmith.io.scan import Findings
from oddsmith.io.spool import Spool
from oddsmith.io.streaming import no_rows
from oddsmith.io.tables import TableFile
from oddsmith.io.user_data import aligned_column, array_frame, as_matrix, is_dask, require_length
from oddsmith.io.wanted import Wanted

_SMALL_BYTES = 16_000_000  # a task for a part smaller than this costs more than its sums

register_sizes(Frame, Numbers, Labels)


@dataclass(frozen=True)
class _Run:
    """Some rows of neighbouring frames."""

    lengths: list[int]  # that the frames should have
    rows: slice

    def taken_from(self, frames: Sequence[Frame]) -> Frame:
        # Dask takes an array's chunks on trust; wrong ones would pair X with other rows of y.
        for frame, n_rows in zip(frames, self.lengths, strict=True):
            if frame.n_rows != n_rows:
                raise OddsmithError(
                    f"A part of the Dask data has {frame.n_rows:,} rows, but its chunks say "
                    f"{n_rows:,}. On an array, call compute_chunk_sizes() first."
                )
        return join_frames([f for f in frames if f.n_rows] or frames[:1]).rows(self.rows)


@dataclass(frozen=True)
class _Pieces:
    """Delayed frames, and where each begins."""

    frames: Sequence[Any]
    starts: list[int]  # with the total at the end
    sizes: Sequence[int]  # in bytes

    def between(self, start: int, stop: int) -> tuple[Sequence[Any], _Run]:
        """The frames that hold these rows, and the place of the rows among theirs."""
        first = min(bisect_right(self.starts, start), len(self.frames)) - 1
        last = max(bisect_right(self.starts, stop - 1), first + 1)
        rows = slice(start - self.starts[first], stop - self.starts[first])
        return self.frames[first:last], _Run(np.diff(self.starts[first : last + 1]).tolist(), rows)


def spread_frames(
    data: Any, wanted: Wanted | None, beside: Mapping[str, Any], findings: Findings, threads: int
) -> ClusterPartitions | Spool:
    """`data` is a Dask table or array, or `Files`; `beside` are further columns, by position.

    Without a client there are no workers to hold the rows, so they go to a spool.
    """
    try:
        client = distributed.get_client()
    except ValueError:
        client = None
    lazy = {
        name: _column_frames(values, name) for name, values in beside.items() if is_dask(values)
    }

    if wanted is not None and isinstance(data, Files):
        parts = _file_frames(data, wanted, findings, client)
    else:
        parts = _main_frames(data, wanted)
    collections, given = [parts, *lazy.values()], [data, *(beside[name] for name in lazy)]
    if client is not None and all(map(_is_measured, given)):
        (main, *others), seen = map(_array_pieces, collections, given), KindsSeen()
    else:
        (main, *others), seen = _measure(collections, client)
    mixed = seen.mixed(wanted.may_be_mixed if wanted else ())
    if mixed:
        main = replace(main, frames=_each(main.frames, partial(with_text_levels, mixed)))
    n_rows, sides = main.starts[-1], dict(zip(lazy, others, strict=True))
    for name, side in sides.items():
        require_length(name, side.starts[-1], n_rows)
    everything = Frame({}, range(n_rows))
    local = everything.with_columns(
        {
            name: aligned_column(v, name, everything)
            for name, v in beside.items()
            if name not in lazy
        }
    )

    def assembled(start: int, stop: int) -> Any:
        runs = [pieces.between(start, stop) for pieces in (main, *sides.values())]
        task = partial(_assemble, local.rows(slice(start, stop)), [run for _, run in runs])
        return dask.delayed(task)(*(frame for frames, _ in runs for frame in frames))

    n_slots = threads if client is None else sum(client.nthreads().values())
    joined = [assembled(start, stop) for start, stop in pairwise(_cuts(main, n_slots))]
    if client is None:
        return Spool.of((frame.compute() for frame in joined), threads)
    return ClusterPartitions.of(client, client.compute(joined), n_rows)


def _file_frames(files: Files, wanted: Wanted, findings: Findings, client: Any) -> list[Any]:
    """Workers scan a file each. What the text means is decided here, from the findings of all."""
    scans = [dask.delayed(partial(_scan, _absolute(m), wanted))() for m in files.members()]
    (scans,) = dask.persist(scans, scheduler=client)
    for found in dask.compute(*(scan[1] for scan in scans)):
        findings.add(found)
    finish = partial(_finish, findings.settled(wanted, files.given.options), wanted)
    return _each([scan[0] for scan in scans], finish)


def _main_frames(data: Any, wanted: Any) -> list[Any]:
    if wanted is None:
        blocks = data.rechunk({1: -1}) if data.ndim == 2 else data
        return _each(blocks.to_delayed().ravel(), _array_frame)
    keys = {str(key): key for key in data.columns}
    data = data[[keys[theirs] for theirs in dict.fromkeys(wanted.spellings.values())]]
    wanted.taken_from(data._meta_nonempty)  # refuses dates and the like before any work
    return _each(data.to_delayed(), partial(_table_frame, wanted))


def _column_frames(values: Any, name: str) -> list[Any]:
    if values.ndim != 1 and not (values.ndim == 2 and values.shape[1] == 1):
        raise OddsmithError(f"{name.strip('()')} must have one value for each row, not several.")
    parts = values.to_delayed()
    parts = parts if isinstance(parts, list) else parts.ravel()
    return _each(parts, partial(_column_frame, name))


def _each(parts: Sequence[Any], convert: Callable[[Any], Frame]) -> list[Any]:
    return list(map(dask.delayed(convert), parts))


def _absolute(member: Member) -> Member:
    if not member.file.path.is_file():
        raise OddsmithError(
            f"{member.file.path}: There is no such file. On a cluster, the data must be in files "
            "that this machine and every worker find at the same path."
        )
    return replace(member, file=TableFile(member.file.path.resolve(), member.file.options))


def _scan(member: Member, wanted: Wanted) -> tuple[list[Frame], Findings]:
    findings = Findings()
    return [frame for frame, _ in member.scan(wanted, findings)], findings


def _finish(finished: Callable[[Frame], Frame], wanted: Wanted, frames: list[Frame]) -> Frame:
    return join_frames([finished(frame) for frame in frames or [no_rows(wanted)]])


def _array_frame(block: Any) -> Frame:
    return array_frame(as_matrix(block))


def _table_frame(wanted: Wanted, table: pd.DataFrame) -> Frame:
    return replace(wanted.taken_from(table), index=None)


def _column_frame(name: str, values: Any) -> Frame:
    column = to_column(values.iloc[:, 0] if isinstance(values, pd.DataFrame) else values, name)
    return Frame({name: column}, range(len(values)))


def _describe(frame: Frame) -> tuple[int, int, dict[str, str]]:
    return frame.n_rows, sizeof(frame), kinds_in(frame)


def _is_measured(data: Any) -> bool:
    """Whether it is an array of plain numbers that knows the lengths of its parts."""
    is_dense = isinstance(getattr(data, "_meta", None), np.ndarray)
    return is_dense and data.dtype.kind in "biuf" and bool(data.size > 0) and all(data.chunks[0])


def _array_pieces(frames: list[Any], array: Any) -> _Pieces:
    lengths, row_bytes = array.chunks[0], array.itemsize * prod(array.shape[1:])
    return _Pieces(frames, [0, *accumulate(lengths)], [row_bytes * count for count in lengths])


def _measure(collections: list[list[Any]], client: Any) -> tuple[list[_Pieces], KindsSeen]:
    """Compute every partition once, in one round, and learn its length and its kinds."""
    if client is not None:
        (collections,) = dask.persist(collections, scheduler=client)
    (described,) = dask.compute([_each(frames, _describe) for frames in collections])  # type: ignore[arg-type]
    seen, measured = KindsSeen(), []
    for frames, descriptions in zip(collections, described, strict=True):
        lengths, sizes, kinds = zip(*descriptions, strict=True)
        for number, found in enumerate(kinds, 1):
            seen.add(found, f"part {number} of {len(frames)}")
        measured.append(_Pieces(frames, [0, *accumulate(lengths)], sizes))
    return measured, seen


def _cuts(pieces: _Pieces, n_slots: int) -> list[int]:
    """Where parts begin and end. Small neighbours are joined, while every thread keeps work."""
    enough = min(_SMALL_BYTES, sum(pieces.sizes) / max(n_slots, 1))
    cuts, size = [0], 0
    for stop, more in zip(pieces.starts[1:], pieces.sizes, strict=True):
        size += more
        if size >= enough and cuts[-1] < stop < pieces.starts[-1]:
            cuts, size = [*cuts, stop], 0
    return [*cuts, pieces.starts[-1]]


def _assemble(local: Frame, runs: Sequence[_Run], *frames: Frame) -> Frame:
    """The frames of all runs come in one flat list, since Dask is slow to look into nested ones."""
    left = iter(frames)
    main, *sides = (run.taken_from(list(islice(left, len(run.lengths)))) for run in runs)
    for side in (local, *sides):
        main = main.with_columns(side.columns)
    return replace(main, positions=local.positions)
