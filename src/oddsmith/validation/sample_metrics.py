"""The metrics of many bootstrap fits at once: `metric_series` costs more than a small fit does.

Each fit predicts the n original rows, and is scored under two sets of weights: its own sample's,
and the original ones. With B fits, scores have the shape (B, K, n) and weights (B, 2, n).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import nan

import numpy as np

from oddsmith.validation.correction import best_correction
from oddsmith.validation.scored_rows import Predicted

_TIE = 1e-10  # of log-odds: equal rows must tie, although they may be rounded apart


@dataclass(frozen=True)
class ScoredSample:
    scores: np.ndarray
    weights: np.ndarray  # zero for a row that has no prediction
    slopes: tuple[float, float]
    lacks_rows: bool

    @classmethod
    def of(cls, predicted: Predicted, drawn: np.ndarray, is_calibrated: bool) -> "ScoredSample":
        """A fit that `is_calibrated` is known to have a slope of 1 on its own sample."""
        scores, weights = predicted.scores(), np.array([drawn, predicted.weights])
        own_slope = 1.0 if is_calibrated else _slope(replace(predicted, weights=drawn).known())
        known = predicted.known()
        if lacks_rows := known is not predicted:
            scores, weights = np.nan_to_num(scores), weights * ~np.isnan(predicted.eta[0])
        return cls(scores, weights, (own_slope, _slope(known)), lacks_rows)


def _slope(predicted: Predicted) -> float:
    found = best_correction(predicted)
    return nan if found is None else found.slope


def figures_of(samples: Sequence[ScoredSample], y: np.ndarray) -> dict[str, np.ndarray]:
    """Each metric, of shape (B, 2)."""
    scores = np.array([sample.scores for sample in samples])
    shares = np.array([sample.weights for sample in samples])
    shares /= shares.sum(axis=2, keepdims=True)
    slopes, n_classes = np.array([sample.slopes for sample in samples]), scores.shape[1]

    def mean(values: np.ndarray) -> np.ndarray:
        return np.vecdot(shares, values[..., None, :])

    if n_classes == 1:
        errors, centred = y - scores[:, 0], y - mean(y)[..., None]
        return {
            "r_squared": 1 - mean(errors**2) / np.vecdot(shares, centred**2),
            "calibration_slope": slopes,
            "calibration_intercept": mean(errors),
            "rmse": np.sqrt(mean(errors**2)),
            "mae": mean(np.abs(errors)),
        }
    first = int(n_classes == 2)  # of two classes, only the event is scored
    lead = scores - scores.max(axis=1, keepdims=True)
    logs = lead - np.log(np.exp(lead).sum(axis=1, keepdims=True))
    risks, is_own = np.exp(logs[:, first:]), y == np.arange(first, n_classes)[:, None]
    ranked = scores[:, 1:] - scores[:, :1] if first else logs
    areas = [_areas(ranked[:, at], is_case, shares) for at, is_case in enumerate(is_own)]
    figures = {"auc": np.mean(areas, axis=0), "calibration_slope": slopes}
    if first:
        figures["observed_over_expected"] = mean(is_own[0]) / mean(risks[:, 0])
    return figures | {
        "brier": mean(((risks - is_own) ** 2).sum(axis=1)),
        "log_loss": -mean(logs[:, y, np.arange(len(y))]),
    }


def _areas(keys: np.ndarray, is_case: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The AUCs of keys of shape (B, n). Each fit's ties share a rank, and a bin of weights."""
    (count, n), order = keys.shape, np.argsort(keys)
    fits = np.arange(count)[:, None]
    ranks = np.zeros(keys.shape, np.intp)
    ranks[fits, order[:, 1:]] = (np.diff(keys[fits, order]) > _TIE).cumsum(axis=1)
    bins = (ranks + n * is_case)[:, None] + 2 * n * np.arange(2 * count).reshape(count, 2, 1)
    sums = np.bincount(bins.ravel(), weights.ravel(), 4 * count * n).reshape(count, 2, 2, n)
    controls, cases = sums[:, :, 0], sums[:, :, 1]
    below = controls.cumsum(axis=2)
    return np.vecdot(cases, below - controls / 2) / (cases.sum(axis=2) * below[..., -1])
