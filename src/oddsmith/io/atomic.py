"""Writing a file so that a failure leaves the old one whole."""

import os
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from oddsmith.errors import OddsmithError


@contextmanager
def _unwinding_when_terminated() -> Iterator[None]:
    """End by an exception, so that temporary files are removed on the way out.

    At other times the signals keep their default, which acts even while Python waits for a pipe.
    """
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    fatal = [number for number in numbers if is_main and signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, lambda number, _frame: sys.exit(128 + number))
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and move it into place if all goes well.

    The temporary file has the same extension, for writers that choose a format by it.
    """
    # Resolving writes through a symbolic link instead of replacing the link.
    target = Path(os.path.realpath(os.path.expanduser(path)))
    if os.path.exists(target) and not target.is_file():
        what = "a folder" if target.is_dir() else "not an ordinary file"
        raise OddsmithError(f"Cannot write {path}: it is {what}. Give the name of a file.")
    if not os.path.isdir(target.parent):
        raise OddsmithError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    temporary = target.with_name(f".oddsmith-{secrets.token_hex(6)}{Path(path).suffix}")
    with _unwinding_when_terminated():
        try:
            temporary.touch(exist_ok=False)
            if target.exists():
                shutil.copymode(target, temporary)
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            os.replace(temporary, target)
        except OSError as error:
            raise OddsmithError(f"Cannot write {path}: {error.strerror or error}.") from error
        finally:
            with suppress(OSError):
                temporary.unlink()


def refuse_overwriting(
    output: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str] | None]
) -> None:
    """Refuse an output path that is one of the inputs under any name. `None`s are ignored."""
    for source in inputs:
        with suppress(OSError):  # a file that does not exist cannot be overwritten
            if source is not None and os.path.samefile(
                os.path.expanduser(output), os.path.expanduser(source)
            ):
                raise OddsmithError(
                    f"Writing {output} would overwrite the input {source}. Choose another name."
                )
