"""Recognise the parts of a split by their names: `train`, `seg_test`, `valid2017`, `TestSet`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

Part = Literal["train", "test", "validation", "unlabelled"]

_PARTS: dict[Part, str] = {
    "train": "train(ing)?",
    "test": "test(ing)?|holdout",
    "validation": "val|valid|validate|validation|dev|eval|evaluation",
    "unlabelled": "pred|predict|predictions?|unlabell?ed|inference",
}
_FILLER = "(data)?sets?|data|images?|imgs?|pics?|pictures?|photos?|files?|split|labels?"


def _words(name: str) -> list[str]:
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return [word for word in re.findall(r"[^\W\d_]+", spaced) if not re.fullmatch(_FILLER, word)]


def part_and_rest(name: str) -> tuple[Part | None, str]:
    """The part that a name speaks of, and its other words, without numbers or words like 'set'."""
    words = _words(name)
    for at, word in enumerate(words):
        for part, pattern in _PARTS.items():
            if re.fullmatch(f"({pattern})({_FILLER})?", word):
                return part, " ".join(words[:at] + words[at + 1 :])
    return None, " ".join(words)


def part_of(name: str) -> Part | None:
    return part_and_rest(name)[0]


def names_no_class(name: str) -> bool:
    """Whether a name such as `images` or `test1` says nothing of what the pictures show."""
    return not part_and_rest(name)[1] and any(map(str.isalpha, name))


def split_among(names: Iterable[str]) -> dict[str, Part]:
    """The names that differ only in their part. `bullet_train` and `test_tube` do not."""
    groups: dict[str, dict[str, Part]] = defaultdict(dict)
    for name in names:
        part, rest = part_and_rest(name)
        if part or names_no_class(name):
            groups[rest][name] = part or "train"
    splits = (group for group in groups.values() if len(set(group.values())) > 1)
    return {name: part for group in splits for name, part in group.items()}
