"""Deciding what a column means from all of its cells, one chunk at a time."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import NoReturn, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oddsmith.errors import OddsmithError
from oddsmith.io.tables.cells import (
    GAPS,
    NUMERIC_GAPS,
    PADDING,
    Numerals,
    flags,
    is_text,
    stored_values,
)
from oddsmith.io.tables.labels import Labels
from oddsmith.io.tables.options import ReadOptions, spelled
from oddsmith.io.tables.source import Source

_MARK_NAMES = {".": "point", ",": "comma"}


@dataclass(frozen=True)
class Coded:
    """A chunk of text as its distinct cells, which are all that need interpreting."""

    texts: pa.Array
    codes: NDArray[np.int32]
    numerals: Numerals


@dataclass(frozen=True)
class Cell:
    row: int
    text: str


Piece: TypeAlias = pa.Array | Coded


@lru_cache(maxsize=1)
def _gaps(options: ReadOptions) -> tuple[pa.Array, pa.Array, pa.Array]:
    """Return the user's missing values as text and as numbers, and all gaps among numbers."""
    declared = pa.array(sorted(options.missing or ()), pa.string())
    numbers = Numerals.of(declared).values(options.decimal or ".").drop_null()
    usual = {text for gap in GAPS | NUMERIC_GAPS for text in (gap, gap.upper(), gap.title())}
    return declared, numbers, pa.concat_arrays([declared, pa.array(sorted(usual))])


class ColumnReader:
    """Surveys the chunks of one column with `take`, then converts them with `finish`.

    The verdict depends on which sorts of cell occur, never on where they occur.
    """

    def __init__(
        self,
        name: str,
        source: Source,
        options: ReadOptions,
        *,
        as_labels: bool,
        levels: Sequence[str] | None,
    ) -> None:
        self.name = name
        self._source, self._options = source, options
        self._as_labels = as_labels or levels is not None
        self._has_known_levels = levels is not None
        self._labels = Labels(name, source, options, trusted=self._as_labels, known=levels)
        self._first: dict[str, Cell] = {}  # the first cell of each sort
        self._n_numbers = self._n_words = 0
        self._is_boolean = False
        self._order: list[str] | None = None
        self._missing, self._missing_numbers, self._common_gaps = _gaps(options)

    def take(self, cells: pa.Array, rows: NDArray[np.int64]) -> Piece:
        """Note what the cells hold, and return them ready for `finish`."""
        if pa.types.is_dictionary(cells.type):
            if cells.type.ordered:
                self._order = cells.dictionary.cast(pa.string()).to_pylist()
            cells = cells.dictionary_decode()
        if pa.types.is_boolean(cells.type) and not self._has_known_levels:
            self._is_boolean = True
            return cells
        if not is_text(cells):
            cells = self._from_typed(cells)
        if is_text(cells):
            numbers = self._parse_quickly(cells)
            if numbers is None:
                return self._survey(cells, rows)
        else:
            numbers = cells
        if np.isnan(stored_values(numbers)).any():
            numbers = pc.if_else(pc.is_nan(numbers), None, numbers)
        self._n_numbers += len(numbers) - numbers.null_count
        if "plain" not in self._first:
            present = flags(numbers.is_valid())
            self._note_first("number", present, cells, rows)
            self._note_first("plain", present, cells, rows)
        if is_text(cells) and self._decimal not in self._first:
            fractional = flags(pc.not_equal(numbers, pc.trunc(numbers)))
            self._note_first(self._decimal, fractional, cells, rows)
        return numbers

    @property
    def is_provisional(self) -> bool:
        """Say whether later cells could change how those so far are read, and are likely to."""
        if self._has_known_levels or self._n_words or self._is_boolean:
            return False
        return self._as_labels or not self._n_numbers or self._is_ambiguous

    def check(self) -> None:
        """Refuse what the cells so far leave ambiguous."""
        if self._n_words and self._n_numbers and not self._as_labels:
            self._refuse_mixture()
        if self._is_labels:
            self._labels.check()
        else:
            self._check_notation()

    def finish(self, piece: Piece) -> pa.Array:
        """Convert a piece to float64, bool or a dictionary of strings."""
        if self._is_labels:
            if not isinstance(piece, Coded):  # a chunk of gaps
                piece = self._survey(pa.nulls(len(piece), pa.string()), np.zeros(len(piece), int))
            return self._labels.convert(piece.texts.to_pylist(), piece.codes, self._order)
        if isinstance(piece, Coded):
            piece = piece.numerals.values(self._decimal).take(piece.codes)
        if len(self._missing_numbers) and pa.types.is_floating(piece.type):
            return pc.if_else(pc.is_in(piece, self._missing_numbers), None, piece)
        return piece

    @property
    def _is_labels(self) -> bool:
        return self._n_words > 0 or self._has_known_levels

    @property
    def _decimal(self) -> str:
        return self._options.decimal or ("," if "," in self._first else ".")

    @property
    def _is_ambiguous(self) -> bool:
        settled = self._options.decimal or "." in self._first or "," in self._first
        return "ambiguous" in self._first and not settled

    def _from_typed(self, cells: pa.Array) -> pa.Array:
        """Bring a column that the file stores with a type to float64 or to text."""
        kind = cells.type
        if pa.types.is_temporal(kind) and not self._as_labels:
            self._labels.refuse_dates(f"its type is {kind}")
        is_number = pa.types.is_floating(kind) or pa.types.is_integer(kind)
        if is_number and not self._has_known_levels:
            numbers = cells.cast(pa.float64(), safe=False)
            largest = pc.max(pc.abs(numbers)).as_py() or 0
            if not (self._as_labels and pa.types.is_integer(kind) and largest >= 1e15):
                return numbers
        try:
            return cells.cast(pa.string())
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
            raise OddsmithError(
                f"Column {self.name!r} holds {kind}, which is neither numbers nor labels. "
                "Leave it out of the formula."
            ) from None

    def _parse_quickly(self, cells: pa.Array) -> pa.Array | None:
        """Parse a chunk of plain numbers and common gaps; `None` if it needs a closer look."""
        mark = self._decimal
        in_doubt = mark in self._source.habits.doubtful and mark not in self._first
        if self._n_words or self._as_labels or (in_doubt and not self._options.decimal):
            return None
        if mark == ",":
            if flags(pc.match_substring(cells, ".")).any():
                return None
            cells = pc.replace_substring(cells, ",", ".")
        with suppress(pa.ArrowInvalid):
            # Every failing cell is slow, so the first few go ahead.
            cells[:64].cast(pa.float64())
            return cells.cast(pa.float64())
        cells = pc.utf8_trim(cells, PADDING)
        cells = pc.if_else(pc.is_in(cells, self._common_gaps), None, cells)
        with suppress(pa.ArrowInvalid):
            cells[:64].cast(pa.float64())
            # Without a number among them, the gaps may yet prove to be labels.
            return cells.cast(pa.float64()) if cells.null_count < len(cells) else None
        return None

    def _survey(self, cells: pa.Array, rows: NDArray[np.int64]) -> Coded:
        encoded = cells.dictionary_encode(null_encoding="encode")
        texts = pc.utf8_trim(encoded.dictionary.fill_null(""), PADDING)
        codes = encoded.indices.to_numpy()
        counts = np.bincount(codes, minlength=len(texts))
        # Codes are given out in order of first appearance.
        first_rows = rows[np.searchsorted(np.maximum.accumulate(codes), np.arange(len(texts)))]

        numerals = Numerals.of(texts)
        point, comma = numerals.fits["."], numerals.fits[","]
        declared = flags(pc.is_in(texts, self._missing))
        lower = pc.utf8_lower(texts)
        gap = flags(pc.is_in(lower, self._common_gaps))
        # Like a gap, "inf" is a number only among numbers: it also abbreviates "inferior".
        gap |= flags(pc.is_in(lower, pa.array(["inf", "infinity"])))
        number = (point | comma) & ~declared & ~gap
        if self._as_labels:  # long identifiers would merge as floats
            number &= ~flags(pc.match_substring_regex(texts, r"^-?\d{16,}$"))
        word = ~(number | gap | declared)
        doubtful = np.zeros(len(texts), dtype=bool)
        for mark in self._source.habits.doubtful:
            doubtful |= numerals.has(mark)
        sorts = {
            "number": number,
            "word": word,
            ".": number & point & ~comma,
            ",": number & comma & ~point,
            "ambiguous": number & point & comma & doubtful,
            "percent": number & numerals.percent,
            "plain": number & ~numerals.percent,
        }
        for sort, mask in sorts.items():
            self._note_first(sort, mask, texts, first_rows)
        self._n_numbers += int(counts[number].sum())
        self._n_words += int(counts[word].sum())
        kept = ~declared if self._as_labels else ~declared & ~number
        self._labels.add(texts.filter(kept).to_pylist(), counts[kept], first_rows[kept])
        return Coded(texts, codes, numerals)

    def _note_first(
        self, sort: str, mask: NDArray[np.bool_], cells: pa.Array, rows: NDArray[np.int64]
    ) -> None:
        if sort not in self._first and mask.any():
            index = int(mask.argmax())
            self._first[sort] = Cell(int(rows[index]), str(cells[index].as_py()))

    def _cite(self, sort: str) -> str:
        cell = self._first[sort]
        return f"{cell.text[:60]!r} on {self._source.place(cell.row)}"

    def _refuse_mixture(self) -> NoReturn:
        as_labels = f"If the values are categories, write C({self.name}) in the formula."
        if self._n_words > self._n_numbers:
            self._labels.check_kind()
            odd, found = self._first["number"], f"words, but has the number {self._cite('number')}"
        else:
            odd, found = self._first["word"], f"numbers, but has {self._cite('word')}"
        remedy = f"Correct the cell, or read it as missing with {spelled('missing', odd.text[:60])}"
        if self._source.hand_made:
            skip = spelled("skip_rows", self._source.row_number(odd.row))
            remedy += f". If the {self._source.row_word} holds units or totals, use {skip}"
        elif self._order is not None:
            remedy += f". To use the codes behind the labels, use {spelled('value_labels', False)}"
        raise OddsmithError(f"Column {self.name!r} holds {found}. {remedy}. {as_labels}")

    def _check_notation(self) -> None:
        mark = self._decimal
        other = "," if mark == "." else "."
        if other in self._first:
            if self._options.decimal:
                against = f"decimal={mark!r} was given"
            else:
                against = f"{self._cite(mark)} has a decimal {_MARK_NAMES[mark]}"
            raise OddsmithError(
                f"Column {self.name!r} has {self._cite(other)}, written for a decimal "
                f"{_MARK_NAMES[other]}, but {against}. Write all its numbers in one way."
            )
        if self._is_ambiguous:
            raise OddsmithError(
                f"Column {self.name!r} has {self._cite('ambiguous')}, which is ambiguous: the mark "
                "may start the decimals or separate thousands. For decimal commas use "
                f"{spelled('decimal', ',')}; for decimal points, {spelled('decimal', '.')}."
            )
        if "percent" in self._first and "plain" in self._first:
            raise OddsmithError(
                f"Column {self.name!r} has the percentage {self._cite('percent')} and the plain "
                f"number {self._cite('plain')}. Write all its numbers in one way."
            )
