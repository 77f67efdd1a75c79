"""Show progress on standard error, once a job has run long enough for a user to wonder."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from oddsmith.engine.progress import is_listening, listening
from oddsmith.report.document import WIDTH, printable

_PATIENCE = 2.0  # seconds
_TERMINAL_INTERVAL = 0.2
_LOG_INTERVAL = 10.0


@contextmanager
def showing_progress() -> Iterator[None]:
    """A terminal or a notebook gets one line that is rewritten; a log gets a line now and then."""
    if is_listening() or sys.stderr is None:
        yield
        return
    start, has_shown = time.monotonic(), False
    due = start + _PATIENCE

    def rewrites() -> bool:
        return sys.stderr.isatty() or "ipykernel" in sys.modules

    def show(activity: str, fraction_done: float | None) -> None:
        nonlocal due, has_shown
        if (now := time.monotonic()) < due:
            return
        done = "" if fraction_done is None else f" {fraction_done:.0%}"
        line = printable(f"[{now - start:.0f} s] {activity}{done}")
        sys.stderr.write(f"\r{line[: WIDTH - 1]:{WIDTH - 1}}" if rewrites() else f"{line}\n")
        sys.stderr.flush()
        due, has_shown = now + (_TERMINAL_INTERVAL if rewrites() else _LOG_INTERVAL), True

    try:
        with listening(show):
            yield
    finally:
        if has_shown and rewrites():
            sys.stderr.write(f"\r{'':{WIDTH - 1}}\r")
