"""Noticing rows of totals or means, by their arithmetic.

A caption is not enough, since "total" is also a kind of surgery; nor is a small sum, since doses
of 10, 20 and 30 add up too. So reading only gathers suspects: rows with such a caption, and the
first, last or largest row if the columns read add up to it. A second pass, made only if there are
any, compares their numbers with the rows above them, those below them, and the whole table.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.design.columns import Column, Numbers
from oddsmith.errors import OddsmithError
from oddsmith.io.tables.cells import PADDING, Numerals, flags, is_text, raw_bytes
from oddsmith.io.tables.read_options import spelled
from oddsmith.io.tables.table_format import Chunk, Habits
from oddsmith.io.tables.text_columns import Spellings

_CAPTION = (
    r"(^|[^a-z])((sub-?)?tota[a]?l(s|e|es)?|(zwischen|gesamt)?summe|sums?|suma|somme|(ins)?gesamt"
    r"|(gesamt)?ergebnis|means?|averages?|avg|overall|^\s*all|moyenne|mittelwert|durchschnitt|promedio"
    r"|итого|всего)([^a-z]|$)|[合小総总][計计]|平均"
)
_is_caption = partial(pc.match_substring_regex, pattern=_CAPTION, ignore_case=True)
_MOST_SUSPECTS = 20_000
_HUGE = 1e100  # its square is finite
_MOST_LISTED = 100
_CONVINCING_TERMS = 12  # with fewer, a value without a caption equals their sum too often
_CHANCE = {True: 0.05, False: 1e-5}  # the most that may be left to it, with a caption and without


@dataclass
class Suspects:
    """What some chunks show of totals. Each number comes with its row."""

    captions: dict[int, str] = field(default_factory=dict)
    sums: dict[int, np.ndarray] = field(default_factory=dict)  # by position: total, count
    extremes: dict[int, list[tuple[float, int]]] = field(default_factory=dict)

    @classmethod
    def of(cls, chunk: Chunk, habits: Habits, columns: Mapping[int, Column]) -> "Suspects":
        found = cls()
        for at in habits.captioned:
            cells, column = chunk.columns[at], columns.get(at)
            if is_text(cells) and raw_bytes(cells).max(initial=0) > ord("9"):
                texts = pa.array(column.levels) if isinstance(column, Spellings) else cells.unique()
                if flags(_is_caption(texts)).any():
                    captions = cells.filter(mask := flags(_is_caption(cells))).to_pylist()
                    found.captions.update(zip(chunk.rows[mask].tolist(), captions, strict=True))
        for at, values in ((n, c.values) for n, c in columns.items() if isinstance(c, Numbers)):
            with np.errstate(all="ignore"):
                total, count = values.sum(), len(values)
            if not abs(total) < _HUGE:
                values = np.where(is_known := np.abs(values) < _HUGE, values, 0)
                total, count = values.sum(), int(is_known.sum())
            found.sums[at] = np.array([total, count])
            found.extremes[at] = [(values[at], chunk.rows[at]) for at in (0, values.argmax(), -1)]
        return found

    def add(self, later: "Suspects") -> None:
        if len(self.captions) < _MOST_SUSPECTS:
            self.captions |= later.captions
        for at, (first, largest, last) in later.extremes.items():
            self.sums[at] = self.sums.get(at, 0) + later.sums[at]
            earlier = self.extremes.get(at, [first, largest])
            self.extremes[at] = [earlier[0], max(earlier[1], largest), last]

    def rows(self) -> dict[int, str]:
        """The caption of each suspect, or ""."""
        if not self.sums:
            return self.captions
        values, rows = np.array(list(self.extremes.values())).T
        total, count = np.array(list(self.sums.values())).T
        unit = _last_digit(values)
        is_sum = np.abs(total - 2 * values) <= _sum_slack(values, unit, count)
        is_mean = (unit < 1) & (np.abs(total - count * values) <= count * unit / 2)
        is_suspect = (is_sum | is_mean) & (values != 0)
        return dict.fromkeys(rows[is_suspect].astype(int).tolist(), "") | self.captions


def refuse_totals(suspects: Mapping[int, str], chunks: Iterable[Chunk], habits: Habits) -> None:
    rows = np.array(sorted(suspects))
    values, before, everything = _running_sums(rows, chunks, habits)
    # Each span holds, by suspect and column: count, count of non-zeros, sum, sum of squares.
    edges = np.concatenate([np.zeros_like(before[:1]), before, everything[None]])
    seen = edges[:, 0].sum(axis=1)
    above = before - edges[np.maximum(np.searchsorted(seen, seen[1:-1]) - 1, 0)]
    below = edges[np.minimum(np.searchsorted(seen, seen[1:-1], "right"), len(seen) - 1)] - before
    own = _moments(values)
    spans = [above, below, everything + 0 * own, everything + own.sum(axis=0) - own]
    captions = pd.Series([suspects[row].strip(PADDING) for row in rows.tolist()])
    has_caption = (captions != "").to_numpy()
    is_sure, is_listed = np.zeros((2, len(rows)), bool)
    for span in spans:
        with np.errstate(all="ignore"):
            agrees, convinces = _compared(values, span, has_caption)
        # A label such as "total" may add up on one of its rows by chance, but not on most.
        is_usual = pd.Series(agrees).groupby(captions).transform("mean").to_numpy() > 0.5
        is_sure |= convinces & (is_usual | ~has_caption)
        is_listed |= agrees & is_usual & has_caption
    if not is_sure.any():
        return
    listed = rows[is_sure | is_listed].tolist()
    remedy = "Delete every such row"
    if len(listed) <= _MOST_LISTED:
        remedy = f"Leave out every such row, with {spelled('skip_rows', listed)}"
    caption = captions[is_sure.argmax()]
    raise OddsmithError(
        f"{habits.row_word.capitalize()} {rows[is_sure][0]} looks like a row of totals or means"
        f"{f' ({caption[:60]!r})' * bool(caption)}: its numbers are those of other rows. "
        f"{remedy}. If it is data, use {spelled('skip_rows', [])}."
    )


def _running_sums(rows: np.ndarray, chunks: Iterable[Chunk], habits: Habits) -> list[np.ndarray]:
    """The suspects' numbers; the moments of the other rows above each; those of all others."""
    values, before, total = [], [], np.zeros((4, len(habits.numeric)))
    for chunk in chunks:
        columns = [_numbers(chunk.columns[at], habits.usual_mark) for at in habits.numeric]
        numbers, is_suspect = np.array(columns).T, np.isin(chunk.rows, rows)
        running = total + _moments(np.where(is_suspect[:, None], np.nan, numbers)).cumsum(axis=0)
        values.append(numbers[is_suspect])
        before.append(running[is_suspect])
        total = running[-1]
    return [np.concatenate(values), np.concatenate(before), total]


def _numbers(cells: pa.Array, mark: str) -> np.ndarray:
    if is_text(cells):
        encoded = pc.utf8_trim(cells, PADDING).fill_null("").dictionary_encode()
        cells = pa.array(Numerals.of(encoded.dictionary).values(mark)).take(encoded.indices)
    values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(np.abs(values) < _HUGE, values, np.nan)


def _moments(values: np.ndarray) -> np.ndarray:
    known = np.nan_to_num(values)
    return np.stack([~np.isnan(values), known != 0, known, known**2], axis=1)


def _last_digit(values: np.ndarray) -> np.ndarray:
    """The place value of each number's last decimal; 1 for a whole number."""
    unit, values = np.full(values.shape, 1e-9), np.clip(values, -_HUGE, _HUGE)
    for decimals in range(8, -1, -1):
        unit[np.round(values, decimals) == values] = 10.0**-decimals
    return unit


def _sum_slack(values: np.ndarray, unit: np.ndarray, count: np.ndarray) -> np.ndarray:
    """The terms may be shown rounded, as their sum is."""
    rounding = unit * np.minimum(count / 4, 0.5 + np.sqrt(count))
    return np.where(unit < 1, rounding, 0) + 1e-9 * abs(values)


def _compared(values: np.ndarray, span: np.ndarray, has_caption: np.ndarray) -> list[np.ndarray]:
    """Whether most of each row's numbers are the span's sums or means; and if beyond chance."""
    count, terms, total, squares = span.transpose(1, 0, 2)
    mean, unit = total / count, _last_digit(values)
    variance = squares / count - mean**2
    sd = np.sqrt(np.where(variance > 1e-9 * mean**2, variance, 0))
    slack = _sum_slack(values, unit, count)
    is_sum = (abs(values - total) <= slack) & (values != 0)
    is_mean = (abs(values - mean) <= unit * 0.500001) & (count > 0) & ~is_sum
    is_told = (np.nan_to_num(values) != 0) & ~(is_mean & (unit > sd)) | is_sum
    is_exact = (abs(values - mean) <= 1e-9 * abs(mean)) & (sd > 0)
    matches = is_sum | (is_mean & (is_told | is_exact))
    share = matches.sum(axis=1) / np.maximum((is_told | matches).sum(axis=1), 1)

    is_sum &= terms > 1
    stands_out = is_sum & (values**2 * count > 9 * squares)
    width = np.where(is_sum, np.maximum(unit, 2 * slack) / np.sqrt(count), unit)
    chance = np.where(is_sum | is_mean, np.fmin(width / sd, 1), 1).prod(axis=1)
    is_long_sum = (terms * stands_out).sum(axis=1) >= _CONVINCING_TERMS
    is_whole_row = (share > 0.7) & (is_sum | (is_mean & is_exact)).any(axis=1)
    with_caption = is_long_sum | is_whole_row | ((share >= 0.5) & (chance < _CHANCE[True]))
    without = (is_long_sum & (share >= 0.5)) | ((chance < _CHANCE[False]) & (share > 0.9))
    return [with_caption | (share > 0.7), np.where(has_caption, with_caption, without)]
