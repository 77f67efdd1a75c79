"""Refuse, before any work, an output file that could only fail after it."""

import os
from collections.abc import Iterable
from contextlib import suppress

from oddsmith.errors import OddsmithError
from oddsmith.io.atomic import atomic_write, refuse_overwriting


class _TrialEndedError(Exception):
    """Abandons a write, so that the file stays as it was."""


def check_outputs(
    outputs: Iterable[str | None], inputs: Iterable[str | os.PathLike[str] | None]
) -> None:
    """Each output must be writable, and be no input or other output. `None`s are ignored."""
    sources, taken = list(inputs), set()
    for output in filter(None, outputs):
        refuse_overwriting(output, sources)
        if (target := os.path.realpath(os.path.expanduser(output))) in taken:
            raise OddsmithError(
                f"Two results would be written to {output}. Give each its own name."
            )
        taken.add(target)
        with suppress(_TrialEndedError), atomic_write(output):
            raise _TrialEndedError
