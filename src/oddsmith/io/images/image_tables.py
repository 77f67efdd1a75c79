"""Tables with a row for each image: its pixels or the path of its file, and perhaps its class."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np

from oddsmith.design.columns import Column, Numbers
from oddsmith.design.names import folded, match_names
from oddsmith.errors import OddsmithError, listing, warn
from oddsmith.io.images.folders import file_images, image_files, is_image, label_values
from oddsmith.io.images.sets import Images, ImageSet, array_images
from oddsmith.io.images.split_names import Part, names_no_class, part_and_rest, part_of
from oddsmith.io.tables import TableFile
from oddsmith.io.user_data import NamedColumns, named_columns
from oddsmith.io.wanted import Wanted

_SUFFIXES = re.compile(r".*\.((csv|tsv|txt)(\.(gz|bz2|xz|zst))?|parquet|feather|xlsx|arff)")
_LABEL_NAMES = ("label", "labels", "class", "target", "category", "y", "digit")
_PATH_NAME = re.compile("path|file|im(a?g|age)|(^|[^a-z])id($|[^a-z])|^name$")
_ROW_NAME = re.compile(r"(image|row)?[ _]?id|index|unnamed: 0")
_SPLIT_NAMES = ("split", "set", "subset", "part", "partition", "usage", "data set", "dataset")
_FEWEST_PIXELS = 4


@dataclass(frozen=True)
class TableHints:
    """What the caller knows of a table."""

    label_column: str | None = None
    size: tuple[int, int] | None = None  # height and width, which serve if the columns fit them


def is_table(path: Path) -> bool:
    return _SUFFIXES.fullmatch(path.name.lower()) is not None


class ImageTable:
    """A file or a data frame, whose columns are read only when they are needed."""

    def __init__(self, data: Any, hints: TableHints) -> None:
        is_file = isinstance(data, TableFile)
        self.path: Path | None = data.path if is_file else None
        self.title, self.hints = data.title if is_file else "The table", hints
        table = named_columns(_with_header(data) if is_file else data)
        assert table is not None
        self.table: NamedColumns = table

    @cached_property
    def pixel_names(self) -> list[str]:
        """The most columns whose names differ only in numbers, in the order of those numbers."""
        alike = defaultdict(list)
        for name in self.table.names:
            alike[re.sub("[0-9]+", "0", folded(name))].append(name)
        names = max(alike.values(), key=len, default=[])
        if len(names) < max(_FEWEST_PIXELS, len(self.table.names) / 2):
            return []
        return sorted(names, key=lambda name: list(map(int, re.findall("[0-9]+", name))))

    @cached_property
    def other_names(self) -> list[str]:
        pixels = set(self.pixel_names)
        return [name for name in self.table.names if name not in pixels]

    def text(self, name: str) -> list[str | None]:
        """A column's cells as they are written."""
        return _cells(self.table.frame(Wanted({name: name}, levels={name: ()}))[name])

    def images(self) -> Images:
        """An image for every row, without classes."""
        return self._pixels() if self.pixel_names else file_images(self._listed[1])

    def image_set(self) -> ImageSet:
        """The rows that have a class, divided by a column such as `split` if there is one."""
        images, parts = self.images(), self._parts()
        if self.pixel_names and images.stored.shape[3] == 3:
            self._refuse_planes(images.stored[:200].astype(float))
        if (name := self._label_name()) is None:
            return ImageSet(images)
        cells = _cells(self.table.frame(Wanted({name: name}, classes=[name]))[name])
        is_known = np.array([cell is not None for cell in cells])
        if not is_known.any():
            return ImageSet(images)
        if n_unknown := int((~is_known).sum()):
            warn(f"{self.title} has rows without a {name!r}, which are left out: {n_unknown:,}.")
            images = images[is_known]
        images = replace(images, labels=label_values([c for c in cells if c is not None]))
        if parts is None:
            return ImageSet(images)
        parts = parts[is_known]
        is_test = parts == ("test" if "test" in parts else "validation")
        return ImageSet(images[parts == "train"], images[is_test] if is_test.any() else None)

    def labelled_like(self, training: "ImageTable") -> Images:
        """The images of a test table, with classes only if it has the training table's column."""
        name = training._label_name() or ""
        if folded(name) not in map(folded, self.other_names):
            return Images(np.empty(0))
        self.hints = replace(self.hints, label_column=name)
        return self.image_set().train

    @property
    def describes_images(self) -> bool:
        try:
            return bool(self.pixel_names or self._listed)
        except OddsmithError:
            return False

    @cached_property
    def _split_name(self) -> str | None:
        return next((name for name in self.other_names if folded(name) in _SPLIT_NAMES), None)

    def _parts(self) -> np.ndarray | None:
        cells = self.text(self._split_name) if self._split_name else []
        parts = {cell: part_of(cell or "") for cell in set(cells)}
        return np.array([parts[c] for c in cells], object) if "train" in parts.values() else None

    def _label_name(self) -> str | None:
        if (given := self.hints.label_column) is not None:
            return match_names([given], self.other_names)[given]
        taken = (self._split_name, None if self.pixel_names else self._listed[0])
        names = [
            n for n in self.other_names if n not in taken and not _ROW_NAME.fullmatch(n.lower())
        ]
        usual = [name for word in _LABEL_NAMES for name in names if folded(name) == word]
        if len(names) > 1 and not usual:
            raise OddsmithError(
                f"{self.title} has several columns that could hold the classes: {listing(names)}. "
                "Name one with `label_column=` or `--label-column`."
            )
        return next(iter(usual or names), None)

    def _pixels(self) -> Images:
        names, shape = self.pixel_names, self._shape()
        frame = self.table.frame(Wanted({name: name for name in names}, numbers=set(names)))
        if not frame.n_rows:
            raise OddsmithError(f"{self.title} has a header but no rows.")
        pixels = np.empty((len(names), frame.n_rows), np.float32)
        for at, name in enumerate(names):
            column = frame[name]
            if not isinstance(column, Numbers) or column.missing().any():
                where = frame.describe_row(int(column.missing().argmax()))
                fault = f"has no value in {where}" if column.missing().any() else "holds text"
                raise OddsmithError(
                    f"{self.title}: the column {name!r} {fault}. Give every pixel a number."
                )
            pixels[at] = column.values
        images = array_images(pixels.T.reshape(-1, *shape), None, self.title)
        return replace(images, row_labels=frame.index)

    def _shape(self) -> tuple[int, int, int]:
        n = len(self.pixel_names)
        shapes = [(*self.hints.size, channels) for channels in (1, 3)] if self.hints.size else []
        shapes += [(isqrt(n // channels), isqrt(n // channels), channels) for channels in (1, 3)]
        for height, width, channels in shapes:
            if height * width * channels == n:
                return height, width, channels
        raise OddsmithError(
            f"{self.title} has {n:,} columns of pixels, from {self.pixel_names[0]!r} to "
            f"{self.pixel_names[-1]!r}, which make no square image. Check that none is missing, "
            "or fit with the images' height and width as the size."
        )

    def _refuse_planes(self, pixels: np.ndarray) -> None:
        """Neighbours in a picture are alike, which shows the order of the colours."""
        n, height, width, _ = pixels.shape
        planes = pixels.reshape(n, 3, height, width).transpose(0, 2, 3, 1)
        as_read, as_planes = (
            sum(np.abs(np.diff(p, axis=axis)).sum() for axis in (1, 2)) for p in (pixels, planes)
        )
        if as_planes < 0.7 * as_read:
            raise OddsmithError(
                f"{self.title} seems to hold all the red values first, but a pixel's red, green "
                "and blue must stand together. Pass (pixels, labels), or an .npz file, with the "
                f"pixels reshaped to (-1, 3, {height}, {width})."
            )

    @cached_property
    def _listed(self) -> tuple[str, list[Path]]:
        """The column that names image files, and those files."""
        finder = _FileFinder(self.path)
        for name in sorted(self.other_names, key=lambda name: not _PATH_NAME.search(folded(name))):
            cells = [(cell or "").replace("\\", "/") for cell in self.text(name)]
            may_be_paths = _PATH_NAME.search(folded(name)) or any(map(is_image, map(Path, cells)))
            if may_be_paths and any(found := [finder.find(cell) for cell in cells]):
                return name, [p or finder.folder / c for p, c in zip(found, cells, strict=True)]
        raise OddsmithError(
            f"{self.title} has neither columns of pixels, such as pixel0, pixel1 and so on, nor a "
            f"column that names image files in {finder.folder.absolute()}. Its columns are "
            f"{listing(self.table.names)}."
        )


class _FileFinder:
    """Finds a listed image by its path, or by its name with or without the extension."""

    def __init__(self, table: Path | None) -> None:
        self.folder = table.parent if table else Path()
        self.part: Part = (part_of(table.name) if table else None) or "train"
        self.may_search = table is not None

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        named = defaultdict(list)
        for path in image_files(self.folder) if self.may_search else ():
            named[path.name].append(path)
            named[path.stem].append(path)
        return named

    def find(self, cell: str) -> Path | None:
        given = Path(os.path.expanduser(cell))
        for path in (self.folder / given, given) if is_image(given) else ():
            if os.path.isfile(path):
                return path
        folders = given.parent.parts
        found = [
            path
            for path in self._by_name.get(given.name, ())
            if not folders or path.parent.parts[-len(folders) :] == folders
        ]
        if len(found) > 1:  # train/1.png and test/1.png
            own = [p for p in found if self.part in map(part_of, p.relative_to(self.folder).parts)]
            if len(own) != 1:
                raise OddsmithError(
                    f"The listed image {cell!r} could be any of {listing(map(str, found), 3)}. "
                    f"List the paths from {self.folder.absolute()}."
                )
            found = own
        return found[0] if found else None


def tables_by_part(files: Sequence[Path]) -> dict[Part, list[Path]]:
    """The tables in a folder that may describe images. A lone one is for training."""
    tables = [p for p in files if is_table(p) and not re.search("(?i)submission|readme", p.name)]
    parts: dict[Part, list[Path]] = defaultdict(list)
    for path in tables:
        name = path.name.partition(".")[0]
        if part := part_and_rest(name)[0] or ("train" if names_no_class(name) else None):
            parts[part].append(path)
    if not parts:
        parts["train"] = [path for path in tables if path.suffix != ".txt"]
    return parts


def _cells(column: Column) -> list[str | None]:
    labels = column.as_labels
    levels = [*map(str, labels.levels), None]
    return [levels[code] for code in labels.codes.tolist()]


def _with_header(file: TableFile) -> TableFile:
    """Name the columns of a file that starts with data: path then class, or class then pixels."""
    if file.options.names is not None or file.options.header is not None:
        return file
    try:
        first = list(file.format.header)
        if not any(is_image(Path(cell)) for cell in first):
            return file
    except OddsmithError as error:
        if "has no header" not in str(error):
            raise
        file = TableFile(file.path, replace(file.options, header=1))
        first = list(file.format.header)
    numbers = [cell for cell in first if cell.isdecimal()]
    if len(numbers) >= _FEWEST_PIXELS and numbers == list(map(str, range(len(numbers)))):
        return file  # as pandas names the columns of an array
    if len(first) <= 2:
        names = ["path", "label"][: len(first)]
        names = names[::-1] if is_image(Path(first[-1])) else names
    else:
        has_label = all(isqrt(len(first) // c) ** 2 * c != len(first) for c in (1, 3))
        names = ["label"] * has_label + [f"pixel{at}" for at in range(len(first) - has_label)]
        if has_label:
            warn(f"{file.title} has no header, so its first column is taken for the classes.")
    return TableFile(file.path, replace(file.options, header=None, names=tuple(names)))
