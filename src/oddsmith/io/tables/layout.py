"""Finding the table in a grid of cells: its header, and the rows that are not data."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median_high

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.errors import OddsmithError, listing
from oddsmith.io.tables.cells import NUMBER, PADDING, flags, is_gap, is_number, is_text, tidy
from oddsmith.io.tables.options import ReadOptions, spelled
from oddsmith.io.tables.source import Chunk, Source

HEAD_ROWS = 200
_JUDGED_COLUMNS = 100  # enough to tell a header from data, however wide the table
_NOTE = re.compile(r"```|#|\*|\(\d+ rows?|\S+:|\S+\s+\S+\s+\S")

Row = tuple[int, Sequence[str]]  # the number that an editor shows, and the cells


@dataclass(frozen=True)
class Layout:
    """What the first rows say about a table."""

    header_row: int
    header: list[str]
    units: Row | None  # a row of words between the header and the numbers
    decimal_commas: bool
    gap_words: frozenset[str]
    n_numbers: int
    filled: frozenset[int]  # the positions that hold a value


def find_layout(head: Iterable[Row], options: ReadOptions) -> Layout | None:
    """Locate the header among the first rows; `None` if there is nothing but blanks."""
    rows = [(number, [tidy(cell) for cell in cells]) for number, cells in head]
    rows = [(number, cells) for number, cells in rows if any(cells)]
    if not rows:
        return None
    numeric = _numeric_columns([cells for _, cells in rows[len(rows) // 2 :]])
    header_row = options.header or _header_row(rows, numeric)
    header = dict(rows).get(header_row)
    if header is None:
        raise OddsmithError(f"header={header_row} names a line that is empty or past the end.")
    body = [row for row in rows if row[0] > header_row]
    values = [cell for _, cells in body for cell in _at(cells, numeric)]
    has_units = len(body) > 1 and options.skip_rows is None and _is_units(body[0][1], numeric)
    return Layout(
        header_row=header_row,
        header=[" ".join(name.split()) if "\n" in name else name for name in header],
        units=body[0] if has_units else None,
        decimal_commas=any(
            "," in cell and is_number(cell) and not re.match(NUMBER["."], cell.strip("$€£% "))
            for cell in values
        ),
        gap_words=frozenset(cell.lower() for cell in values if is_gap(cell)),
        n_numbers=sum(map(is_number, values)),
        filled=frozenset(p for _, cells in body[:-1] for p, cell in enumerate(cells) if cell),
    )


def _at(cells: Sequence[str], positions: Iterable[int]) -> list[str]:
    return [cells[position] for position in positions if position < len(cells)]


def _numeric_columns(rows: Sequence[Sequence[str]]) -> list[int]:
    numeric = []
    for position in range(min(max(map(len, rows)), _JUDGED_COLUMNS)):
        values = [c for cells in rows for c in _at(cells, [position]) if not is_gap(c)]
        if values and 2 * sum(map(is_number, values)) >= len(values):
            numeric.append(position)
    return numeric


def _is_units(cells: Sequence[str], numeric: Sequence[int]) -> bool:
    """Say whether a row has no numbers, but words or dashes where the numbers belong."""
    above_numbers = _at(cells, numeric)
    if not numeric or any(map(is_number, above_numbers)):
        return False
    dashes = sum(set(cell) == {"-"} for cell in cells)
    is_mostly_dashes = dashes > 1 and dashes + 1 >= sum(map(bool, cells))
    return is_mostly_dashes or sum(not is_gap(cell) for cell in above_numbers) > 1


def _header_row(rows: Sequence[Row], numeric: Sequence[int]) -> int:
    """Choose the row with the most names, among the wide rows above the numbers."""
    filled = {number: sum(map(bool, cells)) for number, cells in rows}
    width = median_high(list(filled.values())[len(rows) // 2 :])
    wide = [row for row in rows if 2 * filled[row[0]] > width]
    if not numeric:
        # A header may leave the column of row names unnamed.
        return next(n for n, cells in wide if filled[n] + (width > 2 and not cells[0]) >= width)
    above: list[Row] = []
    for row in wide:
        numbers = sum(map(is_number, _at(row[1], numeric)))
        if 2 * numbers > len(numeric) and filled[row[0]] >= width - 1:
            above = above or [row]  # names may be numbers, such as years
            break
        above.append(row)
    last = above[-1][0]

    def merit(row: Row) -> tuple[int, bool, int]:
        number, cells = row
        names = {c for c in cells if not (is_gap(c) or is_number(c) or c.endswith(":"))}
        touches_table = all(line in filled for line in range(number, last))
        return len(names), touches_table, -number

    return max(above, key=merit)[0]


def refuse_headless(layout: Layout, options: ReadOptions) -> None:
    names = [cell for cell in layout.header if not is_gap(cell)]
    are_serial = len(set(names)) == len(names) and all(map(str.isdigit, names))
    if all(map(is_number, names)) and not are_serial and options.header is None:
        raise OddsmithError(
            f"The table has no header: it starts with the numbers {listing(names, 4)}. "
            "Add a row of column names."
        )


def refuse_units(layout: Layout, source: Source) -> None:
    if layout.units:
        number, cells = layout.units
        words = dict.fromkeys(filter(None, cells))
        raise OddsmithError(
            f"{source.row_word.capitalize()} {number} looks like a row of units or a second "
            f"header: it has no numbers, but {listing(words, 4)}. Leave it out with "
            f"{spelled('skip_rows', number)}, or take the names from it with "
            f"{spelled('header', number)}."
        )


def data_rows(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Drop blank rows anywhere, and notes below the table."""
    held = None
    for chunk in chunks:
        chunk = _without_blank_rows(chunk)
        if len(chunk.rows):
            if held is not None:
                yield held
            held = chunk
    if held is not None:
        n_rows = len(held.rows)
        while n_rows and _is_note(held, n_rows - 1):
            n_rows -= 1
        if n_rows:
            yield held.keep(np.arange(len(held.rows)) < n_rows)


def _without_blank_rows(chunk: Chunk) -> Chunk:
    blank = np.ones(len(chunk.rows), dtype=bool)
    for cells in chunk.columns.values():
        blank &= ~filled_cells(cells)
        if not blank.any():
            break
    return chunk.keep(~blank)


def filled_cells(cells: pa.Array) -> np.ndarray:
    if is_text(cells):
        return flags(pc.not_equal(pc.utf8_trim(cells, PADDING), ""))
    return flags(pc.invert(pc.is_null(cells, nan_is_null=True)))


def row_values(chunk: Chunk, index: int) -> list[tuple[int, object]]:
    """List the position and value of each filled cell in one row."""
    values = ((position, cells[index].as_py()) for position, cells in chunk.columns.items())
    trimmed = ((position, tidy(v) if isinstance(v, str) else v) for position, v in values)
    return [(position, value) for position, value in trimmed if value not in (None, "")]


def _is_note(chunk: Chunk, index: int) -> bool:
    """A note is a sentence alone on its row, in the table's first column."""
    values = row_values(chunk, index)
    if len(values) != 1 or len(chunk.columns) < 2:
        return False
    position, text = values[0]
    return (
        isinstance(text, str)
        and _NOTE.match(text) is not None
        and not is_gap(text)
        and not any(filled_cells(chunk.columns[left]).any() for left in range(position))
    )
