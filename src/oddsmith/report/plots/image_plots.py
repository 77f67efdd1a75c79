"""Plots for a model of images: its weights, and its most confident mistakes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from oddsmith.errors import OddsmithError
from oddsmith.io.images.judging import Judged, judge
from oddsmith.model.model import Model
from oddsmith.report.analysis import Analysis
from oddsmith.report.plots.plot import Plot
from oddsmith.report.plots.style import DIVERGING, SMALL, labels, percent

_MOST_PICTURES = 40
_THUMBNAIL = (96, 96)
_SIDE = 1.55  # inches


@dataclass(frozen=True)
class Mistake:
    picture: np.ndarray
    truth: int  # a position among the labels, as is the guess
    guess: int
    probability: float


def class_weights(model: Model) -> np.ndarray:
    """Each class's weights less the mean of all, of shape (K, height, width, channels)."""
    pictures, classes = model.pictures, model.response.classes
    if pictures is None:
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


def _titles(model: Model) -> list[str]:
    return [model.response.class_title(label) for label in model.response.classes.labels]


def _unframe(ax: Axes) -> None:
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(False)


def weights(analysis: Analysis) -> Plot:
    model, pictures = analysis.trained.model, class_weights(analysis.trained.model)
    shown, is_grey = pictures[:_MOST_PICTURES], pictures.shape[-1] == 1
    # A few extreme pixels would otherwise leave all the others pale.
    reach = np.quantile(np.abs(shown), 0.99) or np.abs(shown).max() or 1.0

    def draw(axes: list[Axes]) -> None:
        for ax, picture, title in zip(axes, shown, labels(_titles(model), 16), strict=False):
            scaled = np.clip(0.5 + picture / (2 * reach), 0, 1)
            ax.imshow(DIVERGING(scaled[..., 0]) if is_grey else scaled, interpolation="none")
            ax.set_title(title, fontsize=SMALL + 0.5)
            _unframe(ax)

    note = "A bright pixel counts for the class where it is orange, and against it where blue."
    if not is_grey:
        note = "Each picture shows the colours that count for its class; mid-grey is neutral."
    if len(pictures) > len(shown):
        note += f" The first {len(shown)} classes are shown."
    columns = min(len(shown), 5)
    size = (_SIDE * max(columns, 3), (_SIDE + 0.22) * -(-len(shown) // columns))
    return Plot("The weights of each class, as a picture", draw, size, note, len(shown), columns)


def mistakes(analysis: Analysis, data: Any = None, count: int = 15) -> Plot:
    model = analysis.trained.model
    if model.pictures is None:
        raise OddsmithError("Only a model from oddsmith.images has mistakes to show.")
    if not isinstance(count, int) or not 1 <= count <= 100:
        raise OddsmithError(f"count is {count!r}, but it must be a whole number, 1 to 100.")
    judged = analysis.test_images if data is None else judge(model, data)
    if judged is None:
        raise OddsmithError("A saved model holds no images. Pass some, with their classes.")
    if not (found := confident_mistakes(judged, count)):
        raise OddsmithError("The model classifies all of these images correctly.")
    truths, guesses = labels(_titles(model), 20), labels(_titles(model), 14)

    def draw(axes: list[Axes]) -> None:
        for ax, mistake in zip(axes, found, strict=True):
            ax.imshow(mistake.picture, cmap="gray", vmin=0, vmax=255, interpolation="none")
            sure = percent(min(mistake.probability, 0.999))  # 1 is only ever reached by rounding
            truth, guess = truths[mistake.truth], guesses[mistake.guess]
            ax.set_title(f"{truth}\n→ {guess}, {sure}", fontsize=SMALL, fontweight="normal")
            _unframe(ax)

    note = "The most confident mistakes: the true class → the predicted class, and its probability."
    columns = min(len(found), 5)
    size = (_SIDE * max(columns, 3), (_SIDE + 0.35) * -(-len(found) // columns))
    return Plot("The most confident mistakes", draw, size, note, len(found), columns)
