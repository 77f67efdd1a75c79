"""Excel and OpenDocument workbooks, read with calamine."""

import datetime
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from oddsmith.design.columns import Column
from oddsmith.design.names import folded
from oddsmith.design.variables import FEW_VALUES
from oddsmith.errors import OddsmithError, listing
from oddsmith.io.tables.cells import without_missing
from oddsmith.io.tables.layout import HEAD_ROWS, Layout, blank_rows, find_layout
from oddsmith.io.tables.read_options import ReadOptions, spelled
from oddsmith.io.tables.table_format import Chunk, Content, Note, TableFormat, opened
from oddsmith.io.wanted import Use

# A formula that is not text, with nothing stored after it.
_UNSTORED = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


@dataclass(frozen=True)
class _Sheet:
    name: str
    rows: dict[int, list[Any]]  # by the number that Excel shows
    layout: Layout

    @property
    def size(self) -> tuple[float, int]:
        """Estimate the count of numbers, which tells data from notes; then count the rows."""
        return self.layout.n_numbers * max(len(self.rows) / HEAD_ROWS, 1), len(self.rows)


class Workbook(TableFormat):
    def __init__(self, content: Content, options: ReadOptions) -> None:
        with opened(content) as file:
            book = CalamineWorkbook.from_filelike(file)  # by content, whatever the extension
        sheets = [_load(book, name, options) for name in _sheet_names(book, options.sheet)]
        sheet, notes = _choose([sheet for sheet in sheets if sheet is not None])
        layout = sheet.layout
        if layout.refusal:
            raise OddsmithError(layout.refusal)
        self.options, self.habits, self.notes = options, layout.habits, notes | layout.notes
        body = {n: cells for n, cells in sheet.rows.items() if n > layout.last_header_row}
        mark = options.decimal or ("," if "," in layout.habits.marks else ".")
        values = list(zip(*body.values(), strict=True))
        self.header = layout.header
        if options.names is not None:
            self.header = _placed(list(options.names), [any(v != "" for v in c) for c in values])
        chunk = Chunk(
            {at: _column(c, mark) for at, c in enumerate(values)}, np.array(list(body)), True
        )
        self._chunk = chunk.keep(~blank_rows(chunk))
        unstored = _unstored(content, book.sheet_names.index(sheet.name))
        self._unstored = {at: cell for at, row, cell in reversed(unstored) if row in body}
        has_numbers = any(pa.types.is_floating(cells.type) for cells in chunk.columns.values())
        self._codes = {at for at, cells in enumerate(values) if has_numbers and _are_codes(cells)}

    def chunks(self, positions: Sequence[int], verbatim: bool) -> Iterator[Callable[[], Chunk]]:
        yield lambda: self._chunk

    def column(self, position: int, cells: pa.Array, use: Use) -> Column | None:
        if position in self._unstored:
            raise OddsmithError(
                f"Cell {self._unstored[position]}, in column {use.name!r}, has a formula with no "
                "stored value. Open the workbook in a spreadsheet program and save it again."
            )
        if position not in self._codes or use.is_numbers:
            return super().column(position, cells, use)
        self.notes[f"codes {use.name}"] = Note(  # type: ignore[index]
            f"{use.name} holds digits stored as text, which are used as labels."
        )
        return without_missing(use.converted(cells), self.options.missing)


def _placed(names: list[str], is_filled: list[bool]) -> list[str]:
    """Give the names to the columns from the first that has a value."""
    first = is_filled.index(True)
    if first + len(names) != len(is_filled):
        raise OddsmithError(
            f"names has {len(names)} names, but the sheet has {len(is_filled) - first} columns. "
            "Name each column."
        )
    return [""] * first + names


def _are_codes(values: Sequence[Any]) -> bool:
    """Say whether cells stored as text, beside true numbers, are a few codes."""
    texts = set(values) - {""}
    are_few = 0 < len(texts) <= FEW_VALUES
    return are_few and all(isinstance(text, str) and text.isdecimal() for text in texts)


def _unstored(content: Content, sheet: int) -> list[tuple[int, int, str]]:
    """The position, row and name of each .xlsx formula that calamine reads as an empty cell."""
    with opened(content) as file:
        if (
            file.read(2) != b"PK"
            or "xl/workbook.xml" not in (book := zipfile.ZipFile(file)).namelist()
        ):
            return []
        keys = re.findall(rb'<(?:\w+:)?sheet [^>]*:id=("[^"]+")', book.read("xl/workbook.xml"))
        links = re.findall(rb"<[^>]+>", book.read("xl/_rels/workbook.xml.rels"))
        link = b"".join(link for link in links for key in keys[sheet : sheet + 1] if key in link)
        parts = re.findall(r'Target="(?:/xl/)?([^"]+)"', link.decode())
        cells = [cell for part in parts for cell in _UNSTORED.findall(book.read(f"xl/{part}"))]
    return [
        (
            sum(26**k * (c - 64) for k, c in enumerate(letters[::-1])) - 1,
            int(row),
            (letters + row).decode(),
        )
        for letters, row in cells
    ]


def _sheet_names(book: CalamineWorkbook, wanted: str | int | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    names = [sheet.name for sheet in sheets]
    by_name = [name for name in names if isinstance(wanted, str) and folded(name) == folded(wanted)]
    by_number = [name for number, name in enumerate(names, 1) if str(number) == str(wanted)]
    if not by_name and not by_number:
        raise OddsmithError(
            f"There is no sheet {wanted!r}. The sheets, counted from 1, are {listing(names, 20)}."
        )
    return by_name or by_number


def _load(book: CalamineWorkbook, name: str, options: ReadOptions) -> _Sheet | None:
    sheet = book.get_sheet_by_name(name)  # calamine refuses more than 100,000,000 cells
    if sheet.start is None:
        return None
    grid = sheet.to_python(skip_empty_area=False)
    merged = [
        (a, b)
        for a, b in sheet.merged_cell_ranges or ()
        if a[0] < len(grid) and a[1] < len(grid[0])
    ]
    for (top, left), (bottom, _) in merged:
        for cells in grid[top + 1 : bottom + 1]:
            cells[left] = grid[top][left]
    rows = {n: cells for n, cells in enumerate(grid, 1) if n not in (options.skip_rows or ())}
    if options.header and all(value == "" for value in rows.get(options.header, ())):
        return None
    last = sheet.start[0] + HEAD_ROWS + (options.header or 0)
    head = ((n, [_text(value, ".") for value in cells]) for n, cells in rows.items() if n <= last)
    layout = find_layout(head, options, "row")
    if layout is None:
        return None
    # Across columns, only data is merged for being equal; a title or a note is merged to fit.
    for (top, left), (bottom, right) in merged:
        for cells in grid[max(top, layout.last_header_row) : bottom + 1]:
            if right > left and sum(value != "" for value in cells) > 1:
                cells[left : right + 1] = [cells[left]] * len(cells[left : right + 1])
    return _Sheet(name, rows, layout)


def _choose(sheets: list[_Sheet]) -> tuple[_Sheet, dict[str, Note]]:
    if not sheets:
        raise OddsmithError("No sheet holds a table. If you gave `header`, check its number.")
    best = max(sheets, key=lambda sheet: sheet.size)
    alike = [sheet.name for sheet in sheets if sheet.layout.header == best.layout.header]
    if len(alike) > 1:
        raise OddsmithError(
            f"The sheets {listing(alike)} have the same columns. "
            f"Choose one, as in {spelled('sheet', alike[0])}."
        )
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
        return (
            str(value).removesuffix(" 00:00:00") if isinstance(value, datetime.date) else str(value)
        )
    text = repr(value).removesuffix(".0")
    # A stored number is never ambiguous, and 1.2340 cannot be taken for thousands.
    return (text + "0" if re.search(r"\.\d{3}$", text) else text).replace(".", decimal)
