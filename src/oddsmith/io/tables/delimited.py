"""CSV and its relatives.

The text is cut into blocks of whole records, which threads parse apart. Arrow parses a regular
block. Python's slower parser, which accepts rows of any length, takes the head and any other.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from oddsmith.errors import OddsmithError
from oddsmith.io.table_writer import Dialect, as_lines
from oddsmith.io.tables.cells import NUMBER, PADDING, is_gap, is_text, marks_of, raw_bytes
from oddsmith.io.tables.encoded_text import EncodedText
from oddsmith.io.tables.layout import HEAD_ROWS, SENTENCE, Row, blank_rows, find_layout
from oddsmith.io.tables.read_options import Note, ReadOptions
from oddsmith.io.tables.table_format import Chunk, Habits, Jobs, Needs, TableFormat

BLOCK_BYTES = 4 << 20
_HEAD_BYTES, _FEWEST_HEAD_ROWS = 1 << 18, 50
_LONGEST_CELL = 1 << 24
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_QUOTED = r'"(?:[^"]++|"")*+"'
_UNQUOTED_VALUE = re.compile(r"[-+.]?\d|-?Inf|TRUE|FALSE")
_BARE_GAPS = ["NA", "N/A", "NULL"]
_UNCLOSED = (
    "A quote opened on line {} is not closed where its cell ends. Close it or remove it; "
    "or, if the file is truncated there, get the whole file."
)


class _Block(NamedTuple):
    text: bytes  # whole records, in UTF-8
    lines: range  # their numbers
    is_last: bool


class Delimited(TableFormat):
    habits: Habits

    def __init__(self, text: EncodedText, options: ReadOptions) -> None:
        self._text, self.options = text, options
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        with text.open() as file:
            lines = list(islice(file, _FEWEST_HEAD_ROWS + (options.header or 0))) or [""]
            lines += file.readlines(_HEAD_BYTES)[: HEAD_ROWS - _FEWEST_HEAD_ROWS]
        from_windows = not text.is_utf8 or lines[0].startswith("\ufeff")
        declared = _SEP_LINE.fullmatch(first := lines[0].lstrip("\ufeff"))
        lines[0] = "\n" if declared else first
        self._sep = sep = options.sep or (declared[1] if declared else _find_separator(lines))
        # R's write.table puts a backslash before a quote within text, where others double it.
        self._is_escaped = bool(re.search(r'\\"\w', head := "".join(lines)))
        self._is_escaped &= not re.search(r'[^\\]""\w', head)
        lines = [self._unescaped(line.encode()).decode() for line in lines]
        rows = [row for row in self._records(lines, 1) if row[0] not in (options.skip_rows or ())]
        layout = find_layout(rows, options, "line")
        if layout is None or layout.refusal:
            raise OddsmithError(layout.refusal if layout else "The file is empty.")
        body = {line: cells for line, cells in rows if line > layout.last_header_row and cells}
        self._first_line = min(body, default=len(lines) + 1)
        below = "".join(lines[self._first_line - 1 :])
        self.header = self._fitted(layout.header, list(body.values()), below.startswith('"'))
        bare = re.sub(_QUOTED, "0", below)
        # Arrow cannot merge runs of spaces.
        self._is_regular = sep.isascii() and not (sep == " " and re.search(r"(?m)^ | \s", bare))
        habits = layout.habits
        doubtful = ".," if sep == ";" or "," in habits.marks else "," * (sep != ",")
        self.habits = habits._replace(doubtful=doubtful, quotes_labels=_quotes_labels(below, sep))
        decimal = options.decimal or habits.usual_mark
        self.dialect = Dialect(";" if sep == ";" else ",", decimal, from_windows, read_with=sep)
        self.notes = text.notes | layout.notes

    def chunks(self, needs: Needs) -> Jobs:
        return (partial(self._chunk, block, needs) for block in self._blocks())

    def _unescaped(self, text: bytes) -> bytes:
        return text.replace(b'\\"', b'""') if self._is_escaped else text

    def _records(self, lines: Iterable[str], first: int) -> Iterator[Row]:
        """Yield each record with the line on which it starts."""
        reader, line = csv.reader(lines, delimiter=self._sep, skipinitialspace=True), first
        for cells in reader:
            yield line, cells
            line = first + reader.line_num

    def _fitted(self, header: list[str], body: list[Sequence[str]], is_quoted: bool) -> list[str]:
        """Match the header to rows that end with a separator, or start with R's row names."""
        width = Counter(map(len, body or [header])).most_common(1)[0][0]
        header = header if any(header[width:]) else header[:width]
        is_longer = any(cell.strip() for cells in body for cell in cells[len(header) :])
        if self.options.names and width != len(header) and (is_longer or width < len(header)):
            raise OddsmithError(
                f"{len(header)} names were given, but the lines have {width} cells."
            )
        if not is_longer:
            return header + [""] * (width - len(header))
        whole = body[:-1] or body  # the head may end inside a record
        are_keys = len({cells[0] for cells in whole if len(cells) == len(header) + 1}) == len(whole)
        # A last column with decimal commas would make the rows one cell longer too.
        is_cut = self._sep == "," and all(cells[-1].isdecimal() for cells in whole)
        return ["", *header] if are_keys and (is_quoted or not is_cut) else header

    def _blocks(self) -> Iterator[_Block]:
        # Each column of a chunk has a fixed cost, so a wide file has larger blocks.
        size, line = BLOCK_BYTES * min(1 + len(self.header) // 100, 8), self._first_line
        text = b""
        for piece, ahead in pairwise(chain(self._text.pieces(line, size), [b""])):
            text += piece
            cut = _line_start(text, len(text) - 1) if ahead else len(text)
            while (opening := self._open_quote(block := self._unescaped(text[:cut]))) is not None:
                if not ahead or cut - opening > _LONGEST_CELL:
                    raise OddsmithError(_UNCLOSED.format(line + text.count(b"\n", 0, opening)))
                cut = _line_start(text, opening)
            # A short tail joins the block before it, so that notes under the table are whole.
            if cut and not 0 < len(ahead) < size // 4:
                yield _Block(block, range(line, line := line + _count_lines(block)), not ahead)
                text = text[cut:]

    def _open_quote(self, text: bytes) -> int | None:
        """Where a quoted cell starts that the text does not close."""
        if b'"' not in text:
            return None
        sep = re.escape(self._sep.encode()[-1:])
        starts = rb"(?:(?<![^%b\r\n])|(?<=%b ))" % (sep, sep)
        closed = re.compile(rb'(?:[^"]++|%b%b|(?!%b)")*+' % (starts, _QUOTED.encode(), starts))
        # A lone quote after a letter ends any quoted cell, so the search can start there.
        known = re.compile(rb'\w"(?!")').search(text, max(0, len(text) - 10_000))
        found = closed.match(text, known.end() if known else 0)
        return found.end() if found and found.end() < len(text) else None

    def _chunk(self, block: _Block, needs: Needs) -> Chunk:
        every, has_bare_gaps = range(len(self.header)), self.habits.quotes_labels
        if block.is_last:
            needs = Needs(every, needs.verbatim, needs.as_lines)
        chunk = self._parsed(block, needs, has_bare_gaps)
        is_altered = has_bare_gaps or not all(map(is_text, chunk.columns.values()))
        needs_all = needs.verbatim and is_altered and chunk.lines is None
        blank = blank_rows(chunk)
        if needs_all or (blank.any() and (is_altered or len(chunk.columns) < len(every))):
            written = self._parsed(block, Needs(every), False)
            chunk, blank = replace(chunk, written=written.columns), blank_rows(written)
        self._refuse_stray_quotes(chunk)
        return chunk.keep(~blank)

    def _parsed(self, block: _Block, needs: Needs, has_bare_gaps: bool) -> Chunk:
        text, rows, at = block.text, np.arange(block.lines[0], block.lines.stop), needs.positions
        is_skipped = any(line in block.lines for line in self.options.skip_rows or ())
        # Arrow would keep the quotes of `a, "b"`.
        is_spaced = b'"' in text and f'{self._sep} "'.encode() in text
        every, parse = range(len(self.header)), partial(_by_arrow, self._sep, has_bare_gaps)
        if self._is_regular and not is_skipped and not is_spaced:
            with suppress(pa.ArrowInvalid):
                numbers, rest = needs.numbers.split(text, (len(rows), len(every)), self._sep, at)
                others = [position for position in at if position not in numbers]
                columns = parse(rest, others if numbers else every, others) if others else {}
                columns |= {position: pa.array(values) for position, values in numbers.items()}
                if len(columns[at[0]]) < len(rows):  # some cells span several lines
                    columns = parse(text, every, every)
                    breaks = sum(_line_breaks(cells) for cells in columns.values())
                    rows = rows[0] + np.cumsum(breaks + 1) - breaks - 1
                lines = as_lines(text, columns, self._sep) if needs.as_lines else None
                return Chunk(columns, rows, block.is_last, lines=lines)
        return self._by_python(block, has_bare_gaps)

    def _by_python(self, block: _Block, has_bare_gaps: bool) -> Chunk:
        text, width = block.text.decode(errors="replace"), len(self.header)
        if has_bare_gaps:
            sep = re.escape(self._sep)
            bare = rf"(?<![^{sep}\r\n ])(?:{'|'.join(_BARE_GAPS)})(?![^{sep}\r\n])"
            text = re.sub(rf"({_QUOTED})|{bare}", lambda match: match[1] or '""', text)
        records = self._records(io.StringIO(text, newline=""), block.lines.start)
        rows = {n: cells for n, cells in records if n not in (self.options.skip_rows or ())}
        notes: dict[str, Note] = {}
        for line, cells in ((n, cells) for n, cells in rows.items() if len(cells) != width):
            found = f"Line {line} has {len(cells)} cells, but the header has {width}"
            if "".join(cells[width:]).strip(PADDING):
                raise OddsmithError(
                    f"{found}. Put quotes around any value that contains {self._sep!r}, correct "
                    f"`header` or `sep`, or leave the line out with {self.options.skipping(line)}."
                )
            is_data = "".join(cells).strip(PADDING) and (cells[1:] or not SENTENCE.match(cells[0]))
            if is_data and any(self.header[len(cells) :]) and not notes:
                if line == block.lines[-1] and not text.endswith(("\n", "\r")):
                    raise OddsmithError(
                        f"{found}, and the file ends there, so it seems truncated. Get the whole "
                        f"file, or leave the line out with {self.options.skipping(line)}."
                    )
                notes["short"] = Note(f"{found}. The rest of such lines is read as missing.", True)
            rows[line] = [*cells, *[""] * (width - len(cells))]
        kept = rows.values()
        columns = {at: pa.array([c[at] or None for c in kept], "string") for at in range(width)}
        return Chunk(columns, np.array(list(rows), int), block.is_last, notes=notes)

    def _refuse_stray_quotes(self, chunk: Chunk) -> None:
        """Look for a cell in which a quote has swallowed whole rows, in any column."""
        n_separators = len(self.header) - 1
        for cells in filter(is_text, chunk.columns.values()):
            for at in np.flatnonzero(_line_breaks(cells)):
                later_lines = cells[at].as_py().splitlines()[1:]
                like_rows = sum(line.count(self._sep) == n_separators for line in later_lines)
                # Prose may have a comma on each line, so a narrow table needs more lines.
                if like_rows * n_separators >= 6 and 2 * like_rows > len(later_lines):
                    raise OddsmithError(_UNCLOSED.format(chunk.rows[at]))


def _by_arrow(
    sep: str, has_bare_gaps: bool, text: bytes, present: Sequence[int], wanted: Sequence[int]
) -> dict[int, pa.Array]:
    reading = arrow_csv.ReadOptions(use_threads=False, block_size=len(text) + 1)
    parsing = arrow_csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)
    reading.column_names, parsing.delimiter = list(map(str, present)), sep
    converting = arrow_csv.ConvertOptions(
        column_types=dict.fromkeys(map(str, wanted), pa.string()),
        include_columns=list(map(str, wanted)),
        null_values=["", *_BARE_GAPS * has_bare_gaps],
        strings_can_be_null=True,
        quoted_strings_can_be_null=not has_bare_gaps,
    )
    table = arrow_csv.read_csv(pa.BufferReader(text), reading, parsing, converting)
    return dict(zip(wanted, table.combine_chunks().to_batches()[0].columns, strict=True))


def _line_start(text: bytes, end: int) -> int:
    return text.rfind(b"\n", 0, end) + 1 or text.rfind(b"\r", 0, end - 1) + 1


def _count_lines(text: bytes) -> int:
    codes = np.frombuffer(text, np.uint8)
    count = np.count_nonzero(codes[:-1] == ord("\n")) + 1
    if b"\r" in text:
        count += np.count_nonzero((codes[:-1] == ord("\r")) & (codes[1:] != ord("\n")))
    return int(count)


def _line_breaks(cells: pa.Array) -> np.ndarray:
    if raw_bytes(cells).min(initial=255) > ord("\r"):
        return np.zeros(len(cells), np.int32)
    return pc.count_substring_regex(cells, r"\r\n|\r|\n").fill_null(0).to_numpy()


def _quotes_labels(body: str, sep: str) -> bool:
    """Say whether text is quoted without need, and nothing else is, as R writes it."""
    has_labels = any(sep not in c and not marks_of(c[1:-1]) for c in re.findall(_QUOTED, body))
    unquoted = re.sub(_QUOTED, "", body) if has_labels else ""
    cells = {cell.strip() for cell in re.split(rf"[{re.escape(sep)}\r\n]", unquoted)} - {""}
    return bool(cells) and all(is_gap(cell) or _UNQUOTED_VALUE.match(cell) for cell in cells)


def _find_separator(lines: list[str]) -> str:
    """Choose the separator that gives the longest run of lines the same number of cells.

    `csv.Sniffer` is misled by a title above the table, and by decimal commas.
    """

    def agreeing(lines: list[str], sep: str) -> int:
        rows = csv.reader(lines, delimiter=sep, skipinitialspace=True)
        runs = groupby(len(cells) for cells in rows if "".join(cells).strip())
        return max((len(list(run)) for width, run in runs if width > 1), default=0)

    filled = [line.strip() for line in lines if line.strip()] or [""]
    if quoted := re.fullmatch(r'"[^"]*"([^\w"])"[^"]*"(?:\1"[^"]*")*', filled[0]):
        return quoted[1]
    with_commas = [line for line in filled if "," in line]
    if with_commas and all(re.match(NUMBER[","], line) for line in with_commas):
        return ";" if "," not in filled[0] else ","  # a single column with decimal commas
    counts = {sep: agreeing(lines, sep) for sep in "\t;,|"}
    best = max(counts, key=counts.__getitem__)
    is_spaced = " " in filled[0] and agreeing(filled, " ") >= len(filled) - 1 > 1
    return " " if is_spaced and counts[best] <= len(filled) / 2 else best if counts[best] else ","
