"""Bring any picture to 8-bit grey or RGB, the same way for training and for prediction."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageOps

from oddsmith.errors import OddsmithError
from oddsmith.io.images import image_limits
from oddsmith.io.images.pixel_scale import eight_bit, require_intensities
from oddsmith.model.pictures import PixelScale, Shape

# Pillow knows many more, and hands some of them to other programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
)

_DEEP_MODES = ("I;16", "I;16L", "I;16B", "I", "F")
_GREY_MODES = ("1", "L", "LA", *_DEEP_MODES)
_SIXTEEN_BITS = PixelScale(0.0, 65535.0, True)
_CODEC_TINT = 2  # levels of 255 by which lossy compression can colour a grey pixel
_ORIENTATION, _QUARTER_TURNS = 0x0112, (5, 6, 7, 8)
# What Pillow's decoders raise for a damaged file.
_DAMAGE = (OSError, ValueError, TypeError, SyntaxError, EOFError, struct.error)


class UnreadableImageError(OddsmithError):
    """One file is not an image that can be decoded."""


def flattened(image: Image.Image, scale: PixelScale | None = None) -> Image.Image:
    """Return the image in mode L or RGB, with what is transparent laid on white."""
    if image.mode in _DEEP_MODES:  # `convert` would clip these at 255
        values = _deep_values(image)
        is_16_bit = image.mode != "F" and scale is None
        return Image.fromarray(eight_bit(values[None], _SIXTEEN_BITS if is_16_bit else scale)[0])
    mode = "L" if image.mode in _GREY_MODES else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert(mode)


def upright_pixels(image: Image.Image) -> np.ndarray:
    """The values of a picture in memory, at their own depth."""
    image = ImageOps.exif_transpose(image)
    return np.asarray(image if image.mode in _DEEP_MODES else flattened(image))


def _deep_values(image: Image.Image) -> np.ndarray:
    require_intensities(values := np.asarray(image), "it")
    return values


def deep_pixels(path: Path) -> np.ndarray | None:
    """The values in a file of over 8 bits. Of any other file, only the header is read."""
    with suppress(UnreadableImageError), _opened(path) as image:
        if image.mode in _DEEP_MODES:
            return _deep_values(image)
    return None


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


def decoded(path: Path, least_side: int, scale: PixelScale | None) -> Image.Image:
    """The upright picture in a file. A large JPEG is decoded only as finely as is needed."""
    with _opened(path) as image:
        image.draft(None, (2 * least_side, 2 * least_side))
        ImageOps.exif_transpose(image, in_place=True)
        return flattened(image, scale)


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
