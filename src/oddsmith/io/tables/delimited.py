"""CSV and its relatives.

Arrow parses regular files. Python's slower parser, which knows line numbers and accepts rows
of any length, reads the first rows, finds lines for messages, and takes over where Arrow stops.
"""

import csv
import io
import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from oddsmith.errors import OddsmithError, warn
from oddsmith.io.tables.cells import NUMBER, PADDING, flags
from oddsmith.io.tables.layout import (
    HEAD_ROWS,
    Row,
    data_rows,
    find_layout,
    refuse_headless,
    refuse_units,
)
from oddsmith.io.tables.options import ReadOptions, spelled
from oddsmith.io.tables.source import CHUNK_BYTES, Chunk, Dialect, Habits, Source

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh91AY": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}
_ENCODINGS = ["utf_16", "utf_8", "cp1252"]
_SAMPLE_BYTES = 1 << 20
_FEWEST_HEAD_ROWS = 50
_LONGEST_CELL = 1 << 24
_SLOW_CHUNK_CELLS = 500_000
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)


class Delimited(Source):
    row_word = "line"
    hand_made = True

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path, self._options = path, options
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        self._encoding = options.encoding or self._find_encoding()
        with self._text() as text:
            lines = list(islice(text, _FEWEST_HEAD_ROWS + (options.header or 0)))
            lines += text.readlines(_SAMPLE_BYTES // 4)[: HEAD_ROWS - _FEWEST_HEAD_ROWS]
        from_windows = self._encoding != "utf_8" or "".join(lines[:1]).startswith("\ufeff")
        lines[:1] = [line.lstrip("\ufeff") for line in lines[:1]]
        declared = _SEP_LINE.fullmatch(lines[0]) if lines else None
        if declared:
            lines[0] = "\n"
        self._sep = options.sep or (declared[1] if declared else _find_separator(lines))
        head = [row for row in self._parse(iter(lines)) if not self._is_skipped(row)]
        layout = find_layout(head, options)
        if layout is None:
            raise OddsmithError("The file is empty.")
        refuse_headless(layout, options)
        self._layout = layout
        body = [cells for line, cells in head if line > layout.header_row and cells]
        self.header = self._with_unnamed_columns(layout.header, body)
        # Arrow would keep the quotes of `a, "b"`, and cannot merge runs of spaces.
        self._is_regular = self._sep.isascii() and self._sep != " "
        self._is_regular &= not any(f'{self._sep} "' in line for line in lines)
        european = self._sep == ";" or layout.decimal_commas
        doubtful = ".," if european else "" if self._sep == "," else ","
        self.habits = Habits(doubtful, layout.gap_words)
        decimal = options.decimal or ("," if layout.decimal_commas else ".")
        self.dialect = Dialect(";" if self._sep == ";" else ",", decimal, from_windows)
        self.seen_filled = layout.filled
        self._warned_of_short_rows = False

    def chunks(self, positions: Sequence[int]) -> Iterator[Chunk]:
        refuse_units(self._layout, self)
        return data_rows(map(self._with_quotes_closed, self._all_chunks()))

    def row_number(self, row: int) -> int:
        return next(islice(self._records(), row, None))[0]

    def _bytes(self) -> pa.NativeFile:
        with self._path.open("rb") as file:
            start = file.read(8)
        kind = next((k for magic, k in _COMPRESSIONS.items() if start.startswith(magic)), None)
        return pa.input_stream(pa.OSFile(os.fsencode(self._path)), compression=kind)

    def _text(self) -> IO[str]:
        # A bad byte matters only in a column that is used, which then refuses its stand-in.
        return io.TextIOWrapper(self._bytes(), self._encoding, errors="replace", newline="")

    def _find_encoding(self) -> str:
        """Ask charset-normalizer about the first stretch of the file that is not plain ASCII."""
        with self._bytes() as file:
            blocks = iter(lambda: file.read(_SAMPLE_BYTES), b"")
            sample = next((b for b in blocks if not b.isascii() or b"\0" in b), None)
            if sample is None:
                return "utf_8"
            if len(sample) == _SAMPLE_BYTES and b"\0" not in sample:
                # Finish the line, so as not to end inside a character.
                sample += file.read(_SAMPLE_BYTES).partition(b"\n")[0]
        from charset_normalizer import from_bytes

        # Its ranking assumes prose, and takes UTF-8 symbols for Windows-1252; so ours is used.
        matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=math.inf)
        possible = [name for match in matches for name in match.could_be_from_charset]
        if not possible:
            raise OddsmithError(
                "The file is neither a known table format nor text in UTF-8, UTF-16 or "
                f"Windows-1252. If it is text, name its encoding: {spelled('encoding', 'cp1251')}."
            )
        return min(possible, key=_ENCODINGS.index)

    def _parse(self, lines: Iterator[str]) -> Iterator[Row]:
        """Yield each record with the line on which it starts."""
        reader = csv.reader(lines, delimiter=self._sep, skipinitialspace=True)
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise OddsmithError(
                f"Line {line} cannot be read ({error}). Look there for a quote that is not closed."
            ) from None

    def _is_skipped(self, row: Row) -> bool:
        return row[0] in (self._options.skip_rows or ())

    def _with_unnamed_columns(self, header: list[str], body: list[Sequence[str]]) -> list[str]:
        """Match the header to rows that end with a separator, or start with R's row names."""
        widths = Counter(map(len, body))
        width = widths.most_common(1)[0][0] if body else len(header)
        if not any(header[width:]):
            header = header[:width]
        extra = (cell.strip() for cells in body for cell in cells[len(header) :])
        if not any(extra):
            return header + [""] * (width - len(header))
        if width == len(header) + 1 and len(widths) == 1 and self._sep in "\t ":
            return ["", *header]
        return header

    def _records(self) -> Iterator[Row]:
        """Yield the records under the header: those that Arrow counts as rows or stops at."""
        with self._text() as text:
            for row in self._parse(iter(text)):
                line, cells = row
                counts = len(cells) == len(self.header) or "".join(cells).strip(PADDING)
                if line > self._layout.header_row and counts and not self._is_skipped(row):
                    yield row

    def _all_chunks(self) -> Iterator[Chunk]:
        first = next(self._records(), None)
        if first is None:
            return
        done = 0
        if self._is_regular and max(self._options.skip_rows or (), default=0) < first[0]:
            try:
                for columns in self._arrow_chunks(skip=first[0] - 1):
                    yield _chunk(columns, done)
                    done += len(columns[0])
                return
            except (pa.ArrowInvalid, UnicodeError):
                pass
        records = islice(self._records(), done, None)
        while rows := list(islice(records, _SLOW_CHUNK_CELLS // len(self.header) + 1)):
            by_column = zip(*map(self._fitted, rows), strict=True)
            yield _chunk([pa.array(cells, pa.string()) for cells in by_column], done)
            done += len(rows)

    def _arrow_chunks(self, skip: int) -> Iterator[list[pa.Array]]:
        names = [str(position) for position in range(len(self.header))]
        with self._bytes() as file:
            reader = pyarrow.csv.open_csv(
                file,
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=CHUNK_BYTES,
                    skip_rows=skip,
                    column_names=names,
                    encoding=self._encoding,
                ),
                pyarrow.csv.ParseOptions(delimiter=self._sep, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
            # Each column of a chunk has a fixed cost, so a wide file's blocks are joined. Larger
            # blocks would not do: Arrow reads 32 of them ahead.
            while batches := list(islice(reader, min(1 + len(names) // 40, 8))):
                pieces = zip(*(batch.columns for batch in batches), strict=True)
                yield [pa.concat_arrays(cells) if cells[1:] else cells[0] for cells in pieces]

    def _with_quotes_closed(self, chunk: Chunk) -> Chunk:
        """Refuse a cell in which a stray quote has swallowed whole rows, in any column."""
        for cells in chunk.columns.values():
            if np.frombuffer(cells.buffers()[2] or b"", np.uint8).min(initial=255) > ord("\r"):
                continue
            for index in np.flatnonzero(flags(pc.match_substring_regex(cells, r"[\r\n]"))):
                later_lines = cells[index].as_py().splitlines()[1:]
                like_rows = sum(t.count(self._sep) == len(self.header) - 1 for t in later_lines)
                # Prose may have a comma on each line, so a narrow table needs more lines.
                if like_rows * (len(self.header) - 1) >= 6 and 2 * like_rows > len(later_lines):
                    raise OddsmithError(
                        f"A quote opened on {self.place(chunk.rows[index])} takes in the rows "
                        "below it. Close it or remove it."
                    )
        return chunk

    def _fitted(self, row: Row) -> Sequence[str]:
        """Give a record the width of the header."""
        line, cells = row
        width = len(self.header)
        if len(cells) == width:
            return cells
        if "".join(cells[width:]).strip(PADDING):
            raise OddsmithError(
                f"Line {line} has {len(cells)} cells, but the header on line "
                f"{self._layout.header_row} has {width}. Put quotes around any value that contains "
                f"{self._sep!r}, leave the line out with {spelled('skip_rows', line)}, or correct "
                "`header` or `sep` in the same way."
            )
        if len(cells) > 1 and any(self.header[len(cells) :]) and not self._warned_of_short_rows:
            self._warned_of_short_rows = True
            warn(
                f"Line {line} has {len(cells)} cells, but the header has {width}. "
                "The last cells of such lines are read as missing."
            )
        return [*cells[:width], *[""] * (width - len(cells))]


def _chunk(columns: list[pa.Array], first_row: int) -> Chunk:
    return Chunk(dict(enumerate(columns)), np.arange(first_row, first_row + len(columns[0])))


def _find_separator(lines: list[str]) -> str:
    """Choose the separator that gives the longest run of lines the same number of cells.

    `csv.Sniffer` is misled by a title above the table, and by decimal commas.
    """

    def agreeing(sep: str) -> int:
        try:
            rows = list(csv.reader(lines, delimiter=sep, skipinitialspace=True))
        except csv.Error:
            return 0
        runs = groupby(len(cells) for cells in rows if "".join(cells).strip())
        return max((len(list(run)) for width, run in runs if width > 1), default=0)

    filled = [line.strip() for line in lines if line.strip()]
    with_commas = [line for line in filled if "," in line]
    if with_commas and all(re.match(NUMBER[","], line) for line in with_commas):
        return ";" if "," not in filled[0] else ","  # a single column with decimal commas
    counts = {sep: agreeing(sep) for sep in "\t;,|"}
    best = max(counts, key=counts.__getitem__)
    if counts[best]:
        return best
    return " " if agreeing(" ") == len(filled) > 2 else ","
