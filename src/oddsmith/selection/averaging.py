"""Average the predictions of several models."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from oddsmith.engine.data.arrays import Array
from oddsmith.model.prediction import Prediction


def averaged(predictions: Sequence[Prediction], weights: np.ndarray) -> Prediction:
    """Weigh values, or probabilities, on the rows that every model can predict."""
    first = predictions[0]
    usable = reduce(np.intersect1d, (prediction.usable for prediction in predictions))
    mean: Array = sum(
        weight * one.spread(one.mean())[:, usable]
        for one, weight in zip(predictions, weights / weights.sum(), strict=True)
    )
    first = replace(first, usable=usable, matrix=first.matrix.rows(np.isin(first.usable, usable)))
    if first.family.is_quadratic:
        return replace(first, eta=mean, allowed=None)
    is_ruled_out = np.equal(mean, 0)
    logs = np.log(np.where(is_ruled_out, 1, mean))
    return replace(first, eta=logs[1:] - logs[0], allowed=~is_ruled_out)
