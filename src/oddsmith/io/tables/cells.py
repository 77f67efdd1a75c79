"""What the text of one cell can mean: a number in some notation, or a gap.

The patterns are written for both Python's `re` and Arrow's RE2.
"""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

PADDING = " \t\r\n\0\x1a\xa0\u2009\u200b\u202f\u3000\ufeff"

# Lower case. These never name a category, so they are missing in any column.
GAPS = {"", "?", ".", "..", "nan", "<na>", "\\n", "#n/a", "#na", "#nv", "#null!", "#div/0!"}
GAPS |= {"#value!", "#ref!", "#num!", "#name?"}
# Missing among numbers, but possibly a category among labels.
DOUBTFUL_GAPS = frozenset({"na", "n/a", "n.a.", "null"})
# Missing among numbers, and a category among labels.
ALL_GAPS = GAPS | DOUBTFUL_GAPS | {"none", "missing", "-", "--", "–", "—"}

CURRENCIES = "$€£¥₹"
TWO_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # decimals or thousands, by the writer's country

_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # full-width ASCII
_NARROW |= str.maketrans("−–\u2019\xa0\u2009\u202f", "--'   ")


def _number_pattern(decimal: str, group: str) -> str:
    plain = rf"(\d+[{decimal}]?\d*|[{decimal}]\d+)([eE][+-]?\d+)?"
    grouped = rf"[1-9]\d{{0,2}}((,\d\d)*[{group} ']\d{{3}})+([{decimal}]\d*)?"
    return rf"^[+-]?({plain}|{grouped}|(?i:inf|infinity))$"


NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_NUMBER = {mark: re.compile(pattern, re.ASCII) for mark, pattern in NUMBER.items()}


def tidy(text: str) -> str:
    """Trim a name or a label, and compose its accents."""
    return unicodedata.normalize("NFC", text.strip(PADDING))


@lru_cache(4096)
def marks_of(text: str) -> str:
    """The decimal marks under which a cell is a number."""
    bare = (text if text.isascii() else text.translate(_NARROW)).strip(PADDING + CURRENCIES + "%")
    bare = bare[1:-1] if bare[:1] + bare[-1:] == "()" and len(bare) > 5 else bare
    return "".join(mark for mark, pattern in _NUMBER.items() if pattern.match(bare))


def is_gap(text: str) -> bool:
    """Say whether a cell would be missing in a numeric column."""
    return text.lower() in ALL_GAPS


def flags(mask: pa.Array) -> np.ndarray:
    """Turn Arrow booleans into NumPy's, with false for null."""
    return (mask.fill_null(False) if mask.null_count else mask).to_numpy(zero_copy_only=False)


def raw_bytes(cells: pa.Array) -> np.ndarray:
    """All the text of a string array, which shows at once what no cell holds."""
    return np.frombuffer(cells.buffers()[2] or b"", np.uint8)


def is_text(cells: pa.Array) -> bool:
    return cells.type in (pa.string(), pa.large_string())


def filled_cells(cells: pa.Array) -> np.ndarray:
    if pa.types.is_string(cells.type):
        return flags(pc.greater(pc.binary_length(pc.utf8_trim(cells, PADDING)), 0))
    return flags(pc.invert(pc.is_null(cells, nan_is_null=True)))


@dataclass(frozen=True)
class Numerals:
    """Trimmed cells, read as numbers in each notation that fits them."""

    bare: pa.Array  # without currency or percent signs, and with any minus sign in front
    fits: dict[str, np.ndarray]  # by decimal mark
    signs: dict[str, np.ndarray]  # the cells that have each currency or percent sign

    @classmethod
    def of(cls, texts: pa.Array) -> "Numerals":
        if raw_bytes(texts).max(initial=0) > 127:
            texts = pa.array([text.translate(_NARROW) for text in texts.to_pylist()], pa.string())
        signs = {}
        if flags(pc.match_substring_regex(texts, rf"[{CURRENCIES}%)]")).any():
            signs = {sign: flags(pc.match_substring(texts, sign)) for sign in CURRENCIES + "%"}
            texts = pc.replace_substring_regex(texts, rf" ?[{CURRENCIES}] ?| ?%$", "")
            texts = pc.replace_substring_regex(texts, r"^\((.+)\)$", r"-\1")  # as accountants do
        fits = {mark: flags(pc.match_substring_regex(texts, NUMBER[mark])) for mark in ".,"}
        return cls(texts, fits, signs)

    def values(self, mark: str) -> np.ndarray:
        """Parse the cells exactly; NaN where one is no number with this decimal mark."""
        digits = pc.if_else(self.fits[mark], self.bare, None)
        digits = pc.replace_substring_regex(digits, rf"^\+|[{'.,'.replace(mark, '')} ']", "")
        digits = pc.replace_substring(digits, mark, ".")
        if "%" in self.signs:
            # An exponent gives the float nearest to the fraction, which division may miss.
            shifted = pc.replace_substring_regex(digits, r"^(-?[\d.]+)$", r"\1e-2")
            digits = pc.if_else(self.signs["%"], shifted, digits)
        return digits.cast(pa.float64()).to_numpy(zero_copy_only=False)
