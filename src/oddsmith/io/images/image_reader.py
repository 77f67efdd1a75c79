"""Tell what a path holds, and read it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from oddsmith.engine.progress import report_progress
from oddsmith.errors import OddsmithError, listing, suggestion, warn
from oddsmith.io.images.cifar import is_cifar, read_cifar_archive, read_cifar_files
from oddsmith.io.images.folders import (
    entries,
    file_images,
    image_files,
    is_image,
    read_class_folders,
)
from oddsmith.io.images.idx import is_idx, read_idx_file, read_idx_folder
from oddsmith.io.images.npz import read_npz
from oddsmith.io.images.pixels import flattened
from oddsmith.io.images.published import PUBLISHED, download, published_name
from oddsmith.io.images.sets import Images, ImageSet, array_images
from oddsmith.model.pictures import Shape

_TRAIN_FOLDERS = ("train", "training", "training_set", "train_set")
_TEST_FOLDERS = ("test", "testing", "test_set", "val", "valid", "validation")
_ARCHIVES = (".tar", ".tar.gz", ".tgz")
_DEEPEST_WRAPPING = 4
_KINDS = (
    "Give a folder with one folder of PNG or JPEG files for each class, a folder of MNIST's IDX "
    "files or CIFAR-10's binary batches, or an .npz file."
)


def read_set(data: Any) -> ImageSet:
    """Read a path, a published set's name, or a pair of arrays: images and labels."""
    if isinstance(data, ImageSet):
        return data
    if isinstance(data, Images):
        return ImageSet(data)
    if isinstance(data, tuple) and len(data) == 2:
        return ImageSet(array_images(data[0], data[1], "The array"))
    if not isinstance(data, str | os.PathLike):
        raise OddsmithError(
            f"Images with their classes come as a path, or as a pair (images, labels), not as "
            f"{type(data).__name__}."
        )
    name = None if os.path.exists(data) else published_name(os.fspath(data))
    path = download(name) if name else _existing(data)
    report_progress("Reading the images")
    with _naming_failures():
        return _read_folder(path, _DEEPEST_WRAPPING) if path.is_dir() else _read_file(path)


def read_test_images(data: Any) -> Images:
    """Of a set that has both parts, take the test part."""
    found = read_set(data)
    return found.train if found.test is None else found.test


def read_new_images(data: Any, shape: Shape) -> Images:
    """Read images to predict, which need no classes. A folder gives every image file in it."""
    is_pair = isinstance(data, tuple) and len(data) == 2 and np.ndim(data[0]) > np.ndim(data[1]) > 0
    if is_pair or isinstance(data, Images | ImageSet):
        return read_test_images(data)
    if isinstance(data, str | os.PathLike):
        with _naming_failures():
            files = image_files(folder) if (folder := Path(data).expanduser()).is_dir() else []
            # A stray picture may lie beside a set's own files.
            is_set = bool(files) and any(map(_is_packed, entries(folder)[0]))
        return file_images(files) if files and not is_set else read_test_images(data)
    if isinstance(data, list | tuple) and data and isinstance(data[0], str | os.PathLike):
        with _naming_failures():
            found = [image_files(p) if p.is_dir() else [p] for p in map(_existing, data)]
        if not any(found):
            raise OddsmithError(f"Found no images in {listing(map(str, data))}.")
        return file_images([path for files in found for path in files])
    if isinstance(data, Image.Image):
        return array_images(np.asarray(flattened(ImageOps.exif_transpose(data)))[None], None, "It")
    pixels, (height, width, channels) = np.asarray(data), shape
    if pixels.ndim in (1, 2) and pixels.shape[-1] == height * width * channels:
        pixels = pixels.reshape(-1, *shape)
    elif pixels.ndim == 2 or (pixels.ndim == 3 and _is_one_picture(pixels.shape, shape)):
        pixels = pixels[None]
    return array_images(pixels, None, "The array")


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


def _read_folder(folder: Path, depth_left: int) -> ImageSet:
    files, folders = entries(folder)
    if any(map(is_idx, files)):
        return read_idx_folder(folder)
    if batches := list(filter(is_cifar, files)):
        return read_cifar_files(batches)
    # A folder that holds only pictures of trains is a class.
    if depth_left and (train := next(filter(_wraps_a_set, _named(folders, _TRAIN_FOLDERS)), None)):
        found = _read_folder(train, depth_left - 1)
        # A competition's test images have no classes, so the next kind of folder may serve.
        for test in _named(folders, _TEST_FOLDERS):
            if (images := _read_folder(test, depth_left - 1).train).labels is not None:
                return replace(found, test=images)
            warn(f"The images in {test} are not in class folders, so they are not tested on.")
        return found
    # Unpacking an archive often leaves a set inside a folder of its own.
    if len(folders) == 1 and depth_left and _wraps_a_set(folders[0]):
        return _read_folder(folders[0], depth_left - 1)
    loose = list(filter(is_image, files))
    if images := read_class_folders(folders):
        if loose:
            names = listing((path.name for path in loose), 3)
            warn(f"{folder} has images outside the class folders, which are left out: {names}.")
        return ImageSet(images)
    if loose:
        return ImageSet(file_images(loose))
    packed = [path for path in files if path.name.lower().endswith((".npz", *_ARCHIVES))]
    if len(packed) == 1:
        return _read_file(packed[0])
    raise OddsmithError(f"Found no images in {folder}. {_KINDS}")


def _wraps_a_set(folder: Path) -> bool:
    files, folders = entries(folder)
    return bool(folders) or not any(map(is_image, files))


def _named(folders: list[Path], names: tuple[str, ...]) -> list[Path]:
    return [folder for name in names for folder in folders if folder.name.lower() == name]
