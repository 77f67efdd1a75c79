"""A fit's predictions, with or without intervals."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from oddsmith.design.evaluation import evaluate_numbers
from oddsmith.design.expressions import Name
from oddsmith.design.frame import Frame
from oddsmith.fit.holder import Holder
from oddsmith.inference.intervals import IntervalKind, interval_table
from oddsmith.io.inputs import aligned_column, is_dask, new_frame
from oddsmith.model.prediction import (
    Prediction,
    Unseen,
    predict_frame,
    predicted_values,
    probability_table,
    warn_about,
)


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
            data: A path, a table, a dict or an array. By default, the training rows. Dask data
                gives a lazy Dask result.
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
            weights: The rows' precisions, for prediction intervals under precision weights.
        """
        if weights is None:
            tabulate = partial(interval_table, self._model, level=level, kind=kind)
            return self._tabulated(data, offset, unseen, tabulate)
        frame = self._frame(data, offset)
        column = {"weights": aligned_column(weights, "weights", frame)}
        weights = evaluate_numbers(Name("weights"), frame.with_columns(column), {})
        prediction = self._predicted(frame, "nan" if data is None else unseen)
        return interval_table(self._model, prediction, level, kind, weights)

    def _tabulated(
        self, data: Any, offset: Any, unseen: Unseen, tabulate: Callable[[Prediction], Any]
    ) -> Any:
        if not is_dask(data):
            return tabulate(self._prediction(data, offset, unseen))
        from oddsmith.io.dask_predictions import predict_lazily

        return predict_lazily(self._model, data, offset, unseen, tabulate)

    def _prediction(self, data: Any, offset: Any, unseen: Unseen) -> Prediction:
        # A dropped training row may hold a level that no used row does.
        return self._predicted(self._frame(data, offset), "nan" if data is None else unseen)

    def _frame(self, data: Any, offset: Any) -> Frame:
        if data is not None:
            return new_frame(self._model, data, offset)
        purpose = "Predicting without data"
        return self._training_rows(purpose).given.in_memory(purpose)

    def _predicted(self, frame: Frame, unseen: Unseen) -> Prediction:
        prediction = predict_frame(self._model, frame, unseen)
        warn_about(self._model, prediction)
        return prediction
