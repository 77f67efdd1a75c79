"""The fit that `logistic` and `linear` return."""

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from oddsmith.errors import OddsmithError
from oddsmith.fit.figures import Figures
from oddsmith.inference.wald import coefficient_table, odds_ratio_table
from oddsmith.io.inputs import new_frame
from oddsmith.model.model import Model
from oddsmith.model.prediction import (
    Prediction,
    Unseen,
    predict_frame,
    predicted_values,
    probability_table,
    warn_about,
)
from oddsmith.model.rows import Rows, require_unchanged, with_variables
from oddsmith.report.document import Content, as_html, as_text
from oddsmith.report.summary import summary

if TYPE_CHECKING:
    from oddsmith.fit.plots import FitPlots


class Fit(Figures):
    """A fitted model. Print it for a summary.

    It refers to its training rows without copying them. A loaded or unpickled fit has none.
    """

    def __init__(self, model: Model, rows: Rows | None = None) -> None:
        self._model, self._rows = model, rows

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """The coefficients: `term, estimate, se, statistic, p, low, high`."""
        return coefficient_table(self._model, level)

    def odds_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """`term, odds_ratio, low, high, p`; with over two classes, relative-risk ratios."""
        return odds_ratio_table(self._model, self.table(level))

    def predict(
        self,
        data: Any = None,
        *,
        threshold: float = 0.5,
        offset: Any = None,
        unseen: Unseen = "error",
    ) -> pd.Series:
        """Predict a class, or a linear model's value, for each row. Missing in, missing out.

        Args:
            data: A path, a table, a dict or an array. By default, the training rows.
            threshold: Of two classes, the probability above which the event is predicted.
            offset: The new rows' offsets, if the fit's were an array.
            unseen: "nan" leaves a row with a new label unpredicted, in place of an error.
        """
        return predicted_values(self._model, self._prediction(data, offset, unseen), threshold)

    def predict_proba(
        self, data: Any = None, *, offset: Any = None, unseen: Unseen = "error"
    ) -> pd.DataFrame:
        """Predict the probability of every class. The arguments are those of `predict`."""
        return probability_table(self._model, self._prediction(data, offset, unseen))

    def summary(self, level: float = 0.95) -> str:
        """The text that printing the fit shows, with intervals of another level if you wish."""
        return as_text(self._document(level))

    @property
    def plot(self) -> "FitPlots":
        """The plots of this fit, as in `fit.plot.odds_ratios()`."""
        from oddsmith.fit.plots import FitPlots

        return FitPlots(self)

    def report(self, path: str | os.PathLike[str], *, include_rows: bool = False) -> None:
        """Write one HTML file that explains the model and holds a risk calculator.

        It shows nothing about individual rows unless `include_rows` is set.
        """
        from oddsmith.fit.reporting import write_report

        write_report(self, path, include_rows=include_rows)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, without its rows, as JSON that `oddsmith.load` reads."""
        from oddsmith.io.model_file import save_model

        save_model(self._described, path)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return as_html(self._document(0.95))

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self._described,)

    def _document(self, level: float) -> list[Content]:
        return summary(self._described, self.table(level), level)

    @cached_property
    def _described(self) -> Model:
        """The model with the ranges of an array's columns, which fitting does not wait for."""
        return self._model if self._rows is None else with_variables(self._model, self._rows)

    def _training_rows(self, purpose: str) -> Rows:
        if self._rows is None:
            raise OddsmithError(
                f"{purpose} needs the training rows, which a saved or pickled model does not "
                "hold. Fit the model again from its data."
            )
        require_unchanged(self._model, self._rows)
        return self._rows

    def _prediction(self, data: Any, offset: Any, unseen: Unseen) -> Prediction:
        if data is None:
            purpose = "Predicting without data"
            frame = self._training_rows(purpose).given.in_memory(purpose)
            unseen = "nan"  # a dropped row may hold a level that no used row does
        else:
            frame = new_frame(self._model, data, offset)
        prediction = predict_frame(self._model, frame, unseen)
        warn_about(self._model, prediction)
        return prediction
