"""Predict for a Dask collection lazily, a partition at a time, where its rows are."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

from oddsmith.errors import OddsmithError
from oddsmith.io.user_data import new_frame
from oddsmith.model.model import Model
from oddsmith.model.prediction import Prediction, Unseen, predict_frame, warn_about

Tabulate = Callable[[Prediction], Any]


def predict_lazily(model: Model, data: Any, offset: Any, unseen: Unseen, tabulate: Tabulate) -> Any:
    """A Dask Series or DataFrame of what `tabulate` gives. It must not close over any rows."""
    if offset is not None:
        raise OddsmithError(
            'Predictions for Dask data take the offset from a column. Fit with offset="name".'
        )
    is_array = not isinstance(data, dd.DataFrame | dd.Series)
    if is_array:
        data = dd.from_dask_array(data.rechunk({1: -1}) if data.ndim == 2 else data)
    data = data.to_frame() if isinstance(data, dd.Series) else data
    predict = partial(_predict, model, is_array, tabulate)
    # A row of missing values shows the types that hold any result, and finds absent columns.
    blank = pd.DataFrame(np.nan, data._meta_nonempty.index[:1], data.columns)
    meta = predict("nan", None, blank).iloc[:0]
    return data.map_partitions(partial(predict, unseen, meta), meta=meta)


def _predict(
    model: Model, is_array: bool, tabulate: Tabulate, unseen: Unseen, meta: Any, part: pd.DataFrame
) -> Any:
    prediction = predict_frame(
        model, new_frame(model, part.to_numpy() if is_array else part), unseen
    )
    warn_about(model, prediction)
    result = tabulate(prediction).set_axis(part.index)
    return result if meta is None else result.astype(meta.dtypes)
