"""Tell what a path holds, and read it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from oddsmith.engine.progress import report_progress
from oddsmith.errors import OddsmithError, listing, suggestion, warn
from oddsmith.io.images.cifar import is_cifar, read_cifar_archive, read_cifar_files
from oddsmith.io.images.folders import (
    entries,
    file_images,
    image_files,
    is_image,
    read_class_folders,
    read_named_files,
)
from oddsmith.io.images.idx import is_idx, read_idx_file, read_idx_folder
from oddsmith.io.images.image_tables import ImageTable, TableHints, is_table, tables_by_part
from oddsmith.io.images.npz import read_npz
from oddsmith.io.images.pixels import upright_pixels
from oddsmith.io.images.published import PUBLISHED, download, published_name
from oddsmith.io.images.sets import Images, ImageSet, array_images, checked_classes
from oddsmith.io.images.split_names import Part, names_no_class, part_and_rest, split_among
from oddsmith.io.tables import TableFile, open_table
from oddsmith.io.user_data import named_columns
from oddsmith.model.pictures import Shape

_TEST_PARTS: tuple[Part, ...] = ("test", "validation")
_NO_HINTS = TableHints()
_ARCHIVES = (".tar", ".tar.gz", ".tgz")
_DEEPEST_WRAPPING = 6
_KINDS = (
    "Give a folder with one folder of PNG or JPEG files for each class, a table of pixels or of "
    "paths and labels, a folder of MNIST's IDX files or CIFAR-10's batches, or an .npz file."
)


def read_set(data: Any, hints: TableHints = _NO_HINTS) -> ImageSet:
    """Read a path, a published set's name, a table, or images and their labels."""
    if isinstance(data, ImageSet):
        return data
    if isinstance(data, Images):
        return ImageSet(data)
    if isinstance(data, list) and data and all(map(_is_path_and_label, data)):
        data = tuple(zip(*data, strict=True))
    if isinstance(data, tuple) and len(data) == 2:
        if not _are_paths(data[0]):
            return ImageSet(array_images(data[0], data[1], "The array"))
        paths = [Path(path).expanduser() for path in data[0]]
        labels = checked_classes(np.asarray(data[1]), len(paths), "The list")
        return ImageSet(file_images(paths, labels))
    with _naming_failures():
        if table := image_table(data, hints):
            return table.image_set()
    data = data.path if isinstance(data, TableFile) else data
    if not isinstance(data, str | os.PathLike):
        raise OddsmithError(
            f"Images with their classes come as a path, a table, or as a pair (images, labels), "
            f"not as {type(data).__name__}."
        )
    name = None if os.path.exists(data) else published_name(os.fspath(data))
    path = download(name) if name else _existing(data)
    report_progress("Reading the images")
    with _naming_failures():
        return _read_folder(path, _DEEPEST_WRAPPING, hints) if path.is_dir() else _read_file(path)


def image_table(data: Any, hints: TableHints) -> ImageTable | None:
    """Recognise a data frame, or a file that is named as a table."""
    data = open_table(data) if isinstance(data, str | os.PathLike) else data
    if isinstance(data, TableFile):
        is_one = str(data.path) == "-" or (is_table(data.path) and not data.path.is_dir())
        return ImageTable(data, hints) if is_one else None
    return ImageTable(data, hints) if named_columns(data) else None


def read_test_images(data: Any, shape: Shape | None = None) -> Images:
    """Of a set that has both parts, take the test part."""
    found = read_set(data, TableHints(size=shape and shape[:2]))
    return found.train if found.test is None else found.test


def read_new_images(data: Any, shape: Shape) -> Images:
    """Read images to predict, which need no classes. A folder gives every image file in it."""
    is_pair = isinstance(data, tuple) and len(data) == 2
    is_pair = is_pair and (_are_paths(data[0]) or np.ndim(data[0]) > np.ndim(data[1]) > 0)
    if is_pair or isinstance(data, Images | ImageSet):
        return read_test_images(data)
    with _naming_failures():
        if table := image_table(data, TableHints(size=shape[:2])):
            return table.images()
    data = data.path if isinstance(data, TableFile) else data
    if isinstance(data, str | os.PathLike):
        with _naming_failures():
            files = image_files(folder) if (folder := Path(data).expanduser()).is_dir() else []
            # A stray picture may lie beside a set's own files.
            is_set = bool(files) and any(map(_is_packed, entries(folder)[0]))
            tables = tables_by_part(entries(folder)[0])["test"] if folder.is_dir() else []
        if len(tables) == 1 and not files:  # a competition's, without the labels of a test part
            return read_new_images(tables[0], shape)
        return file_images(files) if files and not is_set else read_test_images(data)
    if _are_paths(data):
        with _naming_failures():
            found = [image_files(p) if p.is_dir() else [p] for p in map(_existing, data)]
        if not any(found):
            raise OddsmithError(f"Found no images in {listing(map(str, data))}.")
        return file_images([path for files in found for path in files])
    if isinstance(data, Image.Image):
        return array_images(upright_pixels(data)[None], None, "It")
    pixels, (height, width, channels) = np.asarray(data), shape
    if pixels.ndim in (1, 2) and pixels.shape[-1] == height * width * channels:
        pixels = pixels.reshape(-1, *shape)
    elif pixels.ndim == 2 or (pixels.ndim == 3 and _is_one_picture(pixels.shape, shape)):
        pixels = pixels[None]
    return array_images(pixels, None, "The array")


def _are_paths(data: Any) -> bool:
    is_listed = isinstance(data, list | tuple) or getattr(data, "ndim", 0) == 1
    return is_listed and isinstance(next(iter(data), None), str | os.PathLike)


def _is_path_and_label(item: Any) -> bool:
    return isinstance(item, list | tuple) and len(item) == 2 and _are_paths(item)


def _is_one_picture(found: tuple[int, ...], shape: Shape) -> bool:
    return found[2] in (1, 3, 4) and found[1:] != shape[:2]


def _is_packed(path: Path) -> bool:
    return is_idx(path) or is_cifar(path)


@contextmanager
def _naming_failures() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = error.filename or "the images"
        raise OddsmithError(f"Cannot read {where}: {error.strerror or error}.") from None


def _existing(given: str | os.PathLike[str]) -> Path:
    path = Path(given).expanduser()
    if not os.path.exists(path):
        raise OddsmithError(
            f"There is no file or folder {path}.{suggestion(str(path), PUBLISHED)} Give a path, "
            f"or one of the sets {listing(PUBLISHED)}."
        )
    return path


def _read_file(path: Path) -> ImageSet:
    name = path.name.lower()
    if not path.is_file():
        raise OddsmithError(f"{path} is not an ordinary file. {_KINDS}")
    if name.endswith(".npz"):
        return read_npz(path)
    if is_idx(path):
        return ImageSet(read_idx_file(path))
    if is_cifar(path):
        return read_cifar_files([path])
    if name.endswith(_ARCHIVES):
        return read_cifar_archive(path)
    if is_image(path):
        return ImageSet(file_images([path]))
    if name.endswith((".pkl", ".pickle", ".pkl.gz", ".pt", ".pth")):
        raise OddsmithError(
            f"{path} is a pickle, which can run code, so it is not loaded. {_KINDS}"
        )
    unpack = " Unpack it first." if name.endswith(".zip") else ""
    raise OddsmithError(f"Cannot read images from {path}.{unpack} {_KINDS}")


def _read_folder(folder: Path, depth_left: int, hints: TableHints) -> ImageSet:
    files, folders = entries(folder)
    if any(map(is_idx, files)):
        return read_idx_folder(folder)
    if batches := list(filter(is_cifar, files)):
        return read_cifar_files(batches)
    loose, parts = list(filter(is_image, files)), _parts_among(folders) if depth_left else {}
    # Unpacking an archive often leaves a set inside a folder of its own.
    if not parts and len(folders) == 1 and depth_left and _wraps_a_set(folders[0]):
        parts = {"train": folders} if len(loose) < 2 or _holds_classes(folders[0]) else {}
    if parts:
        found = _read_parts(folder, parts, depth_left, hints)
    else:
        found = _read_image_files(folder, loose, folders)
    if found is None or hints.label_column or not _is_labelled_by_folders(found.train):
        found = _read_tables(files, hints, found)
    if parts and len(folders) > 1 and found and found.train.labels is None:
        raise OddsmithError(
            f"{folder} has the folders {listing(f.name for f in folders)}, which look like parts "
            "of a split, but the training images have no classes. Put them in class folders, name "
            "them as in cat.1.jpg, or list their labels in a table. If those folders are the "
            "classes, rename them."
        )
    if found is not None:
        return found
    packed = [path for path in files if path.name.lower().endswith((".npz", *_ARCHIVES))]
    if len(packed) == 1:
        return _read_file(packed[0])
    raise OddsmithError(f"Found no images in {folder}. {_KINDS}")


def _parts_among(folders: list[Path]) -> dict[Part, list[Path]]:
    """The folders that are parts of a split. One that holds only pictures of trains is a class."""
    split, parts = split_among(folder.name for folder in folders), dict[Part, list[Path]]()
    for folder in folders:
        part, rest = part_and_rest(folder.name)
        if split:
            part = split.get(folder.name)
        elif rest or not (_wraps_a_set(folder) if part == "train" else _is_test(folder.name)):
            part = None
        if part:
            parts.setdefault(part, []).append(folder)
    if parts and "train" not in parts:
        parts["train"] = [f for f in folders if not any(f in named for named in parts.values())]
    return parts if len(folders) > 1 else {}


def _is_test(name: str) -> bool:
    """Alone, `valid` and `dev` are as likely to be classes."""
    return name.lower().startswith(("test", "validation", "unlabel")) or name.lower() == "val"


def _read_parts(
    folder: Path, parts: dict[Part, list[Path]], depth_left: int, hints: TableHints
) -> ImageSet | None:
    train = parts["train"]
    train = [f for f in train if part_and_rest(f.name)[0] == "train"] or train
    are_classes = len(train) > 1 and not any(part_and_rest(f.name)[0] for f in train)
    if len(train) != 1 and not are_classes:
        names = listing(sorted(f.name for named in parts.values() for f in named))
        raise OddsmithError(
            f"{folder} has the folders {names}, which look like parts of a split, but no single "
            "one is for training. Give the one to train on, and another as the test set. If they "
            "are classes, rename them."
        )
    if are_classes:
        found = _read_image_files(folder, [], train)
    else:
        found = _read_folder(train[0], depth_left - 1, hints)
    if found is None or found.train.labels is None:
        return found
    tests = (test for part in _TEST_PARTS for test in parts.get(part, ()) if any(entries(test)))
    read = ((test, _read_folder(test, depth_left - 1, hints).train) for test in tests)
    return _with_test(found, read)


def _with_test(found: ImageSet, candidates: Iterator[tuple[Path, Images]]) -> ImageSet:
    """A competition's test images have no classes, so the next candidate may serve."""
    assert found.train.labels is not None
    classes = set(map(str, found.train.labels.categories))
    for path, images in candidates:
        if images.labels is not None and classes & set(map(str, images.labels.categories)):
            return replace(found, test=images)
        warn(f"The images in {path} are not labelled with the classes, so they are not tested on.")
    return found


def _read_image_files(folder: Path, loose: list[Path], folders: list[Path]) -> ImageSet | None:
    """A folder without images is no class."""
    classes = {inner: paths for inner in folders if (paths := image_files(inner))}
    if len(classes) < 2 and len(loose) > sum(map(len, classes.values())):
        return ImageSet(read_named_files(loose))
    if not classes:
        return None
    if loose:
        names = listing((path.name for path in loose), 3)
        warn(f"{folder} has images outside the class folders, which are left out: {names}.")
    if len(classes) == 1:
        ((inner, paths),) = classes.items()
        named = read_named_files(paths)
        if named.labels is not None or names_no_class(inner.name) or inner.name == folder.name:
            return ImageSet(named)
    return ImageSet(read_class_folders(classes))


def _is_labelled_by_folders(images: Images) -> bool:
    """Packed sets count too, since nothing overrules their labels."""
    if images.labels is None or len(images.labels.categories) < 2:
        return False
    if not images.is_files:
        return True
    # Folders such as images/ and masks/, or part_1/ and part_2/, may only divide the files.
    names = list(map(str, images.labels.categories))
    are_numbered = len({name.rstrip("0123456789") or name for name in names}) == 1
    is_telling = not are_numbered and not any(map(names_no_class, names))
    return is_telling and str(images.labels[0]) in images.stored[0].parent.parts


def _read_tables(files: list[Path], hints: TableHints, found: ImageSet | None) -> ImageSet | None:
    """Read the tables in a folder. `found` is what the folder gives without them."""
    tables = tables_by_part(files)
    is_needed = found is None or found.train.labels is None
    if len(tables["train"]) > 1 and is_needed:
        names = listing(path.name for path in tables["train"])
        raise OddsmithError(f"{files[0].parent} has several tables: {names}. Give one of them.")
    if len(tables["train"]) != 1:
        return found
    table = ImageTable(open_table(tables["train"][0]), hints)
    if not is_needed and not table.describes_images:
        return found
    listed = table.image_set()
    if listed.train.labels is None or listed.test is not None:
        return found if found and listed.test is None else listed
    tests = (path for part in _TEST_PARTS for path in tables[part])
    read = ((path, ImageTable(open_table(path), hints)) for path in tests)
    return _with_test(listed, ((path, test.labelled_like(table)) for path, test in read))


def _wraps_a_set(folder: Path) -> bool:
    files, folders = entries(folder)
    return bool(folders) or not any(map(is_image, files))


def _holds_classes(folder: Path) -> bool:
    return len(entries(folder)[1]) > 1
