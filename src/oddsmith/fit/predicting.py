"""A fit's predictions, with or without intervals."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd

from oddsmith.design.frame import Frame
from oddsmith.design.names import folded
from oddsmith.errors import OddsmithError
from oddsmith.fit.holder import Holder
from oddsmith.inference.prediction_intervals import IntervalKind, interval_table
from oddsmith.io.user_data import is_dask, new_frame
from oddsmith.model.options import require_choice
from oddsmith.model.prediction import (
    Prediction,
    Unseen,
    needed_columns,
    predict_frame,
    predicted_values,
    probability_table,
    warn_about,
)
from oddsmith.validation.new_data import new_weights, require_no_new_values


class Predicting(Holder):
    """One row comes out for each row that goes in, with its index. Missing in, missing out."""

    def predict(
        self,
        data: Any = None,
        *,
        threshold: float = 0.5,
        offset: Any = None,
        unseen: Unseen = "error",
    ) -> pd.Series:
        """Predict a class, or a linear model's value, for each row.

        Args:
            data: A path, a table, an array, a dict, a list of dicts, or one row of a data frame.
                By default, the training rows. Dask data gives a lazy Dask result.
            threshold: Of two classes, the probability above which the event is predicted.
            offset: The new rows' offsets, if the fit's were an array.
            unseen: "nan" leaves a row with a new label unpredicted, in place of an error.
        """
        tabulate = partial(predicted_values, self._model, threshold=threshold)
        return self._tabulated(data, offset, unseen, tabulate)

    def predict_proba(
        self, data: Any = None, *, offset: Any = None, unseen: Unseen = "error"
    ) -> pd.DataFrame:
        """Predict the probability of every class. The arguments are those of `predict`."""
        return self._tabulated(data, offset, unseen, partial(probability_table, self._model))

    def predict_interval(
        self,
        data: Any = None,
        level: float = 0.95,
        kind: IntervalKind = "confidence",
        *,
        offset: Any = None,
        weights: Any = None,
        unseen: Unseen = "error",
    ) -> pd.DataFrame:
        """`estimate, low, high`: of the event's probability, or of a linear model's value.

        With over two classes, these columns stand under each class.

        Args:
            data: As for `predict`, as are `offset` and `unseen`.
            level: The confidence level.
            kind: "confidence" bounds the mean; "prediction" bounds a linear model's new value.
            weights: The rows' precisions, or the name of their column, for prediction intervals
                under precision weights.
        """
        if weights is None:
            tabulate = partial(interval_table, self._model, level=level, kind=kind)
            return self._tabulated(data, offset, unseen, tabulate)
        frame = self._frame(data, offset)
        if data is None and isinstance(weights, str):
            raise OddsmithError(f"To read the weights from {weights!r}, pass the rows as data.")
        weights = new_weights(self._model, self._as_table(data), frame, weights)
        prediction = self._predicted(frame, unseen, is_training=data is None)
        return interval_table(self._model, prediction, level, kind, weights)

    def _tabulated(
        self, data: Any, offset: Any, unseen: Unseen, tabulate: Callable[[Prediction], Any]
    ) -> Any:
        if not is_dask(data):
            return tabulate(self._prediction(data, offset, unseen))
        from oddsmith.io.dask_predictions import predict_lazily

        return predict_lazily(self._model, data, offset, unseen, tabulate)

    def _prediction(self, data: Any, offset: Any, unseen: Unseen) -> Prediction:
        return self._predicted(self._frame(data, offset), unseen, is_training=data is None)

    def _frame(self, data: Any, offset: Any) -> Frame:
        if data is not None:
            return new_frame(self._model, self._as_table(data), offset)
        require_no_new_values(offset=offset)
        purpose = "Predicting without data"
        return self._training_rows(purpose).given.in_memory(purpose)

    def _predicted(self, frame: Frame, unseen: Unseen, *, is_training: bool) -> Prediction:
        require_choice("unseen", unseen, ("error", "nan"))
        # A dropped training row may hold a level that no used row does.
        prediction = predict_frame(self._model, frame, "nan" if is_training else unseen)
        warn_about(self._model, prediction)
        return prediction

    def _as_table(self, data: Any) -> Any:
        """Name the columns of records, so that they are never matched by position."""
        if isinstance(data, list | tuple) and data and all(isinstance(r, Mapping) for r in data):
            return pd.DataFrame(list(data))
        if not isinstance(data, pd.Series) or data.index.inferred_type != "string":
            return data
        # A column of values may have an index of text too, but not of the model's names.
        if {*map(folded, needed_columns(self._model))}.isdisjoint(map(folded, data.index)):
            return data
        return pd.DataFrame([data.to_dict()], index=[0 if data.name is None else data.name])
