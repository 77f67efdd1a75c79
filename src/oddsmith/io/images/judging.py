"""What a model says of images whose classes are known."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import log_softmax

from oddsmith.engine.data.threads import available_cores
from oddsmith.engine.families.classes import with_baseline
from oddsmith.io.images.image_columns import columns_frame, image_columns
from oddsmith.io.images.image_reader import read_test_images
from oddsmith.io.images.sets import Images, labels_among
from oddsmith.model.model import Model
from oddsmith.model.pictures import Scores
from oddsmith.model.prediction import predict_frame


@dataclass(frozen=True)
class Judged:
    """Classes are in the order of the model's labels. Unreadable images are left out."""

    images: Images
    truth: np.ndarray  # (n,)
    log_probabilities: np.ndarray  # (n, K)

    @property
    def probabilities(self) -> np.ndarray:
        return np.exp(self.log_probabilities)

    def scores(self, is_held_out: bool) -> Scores:
        n, n_classes = self.log_probabilities.shape
        cells = self.truth * n_classes + self.log_probabilities.argmax(axis=1)
        confusion = np.bincount(cells, minlength=n_classes**2).reshape(n_classes, n_classes)
        log_loss = -float(self.log_probabilities[np.arange(n), self.truth].mean())
        return Scores(tuple(map(tuple, confusion.tolist())), log_loss, is_held_out)


def judge(model: Model, data: Any, threads: int | None = None) -> Judged:
    """`data` is what `read_set` takes; of a set with two parts, the test part is used."""
    pictures, classes = model.pictures, model.response.classes
    assert pictures is not None
    images = replace(read_test_images(data, pictures.shape), scale=pictures.scale)
    truth = labels_among(images, classes.labels, pictures.aliases).codes.astype(np.intp)
    X, kept = image_columns(images, pictures, threads or available_cores())
    images = images if len(kept) == len(images) else images[kept]
    eta = with_baseline(predict_frame(model, columns_frame(model, X, images)).eta)
    return Judged(images, truth[kept], log_softmax(eta[np.argsort(classes.order)].T, axis=1))
