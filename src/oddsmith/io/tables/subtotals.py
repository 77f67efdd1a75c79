"""Noticing rows of subtotals among the data.

Neither sign is enough alone: "subtotal" is also a kind of surgery, and doses of 10, 20 and 30 add
up too. So a row needs both a caption and numbers that are the sums of the rows above it.
"""

from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.errors import OddsmithError
from oddsmith.io.tables.cells import PADDING, Numerals, flags, is_text
from oddsmith.io.tables.source import Chunk, Source
from oddsmith.io.tables.totals import LAST_ROWS, TOTAL_WORDS, remedy

_CAPTION = rf"(^|\PL)({TOTAL_WORDS}|zwischensumme|ergebnis|小計|小计)(\PL|$)"
_CAPTION_COLUMNS = 4  # groups are named on the left, and searching every column would be slow
_LONGEST_FIRST_GROUP = 5_000
_GROUPS_CHECKED = 3


def refuse_subtotals(source: Source, chunk: Chunk) -> None:
    """Look in the first chunk of a file, where its first groups end."""
    # Grand totals, on the last rows, have their own check.
    if not _captioned(chunk, min(len(chunk.rows) - LAST_ROWS, _LONGEST_FIRST_GROUP)):
        return
    ends = _captioned(chunk, len(chunk.rows))
    starts = [0, *(end + 1 for end in ends[:-1])]
    groups = [(start, end) for start, end in zip(starts, ends, strict=True) if start < end]
    groups = groups[:_GROUPS_CHECKED]
    if all(end - start < 2 for start, end in groups):
        return
    numbers = np.array([_numbers(cells[: groups[-1][1] + 1]) for cells in chunk.columns.values()])
    if not all(_adds_up(numbers[:, start:end], numbers[:, end]) for start, end in groups):
        return
    raise OddsmithError(
        f"{source.place(chunk.rows[groups[0][1]]).capitalize()} looks like a subtotal: it has such "
        f"a caption, and the sums of the rows above it. {remedy(source, chunk.rows[ends].tolist())}"
    )


def _captioned(chunk: Chunk, n_rows: int) -> list[int]:
    """Those of the first rows that have a word such as "Total"."""
    found: set[int] = set()
    for cells in filter(is_text, islice(chunk.columns.values(), _CAPTION_COLUMNS)):
        matches = pc.match_substring_regex(cells[: max(n_rows, 0)], _CAPTION, ignore_case=True)
        found.update(np.flatnonzero(flags(matches)).tolist())
    return sorted(found)


def _numbers(cells: pa.Array) -> np.ndarray:
    """NaN where a cell holds no number."""
    if is_text(cells):
        numerals = Numerals.of(pc.utf8_trim(cells, PADDING).fill_null(""))
        cells = numerals.values(max(".,", key=lambda mark: numerals.fits[mark].sum()))
    if not (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
        return np.full(len(cells), np.nan)
    values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(values), values, np.nan)


def _adds_up(group: np.ndarray, row: np.ndarray) -> bool:
    """Whether at least half of a row's numbers are the sums of a group, (columns, rows)."""
    is_telling = np.nan_to_num(row) != 0
    if len(group.T) > 1:  # a value that merely repeats, as a code or a lone 1 does, shows nothing
        is_telling &= ~(group == row[:, None]).any(axis=1)
    is_sum = np.isclose(np.nansum(group, axis=1), row, rtol=1e-6, atol=0)[is_telling]
    return bool(is_sum.any() and is_sum.mean() >= 0.5)
