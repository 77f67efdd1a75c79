"""Single rows with their outcomes and predictions, for what sums over rows cannot give."""

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.design.frame import Frame
from oddsmith.engine.families.family import Family
from oddsmith.model.encoder import offset_of
from oddsmith.model.model import Model
from oddsmith.model.prediction import Prediction


@dataclass(frozen=True)
class ScoredRows:
    positions: np.ndarray  # in the user's table; a row with repeats or trials may occur again
    y: np.ndarray
    scores: np.ndarray  # as `Family.scores`
    weights: np.ndarray

    def only(self, at: np.ndarray) -> "ScoredRows":
        return ScoredRows(self.positions[at], self.y[at], self.scores[:, at], self.weights[at])


@dataclass(frozen=True)
class Predicted:
    """Linear predictors beside the outcomes."""

    family: Family
    thresholds: np.ndarray
    eta: np.ndarray  # (m, n), without the offset; NaN for a row that has no prediction
    offset: np.ndarray | None
    y: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(
        cls, model: Model, frame: Frame, prediction: Prediction, y: np.ndarray, weights: np.ndarray
    ) -> "Predicted":
        offset = offset_of(model.schema, model.options, frame.rows(prediction.usable))
        eta = prediction.spread(prediction.eta - (0 if offset is None else offset))
        offset = None if offset is None else prediction.spread(offset)
        thresholds = model.solution.parameters[model.solution.coef.size :]
        return cls(model.family, thresholds, eta, offset, y, weights)

    def known(self) -> "Predicted":
        """The rows that have a prediction and a weight."""
        is_known = ~np.isnan(self.eta[0]) & (self.weights > 0)
        if is_known.all():
            return self
        (at,) = np.nonzero(is_known)
        offset = None if self.offset is None else self.offset[at]
        eta, y, weights = self.eta[:, at], self.y[at], self.weights[at]
        return replace(self, eta=eta, offset=offset, y=y, weights=weights)

    def scores(self) -> np.ndarray:
        return self.family.scores(self.eta if self.offset is None else self.eta + self.offset)
