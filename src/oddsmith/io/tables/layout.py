"""Finding the table in a grid of cells: its header, and the rows that cannot be data."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile
from statistics import median_high
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from oddsmith.errors import OddsmithError, listing
from oddsmith.io.tables.cells import filled_cells, is_gap, marks_of, tidy
from oddsmith.io.tables.read_options import Note, ReadOptions, spelled
from oddsmith.io.tables.table_format import Chunk, Habits

HEAD_ROWS = 200
SENTENCE = re.compile(r"```|#|\*|\(\d+ rows?|\S+:|\S+\s+\S+\s+\S")
_NOTE = re.compile(r"```|[#*©]|\(\d+ rows?|(\S+ )?\S+:(\s|$)|(\S+\s+){2,}\S+\.$|(\S+\s+){5}\S")
_SURVEY_WORDS = re.compile(r'(Open-Ended )?Response$|\{"ImportId"')  # SurveyMonkey's, Qualtrics'
_JUDGED_COLUMNS = 100  # enough to tell a header from data, however wide the table

Row = tuple[int, Sequence[str]]  # the number that an editor shows, and the cells


class Layout(NamedTuple):
    header: list[str]
    last_header_row: int  # the data lie below it
    habits: Habits
    notes: dict[str, Note]
    refusal: str | None  # raised only if this table is the one that is read


def find_layout(head: Iterable[Row], options: ReadOptions, row_word: str) -> Layout | None:
    """Locate the header among the first rows; `None` if there is nothing but blanks."""
    listed, names = options.missing or (), options.names
    tidied = ((number, [tidy(cell) for cell in cells]) for number, cells in head)
    rows: list[Row] = [(number, cells) for number, cells in tidied if any(cells)]
    if not rows:
        return None
    lower = _columns(rows[len(rows) // 2 :])
    fits = ([bool(marks_of(c)) for c in cs if not is_gap(c) and c not in listed] for cs in lower)
    numeric = [at for at, found in enumerate(fits) if 2 * sum(found) >= len(found) > 0]
    last = options.header or _header_row(rows, numeric, is_first=names is not None)
    if last not in dict(rows):
        raise OddsmithError(f"header={last} names a {row_word} that is empty or past the end.")
    header = list(dict(rows)[last] if names is None else names)
    last -= names is not None and options.header is None
    body, notes, refusal = [row for row in rows if row[0] > last], {}, None
    if options.header is None and names is None and _is_data(header, body, numeric):
        refusal = (
            f"The table has no header: it starts with the values {listing(header, 4)}. Name its "
            f"columns, as in {spelled('names', [f'V{at + 1}' for at in range(len(header))])}. "
            f"If these are the names, use {spelled('header', last)}."
        )
    is_trusted = refusal or names is not None or options.skip_rows is not None
    while not is_trusted and body[1:] and (certainty := _second_header(body, numeric, listed)):
        (last, cells), *body = body
        row = f"{row_word.capitalize()} {last}"
        if certainty == "likely" and not refusal:
            refusal = (
                f"{row} looks like a second header: no other row has {listing(cells, 4)}. Leave it "
                f"out with {options.skipping(last)}. If it is data, use {spelled('skip_rows', [])}."
            )
        notes[row] = Note(f"{row} was left out, as units or a second header.")
        header = [name or "".join(cells[at : at + 1]) for at, name in enumerate(header)]
    columns = _columns(body)
    numbers = {cell for at in numeric for column in columns[at : at + 1] for cell in column}
    marks = "".join(set(map(marks_of, numbers)) & {".", ","})
    worded = [at for at, cells in enumerate(columns) if at not in numeric and any(cells)]
    gaps = frozenset(cell.lower() for cell in numbers if is_gap(cell))
    doubtful = ".," if "," in marks else ","
    habits = Habits(row_word, tuple(numeric), tuple({0, *worded[:8]}), marks, doubtful, gaps)
    header = [" ".join(name.split()) if "\n" in name else name for name in header]
    return Layout(header, last, habits, notes, refusal)


def _columns(rows: Sequence[Row]) -> list[list[str]]:
    width = min(max((len(cells) for _, cells in rows), default=0), _JUDGED_COLUMNS)
    return [[cells[at] for _, cells in rows if at < len(cells)] for at in range(width)]


def _is_survey_header(rows: Sequence[Row]) -> bool:
    """Say whether the first row has a survey program's own words, which no answer below has."""
    words = [cell for cell in rows[0][1] if _SURVEY_WORDS.match(cell)]
    return len(words) > 1 and not any(words[0] in cells for _, cells in rows[1:])


def _header_row(rows: Sequence[Row], numeric: Sequence[int], is_first: bool) -> int:
    """Choose the row with the most names, among the wide rows above the numbers."""
    filled = {number: sum(map(bool, cells)) for number, cells in rows}
    width = median_high(list(filled.values())[len(rows) // 2 :])
    wide = [row for row in rows if 2 * filled[row[0]] > width]
    if is_first:  # of data, which may have gaps
        return next(n for n, cells in rows if filled[n] > 1 or width == 1 or marks_of(cells[0]))
    if any(_is_survey_header(rows[at:]) for at in range(1, min(len(rows), 3))):
        return next(number for number in filled if filled[number] > 1)
    if not numeric:  # a header may leave the column of row names unnamed
        unnamed = {n for n, cells in wide if width > 2 and (not cells[0] or len(cells) < width)}
        return next(n for n, _ in wide if filled[n] + (n in unnamed) >= width)

    def is_above_numbers(row: Row) -> bool:
        numbers = sum(bool(marks_of(row[1][at])) for at in numeric if at < len(row[1]))
        return 2 * numbers <= len(numeric) or filled[row[0]] < width - 1

    def merit(row: Row) -> tuple[int, bool, int]:
        names = {c for c in row[1] if not (is_gap(c) or marks_of(c) or c.endswith(":"))}
        touches_table = all(line in filled for line in range(row[0], above[-1][0]))
        return len(names), touches_table, -row[0]

    above = list(takewhile(is_above_numbers, wide)) or wide[:1]  # names may be numbers, like years
    return max(above, key=merit)[0]


def _is_data(header: Sequence[str], body: Sequence[Row], numeric: Sequence[int]) -> bool:
    """Say whether the supposed names are just values of their columns."""
    columns = _columns([row for row in body if row[1] != header])
    named = {at: name for at, name in enumerate(header[: len(columns)]) if not is_gap(name)}
    numbers = [name for at, name in named.items() if at in numeric]
    recur = [name in columns[at] for at, name in named.items() if at not in numeric]
    if not all(map(marks_of, numbers)):
        return False
    if 2 * sum(recur) > len(recur) and len(named) > 1:
        return True
    # Numbers can be names too, if they rise: numbered items, years or wavelengths.
    plain = [float(name) for name in numbers if re.fullmatch(r"[0-9]+(\.[0-9]+)?", name)]
    steps = {b - a for a, b in pairwise(plain)}
    are_rising = len(plain) == len(numbers) and min(steps, default=1) > 0
    are_items = all(k.is_integer() for k in plain) and (steps <= {1} or plain[0] >= 100)
    return not (are_rising and (are_items or len(plain) >= 8))


def _second_header(body: Sequence[Row], numeric: Sequence[int], listed: Collection[str]) -> str:
    """Say whether the first row is "surely" or "likely" units or more names; else ""."""
    cells, over_numbers, over_labels = body[0][1], 0, 0
    if _is_survey_header(body) or body[1][1][0].startswith('{"ImportId"'):
        return "surely"
    for at, (cell, column) in enumerate(zip(cells, _columns(body[1:]), strict=False)):
        if not (is_gap(cell) or cell in listed or set(cell) <= set("-:=")):
            if cell in column or (at in numeric and marks_of(cell)):
                return ""
            over_numbers += at in numeric
            over_labels += at not in numeric and 5 * len(set(column)) <= len(column)
    dashes = sum(set(cell) == {"-"} for cell in cells)
    is_rule = numeric and dashes > 1 and dashes + 1 >= sum(map(bool, cells))
    if is_rule or (over_numbers and over_numbers + over_labels > 1):
        return "surely"
    return "likely" if over_labels > 1 else ""


def blank_rows(chunk: Chunk) -> np.ndarray:
    blank = np.ones(len(chunk.rows), dtype=bool)
    for cells in chunk.columns.values():
        if blank.any():
            blank &= ~filled_cells(cells)
    return blank


def without_notes(chunk: Chunk, habits: Habits, known: Collection[str]) -> Chunk:
    """Drop sentences that stand alone under the table, in its first column, and cannot be data.

    Under words, a sentence may be a label whose row has no other values. It is a note only if it
    is set apart or looks like one, and neither the rows above nor the model (`known`) have it.
    """
    filled = {at: filled_cells(cells[-HEAD_ROWS:]) for at, cells in chunk.columns.items()}
    first = min((at for at in filled if filled[at].any()), default=0)
    is_alone = np.sum(list(filled.values()), axis=0) == filled[first]
    n_alone = len(list(takewhile(bool, is_alone[::-1])))
    if not 0 < n_alone < len(filled[first]) or not pa.types.is_string(chunk.columns[first].type):
        return chunk
    texts = [tidy(text or "") for text in chunk.columns[first].to_pylist()]
    labels, is_apart = {*texts[:-n_alone], *known}, np.diff(chunk.rows[-n_alone - 1 :]) > 1
    is_note = np.zeros(len(texts), bool)
    for at, text in enumerate(texts[-n_alone:]):
        is_sure = first in habits.numeric or is_apart[: at + 1].any() or _NOTE.match(text)
        could_be_data = text in labels or is_gap(text) or not SENTENCE.match(text)
        is_note[at - n_alone] = bool(is_sure) and not could_be_data
    said = f"Left out as notes: {habits.row_word} {listing(chunk.rows[is_note].tolist())}."
    notes = {"notes below": Note(said)} if is_note.any() else {}
    return replace(chunk.keep(~is_note), notes=chunk.notes | notes)
