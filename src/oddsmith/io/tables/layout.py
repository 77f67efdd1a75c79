"""Finding the table in a grid of cells: its header, and the rows that cannot be data."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from statistics import median_high

import numpy as np
import pyarrow as pa

from oddsmith.errors import OddsmithError, listing
from oddsmith.io.tables.cells import filled_cells, is_gap, marks_of, tidy
from oddsmith.io.tables.read_options import ReadOptions, spelled
from oddsmith.io.tables.table_format import Chunk, Habits, Note

HEAD_ROWS = 200
SENTENCE = re.compile(r"```|#|\*|\(\d+ rows?|\S+:|\S+\s+\S+\s+\S")
_NOTE = re.compile(
    r"```|#|\*|©|\(\d+ rows?|(\S+ )?\S+:(\s|$)|(\S+\s+){2,}\S+\.$|(\S+\s+){5}\S", re.DOTALL
)
_SURVEY_HEADER = re.compile(r'(Open-Ended )?Response$|\{"ImportId"')
_JUDGED_COLUMNS = 100  # enough to tell a header from data, however wide the table

Row = tuple[int, Sequence[str]]  # the number that an editor shows, and the cells


@dataclass(frozen=True)
class Layout:
    """What the first rows say about a table."""

    header: list[str]
    last_header_row: int  # the data lie below it
    habits: Habits
    notes: dict[str, Note]
    n_numbers: int
    refusal: str | None  # raised only if this table is the one that is read


def find_layout(head: Iterable[Row], options: ReadOptions, row_word: str) -> Layout | None:
    """Locate the header among the first rows; `None` if there is nothing but blanks."""
    listed = options.missing or ()
    tidied = ((number, [tidy(cell) for cell in cells]) for number, cells in head)
    rows: list[Row] = [(number, cells) for number, cells in tidied if any(cells)]
    if not rows:
        return None
    lower = _columns(cells for _, cells in rows[len(rows) // 2 :])
    marks = {cell: marks_of(cell) for column in lower for cell in set(column)}
    numeric = [
        position
        for position, column in enumerate(lower)
        if (values := [cell for cell in column if not is_gap(cell) and cell not in listed])
        and 2 * sum(bool(marks[cell]) for cell in values) >= len(values)
    ]
    last = options.header or _header_row(rows, numeric, is_first=options.names is not None)
    if last not in dict(rows):
        raise OddsmithError(f"header={last} names a {row_word} that is empty or past the end.")
    header = list(dict(rows)[last])
    if options.names is not None:
        header, last = list(options.names), last - (options.header is None)
    body = [row for row in rows if row[0] > last]
    notes, refusal = {}, None
    if options.header is None and options.names is None and _is_data(header, body, numeric):
        names = [f"V{position + 1}" for position in range(len(header))]
        refusal = (
            f"The table has no header: it starts with the values {listing(header, 4)}. Name its "
            f"columns, as in {spelled('names', names)}. If these are the names, use "
            f"{spelled('header', last)}."
        )
    elif options.skip_rows is None and options.names is None:
        while len(body) > 1 and (sort := _second_header(body, numeric, listed)):
            (last, cells), *body = body
            said = f"{row_word.capitalize()} {last}"
            if sort == "likely":
                refusal = refusal or (
                    f"{said} looks like a second header: no other row has {listing(cells, 4)}. "
                    f"Leave it out with {spelled('skip_rows', last)}. If it is data, use "
                    f"{spelled('skip_rows', [])}."
                )
            notes[f"header {last}"] = Note(f"{said} was left out, as units or a second header.")
            header = [name or "".join(cells[at : at + 1]) for at, name in enumerate(header)]
    columns = _columns(cells for _, cells in body)
    numbers = {cell for at in numeric for column in columns[at : at + 1] for cell in column}
    shown = {marks[cell] if cell in marks else marks_of(cell) for cell in numbers}
    habits = Habits(
        row_word,
        frozenset(numeric),
        tuple(at for at, column in enumerate(columns) if at not in numeric and any(column)),
        "".join(sorted(shown & {".", ","})),
        ".," if "," in shown else ",",
        frozenset(cell.lower() for cell in numbers if is_gap(cell)),
    )
    header = [" ".join(name.split()) if "\n" in name else name for name in header]
    return Layout(header, last, habits, notes, len(numeric) * len(body), refusal)


def _columns(rows: Iterable[Sequence[str]]) -> list[list[str]]:
    rows = list(rows)
    width = min(max(map(len, rows), default=0), _JUDGED_COLUMNS)
    return [[cells[at] for cells in rows if at < len(cells)] for at in range(width)]


def _header_row(rows: Sequence[Row], numeric: Sequence[int], is_first: bool) -> int:
    """Choose the row with the most names, among the wide rows above the numbers."""
    filled = {number: sum(map(bool, cells)) for number, cells in rows}
    width = median_high(list(filled.values())[len(rows) // 2 :])
    wide = [row for row in rows if 2 * filled[row[0]] > width]
    if is_first:  # of data, which may have gaps
        return next(n for n, cells in rows if filled[n] > 1 or width == 1 or marks_of(cells[0]))
    for (previous, _), (number, cells) in pairwise(rows[:6]):
        if any(map(_SURVEY_HEADER.match, cells)):
            return previous if "Response" in "".join(cells) else min(number, wide[0][0])
    if not numeric:
        # A header may leave the column of row names unnamed.
        return next(
            number
            for number, cells in wide
            if filled[number] + (width > 2 and (not cells[0] or len(cells) < width)) >= width
        )

    def is_above_numbers(row: Row) -> bool:
        numbers = sum(bool(marks_of(row[1][at])) for at in numeric if at < len(row[1]))
        return 2 * numbers <= len(numeric) or filled[row[0]] < width - 1

    above = list(takewhile(is_above_numbers, wide)) or wide[:1]  # names may be numbers, like years

    def merit(row: Row) -> tuple[int, bool, int]:
        number, cells = row
        names = {c for c in cells if not (is_gap(c) or marks_of(c) or c.endswith(":"))}
        touches_table = all(line in filled for line in range(number, above[-1][0]))
        return len(names), touches_table, -number

    return max(above, key=merit)[0]


def _is_data(header: Sequence[str], body: Sequence[Row], numeric: Sequence[int]) -> bool:
    """Say whether the supposed names are just values of their columns."""
    columns = _columns(cells for _, cells in body if list(cells) != list(header))
    named = {at: name for at, name in enumerate(header[: len(columns)]) if not is_gap(name)}
    numbers = [name for at, name in named.items() if at in numeric]
    if not all(map(marks_of, numbers)):
        return False
    labels = [name in columns[at] for at, name in named.items() if at not in numeric]
    if 2 * sum(labels) > len(labels) and (numbers or len(labels) > 1):
        return True
    if all(name.isdecimal() for name in numbers):  # years, or numbered items
        steps = {int(b) - int(a) for a, b in pairwise(numbers)}
        return len(numbers) > 1 and not (
            min(steps) > 0 and (len(steps) == 1 or len(numbers[0]) > 2)
        )
    values = [
        float(name) for name in numbers if re.fullmatch(r"[0-9.]+", name) and "." in marks_of(name)
    ]
    is_spectrum = len(values) >= 8 and sorted(set(values)) in (values, values[::-1])
    return not is_spectrum


def _second_header(body: Sequence[Row], numeric: Sequence[int], listed: Collection[str]) -> str:
    """Say whether the first row is "surely" or "likely" units or more names; else ""."""
    cells, columns = body[0][1], _columns(cells for _, cells in body[1:])
    if any(map(_SURVEY_HEADER.match, cells)) and not any(
        cell and cell in column for cell, column in zip(cells, columns, strict=False)
    ):
        return "surely"
    if any('{"ImportId"' in "".join(below) for _, below in body[1:2]):
        return "surely"
    dashes = sum(set(cell) == {"-"} for cell in cells)
    over_numbers = over_labels = 0
    for at, (cell, column) in enumerate(zip(cells, columns, strict=False)):
        if is_gap(cell) or cell in listed or set(cell) <= set("-:="):
            continue
        if cell in column or (at in numeric and marks_of(cell)):
            return ""
        over_numbers += at in numeric
        over_labels += at not in numeric and 5 * len(Counter(column)) <= len(column)
    is_rule = bool(numeric) and dashes > 1 and dashes + 1 >= sum(map(bool, cells))
    if is_rule or (over_numbers and over_numbers + over_labels > 1):
        return "surely"
    return "likely" if over_labels > 1 else ""


def blank_rows(chunk: Chunk) -> np.ndarray:
    blank = np.ones(len(chunk.rows), dtype=bool)
    for cells in chunk.columns.values():
        blank &= ~filled_cells(cells)
        if not blank.any():
            break
    return blank


def without_notes(chunk: Chunk, habits: Habits, known: Collection[str]) -> Chunk:
    """Drop sentences that stand alone under the table, in its first column, and cannot be data.

    Under words, a sentence may be a label whose row has no other values. It is a note only if it
    is set apart or looks like one, and neither the rows above nor the model (`known`) have it.
    """
    filled = {at: mask for at, c in chunk.columns.items() if (mask := filled_cells(c[-99:])).any()}
    if len(chunk.columns) < 2 or not filled:
        return chunk
    first, *others = sorted(filled)
    if not pa.types.is_string(chunk.columns[first].type):
        return chunk
    is_alone = ~np.any([filled[at] for at in others] or [~filled[first]], axis=0)
    start = len(chunk.rows) - sum(1 for _ in takewhile(bool, is_alone[::-1]))
    if start in (0, len(chunk.rows)):
        return chunk
    texts = [tidy(text or "") for text in chunk.columns[first].to_pylist()]
    labels, is_apart = {*texts[:start], *known}, np.diff(chunk.rows) > 1
    is_note = np.zeros(len(texts), bool)
    for at, text in enumerate(texts[start:], start):
        is_sure = first in habits.numeric or is_apart[start - 1 : at].any() or _NOTE.match(text)
        is_note[at] = bool(is_sure and SENTENCE.match(text) and not is_gap(text))
        is_note[at] &= text not in labels
    if not is_note.any():
        return chunk
    said = f"Left out as notes under the table: {habits.row_word} "
    note = Note(f"{said}{listing(chunk.rows[is_note].tolist())}.")
    return replace(chunk.keep(~is_note), notes=chunk.notes | {"notes below": note})
