"""The order in which a reader expects labels such as `<40`, `40-79` and `120+`."""

import re
from collections.abc import Sequence

from oddsmith.design.columns import Level

_BELOW = re.compile(r"(?:<=?|≤|under|below|less than|up to)\s*", re.IGNORECASE)
_ABOVE = re.compile(r"(?:>=?|≥|over|above|more than)\s*", re.IGNORECASE)
# A hyphen is a minus sign only at the start; elsewhere it joins the ends of a range.
_NUMBER = re.compile(r"((?:^-)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|^-[Ii]nf)")


def natural_order(levels: Sequence[Level]) -> list[int]:
    """Positions of the levels: by code point, but with the numbers in them by value."""

    def key(at: int) -> tuple[object, ...]:
        text, side = str(levels[at]), 0
        if text[:1] in ("(", "["):
            text = text[1:].replace(",", " ")
        for pattern, beyond in (_BELOW, -1), (_ABOVE, 1):
            if (found := pattern.match(text)) and re.search(r"\d", text):
                text, side = text[found.end() :], beyond
        start, *rest = _NUMBER.split(text)
        pieces = [piece if k % 2 else float(piece.replace(",", "")) for k, piece in enumerate(rest)]
        return start, pieces[:1], side, pieces[1:]

    positions = range(len(levels))
    is_text = all(isinstance(level, str) for level in levels)
    return sorted(positions, key=key) if is_text else list(positions)
