"""Read files into one frame if they fit in memory, and into a spool if they do not."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from typing import TypeVar

import numpy as np
import pyarrow as pa

from oddsmith.design.columns import Numbers
from oddsmith.design.frame import Frame
from oddsmith.design.joining import NUMBERS, KindsSeen, MixedKindsError, join_frames, kinds_in
from oddsmith.engine.data.block import row_slices
from oddsmith.engine.progress import report_progress
from oddsmith.errors import OddsmithError
from oddsmith.io.files import Files
from oddsmith.io.memory import available_memory
from oddsmith.io.spool import Spool, SpoolError
from oddsmith.io.wanted import Wanted

T = TypeVar("T")

_COPIES = 5  # a fit in memory holds the pieces, the columns, the complete rows and the design
_FRAMES_IN_BUDGET = 16
_FEWEST_FRAME_ROWS = 256
_MOST_THREADS = 16  # each holds a few copies of a frame
_PLAIN_TEXT = (".csv", ".tsv", ".txt")
_ALWAYS_FITS = 20_000_000  # bytes
_LONG_IDENTIFIER = 1e15


def read_whole(files: Files, wanted: Wanted) -> Frame:
    if len(files.paths) == 1:
        return next(files.members()).whole(wanted)
    return with_one_kind(wanted, lambda asked: join_frames(list(_frames(files, asked))))


def read_within(files: Files, wanted: Wanted, memory: int | None, threads: int) -> Frame | Spool:
    """`memory` is in bytes; the process's own limits hold in any case."""
    most_bytes = _most_bytes(files)
    if memory is None and most_bytes < _ALWAYS_FITS:
        return read_whole(files, wanted)
    budget = min(available_memory(), memory or np.inf) / _COPIES
    if most_bytes < budget:
        return read_whole(files, wanted)
    row_bytes = 8 * max(1, len(wanted.spellings))
    frame_rows = max(_FEWEST_FRAME_ROWS, int(budget / (_FRAMES_IN_BUDGET * row_bytes)))

    def read(asked: Wanted) -> Frame | Spool:
        frames, held = _frames(files, asked), deque[Frame]()
        if asked.labels != wanted.labels:
            frames = _without_long_identifiers(frames, wanted)
        for frame in frames:
            held.append(frame)
            if (frame.positions[-1] + 1 if frame.n_rows else 0) * row_bytes > budget:
                break
        else:
            return join_frames(held)
        released = (held.popleft() for _ in range(len(held)))
        pieces = (
            frame.rows(rows)
            for frame in chain(released, frames)
            for rows in row_slices(frame.n_rows, frame_rows)
        )
        spool = Spool.of(pieces, min(threads, _MOST_THREADS))
        pa.default_memory_pool().release_unused()
        return spool

    if wanted.labels:
        # To tell whether a column of labels is all numbers, the reader would scan it beforehand.
        # Most need no such allowance, so the first attempt does without.
        try:
            return read(replace(wanted, labels=()))
        except SpoolError:
            raise
        except OddsmithError:
            pass
    return with_one_kind(wanted, read)


def with_one_kind(wanted: Wanted, read: Callable[[Wanted], T]) -> T:
    """Read again, as text, a column of categories that looks like numbers in some files only."""
    while True:
        try:
            return read(wanted)
        except MixedKindsError as mixed:
            is_refused = NUMBERS in mixed.places and mixed.column not in wanted.labels
            if is_refused or mixed.column in wanted.levels:
                raise
            wanted = replace(wanted, levels={**wanted.levels, mixed.column: ()})


def _most_bytes(files: Files) -> float:
    """How large the numbers could be: a cell of text takes two bytes, a compressed one any."""
    return sum(
        path.stat().st_size * (4 if path.suffix.lower() in _PLAIN_TEXT else 1_000)
        if path.is_file()
        else np.inf
        for path in files.paths
    )


def _frames(files: Files, wanted: Wanted) -> Iterator[Frame]:
    """There is always one, though it may have no rows."""
    seen, done = KindsSeen(), 0
    for count, member in enumerate(files.members()):
        for frame in member.frames(wanted):
            seen.add(kinds_in(frame), str(member.file.path))
            yield replace(frame, positions=range(done, done + frame.n_rows))
            done += frame.n_rows
            share = count / len(files.paths) if len(files.paths) > 1 else None
            report_progress(f"Reading: {done:,} rows", share)
    if done == 0:
        yield Frame({name: Numbers(np.zeros(0)) for name in wanted.spellings}, range(0))


def _without_long_identifiers(frames: Iterator[Frame], wanted: Wanted) -> Iterator[Frame]:
    for frame in frames:
        for name in wanted.labels:
            column = frame[name]
            if isinstance(column, Numbers) and (abs(column.values) >= _LONG_IDENTIFIER).any():
                raise OddsmithError(f"Column {name!r} has labels that would merge as numbers.")
        yield frame
