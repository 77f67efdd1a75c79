"""Writing batches of rows as CSV, TSV, Excel, Parquet or Feather, by the file's extension."""

import datetime
import io
import math
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.engine.data.threads import in_order
from oddsmith.errors import OddsmithError
from oddsmith.io.atomic import atomic_write

EXCEL_ROWS, EXCEL_COLUMNS, EXCEL_CHARACTERS = 1_048_576, 16_384, 32_767
TYPED_FORMATS = (".xlsx", ".parquet", ".feather", ".arrow")
_TEXT_FORMATS = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz")

LINES = "\0"  # the name of a column from `as_lines`, which stands for the first ones of the header

_FORMATTING_THREADS = 2
_EXCEL_DIGITS = 15
_FIRST_EXCEL_DAY = (1900, 3, 1)  # it counts a 29 February before

_WORKBOOK_SETTINGS = {
    "constant_memory": True,
    "default_date_format": "yyyy-mm-dd hh:mm:ss",
}
_FORMULA_START = r"^([\t\r]|\s*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}])"
_FORMULA_BYTES = b"\t\r=+-@\xef"  # the last starts the full-width forms
_SIGNED_NUMBER = r"^ *[+-]([\d.,' ]*([eE][+-]?\d+)?%?|(?i:inf)) *$"


@dataclass(frozen=True)
class Dialect:
    """How to write CSV for the program that wrote the input."""

    sep: str = ","
    decimal: str = "."
    byte_order_mark: bool = False  # without one, Excel does not expect UTF-8
    read_with: str = ""  # the input's own separator, if it was text; its numbers then come as text


def write_table(
    batches: Iterable[pa.Table], path: str | os.PathLike[str], dialect: Dialect
) -> None:
    """Write one or more batches to a file, atomically and without holding them all."""
    name = Path(path).name.lower()
    extension = next((e for e in (*_TEXT_FORMATS, *TYPED_FORMATS) if name.endswith(e)), None)
    if extension is None:
        known = ", ".join((*_TEXT_FORMATS, *TYPED_FORMATS))
        raise OddsmithError(f"Cannot tell a format from the name {path}. End it in one of {known}.")
    with atomic_write(path) as temporary, temporary.open("wb") as file:
        if extension == ".xlsx":
            _write_workbook(
                map(_decoded, batches), file, dialect.decimal if dialect.read_with else None
            )
        elif extension in TYPED_FORMATS:
            _write_arrow(map(_decoded, batches), file, parquet=extension == ".parquet")
        else:
            dialect = replace(dialect, sep="\t") if ".tsv" in extension else dialect
            with pa.output_stream(temporary, "gzip" if ".gz" in extension else None) as stream:
                stream.writelines(csv_blocks(batches, dialect))


def csv_blocks(batches: Iterable[pa.Table], dialect: Dialect) -> Iterator[bytes]:
    """Yield whole lines of UTF-8 CSV in which no text can become a spreadsheet formula.

    Arrow's own writer is not used because it quotes either all text or none.
    """
    batches = iter(batches)
    for first in islice(batches, 1):
        names = _csv_cells(pa.array(first.column_names, pa.string()), dialect)
        mark = "\ufeff" if dialect.byte_order_mark else ""
        yield f"{mark}{dialect.sep.join(names.to_pylist())}\n".encode()
        parts = (part for batch in chain([first], batches) for part in _decoded(batch).to_batches())
        yield from in_order(partial(_csv_lines, dialect), filter(len, parts), _FORMATTING_THREADS)


def as_lines(text: bytes, columns: Mapping[int, pa.Array], sep: str) -> pa.Array | None:
    """The lines of CSV text that has these cells, if they are safe to pass on as they are."""
    texts = (cells for cells in columns.values() if pa.types.is_string(cells.type))
    if any(_could_be_formulas(cells) is not None for cells in texts):
        return None
    if any(other.encode() in text for other in ";\t" if other != sep):
        return None  # a spreadsheet may split cells there, unless they are quoted
    ends = np.flatnonzero(np.frombuffer(text, np.uint8)[:-1] == ord("\n")) + 1
    offsets = pa.py_buffer(np.concatenate([[0], ends, [len(text)]], dtype=np.int32))
    lines = pa.StringArray.from_buffers(len(ends) + 1, offsets, pa.py_buffer(text))
    return pc.ascii_rtrim(lines, "\r\n") if len(lines) == len(columns[0]) else None


def _csv_lines(dialect: Dialect, part: pa.RecordBatch) -> bytes:
    named = zip(part.column_names, part.columns, strict=True)
    cells = [column if name == LINES else _csv_cells(column, dialect) for name, column in named]
    lines = pc.binary_join_element_wise(*cells, dialect.sep, null_handling="replace")
    text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
    return b"".join([text[0].as_buffer(), b"\n"])


def _decoded(batch: pa.Table) -> pa.Table:
    """Expand dictionaries, which differ from batch to batch."""
    columns = []
    for column in batch.columns:
        if pa.types.is_dictionary(kind := column.type):
            # Arrow cannot take from the string views that Polars writes.
            plain = pa.string() if kind.value_type == pa.string_view() else kind.value_type
            column = column.cast(pa.dictionary(kind.index_type, plain)).cast(plain)
        columns.append(column)
    return pa.table(columns, batch.column_names)


def _as_text(column: pa.Array) -> pa.Array:
    """Arrow would write a duration without its unit, and a UUID as raw bytes."""
    kind, types = column.type, pa.types
    if (
        types.is_nested(kind)
        or types.is_duration(kind)
        or re.search("binary|extension|interval", str(kind))
    ):
        values = column.to_pylist()
        return pa.array([None if value is None else str(value) for value in values], pa.string())
    return (column.cast(pa.float32()) if types.is_float16(kind) else column).cast(pa.string())


def _csv_cells(column: pa.Array, dialect: Dialect) -> pa.Array:
    cells = _as_text(column)
    if pa.types.is_floating(column.type):
        if dialect.decimal == ".":
            return cells
        cells = pc.replace_substring(cells, ".", dialect.decimal)
    if (risky := _could_be_formulas(cells)) is not None:
        cells = pc.if_else(risky, pc.binary_join_element_wise("'", cells, ""), cells)
    raw = bytes(cells.buffers()[2] or b"")
    if any(special.encode() in raw for special in f'{dialect.sep};\t"\r\n'):
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
        needed = pc.match_substring_regex(cells, f'[{dialect.sep};\t"\r\n]')
        cells = pc.if_else(needed, quoted, cells)
    return cells


def _could_be_formulas(cells: pa.Array) -> pa.Array | None:
    """A mask of such cells, if there are any."""
    # Most columns hold nothing special, which a look at their bytes shows faster than a pattern.
    raw = bytes(cells.buffers()[2] or b"")
    if not any(byte in raw for byte in _FORMULA_BYTES) or _are_numbers(cells, raw):
        return None
    starts, signed = (pc.match_substring_regex(cells, p) for p in (_FORMULA_START, _SIGNED_NUMBER))
    risky = pc.and_not(starts, signed)
    return risky if risky.true_count else None


def _are_numbers(cells: pa.Array, raw: bytes) -> bool:
    """Say whether the cells hold only digits and marks, with a minus sign at most in front."""
    rest = raw.translate(None, b"0123456789.,")
    return rest == b"-" * pc.starts_with(cells, "-").true_count


def _write_arrow(batches: Iterator[pa.Table], file: IO[bytes], *, parquet: bool) -> None:
    from pyarrow.parquet import ParquetWriter

    first = next(batches)
    with (ParquetWriter if parquet else pa.ipc.new_file)(file, first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_table(batch.cast(first.schema))


def _write_workbook(batches: Iterator[pa.Table], file: IO[bytes], decimal: str | None) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    # A text file's numbers become numbers again, unless that would change them, as it would 007.
    plain_number = re.compile(rf"-?(0|[1-9]\d*)([{decimal or '.'}]\d*[1-9])?", re.ASCII)
    packed = io.BytesIO()  # if the disk fills, a half-written zip file complains at exit
    with tempfile.TemporaryDirectory(prefix="oddsmith-") as scratch:
        book = Workbook(packed, _WORKBOOK_SETTINGS | {"tmpdir": scratch})
        sheet = book.add_worksheet("predictions")
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, EXCEL_COLUMNS - 1, 18)  # a narrower column shows a time as ####
        day_format = book.add_format({"num_format": "yyyy-mm-dd"})
        for row, values in enumerate(_excel_rows(batches)):
            for column, value in enumerate(values):
                if row and decimal and isinstance(value, str) and plain_number.fullmatch(value):
                    is_short = len(value.lstrip("-0")) <= _EXCEL_DIGITS or decimal in value
                    value = float(value.replace(decimal, ".")) if is_short else value
                _write_cell(sheet, row, column, value, day_format)
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None  # the OSError, which `atomic_write` reports
    file.write(packed.getbuffer())


def _excel_rows(batches: Iterator[pa.Table]) -> Iterator[Iterable[Any]]:
    n_rows = 1
    for index, batch in enumerate(batches):
        n_rows += len(batch)
        if n_rows > EXCEL_ROWS or batch.num_columns > EXCEL_COLUMNS:
            raise OddsmithError(
                f"A sheet holds at most {EXCEL_ROWS:,} rows and {EXCEL_COLUMNS:,} columns. "
                "Write CSV or Parquet instead."
            )
        if index == 0:
            yield batch.column_names
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _fits_excel(value: Any) -> bool:
    """Say whether a cell other than text can hold the value unchanged."""
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, int | Decimal):
        return len(Decimal(value).as_tuple().digits) <= _EXCEL_DIGITS
    if isinstance(value, datetime.date):
        is_local = getattr(value, "tzinfo", None) is None
        return is_local and (value.year, value.month, value.day) >= _FIRST_EXCEL_DAY
    return False


def _write_cell(sheet: Any, row: int, column: int, value: Any, day_format: Any) -> None:
    if value is None or value == "":
        return
    if not _fits_excel(value):
        if len(str(value)) > EXCEL_CHARACTERS:
            raise OddsmithError(
                f"Row {row + 1} has text too long for an Excel cell. Write CSV or Parquet instead."
            )
        sheet.write_string(row, column, str(value))  # `write` would make "=1+1" a formula
    elif type(value) is datetime.date:
        sheet.write_datetime(row, column, value, day_format)
    else:
        sheet.write(row, column, value)
