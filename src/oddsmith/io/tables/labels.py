"""Turning the text of a column into labels, without losing or splitting a category."""

import unicodedata
from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import NoReturn

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from oddsmith.design.names import folded
from oddsmith.errors import OddsmithError, warn
from oddsmith.io.tables.cells import DATE, DOUBTFUL_GAPS, GAPS, MEASUREMENT, is_gap, tidy
from oddsmith.io.tables.options import ReadOptions, spelled
from oddsmith.io.tables.source import Source

_TRUTH_VALUES = {"true", "false"}
_EITHER_OR = _TRUTH_VALUES | {"yes", "no", "y", "n", "male", "female", "m", "f"}
# Doses such as "10 mg" make a fair factor; more values than this are measurements.
_MOST_MEASURED_LEVELS = 12
_JUDGED_LABELS = 500


_composed = partial(unicodedata.normalize, "NFC")


def _likeness(label: str) -> str:
    """Return what labels share that differ in case, spacing, width or a final stop."""
    return folded(unicodedata.normalize("NFKC", label)).rstrip(".,;")


class Labels:
    """The distinct labels of one column, and the level that each stands for."""

    def __init__(
        self,
        name: str,
        source: Source,
        options: ReadOptions,
        *,
        trusted: bool,
        known: Sequence[str] | None,
    ) -> None:
        self._name, self._source, self._options = name, source, options
        self._trusted = trusted  # the user has said that these are categories
        self._known = None if known is None else frozenset(known)
        self._counts: dict[str, int] = {}
        self._unchecked: list[str] = []
        self._first_row: dict[str, int] = {}
        self._level: dict[str, str | None] = {}  # by label; None for a missing value
        self._spelling: dict[str, str | None] = {}  # the level of each likeness, if there is one
        for level in known or ():
            likeness = _likeness(level)
            self._spelling[likeness] = None if likeness in self._spelling else level

    def add(self, texts: Sequence[str], counts: NDArray[np.int64], rows: NDArray[np.int64]) -> None:
        for text, count, row in zip(texts, counts.tolist(), rows.tolist(), strict=True):
            label = _composed(text)
            if label in self._counts:
                self._counts[label] += count
            else:
                self._counts[label], self._first_row[label] = count, row
                self._unchecked.append(label)

    @property
    def are_truth_values(self) -> bool:
        words = (label.lower() for label in self._counts if not is_gap(label))
        return self._known is None and all(word in _TRUTH_VALUES for word in words)

    def check(self) -> None:
        """Give each new label a level, or refuse it."""
        if not self._unchecked or self.are_truth_values:
            return
        if not self._trusted:
            self.check_kind()
        # The commonest spelling of a level comes first, and so names it.
        for label in sorted(self._unchecked, key=self._counts.__getitem__, reverse=True):
            self._level[label] = self._level_of(label)
        self._unchecked = []

    def check_kind(self) -> None:
        """Refuse text that is not categories at all."""
        words = [label for label in islice(self._counts, _JUDGED_LABELS) if not is_gap(label)]
        dates = [word for word in words if DATE.fullmatch(word)]
        if 2 * len(dates) > len(words):
            self.refuse_dates(f"it has {self._cite(dates[0])}")
        measured = [word for word in words if MEASUREMENT.fullmatch(word)]
        if len(measured) > _MOST_MEASURED_LEVELS and 2 * len(measured) > len(words):
            raise OddsmithError(
                f"Column {self._name!r} holds numbers with units or other text, such as "
                f"{self._cite(measured[0])}. Move the unit into the column's name. If the values "
                f"are categories, write C({self._name}) in the formula."
            )

    def refuse_dates(self, evidence: str) -> NoReturn:
        raise OddsmithError(
            f"Column {self._name!r} holds dates or times: {evidence}. Replace them by numbers, "
            f"such as days since the start, or leave the column out with `- {self._name}`. "
            f"To make each date a category, write C({self._name}) in the formula."
        )

    def convert(
        self, texts: Sequence[str], codes: NDArray[np.int32], order: Sequence[str] | None
    ) -> pa.Array:
        """Return the column whose cells are `texts[codes]`, with levels in any declared order."""
        if self.are_truth_values:
            truth = [{"true": True, "false": False}.get(text.lower()) for text in texts]
            return pa.array(truth, pa.bool_()).take(codes)
        found = list(map(self._level.get, map(_composed, texts)))
        declared = [self._level.get(tidy(text)) for text in order or ()]
        levels = [level for level in dict.fromkeys(declared + found) if level is not None]
        code_of: dict[str | None, int] = {level: code for code, level in enumerate(levels)}
        recoded = pa.array([code_of.get(level) for level in found], pa.int32()).take(codes)
        return pa.DictionaryArray.from_arrays(
            recoded, pa.array(levels, pa.string()), ordered=order is not None
        )

    def _level_of(self, label: str) -> str | None:
        if "\ufffd" in label:
            raise OddsmithError(
                f"Column {self._name!r} has {self._cite(label)}, with bytes that are not text in "
                f"the file's encoding. Name the encoding, as in {spelled('encoding', 'cp1252')}."
            )
        if self._known is not None:
            if label in self._known:
                return label
            alike = self._spelling.get(_likeness(label))
            if label.lower() in GAPS or (label.lower() in DOUBTFUL_GAPS and not alike):
                return None
            return alike or label
        if label.lower() in GAPS or (label.lower() in DOUBTFUL_GAPS and self._means_missing(label)):
            return None
        if self._trusted and not self._options.merge_labels:
            return label
        alike = self._spelling.setdefault(_likeness(label), label) or label
        if alike != label and not self._options.merge_labels:
            raise OddsmithError(
                f"Column {self._name!r} has {self._cite(label)} and {self._cite(alike)}, which "
                f"look like one label spelled in two ways. Merge them with "
                f"{spelled('merge_labels', True)}, or keep them apart by writing C({self._name}) "
                "in the formula."
            )
        return alike

    def _means_missing(self, label: str) -> bool:
        """Decide whether a word such as NA is a gap or a category, and say which was assumed."""
        if self._options.missing is not None or not self._source.hand_made:
            return False
        others = {word.lower() for word in self._counts if not is_gap(word)}
        is_code = any(word.isupper() and len(word) > 1 for word in self._counts if not is_gap(word))
        used_for_gaps = label.lower() in self._source.habits.gap_words
        missing = others <= _EITHER_OR or (used_for_gaps and not is_code)
        found = f"Column {self._name!r} has {self._cite(label)} ({self._counts[label]:,} in all)"
        if missing:
            warn(f"{found}, read as missing. To keep it as a label, use {spelled('missing', '')}.")
        elif not is_code:
            warn(f"{found}, kept as a label. If it is missing, use {spelled('missing', label)}.")
        return missing

    def _cite(self, label: str) -> str:
        return f"{label[:60]!r} on {self._source.place(self._first_row[label])}"
