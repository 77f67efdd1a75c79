"""Excel and OpenDocument workbooks, read with calamine."""

import datetime
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)
from xlsxwriter.utility import xl_cell_to_rowcol

from oddsmith.design.columns import Column, without_missing
from oddsmith.design.names import folded
from oddsmith.design.variables import FEW_VALUES
from oddsmith.errors import OddsmithError, listing
from oddsmith.io.tables.layout import HEAD_ROWS, Layout, blank_rows, find_layout
from oddsmith.io.tables.read_options import Note, Notes, ReadOptions, spelled
from oddsmith.io.tables.table_format import Chunk, Content, Jobs, Needs, TableFormat, opened
from oddsmith.io.wanted import Use

# A formula that is not text, with nothing stored after it.
_UNSTORED = re.compile(
    r'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


class _Sheet(NamedTuple):
    name: str
    rows: dict[int, list[Any]]  # by the number that Excel shows
    layout: Layout

    @property
    def size(self) -> tuple[int, int]:
        """Estimate the count of numbers, which tells data from notes; then count the rows."""
        return len(self.layout.habits.numeric) * (len(self.rows) - 1), len(self.rows)


class Workbook(TableFormat):
    def __init__(self, content: Content, options: ReadOptions) -> None:
        with opened(content) as file:
            book = CalamineWorkbook.from_filelike(file)  # by content, whatever the extension
        sheets = [_load(book, name, options) for name in _sheet_names(book, options.sheet)]
        (name, rows, layout), notes = _choose([sheet for sheet in sheets if sheet is not None])
        if layout.refusal:
            raise OddsmithError(layout.refusal)
        self.options, self.habits, self.notes = options, layout.habits, notes | layout.notes
        body = {n: cells for n, cells in rows.items() if n > layout.last_header_row}
        values = list(zip(*body.values(), strict=True))
        mark = options.decimal or layout.habits.usual_mark
        columns = {at: _column(cells, mark) for at, cells in enumerate(values)}
        chunk = Chunk(columns, np.array(list(body)), is_last=True)
        self._chunk, self.header = chunk.keep(~blank_rows(chunk)), layout.header
        if options.names is not None:
            first = min(at for at, cells in columns.items() if cells.null_count < len(cells))
            if len(options.names) != (width := len(columns) - first):
                raise OddsmithError(f"Give {width} names, one for each column of the sheet.")
            self.header = [""] * first + layout.header
        unstored = _unstored(content, book.sheet_names.index(name))[::-1]
        self._unstored = {xl_cell_to_rowcol(c + r)[1]: c + r for c, r in unstored if int(r) in body}
        has_numbers = any(pa.types.is_floating(cells.type) for cells in columns.values())
        self._codes = {at for at, cells in enumerate(values) if has_numbers and _are_codes(cells)}

    def chunks(self, needs: Needs) -> Jobs:
        yield lambda: self._chunk

    def column(self, position: int, cells: pa.Array, use: Use, notes: Notes) -> Column | None:
        if position in self._unstored:
            raise OddsmithError(
                f"Cell {self._unstored[position]}, in column {use.name!r}, has a formula with no "
                "stored value. Open the workbook in a spreadsheet program and save it again."
            )
        if position not in self._codes or use.is_numbers:
            return super().column(position, cells, use, notes)
        if not use.keeps_spellings:
            notes[f"codes {use.name}"] = Note(f"{use.name} is stored as text, so it is labels.")
        return without_missing(use.converted(cells), self.options.missing)


def _are_codes(values: Sequence[Any]) -> bool:
    """Say whether cells stored as text, beside true numbers, are a few codes."""
    texts = set(values) - {""}
    return 0 < len(texts) <= FEW_VALUES and all(type(t) is str and t.isdecimal() for t in texts)


def _unstored(content: Content, sheet: int) -> list[tuple[str, str]]:
    """The column and row of each .xlsx formula that calamine reads as an empty cell."""
    with opened(content) as file, suppress(BadZipFile, KeyError, IndexError):  # other formats
        book = ZipFile(file)
        key = re.findall(rb'sheet [^>]*:id=("[^"]+")', book.read("xl/workbook.xml"))[sheet]
        links = book.read("xl/_rels/workbook.xml.rels").split(b"<")
        part = re.findall(rb'Target="(?:/xl/)?([^"]+)', b"".join(k for k in links if key in k))[0]
        return _UNSTORED.findall(book.read(f"xl/{part.decode()}").decode(errors="replace"))
    return []


def _sheet_names(book: CalamineWorkbook, wanted: str | int | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    names = [sheet.name for sheet in sheets]
    by_name = [name for name in names if isinstance(wanted, str) and folded(name) == folded(wanted)]
    if found := by_name or [name for at, name in enumerate(names, 1) if str(at) == str(wanted)]:
        return found
    raise OddsmithError(f"There is no sheet {wanted!r}. From 1, they are {listing(names, 20)}.")


def _load(book: CalamineWorkbook, name: str, options: ReadOptions) -> _Sheet | None:
    try:  # calamine refuses more than 100,000,000 cells
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        ranges = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # OpenDocument
        sheet, ranges = book.get_sheet_by_name(name, load_merged_cells=False), []
    if sheet.start is None:
        return None
    grid = sheet.to_python(skip_empty_area=False)
    merged = [cells for cells in ranges if cells[0][1] < len(grid[0])]
    for (top, left), (bottom, _) in merged:
        for cells in grid[top + 1 : bottom + 1]:
            cells[left] = grid[top][left]
    numbered = enumerate(grid[sheet.start[0] :], sheet.start[0] + 1)
    rows = {n: cells for n, cells in numbered if n not in (options.skip_rows or ())}
    if options.header and all(value == "" for value in rows.get(options.header, ())):
        return None
    last = sheet.start[0] + HEAD_ROWS + (options.header or 0)
    head = ((n, [_text(value, ".") for value in cells]) for n, cells in rows.items() if n <= last)
    layout = find_layout(head, options, "row")
    # Across columns, only data is merged for being equal; a title or a note is merged to fit.
    for (top, left), (bottom, right) in merged:
        for cells in grid[max(top, layout.last_header_row) : bottom + 1] if layout else ():
            if right > left and sum(value != "" for value in cells) > 1:
                cells[left : right + 1] = [cells[left]] * len(cells[left : right + 1])
    return _Sheet(name, rows, layout) if layout else None


def _choose(sheets: list[_Sheet]) -> tuple[_Sheet, Notes]:
    if not sheets:
        raise OddsmithError("No sheet holds a table. If you gave `header`, check its number.")
    best = max(sheets, key=lambda sheet: sheet.size)
    alike = [sheet.name for sheet in sheets if sheet.layout.header == best.layout.header]
    if len(alike) > 1:
        remedy = f"Choose one, as in {spelled('sheet', alike[0])}."
        raise OddsmithError(f"The sheets {listing(alike)} have the same columns. {remedy}")
    rivals = [s.name for s in sheets if s is not best and 4 * s.size[0] > best.size[0]]
    said = f"Read the sheet {best.name!r}, which holds the most numbers. For another, use "
    return best, {"sheet": Note(f"{said}{spelled('sheet', rivals[0])}.", True)} if rivals else {}


def _column(values: Sequence[Any], decimal: str) -> pa.Array:
    """Keep a column whose cells share a type; write any other as text, as a CSV file would."""
    kinds = {type(value) for value in values if value != ""}
    if kinds <= {int, float} or kinds in ({bool}, {datetime.date}, {datetime.datetime}):
        kind = pa.float64() if kinds <= {int, float} else None
        return pa.array([None if value == "" else value for value in values], kind)
    return pa.array([_text(value, decimal) or None for value in values], pa.string())


def _text(value: Any, decimal: str) -> str:
    if not isinstance(value, float):
        return str(value)
    text = repr(value).removesuffix(".0")
    # A stored number is never ambiguous, and 1.2340 cannot be taken for thousands.
    return (text + "0" if re.search(r"\.\d{3}$", text) else text).replace(".", decimal)
