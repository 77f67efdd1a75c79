"""Images with their classes: an array, or files that are decoded only when needed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from oddsmith.design.columns import Level
from oddsmith.errors import OddsmithError, listing
from oddsmith.io.images.pixel_scale import eight_bit, require_intensities, scale_of
from oddsmith.io.images.pixels import decoded, deep_pixels, flattened
from oddsmith.model.pictures import PixelScale

_CHANNELS = (1, 3, 4)


@dataclass(frozen=True, repr=False, eq=False)
class Images:
    """Some images, and their classes if they have any.

    Attributes:
        stored: Pixels of shape (n, height, width, channels); or n paths of image files.
        labels: The class of each image.
        scale: What is black and white in pixels that are not 8-bit.
        row_labels: The index of the data frame that the pixels came from.
    """

    stored: np.ndarray
    labels: pd.Categorical | None = None
    scale: PixelScale | None = None
    row_labels: pd.Index | None = None

    @property
    def is_files(self) -> bool:
        return self.stored.ndim == 1

    @property
    def index(self) -> pd.Index:
        """What identifies each image in a result: its file, or its position."""
        if self.is_files:
            return pd.Index([str(path) for path in self.stored], dtype=object, name="file")
        return (
            pd.RangeIndex(len(self), name="image") if self.row_labels is None else self.row_labels
        )

    def picture(self, at: int, least_side: int = 256) -> Image.Image:
        """One image, upright, in grey or RGB. A large photo may come at a reduced size."""
        if self.is_files:
            return decoded(self.stored[at], least_side, self.scale)
        pixels = eight_bit(self.stored[at][None], self.scale)[0]
        return flattened(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))

    def fitted_scale(self) -> PixelScale | None:
        """The scale that holds all of these pixels; `None` if they are all 8-bit."""
        if self.is_files:
            return scale_of(found for found in map(deep_pixels, self.stored) if found is not None)
        blocks = (self.stored[at : at + 256] for at in range(0, len(self), 256))
        return None if self.stored.dtype == np.uint8 else scale_of(blocks)

    def __getitem__(self, which: slice | np.ndarray) -> "Images":
        labels = None if self.labels is None else self.labels[which]
        rows = None if self.row_labels is None else self.row_labels[which]
        return replace(self, stored=self.stored[which], labels=labels, row_labels=rows)

    def __len__(self) -> int:
        return len(self.stored)

    def __repr__(self) -> str:
        kind = "files" if self.is_files else "of " + " × ".join(map(str, self.stored.shape[1:]))
        classes = "" if self.labels is None else f" in {len(self.labels.categories):,} classes"
        return f"<{len(self):,} images {kind}{classes}>"


@dataclass(frozen=True)
class ImageSet:
    """Images to train on, and perhaps others to test on.

    Attributes:
        train: The training images.
        test: The test images, if the set comes with any.
        names: What the classes 0, 1, 2 and so on stand for, if that is known.
    """

    train: Images
    test: Images | None = None
    names: tuple[str, ...] = ()


def array_images(pixels: Any, labels: Any, what: str) -> Images:
    """Check arrays in any of the usual layouts. `labels` may be None."""
    pixels = _channels_last(np.asarray(pixels), what)
    if pixels.size == 0:
        raise OddsmithError(f"{what} holds no images.")
    require_intensities(pixels, what)
    classes = None if labels is None else checked_classes(np.asarray(labels), len(pixels), what)
    return Images(pixels, classes)


def _channels_last(pixels: np.ndarray, what: str) -> np.ndarray:
    shape = pixels.shape
    if len(shape) == 2 and (side := round(shape[1] ** 0.5)) ** 2 == shape[1]:
        return pixels.reshape(len(pixels), side, side, 1)
    if len(shape) == 3:
        return pixels[..., None]
    if len(shape) == 4 and shape[3] in _CHANNELS:
        return pixels
    if len(shape) == 4 and shape[1] in _CHANNELS:
        return pixels.transpose(0, 2, 3, 1)
    raise OddsmithError(
        f"{what} has the shape {shape}, from which an image's size cannot be told. Reshape it to "
        "(images, height, width) or (images, height, width, 3)."
    )


def checked_classes(labels: np.ndarray, n_images: int, what: str) -> pd.Categorical:
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.shape != (n_images,):
        raise OddsmithError(
            f"{what} has {n_images:,} images, but labels of the shape {labels.shape}. "
            "Give one class for each image."
        )
    if labels.dtype.kind == "S":
        labels = np.strings.decode(labels, "utf-8", "replace")
    is_bad = pd.isna(labels)
    if labels.dtype.kind == "f":
        is_bad |= np.isinf(labels) | (labels != np.round(labels))
    if is_bad.any() or labels.dtype.kind not in "biufUO":
        at = int(is_bad.argmax())
        raise OddsmithError(
            f"{what} gives image {at} the label {labels[at]}. Use whole numbers or text as classes."
        )
    return pd.Categorical(labels.astype(np.int64) if labels.dtype.kind in "iuf" else labels)


def labels_of(images: Images) -> pd.Categorical:
    if images.labels is None:
        raise OddsmithError(
            "These images have no classes. Put image files in one folder for each class, such as "
            "cats/ and dogs/; name them as in cat.1.jpg; or give a table of their paths and "
            "labels. Keep IDX labels beside their images; name an .npz's classes labels."
        )
    return images.labels.remove_unused_categories()


def labels_among(
    images: Images, classes: Sequence[Level], aliases: Mapping[str, str]
) -> pd.Categorical:
    """Match the images' classes to a model's by their text, or else by their aliases."""
    labels, known = labels_of(images), {str(label): at for at, label in enumerate(classes)}
    known = {alias: known[name] for alias, name in aliases.items() if name in known} | known
    if unknown := [label for label in labels.categories.tolist() if str(label) not in known]:
        raise OddsmithError(
            f"The test images have the classes {listing(unknown)}, which the training images do "
            f"not: theirs are {listing(classes)}. Give both sets the same class names."
        )
    codes = np.array([known[str(label)] for label in labels.categories])
    return pd.Categorical.from_codes(codes[labels.codes], list(classes))
