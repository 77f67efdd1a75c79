"""What the text of one cell can mean: a number in some notation, a gap or a date.

The patterns are written for both Python's `re` and Arrow's RE2.
"""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

PADDING = " \t\r\n\0\x1a\xa0\u2009\u200b\u202f\u3000\ufeff"

# Lower case. These never name a category, so they are missing in any column.
GAPS = frozenset(
    {"", "?", ".", "..", "nan", "<na>", "\\n", "#n/a", "#na", "#nv", "#null!", "#div/0!"}
    | {"#value!", "#ref!", "#num!", "#name?"}
)
# Missing among numbers, but possibly a category among labels.
DOUBTFUL_GAPS = frozenset({"na", "n/a", "n.a.", "null"})
# Missing among numbers, and a category among labels.
NUMERIC_GAPS = DOUBTFUL_GAPS | {"none", "missing", "-", "--", "–", "—"}

_CURRENCY = "[$€£¥₹]"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m|z|utc|[+-]\d\d(:?\d\d)?)?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?(\d\d|\d{4})|(19|20)\d\d-(0\d|1[0-2])"
    rf"|(\d\d?\.?[- ]?)?{_MONTH}[- ]?(\d\d?,? )?(\d\d|\d{{4}})|\d\d?[- ]{_MONTH}"
)
DATE = re.compile(rf"({_DAY})(,?[ t]{_CLOCK})?|{_CLOCK}", re.IGNORECASE)
MEASUREMENT = re.compile(r"(\D{1,3} |[<>~≤≥])?[+-]?\d[\d.,]* ?[^\d]{0,12}2?")

_NARROW = {
    ord(wide): plain for wide, plain in zip("−–\u2019\xa0\u2009\u202f", "--'   ", strict=True)
}
_NARROW |= {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}  # full-width ASCII


def _number_pattern(decimal: str, group: str) -> str:
    plain = rf"(\d+[{decimal}]?\d*|[{decimal}]\d+)([eE][+-]?\d+)?"
    grouped = rf"[1-9]\d{{0,2}}((,\d\d)*[{group} ']\d{{3}})+([{decimal}]\d*)?"
    return rf"^[+-]?({plain}|{grouped}|(?i:inf|infinity))$"


NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_ANY_NUMBER = re.compile(f"{NUMBER['.']}|{NUMBER[',']}")


def tidy(text: str) -> str:
    """Trim a name or a label, and compose its accents."""
    return unicodedata.normalize("NFC", text.strip(PADDING))


def is_number(text: str) -> bool:
    return _ANY_NUMBER.match(text.strip(PADDING + "$€£%")) is not None


def is_gap(text: str) -> bool:
    """Say whether a cell would be missing in a numeric column."""
    return text.lower() in GAPS or text.lower() in NUMERIC_GAPS


def flags(mask: pa.Array) -> NDArray[np.bool_]:
    """Turn Arrow booleans into NumPy's, with false for null."""
    return mask.fill_null(False).to_numpy(zero_copy_only=False)


def stored_values(numbers: pa.Array) -> NDArray[np.float64]:
    """View a float64 array's memory; a null may hold anything."""
    return np.frombuffer(numbers.buffers()[1], np.float64, len(numbers), 8 * numbers.offset)


def is_text(cells: pa.Array) -> bool:
    return pa.types.is_string(cells.type)


@dataclass(frozen=True)
class Numerals:
    """Distinct cells, read as numbers in each notation that fits them."""

    bare: pa.Array  # without currency or percent signs, and with any minus sign in front
    fits: dict[str, NDArray[np.bool_]]  # by decimal mark
    percent: NDArray[np.bool_]

    @classmethod
    def of(cls, texts: pa.Array) -> "Numerals":
        if not flags(pc.string_is_ascii(texts)).all():
            texts = pa.array([text.translate(_NARROW) for text in texts.to_pylist()], pa.string())
        percent = flags(pc.ends_with(texts, "%"))
        if flags(pc.match_substring_regex(texts, rf"{_CURRENCY}|[%)-]$")).any():
            texts = pc.replace_substring_regex(texts, rf" ?{_CURRENCY} ?| ?%$", "")
            # Accountants write -5 as (5) or 5-.
            texts = pc.replace_substring_regex(texts, r"^\((.+)\)$|^(.+)-$", r"-\1\2")
        fits = {mark: flags(pc.match_substring_regex(texts, NUMBER[mark])) for mark in ".,"}
        return cls(texts, fits, percent)

    def has(self, mark: str) -> NDArray[np.bool_]:
        return flags(pc.match_substring(self.bare, mark))

    def values(self, decimal: str) -> pa.Array:
        """Parse the cells exactly; null where one is no number in this notation."""
        digits = pc.if_else(self.fits[decimal], self.bare, None)
        digits = pc.replace_substring_regex(digits, rf"^\+|[{'.,'.replace(decimal, '')} ']", "")
        digits = pc.replace_substring(digits, decimal, ".")
        if self.percent.any():
            # An exponent gives the float nearest to the fraction, which division may miss.
            shifted = pc.replace_substring_regex(digits, r"^(-?[\d.]+)$", r"\1e-2")
            digits = pc.if_else(self.percent, shifted, digits)
        return digits.cast(pa.float64())
