"""Intervals for predictions. They need the model only, not its training rows."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd

from oddsmith.engine.data.arrays import to_host
from oddsmith.engine.data.block import row_slices
from oddsmith.engine.data.matrix import Matrix
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.engine.leverage import by_class, predictor_covariance
from oddsmith.errors import OddsmithError, warn
from oddsmith.inference.estimates import Estimates
from oddsmith.model.model import Model
from oddsmith.model.options import require_choice
from oddsmith.model.prediction import Prediction

IntervalKind = Literal["confidence", "prediction"]

_TILE_NUMBERS = 1_000_000


def prediction_bounds(
    model: Model,
    prediction: Prediction,
    level: float = 0.95,
    kind: IntervalKind = "confidence",
    weights: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the estimates, lower and upper bounds, each of shape (classes, all rows).

    Classes are in the order of their labels; a linear model has one. A probability's interval
    is made on its own log-odds, so it stays inside 0 to 1. `weights` are the rows' precisions.
    """
    require_choice("kind", kind, ("confidence", "prediction"))
    estimates, family = Estimates.of(model), model.family
    axes = by_class(estimates.require_root("An interval"), family.n_predictors)
    reach = estimates.critical_value(level)
    if prediction.filled:
        warn("The intervals of rows with filled values take those as known, so are too narrow.")
    noise = _noise(model, kind, None if weights is None else weights[prediction.usable])
    with steady_arithmetic():
        mean = prediction.mean()
        linked, variance = np.empty_like(mean), np.empty_like(mean)
        for rows, tile in _tiles(prediction.matrix, axes):
            linked[:, rows], gradient = family.link(prediction.eta[:, rows])
            covariance = to_host(predictor_covariance(tile, axes))
            own = ((gradient @ covariance) * gradient).sum(axis=2).T
            variance[:, rows] = np.where(_is_unbounded(model, tile), np.nan, own)
        variance[:, prediction.is_decided] = np.nan
        half = reach * np.sqrt(variance + noise)
        ends = family.inverse_link(linked - half), family.inverse_link(linked + half)
    bounds = np.stack([mean, *ends])[:, model.response.in_label_order]
    estimate, low, high = prediction.spread(bounds)
    return estimate, low, high


def interval_table(
    model: Model,
    prediction: Prediction,
    level: float = 0.95,
    kind: IntervalKind = "confidence",
    weights: np.ndarray | None = None,
) -> pd.DataFrame:
    """`estimate, low, high` for each row: for the event, or under each of over two classes."""
    bounds = np.stack(prediction_bounds(model, prediction, level, kind, weights), axis=1)
    names, response = ["estimate", "low", "high"], model.response
    if len(response.reported) == 1:
        shown = response.in_label_order.index(response.reported[0])
        return pd.DataFrame(bounds[shown].T, prediction.index, names)
    columns = pd.MultiIndex.from_product([response.classes.labels, names], names=["class", None])
    return pd.DataFrame(bounds.reshape(len(columns), -1).T, prediction.index, columns)


def _noise(model: Model, kind: IntervalKind, weights: np.ndarray | None) -> np.ndarray | float:
    """The variance of a new observation about its mean."""
    is_needed = kind == "prediction" and model.options.weight_kind == "precision"
    if kind == "prediction" and not model.family.n_dispersions:
        raise OddsmithError(
            "A prediction interval is for a linear model's new values. For the uncertainty of a "
            "probability, ask for a confidence interval."
        )
    if is_needed and weights is None:
        raise OddsmithError(
            "Under precision weights, a new row's spread depends on its own weight. "
            "Give the new rows' weights, or ask for a confidence interval."
        )
    if weights is None:
        return model.dispersion if kind == "prediction" else 0.0
    if not is_needed or (weights <= 0).any():
        raise OddsmithError(
            "New rows take weights only for the prediction intervals of a fit with precision "
            "weights, and those must be positive."
        )
    return model.dispersion / weights


def _tiles(matrix: Matrix, axes: np.ndarray) -> Iterator[tuple[slice, Matrix]]:
    size, m, width = axes.shape
    m += width - matrix.n_columns
    for rows in row_slices(matrix.n_rows, max(16, _TILE_NUMBERS // ((size + m + 1) * m))):
        yield rows, matrix.rows(rows)


def _is_unbounded(model: Model, matrix: Matrix) -> np.ndarray:
    """The rows that some separating direction moves, even if the widest one does not."""
    if (separation := model.solution.separation) is None:
        return np.zeros(matrix.n_rows, bool)
    null, values = separation.null, to_host(matrix.dense()).T
    if model.family.n_thresholds:
        if null[:, matrix.n_columns :].any():  # each row's place among the thresholds moves
            return np.ones(matrix.n_rows, bool)
        null = null[:, : matrix.n_columns]
    null = null.reshape(-1, matrix.n_columns)
    return (np.abs(null @ values) > 1e-8 * (np.abs(null) @ np.abs(values))).any(axis=0)
