"""The files that this process has fitted or tested a model on. No output may replace one.

They are remembered here, and not by each fit, because a table can outlive the fit that it is from.
"""

import os
from collections.abc import Iterable

from oddsmith.io.atomic import refuse_overwriting

_protected: set[str] = set()


def protect(paths: Iterable[str | os.PathLike[str]]) -> None:
    _protected.update(os.path.abspath(os.path.expanduser(path)) for path in paths)


def refuse_protected(output: str | os.PathLike[str]) -> None:
    if os.path.exists(os.path.expanduser(output)):
        refuse_overwriting(output, list(_protected))
