"""A column of data: numbers, or integer codes of labels."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from math import isclose
from typing import Literal

import numpy as np
import pandas as pd

from oddsmith.design.names import folded

Level = bool | int | float | str
# Of a categorical's levels: as its type lists them; listed, and said to be ranks; that of the
# codes behind value labels, which may be ranks; or left for us to sort.
LevelOrder = Literal["listed", "ranked", "coded", "sorted"]

LARGEST_EXACT = 2**53  # beyond it, float64 merges neighbouring whole numbers


@dataclass(frozen=True)
class Labels:
    codes: np.ndarray  # -1 where missing
    levels: tuple[Level, ...]  # some may not occur
    is_declared: bool = False  # whether its type says that it is categorical
    order: LevelOrder = "listed"  # applies if it is declared; other levels are sorted

    def missing(self) -> np.ndarray:
        return self.codes < 0

    def rows(self, which: np.ndarray | slice) -> "Labels":
        return type(self)(self.codes[which], self.levels, self.is_declared, self.order)

    @property
    def as_labels(self) -> "Labels":
        return self

    def renamed(self, levels: Sequence[Level | None]) -> "Labels":
        """Give each level a new name. Equal names become one level, and `None` is missing."""
        code_of = {level: code for code, level in enumerate(dict.fromkeys(levels))}
        codes = self.codes
        if None in code_of or len(code_of) < len(levels):
            code_of = {
                level: code for code, level in enumerate(k for k in code_of if k is not None)
            }
            codes = np.array([*(code_of.get(level, -1) for level in levels), -1], np.int32)[codes]
        return Labels(codes, tuple(code_of), self.is_declared, self.order)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Numbers:
    values: np.ndarray  # float64; NaN where missing
    is_boolean: bool = False
    exact: np.ndarray | None = None  # the same as integers, if some are too long for float64

    def missing(self) -> np.ndarray:
        return np.isnan(self.values)

    def rows(self, which: np.ndarray | slice) -> "Numbers":
        exact = None if self.exact is None else self.exact[which]
        return Numbers(self.values[which], self.is_boolean, exact)

    @property
    def as_labels(self) -> Labels:
        values = self.values
        if self.exact is not None:
            codes, keys = pd.factorize(self.exact)
            return Labels(
                np.where(self.missing(), -1, codes), tuple(map(plain_level, keys.tolist()))
            )
        with np.errstate(invalid="ignore"):
            codes = values.astype(np.int16)
        # Small counting numbers, the usual case, are their own codes.
        if len(values) and (codes == values).all() and codes.min() >= 0:
            counted = range(int(codes.max()) + 1)
            return Labels(codes, tuple(map(bool, counted) if self.is_boolean else counted))
        codes, distinct = pd.factorize(values)
        is_whole = np.abs(distinct).max(initial=0) < 1e16 and (distinct == np.floor(distinct)).all()
        if is_whole and not self.is_boolean:  # such as the keys of a million clusters
            return Labels(codes, tuple(distinct.astype(np.int64).tolist()))
        levels = list(map(bool if self.is_boolean else plain_level, distinct.tolist()))
        return Labels(codes, ()).renamed(levels)


Column = Numbers | Labels


class Unusable(StrEnum):
    """What a column may hold that no model can use."""

    DATES = "dates or times"
    KEYS = "names, keys or free text"
    NESTED = "neither numbers nor labels"

    def column(self, n_rows: int) -> Labels:
        """Stands in for such a column, until '.' leaves it out."""
        return Labels(np.zeros(n_rows, np.int8), (self,))


def without_missing(column: Column, missing: Collection[str] | None) -> Column:
    """Blank out the values that the user listed. A number matches its float32 too."""
    if not missing:
        return column
    codes = {number for number in map(as_number, missing) if number is not None}
    if isinstance(column, Labels):
        levels = column.levels
        return column.renamed([None if str(k) in missing or k in codes else k for k in levels])
    with np.errstate(over="ignore"):
        codes |= {k for code in codes if plain_level(k := float(np.float32(code))) == code}
    is_listed = np.isin(column.values, list(codes))
    return replace(column, values=np.where(is_listed, np.nan, column.values))


def plain_level(value: object) -> Level:
    """Turn any label into a plain Python value, so that a level reads 2 and never 2.0.

    A code that was stored as float32 reads as it was typed: 0.2, and not 0.20000000298.
    """
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, float):
        return value if isinstance(value, bool | int | str) else str(value)
    if value.is_integer():
        return int(value) if abs(value) < 1e16 else value
    typed = float(f"{value:.6g}")
    # A workbook keeps 15 digits of that float32.
    is_float32 = abs(typed) < 1e30 and isclose(np.float32(typed), value, rel_tol=1e-14)
    return typed if is_float32 else value


def as_number(level: Level) -> float | None:
    try:
        number = float(level)
    except (ValueError, OverflowError):
        return None
    return None if number != number or "_" in str(level) else number


def sorted_levels(levels: Iterable[Level]) -> list[Level]:
    """Numbers sort numerically, and text by code point."""
    return sorted(levels, key=lambda level: (isinstance(level, str), level))


def merged_levels(
    first: Sequence[Level], second: Sequence[Level], order: LevelOrder
) -> tuple[tuple[Level, ...], LevelOrder]:
    """The levels of two parts of a categorical. Where the orders clash, neither is kept."""
    short, long = sorted([first, second], key=len)
    remaining = iter(long)
    if all(level in remaining for level in short):
        return tuple(long), order
    return tuple(dict.fromkeys([*first, *second])), "sorted"


def find_levels(wanted: Iterable[Level], known: Sequence[Level]) -> list[int]:
    """Give each wanted level's position, or -1; it may be matched by value, text or folded text."""
    exact = {level: position for position, level in enumerate(known)}
    wanted = list(wanted)
    found = [exact.get(level, -1) for level in wanted]
    if -1 not in found:
        return found
    values = [_value(level) for level in known]
    by_value = {value: at for at, value in enumerate(values) if value is not None}
    if len(by_value) + values.count(None) < len(values):
        by_value = {}  # beside 250.1 and 250.10, a spelling means something
    by_text: dict[str, int] = {}
    for position, text in enumerate(folded(str(level)) for level in known):
        by_text[text] = -1 if text in by_text else position
    return [
        at if at >= 0 else by_text.get(folded(str(level)), by_value.get(_value(level), -1))  # type: ignore[arg-type]
        for level, at in zip(wanted, found, strict=True)
    ]


def _value(level: Level) -> Level | None:
    number = as_number(level)
    if number is not None and abs(number) >= LARGEST_EXACT and str(level).lstrip("-").isdecimal():
        return int(level)
    return None if number is None else plain_level(number)
