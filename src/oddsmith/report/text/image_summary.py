"""The summary of a model of images: how it does on test images, not its many coefficients."""

from typing import Any

import numpy as np
import pandas as pd

from oddsmith.model.model import Model
from oddsmith.model.pictures import Pictures, Scores
from oddsmith.report.document import Content, Grid, Heading, Paragraph
from oddsmith.report.figures import count, counted, figure

_MOST_CLASSES_SHOWN = 40


def class_table(model: Model) -> pd.DataFrame:
    """`class, images, recall, precision, mistaken_for, mistakes`, on the test images."""
    assert model.pictures and model.pictures.test
    labels, confusion = model.response.classes.labels, np.array(model.pictures.test.confusion)
    right, sizes = pd.Series(confusion.diagonal()), confusion.sum(axis=1)
    wrong = confusion - np.diag(right)
    likeliest = [labels[row.argmax()] if row.any() else None for row in wrong]
    return pd.DataFrame(
        {
            "class": labels,
            "images": sizes,
            "recall": right / sizes,
            "precision": right / confusion.sum(axis=0),
            "mistaken_for": pd.Series(likeliest, dtype=object),
            "mistakes": wrong.max(axis=1),
        }
    )


def picture_summary(model: Model) -> list[Content]:
    pictures, classes = model.pictures, model.response.classes
    assert pictures
    height, width, channels = pictures.shape
    columns = f"{height} × {width} {'grey' if channels == 1 else 'colour'} pixels"
    if pictures.network:
        columns = f"{model.schema.n_columns - 1:,} features of {pictures.network.name}"
    lines = [f"Fitted to {counted(model.census.n, 'image')} in {len(classes.labels):,} classes."]
    lines += [model.penalised.describe()] if model.penalised else []
    document: list[Content] = [Heading(f"Softmax regression on {columns}"), Paragraph(lines)]
    if pictures.test is None:
        return document
    return [*document, Paragraph(_verdict(pictures.test)), *_by_class(model, pictures)]


def picture_record(model: Model) -> dict[str, Any]:
    """What a model of images adds to `model_record`."""
    assert model.pictures and model.pictures.test and model.penalised
    pictures, test = model.pictures, model.pictures.test
    return {
        "test_accuracy": test.accuracy,
        "test_accuracy_interval": test.accuracy_interval,
        "test_log_loss": test.log_loss,
        "test_n": test.n,
        "test_is_held_out": test.is_held_out,
        "ridge": model.penalised.ridge,
        "shape": pictures.shape,
        "features": pictures.network and pictures.network.name,
        "class_names": pictures.names or None,
        "per_class": class_table(model),
        "confusion": test.confusion,
    }


def _verdict(test: Scores) -> list[str]:
    low, high = test.accuracy_interval
    where = counted(test.n, "held-out image" if test.is_held_out else "test image")
    guess = max(map(sum, test.confusion)) / test.n
    return [
        f"Test accuracy: {test.accuracy:.2%} on {where} (95% CI {low:.1%} to {high:.1%}).",
        f"Always naming the commonest class gets {guess:.1%}. Log loss: {figure(test.log_loss)}.",
    ]


def _by_class(model: Model, pictures: Pictures) -> list[Content]:
    table = class_table(model)
    notes = [
        "Recall: the share of a class's images that are recognised.",
        "Precision: the share of the images given that class that belong to it.",
    ]
    if len(table) > _MOST_CLASSES_SHOWN:
        table = table.sort_values("recall", kind="stable").head(_MOST_CLASSES_SHOWN)
        notes.append(f"These are the {_MOST_CLASSES_SHOWN} classes with the lowest recall.")
    rows = [
        [
            pictures.title(label),
            count(size),
            *("" if np.isnan(share) else f"{share:.1%}" for share in (recall, precision)),
            f"{pictures.title(other)[:24]} ({mistakes:,})" if mistakes else "",
        ]
        for label, size, recall, precision, other, mistakes in table.itertuples(index=False)
    ]
    header = ["Class", "Images", "Recall", "Precision", "Most often taken for"]
    return [Grid(header, rows), Paragraph(notes)]
