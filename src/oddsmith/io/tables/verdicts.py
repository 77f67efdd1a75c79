"""Deciding what a column of text means: numbers, truth values or labels.

No two different values are merged, and what could mean two things is refused.
"""

import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np
import pyarrow as pa

from oddsmith.design.columns import Column, Level, Numbers, Unusable, as_number
from oddsmith.design.label_kinds import first_date, first_measurement, why_unusable
from oddsmith.design.names import likeness
from oddsmith.errors import OddsmithError
from oddsmith.io.tables.cells import CURRENCIES, DOUBTFUL_GAPS, GAPS, Numerals, is_gap
from oddsmith.io.tables.read_options import Note, ReadOptions, as_categories, spelled
from oddsmith.io.tables.text_columns import Cell, Evidence, Spellings
from oddsmith.io.wanted import Use

_TRUTH_VALUES = {"true": 1.0, "false": 0.0}
_EITHER_OR = {*_TRUTH_VALUES, "yes", "no", "y", "n", "male", "female", "m", "f"}
_NAMES = ("Nan", "Na")  # no program writes a gap so
_LONG_KEY = re.compile(r"-?[0-9]{16,}")
_MARK_NAMES = {".": "point", ",": "comma"}


class Verdict(NamedTuple):
    kind: str  # "numbers", "true and false", "labels", or why it is unusable
    meaning: Mapping[str, Level | None]  # of each spelling; None or absent for a missing value

    def applied(self, column: Column) -> Column:
        if isinstance(self.kind, Unusable):
            return self.kind.column(len(column.missing()))
        if not isinstance(column, Spellings):
            return column
        meant = [self.meaning.get(str(text)) for text in column.levels]
        if self.kind == "labels":
            return column.renamed(meant)
        is_long = any(isinstance(number, int) for number in meant)
        exact = np.array([k or 0 for k in meant], object)[column.codes] if is_long else None
        return Numbers(np.array(meant, float)[column.codes], self.kind != "numbers", exact)


@dataclass
class ColumnJudge:
    use: Use
    evidence: Evidence
    options: ReadOptions
    gap_words: Collection[str]  # what the table writes for "missing" among its numbers
    notes: dict[str, Note]  # is added to

    def verdict(self) -> Verdict:
        use, words, n_numbers = self.use, self._words, self.evidence.n_numbers
        if use.is_swept and (reason := why_unusable(use.name, words)):
            return Verdict(reason, {})
        if use.levels is None and not words:
            return self._numbers()
        if use.levels is None and not n_numbers and all(w.lower() in _TRUTH_VALUES for w in words):
            return Verdict("true and false", {word: _TRUTH_VALUES[word.lower()] for word in words})
        if use.levels is None and not use.is_labels:
            self._check_words(words, n_numbers)
        return self._labels()

    @cached_property
    def _words(self) -> dict[str, int]:
        """The spellings that are neither numbers nor gaps, and their counts."""
        counts, numerals = self.evidence.counts, self.evidence.numerals
        infinite = ("inf", "infinity") if self.evidence.n_numbers else ()
        others = (text for text in counts if text not in numerals and text.lower() not in infinite)
        return {text: counts[text] for text in others if not is_gap(text)}

    def _refuse(self, cell: Cell, found: str, may_be_labels: bool = True) -> NoReturn:
        remedy = f" {as_categories(self.use.name)}" * may_be_labels
        remedy += " To leave it out of '.', subtract it in the formula." * self.use.is_swept
        raise OddsmithError(f"{cell.habits.file}: Column {self.use.name!r} {found}.{remedy}")

    def _check_words(self, words: dict[str, int], n_numbers: int) -> None:
        """Refuse text that is not categories at all, or stands among numbers."""
        cells, are_most = self.evidence.cells, sum(words.values()) > n_numbers
        if are_most and (date := first_date(words)):
            remedy = "Replace them by numbers, such as days since the start"
            self._refuse(cells[date], f"holds dates or times: it has {cells[date]}. {remedy}")
        # Under '.', one refusal lists all such columns.
        if are_most and (n_numbers or not self.use.is_swept) and (text := first_measurement(words)):
            found = f"holds numbers with units or other text, such as {cells[text]}"
            self._refuse(cells[text], f"{found}. Move the unit into the column's name")
        if not n_numbers:
            return
        odd = self.evidence.first["any"] if are_most else cells[next(iter(words))]
        found = "words, but has the number" if are_most else "numbers, but has"
        texts, remedy = [odd.text] if are_most else list(words), "Correct such cells"
        if (n_numbers == 1 if are_most else len(texts) <= 5) and max(map(len, texts)) <= 60:
            remedy += f", or read them as missing with {self.options.as_missing(*texts)}"
        if min(n_numbers, sum(words.values())) == 1:
            remedy += f". If it is no row of data, use {self.options.skipping(odd.row)}"
        self._refuse(odd, f"holds {found} {odd}. {remedy}")

    def _numbers(self) -> Verdict:
        cells, first = self.evidence.cells, self.evidence.first
        mark = self.options.decimal or ("," if "," in first else ".")
        problem = self._mixed_scales() or self._unclear_mark(mark)
        is_beyond_64_bits = any(len(text) > 19 and _LONG_KEY.fullmatch(text) for text in cells)
        if is_beyond_64_bits or (problem and self.use.is_labels):
            return self._labels()
        if problem:
            self._refuse(*problem)
        if not cells:
            return Verdict("numbers", {})
        values = Numerals.of(pa.array(list(cells), pa.string())).values(mark).tolist()
        listed = set(map(as_number, self.options.missing or ()))
        pairs = ((t, v) for t, v in zip(cells, values, strict=True) if v == v and v not in listed)
        meaning = {text: int(text) if _LONG_KEY.fullmatch(text) else k for text, k in pairs}
        spelling = {value: text for text, value in meaning.items()}
        if self.options.merge_labels or self.use.is_numbers or len(spelling) == len(meaning):
            return Verdict("numbers", meaning)
        one, other = next((t, spelling[k]) for t, k in meaning.items() if spelling[k] != t)
        if len(spelling) <= 2 and not self.use.is_labels:  # two classes, or more?
            self._refuse_variants(cells[other], cells[one])
        said = f"Column {self.use.name!r} has {one!r} and {other!r}, which are kept apart. To match"
        self.notes[self.use.name] = Note(f"{said} by value, use {spelled('merge_labels', True)}.")
        return Verdict("labels", {text: text for text in meaning})

    def _mixed_scales(self) -> tuple[Cell, str] | None:
        first = self.evidence.first
        for sorts in (CURRENCIES, ("%", "plain")):
            if len(cells := [first[sort] for sort in sorts if sort in first]) > 1:
                found = f"has {cells[0]} and {cells[1]}, which are not on one scale"
                return cells[1], f"{found}. Write all its numbers in one unit"
        return None

    def _unclear_mark(self, mark: str) -> tuple[Cell, str] | None:
        first, other, given = self.evidence.first, ".,".replace(mark, ""), self.options.decimal
        if other in first:
            found = f"has {first[other]}, written for a decimal {_MARK_NAMES[other]}"
            against = f"decimal={mark!r} was given" if given else f"also {first[mark]}"
            return first[other], f"{found}, but {against}. Write all its numbers in one way"
        cell = first.get(f"two-way {other}")
        if not given and mark not in first and (cell := cell or first.get(f"two-way {mark}")):
            habits = cell.habits
            # Beside 950, or in euros, 1.234 may well be a thousand.
            is_large = "." not in habits.marks and not first.keys().isdisjoint(["hundreds", "€"])
            cell = cell if set(cell.text) & set(habits.doubtful + "." * is_large) else None
        remedy = f"use {spelled('decimal', ',')}; for decimal points, {spelled('decimal', '.')}"
        found = f"has {cell}, which is ambiguous: the mark may start decimals or separate thousands"
        return (cell, f"{found}. For decimal commas {remedy}") if cell else None

    def _labels(self) -> Verdict:
        counts, cells, known = self.evidence.counts, self.evidence.cells, self.use.levels
        level_of: dict[str, str | None] = {}  # by likeness; None if several levels share it
        for level in known or ():
            level_of[likeness(level)] = None if likeness(level) in level_of else level
        exact, merges = frozenset(known or ()), self.options.merge_labels
        meaning: dict[str, Level | None] = {}
        # The commonest spelling of a level comes first, and so names it.
        for text, _ in counts.most_common():
            label, cell = unicodedata.normalize("NFC", text), cells[text]
            if "\ufffd" in label and label not in exact:
                found = f"has {cell}, with bytes that are not text in the file's encoding. Name it"
                self._refuse(cell, f"{found}, as in {spelled('encoding', 'cp1252')}", False)
            if known is not None:
                alike = label if label in exact else level_of.get(likeness(label))
                is_missing = label.lower() in GAPS or label.lower() in DOUBTFUL_GAPS
                meaning[text] = (alike or (None if is_missing else label)) if label else None
            elif not (is_gap(label) and self._means_missing(cell)):
                alike = level_of.setdefault(likeness(label), label)
                meaning[text] = alike if merges else label
                if alike != label and not merges and not self.use.is_labels:
                    self._refuse_variants(cell, cells.get(str(alike), alike))
        return Verdict("labels", meaning)

    def _refuse_variants(self, cell: Cell, other: object) -> NoReturn:
        found = f"has {cell} and {other}, which look like one label spelled in two ways"
        self._refuse(cell, f"{found}. Merge them with {spelled('merge_labels', True)}")

    def _means_missing(self, cell: Cell) -> bool:
        """Decide whether a word such as NA is a gap or a category, and say which was assumed."""
        text, lower, habits = cell.text, cell.text.lower(), cell.habits
        is_either_or = all(word.lower() in _EITHER_OR for word in self._words)
        is_code = text.isupper() and not is_either_or
        is_code = is_code and any(word.isupper() and len(word) > 1 for word in self._words)
        if text in _NAMES and not is_either_or:
            return False
        if lower not in DOUBTFUL_GAPS and not (is_code and text == "NAN"):
            return lower in GAPS
        is_usual = lower in self.gap_words or lower in habits.gap_words
        if self.options.missing is not None or habits.quotes_labels or (is_code and not is_usual):
            return False
        found = f"has {cell} ({self.evidence.counts[text]:,} in all)"
        as_label = f"To keep it as a label, use {spelled('missing', '')}"
        as_gap = f"If it is missing, use {spelled('missing', text)}"
        if is_code:
            why = "it stands beside other codes, but the file also writes it for missing numbers"
            self._refuse(cell, f"{found}, which is ambiguous: {why}. {as_gap}. {as_label}", False)
        missing = is_either_or or is_usual
        said = f"read as missing. {as_label}" if missing else f"kept as a label. {as_gap}"
        self.notes[self.use.name + text] = Note(f"Column {self.use.name!r} {found}, {said}.", True)
        return missing
