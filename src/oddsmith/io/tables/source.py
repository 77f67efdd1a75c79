"""What every file format offers: names, and chunks of cells not yet interpreted."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

CHUNK_BYTES = 4 << 20


@dataclass(frozen=True)
class Chunk:
    """Some rows of a file."""

    columns: dict[int, pa.Array]  # by position in the file
    rows: NDArray[np.int64]  # the source's own index of each row

    def keep(self, mask: NDArray[np.bool_]) -> "Chunk":
        if mask.all():
            return self
        columns = {position: cells.filter(mask) for position, cells in self.columns.items()}
        return Chunk(columns, self.rows[mask])


@dataclass(frozen=True)
class Habits:
    """How the file as a whole writes its values, judged from its first rows."""

    doubtful: str = ","  # marks that may be decimal or group thousands, as in 1,234
    gap_words: frozenset[str] = frozenset()  # what its numeric columns write for "missing"


@dataclass(frozen=True)
class Dialect:
    """How to write CSV for the program that wrote the input."""

    sep: str = ","
    decimal: str = "."
    byte_order_mark: bool = False  # without one, Excel does not expect UTF-8


class Source(ABC):
    """An opened file."""

    header: list[str]  # one name for each position; "" where a column has none
    habits = Habits()
    dialect = Dialect()
    seen_filled: frozenset[int] = frozenset()  # positions with a value in the first rows
    row_word = "row"
    hand_made = False  # whether people type in this format, so that a row may not be data

    @abstractmethod
    def chunks(self, positions: Sequence[int]) -> Iterator[Chunk]:
        """Yield the rows in order, with at least the columns at these positions."""

    def row_number(self, row: int) -> int:
        """Return the number under which an editor shows a row."""
        return int(row) + 1

    def place(self, row: int) -> str:
        return f"{self.row_word} {self.row_number(row)}"
