"""The files that a path, a folder or a glob names, read as one table."""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from oddsmith.design.names import folded, match_names
from oddsmith.errors import OddsmithError
from oddsmith.io.scan import FileScan, Findings
from oddsmith.io.tables import TableFile
from oddsmith.io.wanted import Wanted

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def paths_in(path: Path) -> list[Path]:
    """The files of a folder or a glob, with `part2` before `part10`; any other path itself."""
    if path.is_dir():
        found = list(_visible_files(path))
    elif glob.has_magic(str(path)) and not path.exists():
        matches = map(Path, glob.glob(str(path), recursive=True))
        listed = (_visible_files(match) if match.is_dir() else [match] for match in matches)
        found = list({file for files in listed for file in files if _is_visible(file.name)})
    else:
        return [path]
    if not found:
        raise OddsmithError(f"{path}: There are no files there. Check the folder or the pattern.")
    return sorted(found, key=_natural_order)


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "_"))  # as are Spark's _SUCCESS and its checksums


def _visible_files(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise OddsmithError(f"{error.filename}: The folder cannot be read: {error.strerror}.")

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = filter(_is_visible, folders)
        yield from (Path(parent, name) for name in filter(_is_visible, names))


def _natural_order(path: Path) -> tuple[list[int | str], Path]:
    runs = re.split(r"([0-9]+)", str(path))
    return [int(run) if at % 2 else run for at, run in enumerate(runs)], path


@dataclass(frozen=True)
class Member:
    """One file of a table, with the columns that folders such as `year=2020` give it."""

    file: TableFile
    constants: Mapping[str, str | None]

    @property
    def names(self) -> list[str]:
        return [*self.file.names, *(name for name in self.constants if name not in self.file.names)]

    def scan(self, wanted: Wanted, findings: Findings) -> FileScan:
        names = self.names
        try:
            match_names(wanted.spellings.values(), names)
        except OddsmithError as error:
            remedy = " To leave files out, use a pattern such as *.csv." * (
                "no column" in str(error)
            )
            raise OddsmithError(f"{self.file.path}: {error}{remedy}") from None
        return FileScan(self.file, wanted, findings, self.constants)


@dataclass(frozen=True)
class Files:
    """Files that are all read with the options of `given`. Their columns may be in any order."""

    given: TableFile
    are_read_by_workers: bool = False  # of the current Dask client

    @cached_property
    def paths(self) -> list[Path]:
        return paths_in(self.given.path)

    def members(self) -> Iterator[Member]:
        if self.paths == [self.given.path]:
            yield Member(self.given, {})  # it may hold the only copy of a pipe's data
            return
        top = next(at for at in (self.given.path, *self.given.path.parents) if at.is_dir())
        for path in self.paths:
            pairs = (part.partition("=") for part in path.parts[len(top.parts) : -1])
            constants = {
                unquote(name): None if text == _NO_VALUE else unquote(text)
                for name, is_pair, text in pairs
                if is_pair
            }
            yield Member(TableFile(path, self.given.options), constants)

    @cached_property
    def names(self) -> list[str]:
        """Those of every file, so that `.` cannot pass over a column that the first one lacks."""
        names: list[str] = []
        for member in self.members():
            known = set(map(folded, names))
            names += [name for name in member.names if folded(name) not in known]
        return names
