"""From whatever a user passes as new rows to a prediction for each, with its index."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, get_args

import pandas as pd

from oddsmith.design.frame import Frame
from oddsmith.design.names import folded
from oddsmith.errors import OddsmithError
from oddsmith.inference.contributions import contribution_table, require_plain_sum
from oddsmith.inference.prediction_intervals import IntervalKind, interval_table
from oddsmith.io.user_data import is_dask, new_frame
from oddsmith.model.options import require_choice
from oddsmith.model.prediction import (
    Prediction,
    Unseen,
    columns_to_read,
    predict_frame,
    warn_about,
)
from oddsmith.model.trained import Trained
from oddsmith.validation.new_data import new_weights, require_no_new_values


def intervals_for(
    trained: Trained,
    data: Any,
    level: float,
    kind: IntervalKind,
    offset: Any,
    weights: Any,
    unseen: Unseen,
) -> pd.DataFrame:
    if weights is None:
        tabulate = partial(interval_table, trained.model, level=level, kind=kind)
        return tabulated(trained, data, offset, unseen, tabulate)
    frame = _frame(trained, data, offset)
    if data is None and isinstance(weights, str):
        raise OddsmithError(f"To read the weights from {weights!r}, pass the rows as data.")
    weights = new_weights(trained.model, _as_table(trained, data), frame, weights)
    prediction = _predicted(trained, frame, unseen, is_training=data is None)
    return interval_table(trained.model, prediction, level, kind, weights)


def contributions_for(
    trained: Trained, data: Any, at: Mapping[str, Any] | None, offset: Any, unseen: Unseen
) -> pd.DataFrame:
    require_plain_sum(trained.model, "contributions of variables")
    if is_dask(data):
        raise OddsmithError("explain() takes rows in memory. Pass some, as in data.head(100).")
    return contribution_table(trained.described, prediction_for(trained, data, offset, unseen), at)


def tabulated(
    trained: Trained, data: Any, offset: Any, unseen: Unseen, tabulate: Callable[[Prediction], Any]
) -> Any:
    if not is_dask(data):
        return tabulate(prediction_for(trained, data, offset, unseen))
    from oddsmith.io.dask_predictions import predict_lazily

    return predict_lazily(trained.model, data, offset, unseen, tabulate)


def prediction_for(trained: Trained, data: Any, offset: Any, unseen: Unseen) -> Prediction:
    return _predicted(trained, _frame(trained, data, offset), unseen, is_training=data is None)


def _frame(trained: Trained, data: Any, offset: Any) -> Frame:
    if data is not None:
        return new_frame(trained.model, _as_table(trained, data), offset)
    require_no_new_values(offset=offset)
    purpose = "Predicting without data"
    return trained.rows_for(purpose).given.in_memory(purpose)


def _predicted(trained: Trained, frame: Frame, unseen: Unseen, *, is_training: bool) -> Prediction:
    require_choice("unseen", unseen, get_args(Unseen))
    # A dropped training row may hold a level that no used row does.
    unseen = "nan" if is_training and unseen == "error" else unseen
    prediction = predict_frame(trained.model, frame, unseen)
    warn_about(trained.model, prediction)
    return prediction


def _as_table(trained: Trained, data: Any) -> Any:
    """Name the columns of records, so that they are never matched by position."""
    if isinstance(data, list | tuple) and data and all(isinstance(r, Mapping) for r in data):
        return pd.DataFrame(list(data))
    if not isinstance(data, pd.Series) or data.index.inferred_type != "string":
        return data
    # A column of values may have an index of text too, but not of the model's names.
    if {*map(folded, columns_to_read(trained.model))}.isdisjoint(map(folded, data.index)):
        return data
    return pd.DataFrame([data.to_dict()], index=[0 if data.name is None else data.name])
