"""Turn images into the columns of a model: pixels, or a network's features."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from math import prod
from typing import Any, TypeVar

import numpy as np

from oddsmith.design.conversion import to_column
from oddsmith.design.frame import Frame
from oddsmith.engine.data.matrix import DesignMatrix
from oddsmith.engine.data.threads import available_cores, in_order
from oddsmith.engine.progress import report_progress
from oddsmith.errors import OddsmithError, warn
from oddsmith.io.images.image_limits import require_within_limit
from oddsmith.io.images.image_reader import read_new_images, read_test_images
from oddsmith.io.images.network import extractor_of
from oddsmith.io.images.pixel_scale import eight_bit
from oddsmith.io.images.pixels import UnreadableImageError, file_shape, has_colour, resized
from oddsmith.io.images.sets import Images, labels_among
from oddsmith.model.model import Model
from oddsmith.model.pictures import Pictures, Shape

T = TypeVar("T")

_USUAL_COLUMNS = 4_096  # keeps CIFAR's 32 × 32 × 3 and 64 × 64 in grey as they are
_GLIMPSE_SIDE = 32
_NETWORK_BATCH = 8  # small, so that a batch's activations can stay in cache
_NETWORK_READERS = 4  # more would only fill memory with images that wait for the network
_RUN = 32  # images for each task of a thread
_NAMED_FAILURES = 10


def usual_shape(images: Images, size: tuple[int, int] | None = None) -> Shape:
    """The median size, reduced if it is large, unless `size` is given; colour if any image is."""
    if images.is_files:
        with _pillow_silenced():
            found = _attempts(lambda at: file_shape(images.stored[at]), len(images), 1)
            shapes = {at: shape for at, shape in enumerate(found) if isinstance(shape, tuple)}
            is_colour = any(_is_colour(images, at) for at in shapes if shapes[at][2] > 1)
        heights, widths, _ = np.array([*shapes.values()] or [(1, 1, 1)]).T
    else:
        heights, widths, channels = images.stored.shape[1:]
        is_colour = channels > 1
    n_channels = 3 if is_colour else 1
    if size is not None:
        return *size, n_channels
    height, width = float(np.median(heights)), float(np.median(widths))
    scale = min(1, (_USUAL_COLUMNS / (height * width * n_channels)) ** 0.5)
    sides = np.clip([height * scale, width * scale], 1, _USUAL_COLUMNS // n_channels)
    return int(sides[0]), int(sides[1]), n_channels


def _is_colour(images: Images, at: int) -> bool:
    report_progress("Looking for colour", at / len(images))
    try:
        return has_colour(images.picture(at, _GLIMPSE_SIDE))
    except UnreadableImageError:
        return False


def image_columns(
    images: Images, pictures: Pictures, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return a row for each image that can be read, and the positions of those images.

    Pixels become 8-bit, and are not copied if they are so already and have the model's shape.
    """
    images, n, shape = replace(images, scale=pictures.scale), len(images), pictures.shape
    if pictures.network is None and images.stored.shape[1:] == shape:
        return eight_bit(images.stored, images.scale).reshape(n, -1), np.arange(n)
    kept: list[int] = []
    failures: list[UnreadableImageError] = []

    def readable(results: Iterator[np.ndarray | UnreadableImageError]) -> Iterator[np.ndarray]:
        for at, result in enumerate(results):
            if isinstance(result, UnreadableImageError):
                failures.append(result)
            else:
                kept.append(at)
                yield result

    with _pillow_silenced():
        if pictures.network is None:
            require_within_limit(n * prod(shape), f"At this size, {n:,} images")
            X, side = np.empty((n, prod(shape)), np.uint8), max(shape[:2])
            read = _attempts(lambda at: resized(images.picture(at, side), shape), n, threads)
            for at, pixels in enumerate(readable(read)):
                X[at] = pixels.ravel()
            X = X[: len(kept)]
        else:
            net, readers = extractor_of(pictures.network), min(threads, _NETWORK_READERS)
            inputs = readable(
                _attempts(lambda at: net.prepared(images.picture(at, net.side)), n, readers)
            )
            batches = iter(lambda: list(islice(inputs, _NETWORK_BATCH)), [])
            parts = [net.features(batch, threads) for batch in batches]
            X = np.concatenate(parts or [np.empty(0)])
    _tell_of(failures, n)
    return X, np.array(kept)


def image_frame(model: Model, data: Any, *, with_outcome: bool = False) -> Frame:
    """A row for every image in `data`; that of an unreadable file is missing."""
    pictures, classes = model.pictures, model.response.classes
    assert pictures is not None
    images = (read_test_images if with_outcome else read_new_images)(data, pictures.shape)
    outcome = {}
    if with_outcome:
        labels = labels_among(images, classes.labels, pictures.aliases)
        outcome[model.response.name] = to_column(labels, model.response.name)
    X, kept = image_columns(images, pictures, available_cores())
    if len(kept) < len(images):
        X, readable = np.full((len(images), X.shape[1]), np.nan, np.float32), X
        X[kept] = readable
    return columns_frame(model, X, images).with_columns(outcome)


def columns_frame(model: Model, X: np.ndarray, images: Images) -> Frame:
    names = model.schema.formula.predictors
    if X.shape[1] != len(names):
        raise OddsmithError(
            f"The model has {len(names):,} columns, but its images give {X.shape[1]:,}. "
            "Its file is damaged; fit it again."
        )
    at = {name: column for column, name in enumerate(names, 1)}
    return Frame({}, range(len(X)), images.index, DesignMatrix.of(X, intercept=True), at)


def _attempts(read: Callable[[int], T], n: int, threads: int) -> Iterator[T | UnreadableImageError]:
    def attempt(at: int) -> T | UnreadableImageError:
        try:
            return read(at)
        except UnreadableImageError as error:
            return UnreadableImageError(str(error))  # without the frames, which hold pixels

    runs = [range(start, min(start + _RUN, n)) for start in range(0, n, _RUN)]
    results = in_order(lambda run: [attempt(at) for at in run], runs, threads)
    for run, found in zip(runs, results, strict=True):
        report_progress(f"Processing {n:,} images", run.start / n)
        yield from found


@contextmanager
def _pillow_silenced() -> Iterator[None]:
    """Pillow warns of damaged metadata that we do not use, and of sizes that we refuse."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        yield


def _tell_of(failures: list[UnreadableImageError], n: int) -> None:
    named = "; ".join(map(str, failures[:_NAMED_FAILURES]))
    named += f"; and {rest:,} more" if (rest := len(failures) - _NAMED_FAILURES) > 0 else ""
    if len(failures) == n:
        raise OddsmithError(f"No image could be read: {named}. Replace or convert the files.")
    if failures:
        warn(f"{len(failures):,} of {n:,} images cannot be read, and are left out: {named}.")
