"""A column of data: numbers, or integer codes of labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from oddsmith.design.names import folded

Level = bool | int | float | str


@dataclass(frozen=True)
class Labels:
    codes: np.ndarray  # -1 where missing
    levels: tuple[Level, ...]  # some may not occur
    is_declared: bool = False  # whether the user chose this order of levels

    def missing(self) -> np.ndarray:
        return self.codes < 0

    def rows(self, which: np.ndarray | slice) -> "Labels":
        return Labels(self.codes[which], self.levels, self.is_declared)

    @property
    def as_labels(self) -> "Labels":
        return self


@dataclass(frozen=True)
class Numbers:
    values: np.ndarray  # float64; NaN where missing
    is_boolean: bool = False

    def missing(self) -> np.ndarray:
        return np.isnan(self.values)

    def rows(self, which: np.ndarray | slice) -> "Numbers":
        return Numbers(self.values[which], self.is_boolean)

    @property
    def as_labels(self) -> Labels:
        values = self.values
        with np.errstate(invalid="ignore"):
            codes = values.astype(np.int16)
        # Small counting numbers, the usual case, are their own codes.
        if len(values) and (codes == values).all() and codes.min() >= 0:
            distinct: Iterable[float] = range(int(codes.max()) + 1)
        else:
            codes, distinct = pd.factorize(values)
        levels = map(bool, distinct) if self.is_boolean else map(plain_level, distinct)
        return Labels(codes, tuple(levels))


Column = Numbers | Labels


def plain_level(value: object) -> Level:
    """Turn any label into a plain Python value, so that a level reads 2 and never 2.0."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return int(value)
    return value if isinstance(value, bool | int | float | str) else str(value)


def as_number(level: Level) -> float | None:
    try:
        number = float(level)
    except (ValueError, OverflowError):
        return None
    return None if np.isnan(number) or "_" in str(level) else number


def sorted_levels(levels: Iterable[Level]) -> list[Level]:
    """Numbers sort numerically, and text by code point."""
    return sorted(levels, key=lambda level: (isinstance(level, str), level))


def find_levels(wanted: Iterable[Level], known: Sequence[Level]) -> list[int]:
    """Give each wanted level's position, or -1; it may be matched by value, text or folded text."""
    exact = {level: position for position, level in enumerate(known)}
    wanted = list(wanted)
    found = [exact.get(level, -1) for level in wanted]
    if -1 not in found:
        return found
    loose: dict[float | str, int] = {}
    for position, level in enumerate(known):
        for key in _loose_keys(level):
            loose[key] = -1 if key in loose else position
    return [
        at if at >= 0 else max(loose.get(key, -1) for key in _loose_keys(level))
        for level, at in zip(wanted, found, strict=True)
    ]


def _loose_keys(level: Level) -> list[float | str]:
    number = as_number(level)
    return [folded(str(level))] + ([] if number is None else [number])
