"""Excel and OpenDocument workbooks, read with calamine."""

import datetime
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from oddsmith.design.names import folded
from oddsmith.errors import OddsmithError, listing, warn
from oddsmith.io.tables.layout import (
    HEAD_ROWS,
    Layout,
    data_rows,
    find_layout,
    refuse_headless,
    refuse_units,
)
from oddsmith.io.tables.options import ReadOptions, spelled
from oddsmith.io.tables.source import Chunk, Habits, Source


@dataclass(frozen=True)
class _Sheet:
    name: str
    rows: dict[int, list[Any]]  # by the number that Excel shows
    layout: Layout

    @property
    def size(self) -> tuple[float, int]:
        """Estimate the count of numbers, which tells data from notes; then count the rows."""
        return self.layout.n_numbers * max(len(self.rows) / HEAD_ROWS, 1), len(self.rows)


class Workbook(Source):
    hand_made = True

    def __init__(self, path: Path, options: ReadOptions) -> None:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)  # by content, whatever the extension
        sheets = [_load(book, name, options) for name in _sheet_names(book, options.sheet)]
        sheet = _choose([sheet for sheet in sheets if sheet is not None])
        refuse_headless(sheet.layout, options)
        self._layout = sheet.layout
        self.header = sheet.layout.header
        self.habits = Habits(".," if sheet.layout.decimal_commas else ",", sheet.layout.gap_words)
        body = {n: cells for n, cells in sheet.rows.items() if n > sheet.layout.header_row}
        mark = options.decimal or ("," if sheet.layout.decimal_commas else ".")
        columns = [_column(values, mark) for values in zip(*body.values(), strict=True)]
        self._chunk = Chunk(dict(enumerate(columns)), np.array(list(body), dtype=np.int64) - 1)

    def chunks(self, positions: Sequence[int]) -> Iterator[Chunk]:
        refuse_units(self._layout, self)
        return data_rows([self._chunk])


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
    numbered = enumerate(sheet.to_python(), sheet.start[0] + 1)
    rows = {n: cells for n, cells in numbered if n not in (options.skip_rows or ())}
    if options.header and all(value == "" for value in rows.get(options.header, ())):
        return None
    last = sheet.start[0] + HEAD_ROWS + (options.header or 0)
    head = ((n, [_text(value, ".") for value in cells]) for n, cells in rows.items() if n <= last)
    layout = find_layout(head, options)
    return None if layout is None else _Sheet(name, rows, layout)


def _choose(sheets: list[_Sheet]) -> _Sheet:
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
    if rivals:
        warn(
            f"Read the sheet {best.name!r}, which holds the most numbers. "
            f"For another, use {spelled('sheet', rivals[0])}."
        )
    return best


def _column(values: Sequence[Any], decimal: str) -> pa.Array:
    """Keep a column whose cells share a type; write any other as text, as a CSV file would."""
    kinds = {type(value) for value in values if value != ""}
    if kinds <= {int, float} or kinds in ({bool}, {datetime.date}, {datetime.datetime}):
        kind = pa.float64() if kinds <= {int, float} else None
        return pa.array([None if value == "" else value for value in values], kind)
    return pa.array([_text(value, decimal) for value in values], pa.string())


def _text(value: Any, decimal: str) -> str:
    if not isinstance(value, float):
        return str(value)
    text = repr(value).removesuffix(".0")
    # A stored number is never ambiguous, and 1.2340 cannot be taken for thousands.
    return (text + "0" if re.search(r"\.\d{3}$", text) else text).replace(".", decimal)
