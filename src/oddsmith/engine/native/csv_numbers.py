"""Read the plain numbers of delimited text in C, which is three times as fast as Arrow."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from oddsmith.engine.native.library import address, kernel

_TEXT, _WHOLE, _DECIMAL = 1, 2, 3


@dataclass
class PlainNumbers:
    """The columns of a file that are expected to hold nothing but numbers and gaps.

    One that disappoints is struck off, so that later blocks do not try it again.
    """

    has_decimals: dict[int, bool] = field(default_factory=dict)  # by position
    mark: str = "."
    has_na: bool = False  # whether NA is a gap, as an empty cell is

    def split(
        self, text: bytes, shape: tuple[int, int], sep: str, wanted: Sequence[int]
    ) -> tuple[dict[int, np.ndarray], bytes]:
        """Return those numbers, and the other `wanted` columns as lines of text.

        Unless the text is lines of one record each, in this shape, it all comes back as it is.
        """
        expected = dict(self.has_decimals)  # other threads may change it
        numeric = sorted(expected.keys() & wanted)
        if not numeric or not text.endswith(b"\n") or sep in f"{self.mark}0123456789+-eE":
            return {}, text
        modes = np.zeros(shape[1], np.int8)
        modes[list(wanted)] = _TEXT
        modes[numeric] = [_DECIMAL if expected[at] else _WHOLE for at in numeric]
        numbers, rest = np.empty((len(numeric), shape[0])), np.empty(len(text), np.uint8)
        notation = ord(sep), ord(self.mark), self.has_na
        length = kernel("split_numbers", "piiipiiipp:i")(
            text, len(text), *shape, address(modes), *notation, address(numbers), address(rest)
        )
        if length < -1:
            self.has_decimals.pop(-2 - length, None)
        if length < 0:
            return {}, text
        return dict(zip(numeric, numbers, strict=True)), rest[:length].tobytes()
