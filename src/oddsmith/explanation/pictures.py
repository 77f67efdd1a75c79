"""What a model of images has learned, and what it gets wrong."""

from dataclasses import dataclass

import numpy as np

from oddsmith.errors import OddsmithError
from oddsmith.io.images.judging import Judged
from oddsmith.model.model import Model

_THUMBNAIL = (96, 96)


@dataclass(frozen=True)
class Mistake:
    picture: np.ndarray
    truth: int  # a position among the labels, as is the guess
    guess: int
    probability: float


def class_weights(model: Model) -> np.ndarray:
    """Each class's weights less the mean of all, of shape (K, height, width, channels)."""
    pictures, classes = model.pictures, model.classes
    if pictures is None or classes is None:
        raise OddsmithError("Only a model from oddsmith.images has weights to show as pictures.")
    if pictures.network is not None:
        raise OddsmithError("The model weighs a network's features, which do not form a picture.")
    coef = model.solution.coef[:, int(model.schema.formula.intercept) :]
    coef = np.insert(coef, classes.baseline, 0.0, axis=0)
    return (coef - coef.mean(axis=0)).reshape(-1, *pictures.shape)


def confident_mistakes(judged: Judged, most: int) -> list[Mistake]:
    guesses = judged.log_probabilities.argmax(axis=1)
    (wrong,) = np.nonzero(guesses != judged.truth)
    # Where probabilities round to 1, the odds of the guess against the truth break the tie.
    scores = judged.log_probabilities[wrong]
    lead = scores.max(axis=1) - scores[np.arange(len(wrong)), judged.truth[wrong]]
    found = []
    for at in wrong[np.lexsort([-lead, -scores.max(axis=1)])[:most]]:
        picture = judged.images.picture(at).copy()
        picture.thumbnail(_THUMBNAIL)
        probability = float(np.exp(judged.log_probabilities[at].max()))
        found.append(Mistake(np.asarray(picture), judged.truth[at], guesses[at], probability))
    return found
