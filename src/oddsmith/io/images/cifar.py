"""CIFAR-10's batches, binary or pickled, in a folder or still in their archive."""

import re
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from oddsmith.errors import OddsmithError
from oddsmith.io.images.array_pickles import unpickled_arrays
from oddsmith.io.images.image_limits import require_within_limit
from oddsmith.io.images.sets import Images, ImageSet

_BATCH = re.compile(r"(data_batch_\d+|test_batch)(\.bin)?")
_NAMES_FILE, _PICKLED_NAMES_FILE = "batches.meta.txt", "batches.meta"
_SIDE, _N_CLASSES = 32, 10
_RECORD = 1 + 3 * _SIDE * _SIDE  # a label, then the red, green and blue planes


def is_cifar(path: Path) -> bool:
    return _BATCH.fullmatch(path.name) is not None


def read_cifar_files(paths: Iterable[Path]) -> ImageSet:
    """Read batches that lie in one folder."""
    paths = sorted(paths)
    folder = paths[0].parent
    paths = [path for path in paths if path.suffix] or paths
    require_within_limit(sum(path.stat().st_size for path in paths), folder)
    wanted = [*paths, *folder.glob(_NAMES_FILE), *folder.glob(_PICKLED_NAMES_FILE)]
    return _assembled(((path.name, path.read_bytes()) for path in wanted), folder)


def read_cifar_archive(path: Path) -> ImageSet:
    """Nothing is unpacked onto the disk."""

    def members() -> Iterator[tuple[str, bytes]]:
        total = 0
        with tarfile.open(path) as archive:
            for member in archive:
                total += tarfile.BLOCKSIZE + member.size
                require_within_limit(total, f"Unpacked, {path}")
                name = PurePosixPath(member.name).name
                is_wanted = _BATCH.fullmatch(name) or name in (_NAMES_FILE, _PICKLED_NAMES_FILE)
                if is_wanted and member.isfile() and (file := archive.extractfile(member)):
                    yield name, file.read()

    try:
        return _assembled(members(), path)
    except (tarfile.TarError, EOFError, zlib.error):
        raise OddsmithError(f"{path} is damaged or cut short. Download it again.") from None


def _assembled(files: Iterable[tuple[str, bytes]], where: Path) -> ImageSet:
    contents = dict(files)
    names = _class_names(contents, where)
    if not contents:
        raise OddsmithError(f"{where} holds no CIFAR-10 batches. Unpack it, and give the folder.")
    records = {name: _records(content, where / name) for name, content in sorted(contents.items())}
    groups = [[r for name, r in records.items() if name.startswith(w)] for w in ("data", "test")]
    first, *rest = [_images(group, names) for group in groups if group]
    return ImageSet(first, rest[0] if rest else None)


def _class_names(contents: dict[str, bytes], where: Path) -> list[str] | range:
    """Take the files of names out of `contents`."""
    names = contents.pop(_NAMES_FILE, b"").decode(errors="replace").split()
    if pickled := contents.pop(_PICKLED_NAMES_FILE, b""):
        listed = unpickled_arrays(pickled, where / _PICKLED_NAMES_FILE).get("label_names")
        names = [n for n in listed if isinstance(n, str)] if isinstance(listed, list) else names
    return names if len(names) == len(set(names)) == _N_CLASSES else range(_N_CLASSES)


def _pickled_records(content: bytes, path: Path) -> np.ndarray:
    batch = unpickled_arrays(content, path)
    pixels, labels = batch.get("data"), batch.get("labels")
    labels = labels.tolist() if isinstance(labels, np.ndarray) else labels
    if not (
        isinstance(pixels, np.ndarray)
        and isinstance(labels, list)
        and (pixels.dtype, pixels.shape) == (np.uint8, (len(labels), _RECORD - 1))
        and all(isinstance(label, int) and 0 <= label < _N_CLASSES for label in labels)
    ):
        raise OddsmithError(
            f"{path} is not a CIFAR-10 batch, which has 'data' with {_RECORD - 1:,} bytes for "
            "each image, and 'labels' from 0 to 9. Download it again."
        )
    return np.column_stack([np.array(labels, np.uint8), pixels])


def _records(content: bytes, path: Path) -> np.ndarray:
    if not path.suffix:
        return _pickled_records(content, path)
    values = np.frombuffer(content, np.uint8)
    if not content or len(content) % _RECORD or values[::_RECORD].max() >= _N_CLASSES:
        raise OddsmithError(
            f"{path} is not a CIFAR-10 batch, which has {_RECORD:,} bytes for each image, the "
            "first a class from 0 to 9. Download it again."
        )
    return values.reshape(-1, _RECORD)


def _images(batches: list[np.ndarray], names: list[str] | range) -> Images:
    codes = np.concatenate([batch[:, 0] for batch in batches])
    planes = [batch[:, 1:].reshape(-1, 3, _SIDE, _SIDE).transpose(0, 2, 3, 1) for batch in batches]
    pixels = np.concatenate(planes, out=np.empty((len(codes), _SIDE, _SIDE, 3), np.uint8))
    return Images(pixels, pd.Categorical.from_codes(codes, names))
