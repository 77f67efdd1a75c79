"""Bring any picture to 8-bit grey or RGB, the same way for training and for prediction."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageOps

from oddsmith.errors import OddsmithError
from oddsmith.io.images import image_limits
from oddsmith.model.pictures import Shape

# Pillow knows many more, and hands some of them to other programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
)

_DEEP_MODES = ("I;16", "I;16L", "I;16B", "I")
_GREY_MODES = ("1", "L", "LA", "F", *_DEEP_MODES)
_CODEC_TINT = 2  # levels of 255 by which lossy compression can colour a grey pixel
_ORIENTATION, _QUARTER_TURNS = 0x0112, (5, 6, 7, 8)
# What Pillow's decoders raise for a damaged file.
_DAMAGE = (OSError, ValueError, TypeError, SyntaxError, EOFError, struct.error)


class UnreadableImageError(OddsmithError):
    """One file is not an image that can be decoded."""


def eight_bit(values: np.ndarray, what: str) -> np.ndarray:
    """Take intensities from 0 to 1, from 0 to 255, or of 16 bits."""
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind not in "biuf":
        raise OddsmithError(f"{what} holds {values.dtype} values, but pixels must be numbers.")
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    is_deep = values.dtype.kind == "u" and values.dtype.itemsize == 2
    if not (low >= 0 and (high < 255.5 or is_deep)):
        raise OddsmithError(
            f"{what} has values from {low:g} to {high:g}, but pixels run from 0 to 1 or from 0 to "
            "255. Undo any normalisation, or fit the numbers as they are with oddsmith.logistic."
        )
    scale = 255 if high < 1.001 else 1 if high < 255.5 else 1 / 257
    converted = np.empty(values.shape, np.uint8)
    step = max(1, 2**20 // max(1, values[:1].size))
    for start in range(0, len(values), step):
        converted[start : start + step] = np.rint(values[start : start + step] * float(scale))
    return converted


def flattened(image: Image.Image) -> Image.Image:
    """Return the image in mode L or RGB, with what is transparent laid on white."""
    if image.mode in _DEEP_MODES:  # `convert` would clip these at 255
        return Image.fromarray(np.rint(np.asarray(image).clip(0, 65535) / 257).astype(np.uint8))
    if image.mode == "F":
        return Image.fromarray(eight_bit(np.asarray(image), "it"))
    mode = "L" if image.mode in _GREY_MODES else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert(mode)


def resized(image: Image.Image, shape: Shape) -> np.ndarray:
    """Stretch the whole image to the shape; nothing is cropped."""
    height, width, channels = shape
    image = image.convert("L" if channels == 1 else "RGB")
    return np.asarray(image.resize((width, height), Image.Resampling.BICUBIC)).reshape(shape)


def file_shape(path: Path) -> Shape:
    """The upright shape, from the file's header."""
    with _opened(path) as image:
        # Without the first test, a PNG file is decoded whole and a TIFF is turned twice.
        is_turned = "exif" in image.info and image.getexif().get(_ORIENTATION) in _QUARTER_TURNS
        height, width = image.size if is_turned else image.size[::-1]
        return height, width, 1 if image.mode in _GREY_MODES else 3


def has_colour(image: Image.Image) -> bool:
    """Grey pictures, such as scans, are often stored in a colour mode. `image` is L or RGB."""
    if image.mode == "L":
        return False
    grey = image.convert("L").convert("RGB")
    return bool(np.max(ImageChops.difference(image, grey).getextrema()) > _CODEC_TINT)


def decoded(path: Path, least_side: int) -> Image.Image:
    """The upright picture in a file. A large JPEG is decoded only as finely as is needed."""
    with _opened(path) as image:
        image.draft(None, (2 * least_side, 2 * least_side))
        ImageOps.exif_transpose(image, in_place=True)
        return flattened(image)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        # Given a path, Pillow maps the file into memory, which scrambles a rotated TIFF.
        with path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:
            if image.width * image.height > image_limits.IMAGE_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except (*_DAMAGE, Image.DecompressionBombError) as error:
        raise _unreadable(path, error) from None


def _unreadable(path: Path, error: Exception) -> UnreadableImageError:
    if isinstance(error, Image.DecompressionBombError):
        reason = f"it has over {image_limits.IMAGE_PIXELS:,} pixels, which is the limit"
    elif isinstance(error, Image.UnidentifiedImageError):
        reason = "it is not an image in a known format"
    else:
        reason = getattr(error, "strerror", None) or str(error).rstrip(".")
    return UnreadableImageError(f"{path} ({reason})")
