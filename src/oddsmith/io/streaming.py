"""Read files into one frame if they fit in memory, and into a spool if they do not."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa

from oddsmith.design.columns import Numbers
from oddsmith.design.frame import Frame
from oddsmith.design.joining import join_frames
from oddsmith.engine.data.block import row_slices
from oddsmith.engine.data.threads import available_cores
from oddsmith.engine.progress import report_progress
from oddsmith.io.files import Files
from oddsmith.io.memory import available_memory
from oddsmith.io.scan import Findings
from oddsmith.io.spool import Spool
from oddsmith.io.wanted import Wanted

_COPIES = 5  # a fit in memory holds the pieces, the columns, the complete rows and the design
_FRAMES_IN_BUDGET = 10  # each visit to a frame costs some Python for each of its columns
_FEWEST_FRAME_ROWS = 256
_MOST_THREADS = 10  # each holds a few copies of a frame
_ALWAYS_FITS = 20_000_000  # bytes


def read_whole(files: Files, wanted: Wanted, findings: Findings) -> Frame:
    """`findings` gains what the files showed, such as the notes on what was assumed."""
    return _joined(deque(_frames(files, wanted, findings)), files, wanted, findings)


def read_within(
    files: Files, wanted: Wanted, findings: Findings, memory: int | None, threads: int
) -> Frame | Spool:
    """`memory` is in bytes; the process's own limits hold in any case."""
    row_bytes = 8 * max(1, len(wanted.spellings))
    frames, held, budget = _frames(files, wanted, findings), deque[Frame](), None
    for frame in frames:
        held.append(frame)
        size = (frame.positions[-1] + 1 if frame.n_rows else 0) * row_bytes
        if budget is None and (memory is not None or size > _ALWAYS_FITS):
            budget = min(available_memory(), memory or np.inf) / _COPIES
        if budget is not None and size > budget:
            break
    else:
        return _joined(held, files, wanted, findings)
    frame_rows = max(_FEWEST_FRAME_ROWS, int(budget / (_FRAMES_IN_BUDGET * row_bytes)))
    released = (held.popleft() for _ in range(len(held)))
    pieces = (
        frame.rows(rows)
        for frame in chain(released, frames)
        for rows in row_slices(frame.n_rows, frame_rows)
    )
    spool = Spool.of(pieces, min(threads, _MOST_THREADS))
    pa.default_memory_pool().release_unused()
    return spool.mapped(findings.settled(wanted, files.given.options))


def _joined(frames: deque[Frame], files: Files, wanted: Wanted, findings: Findings) -> Frame:
    finished = findings.settled(wanted, files.given.options)
    return join_frames([finished(frames.popleft()) for _ in range(len(frames))], available_cores())


def _frames(files: Files, wanted: Wanted, findings: Findings) -> Iterator[Frame]:
    """There is always one, though it may have no rows."""
    done = 0
    for count, member in enumerate(files.members()):
        for frame, _ in member.scan(wanted, findings):
            yield replace(frame, positions=range(done, done + frame.n_rows))
            done += frame.n_rows
            share = count / len(files.paths) if len(files.paths) > 1 else None
            report_progress(f"Reading: {done:,} rows", share)
    if done == 0:
        yield no_rows(wanted)


def no_rows(wanted: Wanted) -> Frame:
    return Frame({name: Numbers(np.zeros(0)) for name in wanted.spellings}, range(0))
