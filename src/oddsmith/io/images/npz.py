"""NumPy's .npz archives, under the names that Keras, scikit-learn and others give the arrays."""

import re
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError

import numpy as np

from oddsmith.errors import OddsmithError, listing
from oddsmith.io.images.image_limits import require_within_limit
from oddsmith.io.images.sets import Images, ImageSet, array_images

_PART = re.compile("train(ing)?|test(ing)?|val(id|idation)?")
_ROLES = {
    "images": ("images", "image", "imgs", "x", "data", "pixels", "arr0"),
    "labels": ("labels", "label", "y", "target", "targets", "arr1"),
}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, TokenError, RuntimeError)


def read_npz(path: Path) -> ImageSet:
    """A validation part serves as the test set if there is no other."""
    try:
        with zipfile.ZipFile(path) as archive:
            keys = {_meaning(name): name for name in archive.namelist()}

            def part(*choices: str) -> Images | None:
                found = next((name for name in choices if _key(keys, name, "images")), None)
                if found is None:
                    return None
                images, labels = (_key(keys, found, role) for role in _ROLES)
                what = f"{images.removesuffix('.npy')!r} in {path}"
                classes = _array(archive, labels, path) if labels else None
                return array_images(_array(archive, images, path), classes, what)

            parts = [images for images in (part("tra", ""), part("tes", "val")) if images]
    except OddsmithError:
        raise
    except _DAMAGE as error:
        raise OddsmithError(f"{path} is not a sound .npz file ({error}). Save it again.") from None
    if not parts:
        raise OddsmithError(
            f"{path} holds {listing(name.removesuffix('.npy') for name in keys.values())}. Name "
            "the arrays images and labels; or x_train, y_train, x_test and y_test."
        )
    return ImageSet(parts[0], parts[1] if len(parts) > 1 else None)


def _meaning(name: str) -> tuple[str, str]:
    """Split a name such as X_train into the start of its part and the word that remains."""
    letters = re.sub("[^a-z0-9]", "", name.removesuffix(".npy").lower())
    part = _PART.search(letters)
    return part[0][:3] if part else "", _PART.sub("", letters)


def _key(keys: dict[tuple[str, str], str], part: str, role: str) -> str:
    return next((keys[part, word] for word in _ROLES[role] if (part, word) in keys), "")


def _array(archive: zipfile.ZipFile, key: str, path: Path) -> np.ndarray:
    what = f"{key.removesuffix('.npy')!r} in {path}"
    with archive.open(key) as file:
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0
        read_header = read_header if is_first_version else np.lib.format.read_array_header_2_0
        shape, _, dtype = read_header(file)
        if dtype.hasobject:
            raise OddsmithError(
                f"{what} holds pickled objects, which can run code, so it is not loaded. "
                "Save numbers or plain text instead, as with labels.astype(str)."
            )
        require_within_limit(int(np.prod(shape, dtype=object)) * dtype.itemsize, what)
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)
