"""Image files: loose, or in one folder for each class."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from oddsmith.errors import listing, warn
from oddsmith.io.images.pixels import SUFFIXES
from oddsmith.io.images.sets import Images

_CLUTTER = ("__MACOSX", "__pycache__", "@eaDir")
_UNSUPPORTED = (".heic", ".heif", ".avif", ".dcm", ".dng", ".cr2", ".nef", ".svg")


def entries(folder: Path) -> tuple[list[Path], list[Path]]:
    """The files and the folders in a folder, sorted, without those that systems leave behind."""
    with os.scandir(folder) as scan:
        found = [entry for entry in scan if entry.name[0] != "." and entry.name not in _CLUTTER]
    found.sort(key=lambda entry: entry.name)
    files = [Path(entry) for entry in found if entry.is_file()]
    return files, [Path(entry) for entry in found if entry.is_dir()]


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def image_files(folder: Path) -> list[Path]:
    """Every image at any depth."""
    files = list(_walk(folder, set()))
    if others := [path.name for path in files if path.suffix.lower() in _UNSUPPORTED]:
        warn(
            f"{folder} has files in a format that is not read, which are left out: "
            f"{listing(others, 3)}. Convert them to PNG or JPEG."
        )
    return list(filter(is_image, files))


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in visited:  # links may lead in a circle
        return
    visited.add(real)
    files, folders = entries(folder)
    yield from files
    for inner in folders:
        yield from _walk(inner, visited)


def file_images(paths: Sequence[Path], labels: pd.Categorical | None = None) -> Images:
    return Images(np.fromiter(paths, object, len(paths)), labels)


def read_class_folders(folders: Sequence[Path]) -> Images:
    """A folder without images is no class. Folders that are all named by numbers give numbers."""
    classes = {folder.name: paths for folder in folders if (paths := image_files(folder))}
    is_numbered = all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", name) for name in classes)
    labels = [int(name) if is_numbered else name for name in classes for _ in classes[name]]
    return file_images(
        [path for paths in classes.values() for path in paths], pd.Categorical(labels)
    )
