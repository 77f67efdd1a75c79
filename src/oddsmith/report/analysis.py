"""What to show of a fit, decided once. Text, JSON, exports, plots and the page all render it.

A renderer takes an `Analysis` and nothing else that could change a figure, so no two can disagree.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

import numpy as np
import pandas as pd

from oddsmith.errors import OddsmithError
from oddsmith.inference.coefficients import as_reported, per_units
from oddsmith.inference.estimates import Estimates
from oddsmith.inference.unit_steps import Per
from oddsmith.inference.wald import quantile_for
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows
from oddsmith.model.trained import Trained
from oddsmith.report.interval_methods import (
    INTERVALS,
    IntervalName,
    check_interval,
    estimates_for,
    interval_name,
)
from oddsmith.report.progress_line import showing_progress
from oddsmith.validation.assessment import Assessment, assess_training
from oddsmith.validation.cross_validation import cross_validate, hold_out
from oddsmith.validation.new_data import assess, protect_files_of, warn_of_unscored

if TYPE_CHECKING:
    from oddsmith.io.images.judging import Judged

T = TypeVar("T")
Requests = Sequence[str | Mapping[str, Any]]


class AnalysisOptions(TypedDict, total=False):
    """The options of `Fit.report` and of every plot. Each uses those that bear on it.

    Attributes:
        level: The confidence level of every interval; 0.95 unless given.
        ci: The kind of interval for coefficients, as in `Fit.table`.
        per: Steps other than 1 unit, as in `Fit.table`.
        threshold: Of two classes, the probability above which the event is predicted.
        test: New rows with their response, or an `Evaluation`, to show the performance on.
        folds: Cross-validate on all the rows, in this many folds.
        repeats: Cross-validate this many times, for the spread of the metrics.
        holdout: Show the performance on this share of the rows, by a fit without them.
        validate: Correct the performance for optimism, by this many bootstrap samples.
        seed: The same seed deals the same folds and draws the same samples.
        include_rows: Whether single rows may be shown. By default a plot does, and a report not.
        tables: Further tables, by the names of their flags, as in `["term-tests", "margins"]`.
        contrasts: Combinations of coefficients to test, as `Fit.contrast` takes them.
        effects: A list of variables, or of the arguments of `Fit.effect` as dicts.
        risks: The same for `Fit.risks`, as in `[{"variable": "sex", "by": "thallium"}]`.
        subgroups: The same for `Fit.subgroups`.
        labels: What the publication table calls variables, as in `{"age": "Age, years"}`.
    """

    level: float
    ci: IntervalName | None
    per: Per
    threshold: float | None
    test: Any
    folds: int | None
    repeats: int | None
    holdout: float | None
    validate: int | None
    seed: int
    include_rows: bool
    tables: Sequence[str]
    contrasts: Any
    effects: Requests
    risks: Requests
    subgroups: Requests
    labels: Mapping[str, str] | None


@dataclass(frozen=True)
class Analysis:
    """A fit with the `AnalysisOptions`. What follows from them is computed when first needed."""

    trained: Trained
    level: float = 0.95
    ci: IntervalName | None = None  # as asked; `interval` is what is used
    per: Mapping[str, float] | None = None
    threshold: float = 0.5
    test: Any = None  # new rows, or an `Assessment` that was made already
    folds: int | None = None
    repeats: int | None = None
    holdout: float | None = None
    validate: int | None = None
    seed: int = 0
    include_rows: bool = False
    tables: Sequence[str] = ()
    contrasts: Any = None
    effects: Requests = ()
    risks: Requests = ()
    subgroups: Requests = ()
    labels: Mapping[str, str] | None = None
    test_images: "Judged | None" = None
    _results: dict[Callable[..., Any], Any] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        quantile_for(self.level)
        check_interval(self.ci)
        self.trained.model.response.check_threshold(self.threshold)
        if not isinstance(self.include_rows, bool):
            raise OddsmithError(
                f"include_rows is {self.include_rows!r}, but it must be True or False."
            )
        if isinstance(self.test, Assessment) and self.test.threshold != self.threshold:
            raise OddsmithError(
                f"threshold is {self.threshold:g}, but the evaluation was made at "
                f"{self.test.threshold:g}. Give the threshold to evaluate() or out_of_fold()."
            )
        if self.holdout is not None and not isinstance(self.test, Assessment | None):
            raise OddsmithError("Give test rows or a share to hold out, not both.")
        protect_files_of(self.test)

    def once(self, compute: Callable[["Analysis"], T]) -> T:
        """`compute(self)`, shared by all the outputs that show it."""
        if compute not in self._results:
            with showing_progress():
                self._results[compute] = compute(self)
        return self._results[compute]

    def showing_rows(self) -> "Analysis":
        """The same, but with single rows shown. It keeps the figures that are known already."""
        shown = copy(self)
        vars(shown).update(include_rows=True, _results={})
        return shown

    @property
    def model(self) -> Model:
        """With the ranges of its variables, which can take a pass that `trained.model` spares."""
        return self.trained.described

    @cached_property
    def rows(self) -> Rows | None:
        return self.trained.rows and self.trained.rows_for("This")

    def rows_for(self, purpose: str) -> Rows:
        return self.rows or self.trained.rows_for(purpose)

    @cached_property
    def estimates(self) -> Estimates:
        """With the search that chose the terms, if the intervals allow for it."""
        return estimates_for(self.trained, self.interval)

    @cached_property
    def interval(self) -> IntervalName:
        return interval_name(self.trained, self.ci)

    @property
    def interval_header(self) -> str:
        return f"{self.level * 100:g}% interval"

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        """With the intervals and the steps that were asked for."""
        model = self.trained.model
        return model.response.labelled(per_units(model, self._per_unit, self.per))

    @cached_property
    def table(self) -> pd.DataFrame:
        """The `coefficients` as users get them; its rows need not be those of the parameters."""
        return as_reported(self.estimates, self.coefficients, self.level)

    def combined(
        self, weights: np.ndarray, nulls: np.ndarray | float = 0.0
    ) -> dict[str, np.ndarray]:
        """The columns of `coefficients` for combinations of them, tested at `nulls`.

        A multiple of one coefficient has the interval of `coefficients`; others have no profile.
        """
        found = self.estimates.combined(weights, self.level, nulls)
        is_single = (np.count_nonzero(weights, axis=1) == 1) & np.isfinite(found["estimate"])
        rows, at = np.nonzero(weights * is_single[:, None])
        bounds = self._per_unit[["low", "high"]].to_numpy()[at].T * weights[rows, at]
        found["low"][rows], found["high"][rows] = np.sort(bounds, axis=0)
        is_at_zero = np.broadcast_to(nulls, len(weights))[rows] == 0
        found["p"][rows] = np.where(
            is_at_zero, self._per_unit["p"].to_numpy()[at], found["p"][rows]
        )
        return found

    @cached_property
    def training(self) -> Assessment:
        rows = self.rows_for("Scoring without data")
        return assess_training(self.trained.model, rows, self.threshold)

    @cached_property
    def cross_validated(self) -> Assessment | None:
        if self.folds is None:
            return None
        with showing_progress():
            found = cross_validate(
                self.trained.model,
                self.rows_for("Cross-validation"),
                folds=self.folds,
                seed=self.seed,
                threshold=self.threshold,
            )
        warn_of_unscored(found.assessment)
        return found.assessment

    @cached_property
    def tested(self) -> Assessment | None:
        if self.test is None and self.holdout is not None:
            model, rows = self.trained.model, self.rows_for("Holding out rows")
            with showing_progress():
                found = hold_out(
                    model, rows, self.holdout, seed=self.seed, threshold=self.threshold
                )
            warn_of_unscored(found)
            return found
        if self.test is None or isinstance(self.test, Assessment):
            return self.test
        return assess(self.trained, self.test, threshold=self.threshold)

    @property
    def fairest(self) -> Assessment:
        """The performance that a plot or a single table shows."""
        return self.tested or self.cross_validated or self.training

    @cached_property
    def _per_unit(self) -> pd.DataFrame:
        with showing_progress():
            return INTERVALS[self.interval].table(self.trained, self.level)
