"""A table in a file, read on demand."""

import mmap
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from itertools import islice
from pathlib import Path

import pyarrow as pa

from oddsmith.errors import OddsmithError, suggestion
from oddsmith.io.tables.delimited import Delimited
from oddsmith.io.tables.encoded_text import EncodedText
from oddsmith.io.tables.read_options import ReadOptions
from oddsmith.io.tables.table_format import Content, TableFormat, opened
from oddsmith.io.tables.typed import Arff, ArrowFile, Statistical

_READSTAT = {
    # Stata before version 13 has no signature, only a version, a byte order and a file type.
    rb"<stata_dta>|.[\x01\x02]\x01": "read_dta",
    rb"\$FL[23]": "read_sav",
    rb"HEADER RECORD\*{7}LIB": "read_xport",
    rb"\0{12}\xc2\xea\x81\x60": "read_sas7bdat",
}


def open_table(
    source: str | os.PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    header: int | None = None,
    names: Iterable[str] | None = None,
    skip_rows: int | Iterable[int] | None = None,
    missing: str | float | Iterable[str | float] | None = None,
    merge_labels: bool = False,
    value_labels: bool = True,
) -> "TableFile":
    """Name a table file and say how to read it. Pass the result wherever `data` goes.

    A plain path does as well, unless a message asks for one of these options.

    Args:
        source: A CSV, TSV, Excel, OpenDocument, Parquet, Feather, ARFF, Stata, SPSS or SAS file.
            Text may be compressed. `"-"` is standard input.
        sep: The character between cells.
        decimal: `"."` or `","`. The other mark then separates thousands.
        encoding: Of text that is neither UTF-8 nor UTF-16; it is guessed otherwise.
        sheet: A sheet's name, or its number from 1.
        header: The line or row that holds the column names, counted from 1 as an editor does.
        names: The names of the columns, for a file without a header. With `header`, they replace
            those of that line.
        skip_rows: Lines or rows to leave out, counted likewise. Giving any, or `[]`, says that
            the others are data, even if they look like units or totals.
        missing: Further values that mean missing, in any column. Giving any, or `""`, says that
            `NA` among labels is a label unless it is listed.
        merge_labels: Read `Male`, `male` and `male.` as one label, in its commonest spelling.
        value_labels: If false, read the codes of labelled Stata and SPSS variables.
    """
    missing = [missing] if isinstance(missing, str | int | float) else missing
    names = names.split(",") if isinstance(names, str) else names
    lines = skip_rows if skip_rows is None or isinstance(skip_rows, Iterable) else [skip_rows]
    sep = {"\\t": "\t", "tab": "\t", "space": " "}.get(sep or "", sep)
    named = None if names is None else tuple(names)
    layout = header, named, None if lines is None else frozenset(lines)
    gaps = None if missing is None else frozenset(str(value).strip() for value in missing)
    options = ReadOptions(sep, decimal, encoding, sheet, *layout, gaps, merge_labels, value_labels)
    return TableFile(Path(os.path.expanduser(source)), options)


class TableFile:
    """A table in a file, as `open_table` returns it. Nothing is read until it is needed."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.options = path, options
        self.title = "Standard input" if str(path) == "-" else str(path)

    def __repr__(self) -> str:
        return f"TableFile({str(self.path)!r})"

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the columns, trimmed. Columns without a name are left out."""
        return tuple(name for name in self.format.header if name)

    @cached_property
    def format(self) -> TableFormat:
        """The opened file. Its format is told by its first bytes, since extensions mislead."""
        with self.reading():
            found = _format_of(self._content(), self.options)
            if self.options.names is not None and found.habits is None:
                raise OddsmithError("The file names its columns itself. Leave names out.")
            return found

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Name the file in any refusal. Each library reports a damaged one in its own way."""
        try:
            yield
        except (Warning, MemoryError):
            raise
        except Exception as error:
            reason = getattr(error, "strerror", None) or error
            cause = "The file cannot be read as a table: " * (not isinstance(error, OddsmithError))
            raise OddsmithError(f"{self.title}: {cause}{reason}") from error

    def _content(self) -> Content:
        """The path; or what comes through a pipe, in a file with no name that cannot outlive us."""
        is_stdin = str(self.path) == "-"
        if not is_stdin and self.path.is_file():
            return self.path
        if not is_stdin and not self.path.exists():
            beside = os.listdir(self.path.parent) if self.path.parent.is_dir() else []
            raise OddsmithError(f"There is no such file.{suggestion(self.path.name, beside)}")
        pipe = nullcontext(sys.stdin.buffer) if is_stdin else self.path.open("rb")
        with pipe as stream, tempfile.TemporaryFile(prefix="oddsmith-") as copy:
            shutil.copyfileobj(stream, copy)
            copy.flush()
            mapped = mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ) if copy.tell() else b""
        return pa.py_buffer(mapped)


def _format_of(content: Content, options: ReadOptions) -> TableFormat:
    with opened(content) as file:
        start = file.read(32)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from oddsmith.io.tables.workbook import Workbook

        return Workbook(content, options)
    if start.startswith((b"PAR1\x15", b"ARROW1\0")):
        return ArrowFile(content, options, is_parquet=start.startswith(b"PAR1"))
    for magic, reader in _READSTAT.items():
        if re.match(magic, start):
            return Statistical(content, options, reader)
    text = EncodedText(content, start, options.encoding)
    with text.open() as file:
        lines = (line.strip("\ufeff \t\r\n") for line in islice(file, 10_000))
        first = next((line for line in lines if line and not line.startswith("%")), "")
    return (Arff if first.lower().startswith("@relation") else Delimited)(text, options)
