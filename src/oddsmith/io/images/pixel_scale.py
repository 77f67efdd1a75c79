"""Bring pixels of any depth to 8 bits, so that no picture's result depends on another picture.

The training images fix a `PixelScale`, which the model stores. 8-bit pictures need none, and a
picture that the scale plainly does not describe is judged by its own values alone.
"""

from collections.abc import Iterable

import numpy as np

from oddsmith.errors import OddsmithError, warn
from oddsmith.model.pictures import PixelScale

_UNIT, _BYTE = 1.001, 255.5  # the largest values that count as 1 and as 255
_OTHER_SCALE = 4  # times white; resampling overshoots by far less


def require_intensities(values: np.ndarray, what: str) -> None:
    """Whole numbers may be negative, as in CT scans. Negative fractions come from normalising."""
    if values.dtype.kind not in "biuf":
        raise OddsmithError(f"{what} holds {values.dtype} values, but pixels must be numbers.")
    if values.dtype.kind == "f" and not (values.min() >= 0 and np.isfinite(values.max())):
        raise OddsmithError(
            f"{what} has values from {values.min():g} to {values.max():g}, but pixels run from 0 "
            "up. Undo any normalisation, or fit the numbers as they are with oddsmith.logistic."
        )


def scale_of(pictures: Iterable[np.ndarray]) -> PixelScale | None:
    """The least of 1, 8, 10, 12... bits that holds every value; `None` without pictures."""
    low, high, is_whole = 0.0, -np.inf, True
    for values in pictures:
        low, high = min(low, float(values.min())), max(high, float(values.max()))
        is_whole = is_whole and (values.dtype.kind != "f" or not (values % 1).any())
    if high < low:
        return None
    span = high - low
    bits = 1 if span < _UNIT else 8 if span < _BYTE else 2 * np.ceil(np.log2(span + 1) / 2)
    return PixelScale(low, low + float(2.0**bits) - 1, is_whole)


def eight_bit(pictures: np.ndarray, scale: PixelScale | None) -> np.ndarray:
    """Convert pictures that lie along the first axis."""
    if pictures.dtype == np.uint8:
        return pictures
    converted = np.empty(pictures.shape, np.uint8)
    step = max(1, 2**20 // pictures[0].size)
    for start in range(0, len(pictures), step):
        block = pictures[start : start + step]
        values = block.reshape(len(block), -1).astype(float)
        black, white = _ends(values, scale, pictures.dtype.kind == "u" and pictures.itemsize == 2)
        levels = np.rint((values - black) * (255 / (white - black)))
        if levels.min() < 0 or levels.max() > 255:
            warn(
                "Some pixels lie outside the range of the training images, and count as black or "
                "white. Check that all the images have one depth."
            )
        converted[start : start + step] = levels.clip(0, 255).reshape(block.shape)
    return converted


def _ends(
    values: np.ndarray, scale: PixelScale | None, is_16_bit: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Black and white for each row of `values`, as columns."""
    low, high = values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)
    is_own = np.ones(high.shape, bool)
    if scale is not None:
        is_own = (high > _OTHER_SCALE * scale.white) & (scale.black == 0 and scale.white < _BYTE)
        if scale.is_whole and (high < _UNIT).any():
            is_own |= (high < _UNIT) & (values % 1).any(axis=1, keepdims=True)
    if (is_unknown := is_own & ((low < 0) | ((high >= _BYTE) & (not is_16_bit)))).any():
        at = int(is_unknown.argmax())
        raise OddsmithError(
            f"An image has values from {low[at, 0]:g} to {high[at, 0]:g}, but the model knows no "
            "such scale. Give pixels from 0 to 1 or from 0 to 255, or fit to images of this depth."
        )
    white = np.select([high < _UNIT, high < _BYTE], [1.0, 255.0], 65535.0)
    if scale is None:
        return np.zeros_like(white), white
    return np.where(is_own, 0.0, scale.black), np.where(is_own, white, scale.white)
