"""Finding what the cells of a text file's column hold, one chunk at a time.

A chunk of numbers is converted at once. Any other stays as `Spellings`, whose meaning
`verdicts.py` decides when the evidence of all chunks is in. So chunks may be read on any
thread or machine, and it does not matter where in a file a cell stands.
"""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.design.columns import Column, Labels, Numbers
from oddsmith.io.tables.cells import ALL_GAPS, PADDING, TWO_WAY, Numerals, flags, raw_bytes
from oddsmith.io.tables.read_options import ReadOptions
from oddsmith.io.tables.table_format import Habits
from oddsmith.io.wanted import Use

_GAPS = pa.array(sorted({text for g in ALL_GAPS for text in (g, g.upper(), g.title())}))
# Like a gap, "inf" is a number only among numbers: it also abbreviates "inferior".
_UNDECIDED = pa.array(sorted(ALL_GAPS | {"inf", "infinity"}))
_TWO_WAY = re.compile(TWO_WAY)
_PROBED = 32  # cells tried first, since each that fails to parse is slow


class Spellings(Labels):
    """Trimmed cells whose meaning is not decided yet."""


class Cell(NamedTuple):
    text: str
    row: int
    habits: Habits  # of its file

    def __str__(self) -> str:
        return f"{self.text[:60]!r} on {self.habits.row_word} {self.row}"


@dataclass
class Evidence:
    """What some chunks of a column hold.

    `first` has the first number of each sort: "any"; "plain" or its sign, such as "%"; "." or
    ",", if it shows its decimal mark; "two-way ." or "two-way ,", by the mark that it was read
    with; and "hundreds", a whole number of three digits or more.
    """

    first: dict[str, Cell] = field(default_factory=dict)
    n_numbers: int = 0
    gap_words: set[str] = field(default_factory=set)  # found among them
    cells: dict[str, Cell] = field(default_factory=dict)  # the first of each spelling kept
    counts: Counter[str] = field(default_factory=Counter)  # the rows that have each
    numerals: set[str] = field(default_factory=set)  # those of them that are numbers

    def add(self, later: "Evidence") -> None:
        self.first = later.first | self.first
        self.n_numbers += later.n_numbers
        self.cells.update({text: at for text, at in later.cells.items() if text not in self.cells})
        self.counts.update(later.counts)
        self.numerals |= later.numerals
        self.gap_words |= later.gap_words


@dataclass(frozen=True)
class TextCells:
    """One column of a chunk."""

    cells: pa.Array
    rows: np.ndarray
    habits: Habits
    options: ReadOptions

    def read(self, use: Use) -> tuple[Column, Evidence]:
        return (None if use.keeps_spellings else self._plain_numbers()) or self._distinct(use)

    def _first(self, texts: pa.Array, rows: np.ndarray, sorts: dict[str, np.ndarray]) -> Evidence:
        places = {sort: int(mask.argmax()) for sort, mask in sorts.items() if mask.any()}
        cells = {s: Cell(texts[at].as_py(), int(rows[at]), self.habits) for s, at in places.items()}
        return Evidence(cells)

    def _plain_numbers(self) -> tuple[Column, Evidence] | None:
        """Parse digits, decimal marks and common gaps quickly; `None` if there is anything else."""
        cells, mark, gaps = self.cells, self.options.decimal or self.habits.usual_mark, set()
        if mark == "," and (raw_bytes(cells) == ord(".")).any():
            return None
        values = _parsed(cells, mark)
        if values is None:
            cells = pc.utf8_trim(cells, PADDING)
            is_gap = pc.is_in(cells, _GAPS)
            gaps = {gap.lower() for gap in cells.filter(is_gap).unique().to_pylist()}
            values = _parsed(cells := pc.if_else(is_gap, None, cells), mark)
        # Without a finite number among them, the cells may yet prove to be labels.
        if values is None or not (is_finite := np.isfinite(values)).any():
            return None
        start = int(is_finite.argmax())
        cell = Cell(cells[start].as_py(), int(self.rows[start]), self.habits)
        evidence = Evidence({"any": cell, "plain": cell}, int(np.count_nonzero(is_finite)), gaps)
        for at, text in enumerate(cells[:_PROBED].to_pylist()):
            if text and mark in text and not _TWO_WAY.match(text):
                evidence.first[mark] = Cell(text, int(self.rows[at]), self.habits)
                return Numbers(values), evidence
        sorts = {"hundreds": np.abs(values) >= 100}
        if (raw_bytes(cells) == ord(mark)).any():
            has_mark = flags(pc.match_substring(cells, mark))
            two_way = flags(pc.match_substring_regex(cells, TWO_WAY))
            sorts["hundreds"] &= ~has_mark
            sorts |= {mark: has_mark & ~two_way, f"two-way {mark}": two_way}
        evidence.add(self._first(cells, self.rows, sorts))
        return Numbers(values), evidence

    def _distinct(self, use: Use) -> tuple[Column, Evidence]:
        encoded = self.cells.dictionary_encode(null_encoding="encode")
        texts = pc.utf8_trim(encoded.dictionary.fill_null("").cast(pa.string()), PADDING)
        codes = encoded.indices.to_numpy()
        counts = np.bincount(codes, minlength=len(texts))
        # Codes are given out in order of first appearance.
        early = codes[: np.argmax(codes == len(texts) - 1) + 1]
        rows = self.rows[np.searchsorted(np.maximum.accumulate(early), np.arange(len(texts)))]

        numerals = Numerals.of(texts)
        point, comma = numerals.fits["."], numerals.fits[","]
        listed = flags(pc.is_in(texts, pa.array(list(self.options.missing or ()), pa.string())))
        undecided = flags(pc.is_in(pc.utf8_lower(texts), _UNDECIDED))
        number = (point | comma) & ~listed & ~undecided
        evidence, values = Evidence(), None
        if number.any():
            sorts = {".": point & ~comma, ",": comma & ~point}
            shown = [mark for mark in ".," if (sorts[mark] & number).any()]
            mark = self.options.decimal or next(iter(shown), self.habits.usual_mark)
            two_way = flags(pc.match_substring_regex(numerals.bare, TWO_WAY))
            values = np.where(listed, np.nan, numerals.values(mark))
            sorts |= numerals.signs | {"any": number, f"two-way {mark}": two_way}
            sorts["plain"] = ~numerals.signs.get("%", ~number)
            sorts["hundreds"] = ~two_way & (np.abs(values) >= 100)
            evidence = self._first(texts, rows, {s: mask & number for s, mask in sorts.items()})
            evidence.n_numbers = int(counts[number].sum())
        if values is not None and not use.keeps_spellings:
            evidence.gap_words = {gap.lower() for gap in texts.filter(undecided).to_pylist()}
            kept = ~(number | listed | undecided)  # any such word ends in a refusal
            column: Column = Numbers(values[codes])
        else:
            kept, column = ~listed, Spellings(codes, tuple(texts.to_pylist()))
            evidence.numerals = set(texts.filter(number).to_pylist())
        words = texts.filter(kept).to_pylist()
        for word, count, row in zip(words, counts[kept].tolist(), rows[kept].tolist(), strict=True):
            evidence.counts[word] += count
            evidence.cells.setdefault(word, Cell(word, row, self.habits))
        return column, evidence


def _parsed(cells: pa.Array, mark: str) -> np.ndarray | None:
    with suppress(pa.ArrowInvalid):
        for part in (cells[:_PROBED], cells):
            pointed = pc.replace_substring(part, ",", ".") if mark == "," else part
            numbers = pointed.cast(pa.float64())
        return numbers.to_numpy(zero_copy_only=False)
    return None
