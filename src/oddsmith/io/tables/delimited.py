"""CSV and its relatives.

The text is cut into blocks of whole records, which threads parse apart. Arrow parses a regular
block. Python's slower parser, which accepts rows of any length, takes the head and any other.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, islice
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from oddsmith.errors import OddsmithError
from oddsmith.io.tables.cells import NUMBER, PADDING, is_gap, marks_of, raw_bytes
from oddsmith.io.tables.layout import HEAD_ROWS, SENTENCE, Row, blank_rows, find_layout
from oddsmith.io.tables.read_options import ReadOptions, spelled
from oddsmith.io.tables.table_format import Chunk, Content, Dialect, Note, TableFormat, opened

BLOCK_BYTES = 4 << 20
_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"BZh[1-9]1AY": "bz2", rb"\x28\xb5\x2f\xfd": "zstd"}
_ENCODINGS = (
    "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be cp1250 cp1251 cp1252 cp1253 cp932 cp949 gb18030"
)
_SAMPLE_BYTES = 1 << 18
_FEWEST_HEAD_ROWS = 50
_LONGEST_CELL = 1 << 24
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_QUOTED = r'"(?:[^"]++|"")*+"'
_BARE_GAPS = ["NA", "N/A", "NULL"]


def text_of(
    content: Content, options: ReadOptions
) -> tuple[Callable[[], IO[str]], dict[str, Note]]:
    """A function that opens the file as text, and a note if its encoding is a guess."""
    with opened(content) as file:
        start = file.read(8)
    kind = next((kind for magic, kind in _COMPRESSIONS.items() if re.match(magic, start)), None)
    with pa.input_stream(opened(content), compression=kind) as file:
        encoding = options.encoding or _find_encoding(file)
    notes = {}
    if not options.encoding and not encoding.lower().startswith("utf"):
        notes["encoding"] = Note(
            f"The text is not UTF-8, and was read as {encoding}. If letters look wrong, name the "
            f"encoding, as in {spelled('encoding', 'cp1250' if '1252' in encoding else 'cp1252')}."
        )
    return partial(_as_text, content, kind, encoding), notes


def _as_text(content: Content, compression: str | None, encoding: str) -> IO[str]:
    stream = pa.input_stream(opened(content), compression=compression)
    # A bad byte matters only in a column that is used, which then refuses its stand-in.
    return io.TextIOWrapper(stream, encoding.removesuffix("-sig"), errors="replace", newline="")


def _find_encoding(file: pa.NativeFile) -> str:
    """Ask chardet about the first stretch of the file that is not plain ASCII."""
    blocks = iter(lambda: file.read(_SAMPLE_BYTES), b"")
    sample = next((b for b in blocks if not b.isascii() or b"\0" in b.rstrip(b"\0")), None)
    if sample is None:
        return "utf-8"
    if sample.rstrip(b"\0").count(0) < 3:
        # It judges by the frequencies of letters, which a table's numbers would drown.
        cells = re.split(rb"[\0-\x1f,;]", sample + file.read(_SAMPLE_BYTES).partition(b"\n")[0])
        sample = b"\n".join(dict.fromkeys(cell for cell in cells if not cell.isascii())) + b"\n"
    import chardet

    found = chardet.detect(sample, include_encodings=_ENCODINGS.split())["encoding"]
    if found is None:
        raise OddsmithError(
            "The file is neither a known table format nor text in a known encoding. "
            f"If it is text, name its encoding, as in {spelled('encoding', 'utf-8')}."
        )
    return found.replace("UTF-8-SIG", "utf-8")


@dataclass(frozen=True)
class _Block:
    text: bytes  # whole records, in UTF-8
    lines: range  # their numbers
    is_last: bool


class Delimited(TableFormat):
    def __init__(
        self, open_text: Callable[[], IO[str]], notes: dict[str, Note], options: ReadOptions
    ) -> None:
        self._open_text, self.options = open_text, options
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        with open_text() as text:
            lines = list(islice(text, _FEWEST_HEAD_ROWS + (options.header or 0)))
            lines += text.readlines(_SAMPLE_BYTES)[: HEAD_ROWS - _FEWEST_HEAD_ROWS]
            is_utf8 = text.encoding.lower().replace("_", "-") in ("utf-8", "utf8")  # type: ignore[attr-defined]
        from_windows = not is_utf8 or "".join(lines[:1]).startswith("\ufeff")
        lines[:1] = [line.lstrip("\ufeff") for line in lines[:1]]
        if declared := _SEP_LINE.fullmatch(lines[0]) if lines else None:
            lines[0] = "\n"
        self._sep = sep = options.sep or (declared[1] if declared else _find_separator(lines))
        # R's write.table quotes the names, and puts a backslash before a quote within text.
        self._is_escaped = any(re.search(rf'\\"[^{re.escape(sep)}\r\n]', line) for line in lines)
        self._is_escaped &= not any(re.search(r'[^\\]""\w', line) for line in lines)
        lines = [line.replace('\\"', '""') for line in lines] if self._is_escaped else lines
        head = [row for row in self._records(lines, 1) if row[0] not in (options.skip_rows or ())]
        layout = find_layout(head, options, "line")
        if layout is None:
            raise OddsmithError("The file is empty.")
        if layout.refusal:
            raise OddsmithError(layout.refusal)
        body = [(line, cells) for line, cells in head if line > layout.last_header_row and cells]
        self._first_line = body[0][0] if body else len(lines) + 1
        body_lines = lines[self._first_line - 1 :]
        self.header = self._fitted_header(layout.header, [cells for _, cells in body], body_lines)
        # Arrow cannot merge runs of spaces.
        self._is_regular = sep.isascii() and not (
            sep == " " and re.search(r"(?m)^ | [ \r\n]", re.sub(_QUOTED, "q", "".join(body_lines)))
        )
        self.habits = habits = replace(
            layout.habits,
            doubtful=".," if sep == ";" or "," in layout.habits.marks else "," * (sep != ","),
            quotes_labels=_quotes_labels("".join(body_lines), sep),
        )
        decimal = options.decimal or ("," if "," in habits.marks else ".")
        self.dialect = Dialect(";" if sep == ";" else ",", decimal, from_windows, is_text=True)
        self.notes = notes | layout.notes

    def chunks(self, positions: Sequence[int], verbatim: bool) -> Iterator[Callable[[], Chunk]]:
        return (partial(self._chunk, block, positions, verbatim) for block in self._blocks())

    def _records(self, lines: Iterable[str], first: int) -> Iterator[Row]:
        """Yield each record with the line on which it starts."""
        reader, line = csv.reader(lines, delimiter=self._sep, skipinitialspace=True), first
        for cells in reader:
            yield line, cells
            line = first + reader.line_num

    def _fitted_header(
        self, header: list[str], body: list[Sequence[str]], lines: list[str]
    ) -> list[str]:
        """Match the header to rows that end with a separator, or start with R's row names."""
        widths = Counter(map(len, body))
        width = widths.most_common(1)[0][0] if body else len(header)
        if not any(header[width:]):
            header = header[:width]
        is_longer = any(cell.strip() for cells in body for cell in cells[len(header) :])
        if self.options.names is not None and (
            width < len(header) or (is_longer and width > len(header))
        ):
            raise OddsmithError(
                f"names has {len(header)} names, but the lines have {width} cells. "
                "Name each column."
            )
        if not is_longer:
            return header + [""] * (width - len(header))
        whole = body[:-1] or body  # the head may end inside a record
        are_keys = len({cells[0] for cells in whole if len(cells) == len(header) + 1}) == len(whole)
        # A last column with decimal commas would make the rows one cell longer too.
        is_cut = self._sep == "," and all(cells[-1].isdecimal() for cells in whole)
        return ["", *header] if are_keys and (lines[0][0] == '"' or not is_cut) else header

    def _blocks(self) -> Iterator[_Block]:
        sep = re.escape(self._sep.encode())
        starts = rb"(?:(?<![^%b\r\n])|(?<=%b ))" % (sep[-2:], sep)
        closed = re.compile(rb'(?:[^"]++|%b%b|(?!%b)")*+' % (starts, _QUOTED.encode(), starts))
        # Each column of a chunk has a fixed cost, so a wide file has larger blocks.
        size, line = BLOCK_BYTES * min(1 + len(self.header) // 100, 8), self._first_line
        with self._open_text() as file:
            list(islice(file, line - 1))
            ahead = file.read(size).removeprefix("\ufeff")
            while ahead:
                parts = [self._encoded(ahead + file.readline())]
                opening = _open_quote(parts[0], closed)
                is_open, length = opening is not None, 0
                while is_open and length < _LONGEST_CELL and (more := file.readline()):
                    parts.append(self._encoded(more))
                    is_open, length = (
                        _open_quote(b'"' + parts[-1], closed) is not None,
                        length + len(more),
                    )
                if is_open:
                    raise _unclosed(line + _count_lines(parts[0][:opening] + b'"') - 1)
                ahead, text = file.read(size), b"".join(parts)
                if 0 < len(ahead) < size // 4:  # so that notes under the table are in one block
                    ahead = text.decode() + ahead
                    continue
                lines = range(line, line := line + _count_lines(text))
                yield _Block(text, lines, is_last=not ahead)

    def _encoded(self, text: str) -> bytes:
        return (text.replace('\\"', '""') if self._is_escaped else text).encode()

    def _chunk(self, block: _Block, positions: Sequence[int], verbatim: bool) -> Chunk:
        everything = range(len(self.header))
        has_bare_gaps = self.habits is not None and self.habits.quotes_labels
        chunk = self._parsed(block, everything if block.is_last else positions, has_bare_gaps)
        blank = blank_rows(chunk)
        if blank.any() and len(chunk.columns) < len(everything):
            return self._chunk(block, everything, verbatim)
        if has_bare_gaps and (verbatim or blank.any()):
            as_written = self._parsed(block, list(chunk.columns), False)
            chunk, blank = replace(chunk, written=as_written.columns), blank_rows(as_written)
        return chunk.keep(~blank)

    def _parsed(self, block: _Block, positions: Sequence[int], has_bare_gaps: bool) -> Chunk:
        text, skipped = block.text, self.options.skip_rows or ()
        is_regular = self._is_regular and not any(line in block.lines for line in skipped)
        # Arrow would keep the quotes of `a, "b"`.
        if is_regular and not (
            self._sep != " " and b'"' in text and f'{self._sep} "'.encode() in text
        ):
            with suppress(pa.ArrowInvalid):
                columns = self._by_arrow(text, positions, has_bare_gaps)
                rows = np.arange(block.lines.start, block.lines.stop)
                if len(columns[positions[0]]) < len(rows):
                    columns = self._by_arrow(text, range(len(self.header)), has_bare_gaps)
                    breaks = sum(_line_breaks(cells) for cells in columns.values())
                    rows = block.lines.start + np.cumsum(breaks + 1) - breaks - 1
                return self._with_quotes_closed(Chunk(columns, rows, block.is_last))
        return self._with_quotes_closed(self._by_python(block, has_bare_gaps))

    def _by_arrow(
        self, text: bytes, positions: Sequence[int], has_bare_gaps: bool
    ) -> dict[int, pa.Array]:
        names = [str(position) for position in range(len(self.header))]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(text) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._sep, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[position] for position in positions],
                null_values=["", *_BARE_GAPS * has_bare_gaps],
                strings_can_be_null=True,
                quoted_strings_can_be_null=not has_bare_gaps,
            ),
        )
        arrays = (c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns)
        return dict(zip(positions, arrays, strict=True))

    def _by_python(self, block: _Block, has_bare_gaps: bool) -> Chunk:
        text, width, sep = block.text.decode(), len(self.header), re.escape(self._sep)
        if has_bare_gaps:
            bare = rf"(?<![^{sep}\r\n ])(?:{'|'.join(_BARE_GAPS)})(?![^{sep}\r\n])"
            text = re.sub(rf"({_QUOTED})|{bare}", lambda match: match[1] or '""', text)
        rows, kept, short = [], [], []
        for line, cells in self._records(io.StringIO(text, newline=""), block.lines.start):
            if line in (self.options.skip_rows or ()):
                continue
            if "".join(cells[width:]).strip(PADDING):
                raise OddsmithError(
                    f"Line {line} has {len(cells)} cells, but the header has {width}. Put quotes "
                    f"around any value that contains {self._sep!r}, leave the line out with "
                    f"{self._skipping(line)}, or correct `header` or `sep` in the same way."
                )
            is_prose = len(cells) == 1 and SENTENCE.match(cells[0])
            if any(self.header[len(cells) :]) and "".join(cells).strip(PADDING) and not is_prose:
                short.append(
                    (line, f"Line {line} has {len(cells)} cells, but the header has {width}")
                )
            rows.append(line)
            kept.append([*cells[:width], *[""] * (width - len(cells))])
        notes = {}
        for line, found in short[:1]:
            if line == block.lines[-1] and not text.endswith(("\n", "\r")):
                raise OddsmithError(
                    f"{found}, and the file ends there, so it seems truncated. Get the whole file, "
                    f"or leave the line out with {self._skipping(line)}."
                )
            notes["short"] = Note(
                f"{found}. The last cells of such lines are read as missing.", True
            )
        columns = {
            at: pa.array([row[at] or None for row in kept], pa.string()) for at in range(width)
        }
        return Chunk(columns, np.array(rows, int), block.is_last, notes=notes)

    def _skipping(self, line: int) -> str:
        return spelled("skip_rows", sorted({*(self.options.skip_rows or ()), line}))

    def _with_quotes_closed(self, chunk: Chunk) -> Chunk:
        """Refuse a cell in which a stray quote has swallowed whole rows, in any column."""
        n_separators = len(self.header) - 1
        for cells in chunk.columns.values():
            for at in np.flatnonzero(_line_breaks(cells)):
                later_lines = cells[at].as_py().splitlines()[1:]
                like_rows = sum(line.count(self._sep) == n_separators for line in later_lines)
                # Prose may have a comma on each line, so a narrow table needs more lines.
                if like_rows * n_separators >= 6 and 2 * like_rows > len(later_lines):
                    raise _unclosed(chunk.rows[at])
        return chunk


def _unclosed(line: int) -> OddsmithError:
    return OddsmithError(
        f"A quote opened on line {line} is not closed where its cell ends. Close it or remove it; "
        "or, if the file is truncated there, get the whole file."
    )


def _open_quote(text: bytes, closed: re.Pattern[bytes]) -> int | None:
    """Where a quoted cell starts that the text does not close."""
    if b'"' not in text:
        return None
    # A lone quote after a letter ends any quoted cell, so the search can start there.
    known = re.compile(rb'\w"(?!")').search(text, max(0, len(text) - 10_000))
    end = closed.match(text, known.end() if known else 0).end()  # type: ignore[union-attr]
    return end if end < len(text) else None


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
    """Say whether text is quoted and nothing else, as R writes it."""
    if not any(sep not in cell and not marks_of(cell[1:-1]) for cell in re.findall(_QUOTED, body)):
        return False
    bare = {
        cell.strip() for cell in re.split(rf"[{re.escape(sep)}\r\n]", re.sub(_QUOTED, "", body))
    }
    words = [
        cell for cell in bare if not (is_gap(cell) or re.match(r"[-+.]?\d|-?Inf|TRUE|FALSE", cell))
    ]
    return not words and bool(bare - {""})


def _find_separator(lines: list[str]) -> str:
    """Choose the separator that gives the longest run of lines the same number of cells.

    `csv.Sniffer` is misled by a title above the table, and by decimal commas.
    """

    def agreeing(sep: str) -> int:
        rows = csv.reader(lines, delimiter=sep, skipinitialspace=True)
        runs = groupby(len(cells) for cells in rows if "".join(cells).strip())
        return max((len(list(run)) for width, run in runs if width > 1), default=0)

    filled = [line.strip() for line in lines if line.strip()]
    if quoted := re.fullmatch(r'"[^"]*"(?:([^\w"])"[^"]*")(?:\1"[^"]*")*', "".join(filled[:1])):
        return quoted[1]
    with_commas = [line for line in filled if "," in line]
    if with_commas and all(re.match(NUMBER[","], line) for line in with_commas):
        return ";" if "," not in filled[0] else ","  # a single column with decimal commas
    counts = {sep: agreeing(sep) for sep in "\t;,|"}
    best = max(counts, key=counts.__getitem__)
    if counts[best] > len(filled) / 2:
        return best
    lines = [line + "\n" for line in filled]
    is_spaced = agreeing(" ") >= len(filled) - 1 > 1 and " " in filled[0]
    return " " if is_spaced else best if counts[best] else ","
