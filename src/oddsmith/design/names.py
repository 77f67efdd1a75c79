"""When two spellings of a column name or a label mean the same thing."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from oddsmith.errors import OddsmithError, listing, suggestion


def folded(name: str) -> str:
    """Remove differences of letter case, spacing and accent composition."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def match_names(wanted: Iterable[str], available: Sequence[str]) -> dict[str, str]:
    """Map each wanted name to the data's spelling of it. An exact match wins."""
    spellings = defaultdict(list)
    for name in available:
        spellings[folded(name)].append(name)
    matched = {}
    for name in wanted:
        alike = spellings.get(folded(name), [])
        found = [other for other in alike if other == name] or alike
        if not found:
            hint = suggestion(name, available) or f" The columns are {listing(available, 20)}."
            raise OddsmithError(f"The data has no column {name!r}.{hint}")
        if len(found) > 1:
            raise OddsmithError(
                f"The data has {len(found)} columns that could be {name!r}: {listing(found)}. "
                "Give them different names."
            )
        matched[name] = found[0]
    return matched


def likeness(label: str) -> str:
    """Return what labels share that differ in case, spacing, width or a final stop."""
    return folded(unicodedata.normalize("NFKC", label)).rstrip(".,;")


def spelling_variants(labels: Iterable[str]) -> list[str]:
    """Return the first group of labels that look like one label typed in several ways."""
    groups = defaultdict(list)
    for label in labels:
        groups[likeness(label)].append(label)
    return next((group for group in groups.values() if len(group) > 1), [])


class ArrayColumns(Mapping[str, int]):
    """The names x0, x1 and so on, each with its position after an intercept.

    They are not stored, since an array may have a million columns.
    """

    def __init__(self, width: int) -> None:
        self.width = width

    def __len__(self) -> int:
        return self.width

    def __iter__(self) -> Iterator[str]:
        return (f"x{j}" for j in range(self.width))

    def __getitem__(self, name: str) -> int:
        if re.fullmatch("x(0|[1-9][0-9]{0,17})", name) and int(name[1:]) < self.width:
            return int(name[1:]) + 1
        raise KeyError(name)
