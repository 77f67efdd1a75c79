"""Deciding what a column of text means: numbers, truth values or labels.

No two different values are merged, and what could mean two things is refused.
"""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import NoReturn

import numpy as np
import pyarrow as pa

from oddsmith.design import limits
from oddsmith.design.columns import Column, Labels, Level, Numbers, Unusable
from oddsmith.design.expressions import Name, spell
from oddsmith.design.label_kinds import first_date, first_measurement, why_unusable
from oddsmith.design.names import folded
from oddsmith.errors import OddsmithError
from oddsmith.io.tables.cells import (
    CURRENCIES,
    DOUBTFUL_GAPS,
    GAPS,
    Numerals,
    is_gap,
    without_missing,
)
from oddsmith.io.tables.read_options import ReadOptions, spelled
from oddsmith.io.tables.table_format import Note
from oddsmith.io.tables.text_columns import Cell, Evidence, Spellings
from oddsmith.io.wanted import Use

_TRUTH_VALUES = {"true": 1.0, "false": 0.0}
_EITHER_OR = {*_TRUTH_VALUES, "yes", "no", "y", "n", "male", "female", "m", "f"}
_NAMES = ("Nan", "Na")  # no program writes a gap so
_LONG_KEY = re.compile(r"-?[0-9]{16,}")
_MARK_NAMES = {".": "point", ",": "comma"}


@dataclass(frozen=True)
class Verdict:
    kind: str  # "numbers", "true and false", "labels", or why it is unusable
    meaning: dict[str, Level | None] = field(default_factory=dict)  # None for a missing value

    def applied(self, column: Column) -> Column:
        if isinstance(self.kind, Unusable):
            return self.kind.column(len(column.missing()))
        if not isinstance(column, Spellings):
            return column
        meant = [self.meaning.get(str(text)) for text in column.levels]
        if self.kind == "labels":
            return Labels(column.codes, ()).renamed(meant)
        is_long = any(isinstance(number, int) for number in meant)
        exact = (
            np.array([number or 0 for number in meant], object)[column.codes] if is_long else None
        )
        return Numbers(np.array(meant, float)[column.codes], self.kind != "numbers", exact)


def refuse(cell: Cell, message: str) -> NoReturn:
    raise OddsmithError(f"{file_name(cell.writer.path)}: {message}")


def file_name(path: object) -> str:
    return "Standard input" if str(path) == "-" else str(path)


@dataclass
class ColumnJudge:
    use: Use
    evidence: Evidence
    options: ReadOptions
    gap_words: Collection[str]  # what the table writes for "missing" among its numbers
    notes: dict[str, Note]  # is added to

    def verdict(self) -> Verdict:
        use, evidence, words = self.use, self.evidence, self._words
        if use.levels is not None:
            return self._labels()
        if use.is_swept and (reason := why_unusable(use.name, words)):
            return Verdict(reason)
        if use.is_swept and len(words) > limits.COLUMNS:
            return Verdict(Unusable.KEYS)
        if not words:
            return self._numbers()
        if not evidence.n_numbers and all(word.lower() in _TRUTH_VALUES for word in words):
            truth = {word: _TRUTH_VALUES[word.lower()] for word in words}
            return Verdict("true and false", dict(truth))
        if not use.is_labels:
            if sum(words.values()) > evidence.n_numbers:
                self._check_kind()
            if evidence.n_numbers:
                self._refuse_mixture()
        return self._labels()

    @cached_property
    def _words(self) -> dict[str, int]:
        """The spellings that are neither numbers nor gaps, and their counts."""
        counts, numerals = self.evidence.counts, self.evidence.numerals
        words = {t: n for t, n in counts.items() if t not in numerals and not is_gap(t)}
        if self.evidence.n_numbers:
            return {t: n for t, n in words.items() if t.lower() not in ("inf", "infinity")}
        return words

    @property
    def _column(self) -> str:
        return f"Column {self.use.name!r}"

    @property
    def _as_factor(self) -> str:
        return f"write C({spell(Name(self.use.name))}) in the formula"

    def _as_missing(self, *texts: str) -> str:
        listed = [*sorted(self.options.missing or ()), *texts]
        return spelled("missing", listed if listed[1:] else listed[0])

    def _check_kind(self) -> None:
        """Refuse text that is not categories at all."""
        if date := first_date(self._words):
            cell = self.evidence.cells[date]
            refuse(
                cell,
                f"{self._column} holds dates or times: it has {cell}. Replace them by numbers, "
                f"such as days since the start. To make each a category, {self._as_factor}.",
            )
        if measured := first_measurement(self._words):
            cell = self.evidence.cells[measured]
            refuse(
                cell,
                f"{self._column} holds numbers with units or other text, such as {cell}. Move the "
                f"unit into the column's name. If the values are categories, {self._as_factor}.",
            )

    def _refuse_mixture(self) -> NoReturn:
        evidence, texts = self.evidence, list(self._words)
        if sum(self._words.values()) > evidence.n_numbers:
            odd = evidence.first["any"]
            found, texts = f"words, but has the number {odd}", [odd.text]
        else:
            odd = evidence.cells[texts[0]]
            found = f"numbers, but has {odd}"
        remedy = "Correct such cells"
        if len(texts) <= 5 and max(map(len, texts)) <= 60:
            remedy += f", or read them as missing with {self._as_missing(*texts)}"
        if evidence.counts[odd.text] == 1:
            skip = spelled("skip_rows", sorted({*(self.options.skip_rows or ()), odd.row}))
            remedy += f". If the {odd.writer.habits.row_word} is not data, use {skip}"
        refuse(
            odd,
            f"{self._column} holds {found}. {remedy}. "
            f"If the values are categories, {self._as_factor}.",
        )

    def _numbers(self) -> Verdict:
        texts, first = list(self.evidence.cells), self.evidence.first
        mark = self.options.decimal or ("," if "," in first else ".")
        if problem := self._mixed_scales() or self._unclear_mark(mark):
            if self.use.is_labels:
                return self._labels()
            refuse(*problem)
        if not texts:
            return Verdict("numbers")
        if any(len(text) > 19 and _LONG_KEY.fullmatch(text) for text in texts):
            return self._labels()  # beyond 64 bits
        numbers = Numbers(Numerals.of(pa.array(texts, pa.string())).values(mark))
        values = without_missing(numbers, self.options.missing).values.tolist()  # type: ignore[union-attr]
        meaning: dict[str, Level | None] = {
            text: int(text) if _LONG_KEY.fullmatch(text) else value
            for text, value in zip(texts, values, strict=True)
            if value == value
        }
        is_by_value = self.options.merge_labels or self.use.is_numbers
        if is_by_value or len(set(meaning.values())) == len(meaning):
            return Verdict("numbers", meaning)
        spelling = {value: text for text, value in meaning.items()}
        one, other = next((t, spelling[v]) for t, v in meaning.items() if spelling[v] != t)
        cells = self.evidence.cells
        if len(spelling) <= 2 and not self.use.is_labels:  # two classes, or more?
            self._refuse_variants(cells[other], cells[one])
        self.notes[f"spellings {self.use.name}"] = Note(
            f"{self._column} has {one!r} and {other!r}, which are kept apart. "
            f"To match them by value, use {spelled('merge_labels', True)}."
        )
        return Verdict("labels", {text: text for text in meaning})

    def _mixed_scales(self) -> tuple[Cell, str] | None:
        first = self.evidence.first
        for sorts in (CURRENCIES, ("%", "plain")):
            if len(cells := [first[sort] for sort in sorts if sort in first]) > 1:
                return cells[1], (
                    f"{self._column} has {cells[0]} and {cells[1]}, which are not on one scale. "
                    f"Write all its numbers in one unit. If they are categories, {self._as_factor}."
                )
        return None

    def _unclear_mark(self, mark: str) -> tuple[Cell, str] | None:
        first, other = self.evidence.first, ".,".replace(mark, "")
        if other in first:
            against = f"decimal={mark!r} was given"
            if not self.options.decimal:
                against = f"{first[mark]} has a decimal {_MARK_NAMES[mark]}"
            return first[other], (
                f"{self._column} has {first[other]}, written for a decimal {_MARK_NAMES[other]}, "
                f"but {against}. Write all its numbers in one way."
            )
        if self.options.decimal or mark in first:
            cell = first.get(f"two-way {other}")
        elif cell := first.get("two-way .") or first.get("two-way ,"):
            habits = cell.writer.habits
            # Beside 950, or in euros, 1.234 is more likely a thousand than one.
            is_large = "." not in habits.marks and not first.keys().isdisjoint(["hundreds", "€"])
            if not any(at in cell.text for at in habits.doubtful + "." * is_large):
                return None
        return cell and (
            cell,
            f"{self._column} has {cell}, which is ambiguous: the mark may start the decimals or "
            f"separate thousands. For decimal commas use {spelled('decimal', ',')}; for decimal "
            f"points, {spelled('decimal', '.')}.",
        )

    def _labels(self) -> Verdict:
        counts, cells, known = self.evidence.counts, self.evidence.cells, self.use.levels
        level_of: dict[str, str | None] = {}  # by likeness; None if several levels share it
        for level in known or ():
            level_of[_likeness(level)] = None if _likeness(level) in level_of else level
        exact, merges = frozenset(known or ()), self.options.merge_labels
        meaning: dict[str, Level | None] = {}
        # The commonest spelling of a level comes first, and so names it.
        for text in sorted(counts, key=counts.__getitem__, reverse=True):
            label = unicodedata.normalize("NFC", text)
            if "\ufffd" in label and label not in exact:
                refuse(
                    cells[text],
                    f"{self._column} has {cells[text]}, with bytes that are not text in the file's "
                    f"encoding. Name the encoding, as in {spelled('encoding', 'cp1252')}.",
                )
            if known is not None:
                alike = label if label in exact else level_of.get(_likeness(label))
                is_missing = label.lower() in GAPS or label.lower() in DOUBTFUL_GAPS
                meaning[text] = (alike or (None if is_missing else label)) if label else None
            elif is_gap(label) and self._means_missing(cells[text]):
                meaning[text] = None
            elif self.use.is_labels and not merges:
                meaning[text] = label
            else:
                meaning[text] = alike = level_of.setdefault(_likeness(label), label)
                if alike != label and not merges:
                    self._refuse_variants(cells[text], cells.get(str(alike), alike))
        return Verdict("labels", meaning)

    def _refuse_variants(self, cell: Cell, other: object) -> NoReturn:
        refuse(
            cell,
            f"{self._column} has {cell} and {other}, which look like one label spelled in two "
            f"ways. Merge them with {spelled('merge_labels', True)}, or, to keep them apart, "
            f"{self._as_factor}.",
        )

    def _means_missing(self, cell: Cell) -> bool:
        """Decide whether a word such as NA is a gap or a category, and say which was assumed."""
        text, lower, words = cell.text, cell.text.lower(), self._words
        is_either_or = all(word.lower() in _EITHER_OR for word in words)
        are_codes = any(word.isupper() and len(word) > 1 for word in words) and not is_either_or
        if text in _NAMES and not is_either_or:
            return False
        if lower not in DOUBTFUL_GAPS and not (text == "NAN" and are_codes):
            return lower in GAPS
        if self.options.missing is not None or cell.writer.habits.quotes_labels:
            return False
        is_usual = lower in self.gap_words or lower in cell.writer.habits.gap_words
        found = f"{self._column} has {cell} ({self.evidence.counts[text]:,} in all)"
        as_label = f"To keep it as a label, use {self._as_missing('')}"
        as_gap = f"If it is missing, use {self._as_missing(text)}"
        if are_codes and text.isupper():
            if is_usual:
                refuse(
                    cell,
                    f"{found}, which is ambiguous: it stands beside other codes, but the file "
                    f"also writes it for missing numbers. {as_gap}. {as_label}.",
                )
            return False
        missing = is_either_or or is_usual
        said = f"read as missing. {as_label}" if missing else f"kept as a label. {as_gap}"
        self.notes[f"gap {self.use.name} {text}"] = Note(f"{found}, {said}.", is_doubtful=True)
        return missing


def _likeness(label: str) -> str:
    """Return what labels share that differ in case, spacing, width or a final stop."""
    return folded(unicodedata.normalize("NFKC", label)).rstrip(".,;")
