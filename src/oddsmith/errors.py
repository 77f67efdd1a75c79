"""Every error and warning that oddsmith raises on purpose."""

import os
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from inspect import currentframe

_PACKAGE_FOLDER = os.path.dirname(__file__) + os.sep


class OddsmithError(ValueError):
    """The input or the request has no valid answer. The message gives the remedy."""


class ConvergenceError(OddsmithError):
    """The solver did not reach its tolerance, so there is no result."""


class OddsmithWarning(UserWarning):
    """The result stands, but the user should know something about it."""


class SeparationWarning(OddsmithWarning):
    """Some columns predict a class perfectly, so their estimates are infinite."""


class AliasWarning(OddsmithWarning):
    """Some columns are exact combinations of earlier ones, so they have no estimate."""


def warn(message: str, category: type[OddsmithWarning] = OddsmithWarning) -> None:
    """Warn at the line of the user's code that called into the package."""
    frame, level = currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items for a message, and count the rest."""
    quoted = [repr(item) for item in items]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(typed: str, known: Iterable[str]) -> str:
    """Return " Did you mean ...?" for the nearest known name, or "" if none is near."""
    by_folded = {name.casefold(): name for name in known}
    close = get_close_matches(typed.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""
