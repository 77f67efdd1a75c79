"""The choices that settle what a file leaves ambiguous, and how messages offer them."""

import json
import shlex
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from oddsmith.design.expressions import Name, spell
from oddsmith.errors import OddsmithError


@dataclass(frozen=True)
class ReadOptions:
    """The keyword arguments of `open_table`, which describes them."""

    sep: str | None
    decimal: str | None
    encoding: str | None
    sheet: str | int | None
    header: int | None
    names: tuple[str, ...] | None
    skip_rows: frozenset[int] | None
    missing: frozenset[str] | None
    merge_labels: bool
    value_labels: bool

    def __post_init__(self) -> None:
        if self.sep is not None and (len(self.sep) != 1 or self.sep in '"\r\n\0'):
            raise OddsmithError(f"sep must be one character, such as ';', not {self.sep!r}.")
        if self.decimal not in (None, ".", ","):
            raise OddsmithError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        for line in [*(self.skip_rows or ()), *([] if self.header is None else [self.header])]:
            if not isinstance(line, int) or line < 1:
                raise OddsmithError(f"header and skip_rows take line numbers from 1, not {line!r}.")
        if self.names is not None and not all(isinstance(name, str) for name in self.names):
            raise OddsmithError("names must be a list of text, with a name for each column.")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, TypeError):
            raise OddsmithError(
                f"Unknown encoding {self.encoding!r}. Try utf-8 or cp1251."
            ) from None

    def skipping(self, *lines: int) -> str:
        """Show how to leave out these lines as well."""
        return spelled("skip_rows", sorted({*(self.skip_rows or ()), *lines}))

    def as_missing(self, *texts: str) -> str:
        """Show how to read these values as missing as well."""
        listed = [*sorted(self.missing or ()), *texts]
        return spelled("missing", listed if listed[1:] else listed[0])


class Note(NamedTuple):
    """Something that was assumed."""

    text: str
    is_doubtful: bool = False  # then it is a warning too


Notes: TypeAlias = dict[str, Note]  # by topic, so that each is said once


def spelled(option: str, value: str | int | bool | list[int] | list[str]) -> str:
    """Show how to set an option, in Python and on the command line."""
    flag = option.replace("_", "-")
    if isinstance(value, bool):
        python, shell = str(value), f"--{flag}" if value else f"--no-{flag}"
    else:
        python = json.dumps(value, ensure_ascii=False)
        words = [str(word) for word in (value if isinstance(value, list) else [value])]
        words = words if option == "missing" else [",".join(words) or "none"]
        shell = " ".join(f"--{flag} {shlex.quote(word)}" for word in words)
    return f"`om.open_table(path, {option}={python})` or `{shell}`"


def as_categories(column: str) -> str:
    return f"If the values are categories, write C({spell(Name(column))}) in the formula."
