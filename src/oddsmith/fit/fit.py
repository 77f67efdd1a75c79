"""The fit that `logistic` and `linear` return."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from oddsmith.design.columns import Level
from oddsmith.fit.effects import Effects, Method
from oddsmith.fit.figures import Figures
from oddsmith.fit.performance import Performance
from oddsmith.fit.predicting import Predicting
from oddsmith.inference.baseline import recoded, with_baseline
from oddsmith.model.cautions import warn_of_faults
from oddsmith.report.document import Content, as_html, as_text
from oddsmith.report.text.image_summary import picture_summary
from oddsmith.report.text.summary import summary
from oddsmith.selection.choosing import refit

if TYPE_CHECKING:
    from oddsmith.fit.plots import FitPlots


class Fit(Figures, Effects, Predicting, Performance):
    """A fitted model. Print it for a summary.

    It refers to its training rows without copying them. A loaded or unpickled fit has none.
    """

    def summary(
        self, level: float = 0.95, ci: Method = "wald", *, per: Mapping[str, float] | None = None
    ) -> str:
        """The text that printing the fit shows. The arguments are those of `table`."""
        return as_text(self._document(level, ci, self.table(level, ci, per=per)))

    def with_baseline(self, baseline: Level) -> "Fit":
        """The same model, with every class compared with this one. Nothing is fitted again."""
        model = with_baseline(self._model, baseline)
        return Fit(model, self._rows and recoded(model, self._rows))

    def refit(self) -> "Fit":
        """Fit the same formula to every row that has values for it.

        After `select`, that brings back the rows that were dropped only for rejected variables.
        """
        with self._working("Refitting") as rows:
            model, rows = refit(self._model, rows.given)
        warn_of_faults(model)
        return Fit(model, rows)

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
        return as_html(self._document(0.95, "wald", self.table()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self._described,)

    def _document(self, level: float, ci: Method, table: pd.DataFrame) -> list[Content]:
        if self._model.pictures:
            return picture_summary(self._model)
        return summary(self._described, table, level, ci)
