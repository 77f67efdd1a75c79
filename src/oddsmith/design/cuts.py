"""The intervals into which `cut` divides a number."""

from dataclasses import dataclass
from itertools import pairwise
from math import inf

import numpy as np

from oddsmith.design.columns import Labels, Level, plain_level
from oddsmith.design.expressions import Call, Expression, spell
from oddsmith.errors import OddsmithError


@dataclass(frozen=True)
class Cut:
    """R's intervals, and one beyond each finite outer break, where R would lose the rows."""

    breaks: tuple[float, ...]  # the finite ones
    closes_below: tuple[bool, ...]  # whether a value at each break belongs to the interval below
    levels: tuple[Level, ...]  # one more than the breaks

    @classmethod
    def of(cls, call: Call) -> "Cut":
        asked = {name: given.value for name, given in call.keywords}
        given = getattr(call.arguments[1], "value", None)
        if not isinstance(given, tuple) or not is_rising(given) or not np.isfinite(given).any():
            raise OddsmithError(
                f"In {spell(call)}, the breaks must be a list of rising numbers, as in "
                "cut(age, [40, 60])."
            )
        right = bool(asked.get("right", True))
        closes_below = dict.fromkeys(given, right)
        if asked.get("include.lowest"):
            closes_below[given[0 if right else -1]] = not right
        edges = sorted({-inf, *given, inf})

        def named(low: float, high: float) -> Level:
            has_low, has_high = not closes_below.get(low, right), closes_below.get(high, right)
            ends = ",".join(f"{end:.15g}".replace("inf", "Inf") for end in (low, high))
            return "(["[has_low] + ends + ")]"[has_high]

        levels, labels = [named(*ends) for ends in pairwise(edges)], asked.get("labels")
        if labels is not None:
            counts = sorted({len(given) - 1, len(levels)} - {0})
            if not isinstance(labels, tuple) or len(labels) not in counts:
                raise OddsmithError(
                    f"In {spell(call)}, labels must list {' or '.join(map(str, counts))} names, "
                    "one for each interval."
                )
            first = 0 if len(labels) == len(levels) else edges.index(given[0])
            levels[first : first + len(labels)] = map(plain_level, labels)
        if len(set(levels)) < len(levels):
            raise OddsmithError(f"In {spell(call)}, each interval needs a label of its own.")
        inner = edges[1:-1]
        return cls(
            tuple(map(float, inner)), tuple(map(closes_below.__getitem__, inner)), (*levels,)
        )

    @property
    def starts(self) -> np.ndarray:
        """The least number in each interval but the first."""
        return np.where(self.closes_below, np.nextafter(self.breaks, inf), self.breaks)

    def __call__(self, x: np.ndarray) -> Labels:
        codes = np.searchsorted(self.starts, x, side="right")
        return Labels(np.where(np.isfinite(x), codes, -1), self.levels, is_declared=True)

    def value_in(self, level: Level) -> float:
        """Some number that has this level."""
        reach = max(1.0, *map(abs, self.breaks))
        edges = [self.breaks[0] - reach, *self.breaks, self.breaks[-1] + reach]
        at = self.levels.index(level)
        return (edges[at] + edges[at + 1]) / 2


def is_cut(expression: Expression) -> bool:
    return isinstance(expression, Call) and expression.function == "cut"


def is_rising(values: tuple[Level, ...]) -> bool:
    numbers = [value for value in values if not isinstance(value, str | bool)]
    return len(numbers) == len(values) > 0 and all(a < b for a, b in pairwise(numbers))
