"""Image files: loose, named for their classes, or in one folder for each class."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from oddsmith.errors import listing, warn
from oddsmith.io.images.pixels import SUFFIXES
from oddsmith.io.images.sets import Images
from oddsmith.io.images.split_names import names_no_class, split_among

_CLUTTER = ("__MACOSX", "__pycache__", "@eaDir")
_UNSUPPORTED = (".heic", ".heif", ".avif", ".dcm", ".dng", ".cr2", ".nef", ".svg")
# cat.12, great_dane_3, class2-17 and "cat (4)"; cat12; 12_cat
_NAMING_PATTERNS = (
    re.compile(r"(?P<label>.*?[^\W\d_].*?)[ ._-]+\(?[0-9]+\)?"),
    re.compile(r"(?P<label>[^0-9]*[^\W\d_])[0-9]+"),
    re.compile(r"[0-9]+[ ._-]+(?P<label>[^\W\d_].*)"),
)
_CAMERA_NAME = re.compile(r"(?i)_?(img|dsc[nf]?|pxl|gopr|dji|screen ?shot|scan|frame)(?![a-z]).*")
_LEAST_NAMED_SHARE = 0.9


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


def label_values(texts: Sequence[str]) -> pd.Categorical:
    """Labels that are all whole numbers become numbers."""
    is_numbered = all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", text) for text in set(texts))
    return pd.Categorical([int(text) if is_numbered else text for text in texts])


def read_class_folders(classes: Mapping[Path, list[Path]]) -> Images:
    labels = label_values([folder.name for folder, paths in classes.items() for _ in paths])
    return file_images([path for paths in classes.values() for path in paths], labels)


def read_named_files(paths: Sequence[Path]) -> Images:
    """Take the classes from names such as cat.12.jpg, if nearly all the files have such names."""
    stems = [path.stem for path in paths]
    for labels in _readings(stems):
        named = {path: label for path, label in zip(paths, labels, strict=True) if label}
        if len(named) >= _LEAST_NAMED_SHARE * len(paths) and _are_classes(list(named.values())):
            if others := [path.name for path in paths if path not in named]:
                warn(f"Images without a class in their name are left out: {listing(others, 3)}.")
            return file_images(list(named), label_values(list(named.values())))
    return file_images(paths)


def _readings(stems: list[str]) -> Iterator[Sequence[str | None]]:
    for pattern in _NAMING_PATTERNS:
        matches = map(pattern.fullmatch, stems)
        yield [
            m["label"] if m and not _CAMERA_NAME.fullmatch(m["label"]) else None for m in matches
        ]
    # Of two numbers, as in 7_1234, one is a class only if the other alone tells the files apart.
    if all(re.fullmatch("[0-9]+[._-][0-9]+", stem) for stem in stems):
        first, second = zip(*(re.split("[._-]", stem) for stem in stems), strict=True)
        for labels, numbers in (first, second), (second, first):
            if len(set(numbers)) == len(stems) and max(map(len, labels)) <= 3:
                yield labels


def _are_classes(labels: list[str]) -> bool:
    classes = set(labels)
    are_words = not any(re.search("[0-9]", label) for label in classes)
    is_plausible = len(classes) > 1 and (are_words or 2 * len(classes) <= len(labels))
    return is_plausible and not split_among(classes) and not all(map(names_no_class, classes))
