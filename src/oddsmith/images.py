"""Classify images with softmax regression, on their pixels or on a network's features."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from oddsmith.api.training_data import Resources, training_data
from oddsmith.engine.data.threads import available_cores
from oddsmith.errors import OddsmithError
from oddsmith.fit.fit import Fit
from oddsmith.io.images.image_columns import image_columns, usual_shape
from oddsmith.io.images.image_reader import read_set, read_test_images
from oddsmith.io.images.judging import Judged, judge
from oddsmith.io.images.network import extractor_of, named_network
from oddsmith.io.images.sets import Images, ImageSet, labels_among, labels_of
from oddsmith.io.training_files import protect
from oddsmith.model.fitting import fit_table
from oddsmith.model.model import Model
from oddsmith.model.options import Options
from oddsmith.model.penalty import Strength, requested_penalty
from oddsmith.model.pictures import Pictures
from oddsmith.model.rows import Rows
from oddsmith.report.analysis import Analysis, AnalysisOptions
from oddsmith.report.progress_line import showing_progress
from oddsmith.report.text.image_summary import class_table

__all__ = ["ImageFit", "ImageSet", "Images", "fit", "load"]

_HELD_OUT_SHARE = 0.2
_BINARY_FILES = ("*ubyte*", "*.bin")


class ImageFit(Fit):
    """A fit to images, with its test results. `predict` takes image files, folders and arrays."""

    def __init__(self, model: Model, rows: Rows, judged: Judged, is_held_out: bool) -> None:
        assert model.pictures is not None
        self._judged, self._scores = judged, judged.scores(is_held_out)
        super().__init__(replace(model, pictures=replace(model.pictures, test=self._scores)), rows)

    def analysis(self, **options: Unpack[AnalysisOptions]) -> Analysis:
        return replace(super().analysis(**options), test_images=self._judged)

    @property
    def test_accuracy(self) -> float:
        """The share of the test images that get their own class."""
        return self._scores.accuracy

    @property
    def test_images(self) -> Images:
        """The images that the results come from."""
        return self._judged.images

    def per_class(self) -> pd.DataFrame:
        """`class, images, recall, precision, mistaken_for, mistakes`, on the test images."""
        return class_table(self.model)

    def test_confusion(self) -> pd.DataFrame:
        """Counts of test images: a row for each true class, a column for each predicted one."""
        true, predicted = (pd.Index(self.classes, name=name) for name in ("true", "predicted"))
        return pd.DataFrame(self._scores.confusion, true, predicted)


def load(data: Any, *, test: Any = None) -> ImageSet:
    """Read an image set. Arrays are kept as 8-bit pixels; image files are decoded when used.

    Args:
        data: A folder with a folder of image files for each class, a folder of IDX files or of
            CIFAR-10 batches, or an .npz file; "mnist", "fashion-mnist" or "cifar10", which are
            downloaded once; or a pair of arrays, `(images, labels)`.
        test: Any of those, in place of the set's own test images.
    """
    with showing_progress():
        found = read_set(data)
        return found if test is None else replace(found, test=read_test_images(test))


def fit(
    data: Any,
    *,
    test: Any = None,
    features: str | os.PathLike[str] | None = None,
    size: int | tuple[int, int] | None = None,
    ridge: Strength = "validation",
    seed: int = 0,
    threads: int | None = None,
) -> ImageFit:
    """Fit a ridge softmax to images, and score it on images that took no part in the fit.

    Args:
        data: What `load` takes or returns.
        test: The test images. By default the set's own, or else a fifth of each class.
        features: A pretrained network whose features replace the pixels: a hub name such as
            "timm/resnet18.a1_in1k", or a folder with its config.json and model.safetensors.
        size: The side, or the height and width, to which images are stretched. By default their
            median size, reduced to at most 4,096 values.
        ridge: The penalty on the coefficients of pixels / 255, or of the features. By default it
            is chosen on a validation split of the training images; "cv" takes longer.
        seed: Decides which images are held out, if there is no test set.
        threads: By default, the cores that this process may use.
    """
    resources, penalty = Resources(threads), requested_penalty(ridge, None, False)
    if penalty is None:
        raise OddsmithError("Images need a ridge above 0. Leave ridge out to have it chosen.")
    if features is not None and size is not None:
        raise OddsmithError("A network takes images at its own size. Leave size out.")
    sides, threads = _sides(size), threads or available_cores()
    with showing_progress():
        found = load(data, test=test)
        train, tested = _parts(found, seed)
        protect(_files_of(data, test, train, tested))
        network = None if features is None else extractor_of(named_network(features)).network
        pictures = Pictures(usual_shape(train, sides), network, found.names)
        X, kept = image_columns(train, pictures, threads)
        y = pd.Series(labels_of(train)[kept], name="class")
        given = training_data(X, y, {}, True, resources)
        penalty = penalty if network else replace(penalty, unit=255.0)
        options = Options("logistic", penalty=penalty, array_width=given.array_width)
        model, rows = fit_table(given.formula, given.table, options)
        model = replace(model, pictures=pictures)
        return ImageFit(model, rows, judge(model, tested, threads), found.test is None)


def _files_of(*sources: Any) -> Iterator[str | os.PathLike[str]]:
    """The image files, archives and binary batches that were read."""
    for source in sources:
        if isinstance(source, Images) and source.is_files:
            yield from source.stored
        elif isinstance(source, str | os.PathLike):
            yield source
            yield from (file for kind in _BINARY_FILES for file in Path(source).glob(kind))


def _sides(size: Any) -> tuple[int, int] | None:
    match size:
        case None:
            return None
        case int() | np.integer():
            return int(size), int(size)
        case [int() | np.integer() as height, int() | np.integer() as width]:
            return int(height), int(width)
    raise OddsmithError(f"size is {size!r}, but it must be a whole number, or (height, width).")


def _parts(found: ImageSet, seed: int) -> tuple[Images, Images]:
    """The training and the test images, checked before any time is spent on them."""
    train, test, labels = found.train, found.test, labels_of(found.train)
    classes = labels.categories.tolist()
    if len(classes) < 2:
        raise OddsmithError(
            f"All the images are of one class, {classes[0]!r}, and two or more are needed. "
            "Give the folder that holds one folder for each class."
        )
    if test is None:
        is_held_out = _held_out(labels.codes, seed)
        return train[~is_held_out], train[is_held_out]
    labels_among(test, classes, found.names)
    if train.is_files and test.is_files:
        trained_on = set(map(os.path.abspath, train.stored))
        if shared := next((p for p in test.stored if os.path.abspath(p) in trained_on), None):
            raise OddsmithError(
                f"{shared} is among both the training and the test images, which would flatter "
                "the model. Keep the two folders apart, or give no test set."
            )
    return train, test


def _held_out(codes: np.ndarray, seed: int) -> np.ndarray:
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise OddsmithError(f"seed is {seed!r}, but it must be a whole number from 0 up.")
    order, is_held_out = (
        np.random.default_rng(seed).permutation(len(codes)),
        np.zeros(len(codes), bool),
    )
    for code in range(int(codes.max()) + 1):
        members = order[codes[order] == code]
        is_held_out[members[: round(_HELD_OUT_SHARE * len(members))]] = True
    if not is_held_out.any():
        raise OddsmithError(
            "No class has the 3 images that it takes to hold one out for testing. Add images."
        )
    return is_held_out
