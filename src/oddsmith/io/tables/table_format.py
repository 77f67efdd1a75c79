"""What every file format offers: names, and chunks of cells not yet interpreted."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from oddsmith.design.columns import Column, without_missing
from oddsmith.engine.native.csv_numbers import PlainNumbers
from oddsmith.io.table_writer import Dialect
from oddsmith.io.tables.cells import is_text
from oddsmith.io.tables.read_options import Notes, ReadOptions
from oddsmith.io.wanted import Use

Content: TypeAlias = Path | pa.Buffer  # a file, or the bytes that came through a pipe


def opened(content: Content) -> pa.NativeFile:
    return pa.OSFile(bytes(content)) if isinstance(content, Path) else pa.BufferReader(content)


@dataclass(frozen=True)
class Chunk:
    """Some rows of a file."""

    columns: dict[int, pa.Array]  # by position in the file
    rows: np.ndarray  # the number under which an editor shows each
    is_last: bool = False  # of a table that was typed in; it then has every column
    written: dict[int, pa.Array] = field(default_factory=dict)  # where `columns` are not verbatim
    notes: Notes = field(default_factory=dict)
    lines: pa.Array | None = None  # each row as written, if that was asked for and is safe

    def keep(self, mask: np.ndarray) -> "Chunk":
        if mask.all():
            return self
        columns = {at: cells.filter(mask) for at, cells in self.columns.items()}
        written = {at: cells.filter(mask) for at, cells in self.written.items()}
        lines = self.lines and self.lines.filter(mask)
        return Chunk(columns, self.rows[mask], self.is_last, written, self.notes, lines)


Jobs: TypeAlias = Iterator[Callable[[], Chunk]]  # any thread may run them


class Needs(NamedTuple):
    positions: Sequence[int]  # the columns that chunks must have
    verbatim: bool = False  # whether they are also passed on as the file has them
    as_lines: bool = False  # whether whole lines of CSV will do for that
    numbers: PlainNumbers = PlainNumbers()  # text that may come as float64


class Habits(NamedTuple):
    """How a table that was typed in writes its values, judged from its first rows."""

    row_word: str = "row"
    numeric: tuple[int, ...] = ()  # the positions that hold numbers
    captioned: tuple[int, ...] = ()  # those where a caption such as "Total" may stand
    marks: str = ""  # the decimal marks that some number shows beyond doubt
    doubtful: str = ","  # marks that may as well group thousands, as in 1,234
    gap_words: frozenset[str] = frozenset()  # what its numeric columns write for "missing"
    quotes_labels: bool = False  # so that NA without quotes is no label
    file: str = ""  # its name, for messages

    @property
    def usual_mark(self) -> str:
        return "," if "," in self.marks else "."


class TableFormat(ABC):
    """An opened file."""

    header: list[str]  # one name for each position; "" where a column has none
    options: ReadOptions
    habits: Habits | None = None  # only tables that are typed in have types to infer
    dialect = Dialect()
    notes: Notes
    variable_labels: Mapping[str, str] = {}
    text_elsewhere: frozenset[str] = frozenset()  # text columns that are kept in folder names

    @abstractmethod
    def chunks(self, needs: Needs) -> Jobs:
        """Yield jobs that give the rows, in order."""

    def written_name(self, position: int) -> str:
        """The name under which a column is passed on, even if it is no variable."""
        return self.header[position]

    def has_only_numbers(self, positions: Sequence[int]) -> bool:
        """If so, chunks need next to no converting, and threads would only wait for each other."""
        return False

    def column(self, position: int, cells: pa.Array, use: Use, notes: Notes) -> Column | None:
        """Convert cells that have a type; `None` for text whose meaning is still to be found."""
        if is_text(cells) and (self.habits or self.options.merge_labels):
            return None
        return without_missing(use.converted(cells), self.options.missing)
