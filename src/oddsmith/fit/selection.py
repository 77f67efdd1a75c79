"""The selection that `select` returns."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from oddsmith.design.formula import Formula
from oddsmith.errors import OddsmithError
from oddsmith.fit.fit import Fit
from oddsmith.fit.predicting import prediction_for
from oddsmith.model.model import Model
from oddsmith.model.prediction import Prediction, Unseen, predicted_values, probability_table
from oddsmith.model.rows import Rows
from oddsmith.model.selected import Selected
from oddsmith.report.document import as_html, as_text
from oddsmith.report.progress_line import showing_progress
from oddsmith.report.text.search_summary import contender_table, selection_summary
from oddsmith.selection import paths
from oddsmith.selection.choosing import Choice, checked_request, fit_on_same_rows
from oddsmith.selection.model_weights import averaged, weighed_among_all
from oddsmith.validation.stability import inclusion_rates

if TYPE_CHECKING:
    from oddsmith.fit.plots import SelectionPlots


class Selection:
    """The result of a search. Print it for the ranking.

    Attributes:
        best: The winning fit.
        full: The fit whose sub-models were searched.
    """

    def __init__(self, full: Fit, choice: Choice, threads: int) -> None:
        self.full, self.best = full, Fit(choice.model, choice.rows)
        self._formulas, self._finite_formula = choice.formulas, choice.finite_formula
        self._threads = threads

    @property
    def table(self) -> pd.DataFrame:
        """The best models, best first.

        The columns are `terms, k, loglik, criterion, delta, weight`, then `deviance` or `rss`,
        and `separated`. A weight is a share among all the models searched; it is NaN where
        adding those up would take more than about a second.
        """
        assert self._weighed.selected is not None
        return contender_table(self._weighed, self._weighed.selected.contenders)

    @property
    def proven(self) -> bool:
        """Whether bounds have ruled out every model that is not in the table."""
        return self._selected.proven

    @property
    def bound(self) -> float:
        """No model has a lower criterion than this."""
        return self._selected.bound

    @property
    def gap(self) -> float:
        """The winner's criterion less `bound`; 0 when it is proven best."""
        return self._selected.gap

    @cached_property
    def fits(self) -> list[Fit]:
        """A fit for each row of the table."""
        return [self.best, *map(self._fit, self._formulas[1:])]

    @cached_property
    def best_finite(self) -> Fit | None:
        """The winner; or, if it is separated, the best model found that is not."""
        if not self._selected.contenders[0].separated:
            return self.best
        return None if self._finite_formula is None else self._fit(self._finite_formula)

    def stability(
        self, repeats: int = 100, *, seed: int = 0, time_limit: float | None = None
    ) -> pd.DataFrame:
        """Repeat the whole search on bootstrap samples of the rows.

        Args:
            repeats: How many samples to draw.
            seed: The same seed draws the same samples.
            time_limit: Seconds for each search; by default, those of the original one.

        Returns:
            `term, rate, selected`: the share of samples whose winner has the term, and whether
            this winner has it. The row `poly(x, 2)` counts degrees of 2 or more.
            `attrs["winner_rate"]` is the share of samples that chose exactly this winner.
        """
        selected, asked = self._selected, self._selected.request
        if time_limit is not None:
            asked = checked_request(asked.criterion, asked.method, 1, asked.keep, time_limit)
        with showing_progress():
            return inclusion_rates(
                self.full.model,
                self.full.trained.rows_for("The bootstrap"),
                replace(selected, request=asked),
                repeats=repeats,
                seed=seed,
                threads=self._threads,
            )

    def by_degree(self) -> pd.DataFrame:
        """The winner with each degree of each polynomial in turn, from 0 up."""
        return paths.by_degree(self.best.model, self.best.trained.rows_for("Refitting"))

    def by_size(self) -> pd.DataFrame:
        """The winner, and the models reached from it by up to ten greedy removals or additions."""
        return paths.by_size(self.best.model, self.best.trained.rows_for("Refitting"))

    def predict(
        self,
        data: Any = None,
        *,
        threshold: float | None = None,
        offset: Any = None,
        unseen: Unseen = "error",
    ) -> pd.Series:
        """As `Fit.predict`, averaged over the models of the table by their weights."""
        return predicted_values(self.best.model, self._average(data, offset, unseen), threshold)

    def predict_proba(
        self, data: Any = None, *, offset: Any = None, unseen: Unseen = "error"
    ) -> pd.DataFrame:
        """As `Fit.predict_proba`, averaged over the models of the table by their weights."""
        return probability_table(self.best.model, self._average(data, offset, unseen))

    def summary(self) -> str:
        """The text that printing the selection shows."""
        return as_text(selection_summary(self._weighed))

    @property
    def plot(self) -> "SelectionPlots":
        """The plots of this selection."""
        from oddsmith.fit.plots import SelectionPlots

        return SelectionPlots(self.best.analysis)

    if not TYPE_CHECKING:  # which would then accept any name

        def __getattr__(self, name: str) -> Any:
            hint = f" The winning fit has: use .best.{name}." if hasattr(Fit, name) else ""
            raise AttributeError(f"A selection has no attribute {name!r}.{hint}")

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return as_html(selection_summary(self._weighed))

    @cached_property
    def _weighed(self) -> Model:
        return weighed_among_all(self.best.model, self._rows_if_unchanged())

    @property
    def _selected(self) -> Selected:
        assert self.best.model.selected is not None
        return self.best.model.selected

    def _rows_if_unchanged(self) -> Rows | None:
        with suppress(OddsmithError):
            return self.best.trained.rows_for("Weighing the models")
        return None

    def _fit(self, formula: Formula) -> Fit:
        rows = self.full.trained.rows_for("Fitting the runners-up")
        model, rows = fit_on_same_rows(self.full.model, rows, formula)
        return Fit(model, rows)

    def _average(self, data: Any, offset: Any, unseen: Unseen) -> Prediction:
        weights = np.array([contender.weight for contender in self._selected.contenders])
        fits = [fit for fit, weight in zip(self.fits, weights, strict=True) if weight > 0]
        predictions = [prediction_for(fit.trained, data, offset, unseen) for fit in fits]
        return averaged(predictions, weights[weights > 0])
