"""Classify images with softmax regression, on their pixels or on a network's features."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.api.training_data import Resources, training_data
from oddsmith.engine.data.threads import available_cores
from oddsmith.errors import OddsmithError, listing
from oddsmith.fit.image_fit import ImageFit
from oddsmith.io.images.image_columns import image_columns, usual_shape
from oddsmith.io.images.image_reader import read_set
from oddsmith.io.images.image_tables import TableHints
from oddsmith.io.images.judging import judge
from oddsmith.io.images.network import extractor_of, named_network
from oddsmith.io.images.sets import Images, ImageSet, labels_among, labels_of
from oddsmith.io.training_files import protect
from oddsmith.model.fitting import fit_table
from oddsmith.model.options import Options
from oddsmith.model.penalty import Strength, requested_penalty
from oddsmith.model.pictures import Pictures
from oddsmith.report.progress_line import showing_progress

__all__ = ["ImageFit", "ImageSet", "Images", "fit", "load"]

_HELD_OUT_SHARE = 0.2
_SET_FILES = ("*ubyte*", "*_batch*", "batches.meta*", "*.npz", "*.csv", "*.tsv", "*.parquet")


def load(data: Any, *, test: Any = None, label_column: str | None = None) -> ImageSet:
    """Read an image set. Arrays are kept as they are; image files are decoded when used.

    Args:
        data: A folder of image files, in class folders or named for their classes; a table of
            pixels, or of paths and labels; a folder of IDX files or of CIFAR-10 batches, or an
            .npz file; "mnist", "fashion-mnist" or "cifar10", which are downloaded once; or a pair,
            `(images, labels)` or `(paths, labels)`.
        test: Any of those, in place of the set's own test images.
        label_column: The column of a table that holds the classes, if its name does not say so.
    """
    with showing_progress():
        return _read(data, test, TableHints(label_column))


def fit(
    data: Any,
    *,
    test: Any = None,
    label_column: str | None = None,
    class_names: Sequence[str] | Mapping[Any, str] | None = None,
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
        label_column: The column of a table that holds the classes, if its name does not say so.
        class_names: Names that replace the labels: a list, for the labels 0, 1, 2 and so on, or
            for all the labels in sorted order; or a dict from label to name.
        features: A pretrained network whose features replace the pixels: a hub name such as
            "timm/resnet18.a1_in1k", or a folder with its config.json and model.safetensors.
        size: The side, or the height and width, to which images are stretched. By default their
            median size, reduced to at most 4,096 values. Also the shape of a table's pixels.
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
        found = _read(data, test, TableHints(label_column, sides))
        train, tested = _parts(found, seed)
        train, labels = replace(train, scale=train.fitted_scale()), labels_of(train)
        renamed = _renamed(labels.categories.tolist(), class_names)
        labels = labels.rename_categories(list(renamed.values())) if renamed else labels
        protect(_files_of(data, test, train, tested))
        network = None if features is None else extractor_of(named_network(features)).network
        shape, names = usual_shape(train, sides), () if renamed else found.names
        pictures = Pictures(shape, network, names, None, train.scale, tuple(renamed.items()))
        labels_among(tested, labels.categories.tolist(), pictures.aliases)
        X, kept = image_columns(train, pictures, threads)
        y = pd.Series(labels[kept], name="class")
        given = training_data(X, y, {}, True, resources)
        penalty = penalty if network else replace(penalty, unit=255.0)
        options = Options("logistic", penalty=penalty, array_width=given.array_width)
        model, rows = fit_table(given.formula, given.table, options)
        judged = judge(replace(model, pictures=pictures), tested, threads)
        pictures = replace(pictures, test=judged.scores(found.test is None))
        return ImageFit(replace(model, pictures=pictures), rows, judged)


def _read(data: Any, test: Any, hints: TableHints) -> ImageSet:
    found = read_set(data, hints)
    if test is None:
        return found
    other = read_set(test, hints)
    return replace(found, test=other.train if other.test is None else other.test)


def _renamed(classes: list[Any], names: Sequence[str] | Mapping[Any, str] | None) -> dict[str, str]:
    """The name of each class, by its label as text."""
    if names is None:
        return {}
    labels = list(map(str, classes))
    names = names.split(",") if isinstance(names, str) else names
    if isinstance(names, Mapping):
        given = {str(label): str(name) for label, name in names.items()}
    else:
        keys = labels if len(names) == len(labels) else map(str, range(len(names)))
        given = dict(zip(keys, map(str, names), strict=True))
    renamed = {label: given.get(label, "").strip() for label in labels}
    if len(set(renamed.values()) - {""}) < len(labels):
        raise OddsmithError(
            f"The class names are {listing(given.values())}, but the {len(labels):,} classes are "
            f"{listing(classes)}. Give each class a name of its own."
        )
    if taken := [name for label, name in renamed.items() if name != label and name in renamed]:
        raise OddsmithError(
            f"The name {taken[0]!r} is the label of another class. Give the names in the order of "
            f"{listing(classes)}."
        )
    return renamed


def _files_of(*sources: Any) -> Iterator[str | os.PathLike[str]]:
    """The image files, archives, batches and tables that were read."""
    for source in sources:
        if isinstance(source, Images) and source.is_files:
            yield from source.stored
        elif isinstance(source, str | os.PathLike):
            yield source
            yield from (file for kind in _SET_FILES for file in Path(source).glob(kind))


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
        paths = pd.Index(map(os.path.abspath, train.stored) if train.is_files else [])
        if paths.has_duplicates:
            raise OddsmithError(
                f"{paths[paths.duplicated()][0]} is listed twice, so it could be both trained and "
                "tested on. List each image once, with one class, or give a test set."
            )
        is_held_out = _held_out(labels.codes, seed)
        return train[~is_held_out], train[is_held_out]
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
