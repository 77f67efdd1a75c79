"""Vet the columns that '.' brought into a formula, and the classes of its outcome.

What cannot be meant is left out, with a note. What might be meant gets one refusal for all.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.design.columns import Labels, Level, Numbers, Unusable, as_number
from oddsmith.design.expressions import Name, columns_in, spell
from oddsmith.design.formula import Formula
from oddsmith.design.frame import Frame
from oddsmith.design.label_kinds import KEY_NAME, first_measurement, why_unusable
from oddsmith.design.parser import with_dot_less
from oddsmith.design.tables import Table
from oddsmith.engine.data.sources import add_each
from oddsmith.errors import OddsmithError, listing, warn

_HEAD_ROWS = 2_000  # in which a key's values must all differ
_FEWEST_NAMED_ROWS, _FEWEST_COUNTED_ROWS = 10, 50  # with fewer, measurements look like keys
_LARGE_CLASS = 20
_EMPTY, _CONSTANT = "no values", "the same label in every row"


def vet_dot(
    formula: Formula, table: Table, swept: Collection[str], text: str | None
) -> tuple[Formula, list[str]]:
    """Return the formula to fit, and notes. `text` is the formula as typed, if there was one."""
    names = [name for name in formula.predictors if name in swept] if swept else []
    if not names:
        return formula, []
    n_rows, counts, heads = _surveyed(table, names)
    reasons = {name: why_left_out(name, found, n_rows) for name, found in counts.items()}
    reasons |= dict.fromkeys(_empty(table, heads, n_rows), _EMPTY)
    left_out = {name: reasons[name] for name in names if n_rows and reasons.get(name)}
    doubts = {
        name: f"holds numbers with units or other text, such as {example!r}"
        for name, found in counts.items()
        if len(found) > _FEWEST_NAMED_ROWS
        and name not in left_out
        and (example := first_measurement(_words(found)))
    }
    doubts |= dict.fromkeys(_keys(table, heads, n_rows, len(names)), "looks like an identifier")
    if doubts:
        raise _doubtful(doubts, text)
    by_reason: dict[str | None, list[str]] = {}
    for name, reason in left_out.items():
        by_reason.setdefault(reason, []).append(name)
    notes = [f"Left out, for having {why}: {listing(at, 20)}." for why, at in by_reason.items()]
    if not notes:
        return formula, []
    terms = tuple(term for term in formula.terms if left_out.keys().isdisjoint(columns_in(*term)))
    if not terms:
        raise OddsmithError(f"No column can be a predictor. {' '.join(notes)} Check the table.")
    if _CONSTANT in by_reason:
        warn(notes[list(by_reason).index(_CONSTANT)])
    return replace(formula, terms=terms), notes


def _surveyed(
    table: Table, names: Sequence[str]
) -> tuple[int, dict[str, Counter[Level]], dict[str, np.ndarray]]:
    """The count of rows; the rows of each label, by column; and the first numbers, by column."""

    def in_frame(frame: Frame) -> tuple[Any, ...]:
        counts, heads = {}, {}
        n_early = _HEAD_ROWS - frame.positions[0] if frame.n_rows else 0
        for name in names:
            if isinstance(column := frame[name], Labels):
                found = np.bincount(column.codes + np.intp(1), minlength=len(column.levels) + 1)
                pairs = zip(column.levels, found[1:].tolist(), strict=True)
                counts[name] = Counter({level: count for level, count in pairs if count})
            elif n_early > 0:
                heads[name] = column.rows(slice(n_early)).values  # the rest may be on disk
        return frame.n_rows, counts, heads

    def combine(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
        counts, heads = dict(first[1]), dict(first[2])
        counts |= {name: counts.get(name, Counter()) + more for name, more in second[1].items()}
        heads |= {name: np.append(heads.get(name, []), more) for name, more in second[2].items()}
        return first[0] + second[0], counts, heads

    n_rows, counts, heads = table.map_reduce(in_frame, combine)
    return n_rows, counts, {name: head for name, head in heads.items() if name not in counts}


def _words(counts: Counter[Level]) -> dict[str, int]:
    return {k: n for k, n in counts.items() if isinstance(k, str) and as_number(k) is None}


def why_left_out(name: str, counts: Counter[Level], n_rows: int) -> str | None:
    if reason := next((level for level in counts if isinstance(level, Unusable)), None):
        return reason
    if len(counts) < 2:  # a blank counts as another label, since it may stand for "no"
        return {0: _EMPTY, n_rows: _CONSTANT}.get(counts.total())
    if len(counts) < _FEWEST_NAMED_ROWS and not any(map(str.isdigit, "".join(map(str, counts)))):
        return None  # a few words, as most factors are
    if len(counts) > max(0.8 * counts.total(), _FEWEST_NAMED_ROWS):
        texts = list(map(str, islice(counts, _HEAD_ROWS)))
        # Measurements stored as text differ in length, where codes such as 00123 do not.
        are_codes = len(set(map(len, texts))) == 1 and len(texts[0]) > 4 and texts[0].isdecimal()
        if are_codes or KEY_NAME.search(name):
            return Unusable.KEYS
    return why_unusable(name, _words(counts))


def _empty(table: Table, heads: dict[str, np.ndarray], n_rows: int) -> list[str]:
    names = [n for n, head in heads.items() if head[0] != head[0] and np.isnan(head).all()]

    def in_frame(frame: Frame) -> tuple[int, ...]:
        return tuple(int(frame[name].missing().sum()) for name in names)

    gaps = table.map_reduce(in_frame, add_each) if names else ()
    return [name for name, count in zip(names, gaps, strict=True) if count == n_rows]


def numeric_keys(table: Table, names: Sequence[str]) -> list[str]:
    n_rows, _, heads = _surveyed(table, names)
    return _keys(table, heads, n_rows, len(names))


def _keys(table: Table, heads: dict[str, np.ndarray], n_rows: int, n_swept: int) -> list[str]:
    """Whole numbers that are unique, and are named like a key or count the rows."""
    keys = []
    for name, head in heads.items() if n_rows >= _FEWEST_NAMED_ROWS else ():
        early = head[:_FEWEST_NAMED_ROWS].tolist()
        if len(set(early)) < len(early) / 2 or not all(value.is_integer() for value in early):
            continue
        is_named = KEY_NAME.search(name)
        if len(pd.unique(head)) <= (0.8 if is_named else 0.98) * len(head) or (head % 1).any():
            continue
        if is_named or (n_swept > 1 and _counts_rows(table, name, head, n_rows)):
            keys.append(name)
    return keys


def _counts_rows(table: Table, name: str, head: np.ndarray, n_rows: int) -> bool:
    """A measurement may be whole and distinct, but its values do not lie side by side."""

    def extremes(frame: Frame) -> np.ndarray:
        column = frame[name]
        assert isinstance(column, Numbers)
        return np.array([np.fmax.reduce(k * column.values, initial=-np.inf) for k in (-1, 1)])

    if n_rows < _FEWEST_COUNTED_ROWS:
        return False
    least, high = table.map_reduce(extremes, lambda first, second: np.maximum(first, second))
    low = -least
    is_rising = np.mean(np.diff(head) > 0) > 0.95
    is_year = low > 1700 and high < 2200
    return high - low < (3 if is_rising else 1.25) * n_rows and not is_year


def _doubtful(doubts: dict[str, str], text: str | None) -> OddsmithError:
    found = " ".join(f"Column {name!r} {reason}." for name, reason in doubts.items())
    if text is None:
        return OddsmithError(f"{found} Drop such columns from X, or name them in a formula.")
    return OddsmithError(
        f'{found} To leave such columns out, use the formula "{with_dot_less(text, doubts)}". '
        "If you do mean one, name it in the formula; as categories, in C()."
    )


def refuse_stray_class(response: Name, table: Table) -> None:
    """One row with a label of its own would turn a binary model into a separated multinomial."""

    def first_levels(frame: Frame) -> set[Level]:
        column = frame[response.name]
        is_plain_text = isinstance(column, Labels) and not column.is_declared
        return set(column.as_labels.levels[:3] if is_plain_text else ())

    if len(table.map_reduce(first_levels, lambda first, second: first | second)) < 3:
        return
    ranked = _surveyed(table, [response.name])[1][response.name].most_common()
    if len(ranked) > 2 and ranked[1][1] >= _LARGE_CLASS and all(n == 1 for _, n in ranked[2:]):
        (first, _), (second, _), *strays = ranked
        raise OddsmithError(
            f"The response {response.name!r} has {listing(dict(strays))} only once, "
            f"beside many rows of {first!r} and {second!r}, which looks like a slip. Correct it, "
            f"or make it missing. If it is a class, write C({spell(response)}) in the formula."
        )
