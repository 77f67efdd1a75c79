"""Reporting any failure to read a file as one error that names the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from oddsmith.errors import OddsmithError


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before the message of any refusal."""
    try:
        yield
    except OddsmithError as error:
        name = "Standard input" if str(path) == "-" else path
        raise OddsmithError(f"{name}: {error}") from error.__cause__


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Also report a damaged file, for which each library has exceptions of its own."""
    with naming(path):
        try:
            yield
        except (OddsmithError, Warning, MemoryError):
            raise
        except Exception as error:
            reason = getattr(error, "strerror", None) or error
            raise OddsmithError(f"The file cannot be read as a table: {reason}") from error
