"""The IDX files of MNIST and its relatives, gzipped or not."""

import gzip
import re
import struct
import zlib
from hashlib import sha256
from math import prod
from pathlib import Path

import numpy as np

from oddsmith.errors import OddsmithError, listing
from oddsmith.io.images.image_limits import require_within_limit
from oddsmith.io.images.sets import Images, ImageSet, array_images

_NAME = re.compile(r"(.*)(images|labels)[-._]idx\d[-._]ubyte(\.gz)?", re.IGNORECASE)
_TEST_WORD = re.compile("t10k|test")
_UNSIGNED_BYTES = b"\0\0\x08"
_CHUNK = 2**22

# Fashion-MNIST's files are named as MNIST's are, so it is known by its training labels.
_FASHION_LABELS = "657fbd221bfc9f41"
_FASHION_NAMES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)


def is_idx(path: Path) -> bool:
    return _NAME.fullmatch(path.name) is not None


def read_idx_folder(folder: Path) -> ImageSet:
    """Pair each file of images with its labels, and tell the test pair from the training pair."""
    images = _by_prefix(folder, "images")
    if not images:
        raise OddsmithError(f"{folder} has IDX labels but no images. Add the -images-idx3- files.")
    test = [path for prefix, path in images.items() if _TEST_WORD.search(prefix)]
    train = [path for path in images.values() if path not in test]
    if len(train) > 1 or len(test) > 1:
        raise OddsmithError(
            f"{folder} holds several image sets: {listing(path.name for path in images.values())}. "
            "Name one file of images to train on, and another as the test set."
        )
    first, *rest = map(read_idx_file, train + test)
    is_fashion = first.labels is not None and (
        sha256(first.labels.codes.tobytes()).hexdigest().startswith(_FASHION_LABELS)
    )
    return ImageSet(first, rest[0] if rest else None, _FASHION_NAMES if is_fashion else ())


def read_idx_file(path: Path) -> Images:
    """Read a file of images, with the labels that lie beside it, if there are any."""
    labels = _by_prefix(path.parent, "labels").get(_prefix_and_role(path)[0])
    return array_images(_array(path, "images"), labels and _array(labels, "labels"), str(path))


def _prefix_and_role(path: Path) -> tuple[str, str]:
    match = _NAME.fullmatch(path.name.lower())
    return (match[1], match[2]) if match else ("", "")


def _by_prefix(folder: Path, role: str) -> dict[str, Path]:
    # In reverse order, an unpacked file takes the place of its gzipped twin.
    paths = sorted(folder.iterdir(), reverse=True)
    named = {_prefix_and_role(p): p for p in paths if p.is_file() and not p.name.startswith(".")}
    return {prefix: path for (prefix, found), path in named.items() if found == role}


def _array(path: Path, role: str) -> np.ndarray:
    n_dimensions = 3 if role == "images" else 1
    with path.open("rb") as file:
        # Browsers unpack a download and keep its name, so the name decides nothing.
        stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        try:
            if stream.read(4) != _UNSIGNED_BYTES + bytes([n_dimensions]):
                raise OddsmithError(
                    f"{path} is not an IDX file of 8-bit {role}. Check that it is the right file, "
                    "and that it was downloaded whole."
                )
            shape = struct.unpack(f">{n_dimensions}I", stream.read(4 * n_dimensions))
            require_within_limit(prod(max(size, 1) for size in shape), f"By its header, {path}")
            # Memory is taken only as it is filled, so a header that promises too much costs none.
            array = np.empty(prod(shape), np.uint8)
            found = sum(
                stream.readinto(array[at : at + _CHUNK].data) for at in range(0, array.size, _CHUNK)
            )
            has_more = bool(stream.read(1))
        except (EOFError, struct.error, zlib.error, gzip.BadGzipFile):
            raise OddsmithError(f"{path} is damaged or cut short. Download it again.") from None
    if found < array.size or has_more:
        raise OddsmithError(
            f"{path} should hold {' × '.join(f'{size:,}' for size in shape)} values, but has "
            f"{'more' if has_more else f'only {found:,}'}. Download it again."
        )
    return array.reshape(shape)
