"""How well a fit predicts, and which rows it fits badly."""

from typing import Any

import pandas as pd

from oddsmith.fit.holder import Holder
from oddsmith.inference.influence import influence_table, residual_table
from oddsmith.report.document import as_html, as_text
from oddsmith.report.text.table_summaries import assessment_summary
from oddsmith.validation.assessment import Assessment, assess_training
from oddsmith.validation.cross_validation import cross_validate
from oddsmith.validation.curves import calibration_table, confusion_table, roc_table
from oddsmith.validation.metrics import class_metrics, metric_series
from oddsmith.validation.new_data import assess_new, require_no_new_values, warn_of_unscored


class Evaluation:
    """Predictions compared with outcomes. Print it for a summary."""

    def __init__(self, assessment: Assessment) -> None:
        self._assessment = assessment

    def metrics(self, level: float = 0.95) -> pd.Series:
        """The figures of `Fit.metrics`; `level` is that of the AUC's interval."""
        return metric_series(self._assessment, level)

    def by_class(self, level: float = 0.95) -> pd.DataFrame:
        """Sensitivity, specificity, AUC and calibration of each class against the rest."""
        return class_metrics(self._assessment, level)

    def confusion_matrix(self) -> pd.DataFrame:
        """Observations by observed class (rows) and predicted class (columns)."""
        return confusion_table(self._assessment)

    def roc(self) -> pd.DataFrame:
        """`threshold, sensitivity, specificity` at every distinct predicted probability."""
        return roc_table(self._assessment)

    def calibration(self, groups: int = 10, level: float = 0.95) -> pd.DataFrame:
        """`n, predicted, observed, low, high` for groups of rising risk."""
        return calibration_table(self._assessment, groups, level)

    def __repr__(self) -> str:
        return as_text(assessment_summary(self._assessment))

    def _repr_html_(self) -> str:
        return as_html(assessment_summary(self._assessment))


class Performance(Holder):
    """Metrics, cross-validation and diagnostics."""

    def evaluate(
        self,
        data: Any = None,
        y: Any = None,
        *,
        threshold: float = 0.5,
        offset: Any = None,
        weights: Any = None,
    ) -> Evaluation:
        """Compare predictions with outcomes, for metrics, a confusion matrix and curves.

        Args:
            data: New rows, with the response. By default the training rows, which flatter.
            y: The new rows' response, if `data` lacks it.
            threshold: Of two classes, the probability above which the event is predicted.
            offset: The new rows' offsets, if the fit's were an array.
            weights: The new rows' weights. By default, their column of the fit's weights, if any.
        """
        if data is not None:
            found = assess_new(self._model, data, y, threshold, offset=offset, weights=weights)
            return Evaluation(found)
        require_no_new_values(y=y, offset=offset, weights=weights)
        with self._working("Scoring without data") as rows:
            return Evaluation(assess_training(self._model, rows, threshold))

    def metrics(
        self,
        data: Any = None,
        y: Any = None,
        *,
        threshold: float = 0.5,
        level: float = 0.95,
        offset: Any = None,
        weights: Any = None,
    ) -> pd.Series:
        """Accuracy, log loss, Brier score, AUC, calibration and more; or `rmse, mae, r_squared`.

        The arguments are those of `evaluate`. The series is named for the rows that it describes.
        """
        found = self.evaluate(data, y, threshold=threshold, offset=offset, weights=weights)
        return found.metrics(level)

    def confusion_matrix(
        self, data: Any = None, y: Any = None, *, threshold: float = 0.5
    ) -> pd.DataFrame:
        """Observations by observed class (rows) and predicted class (columns)."""
        return self.evaluate(data, y, threshold=threshold).confusion_matrix()

    def out_of_fold(
        self,
        folds: int = 10,
        *,
        seed: int = 0,
        threshold: float = 0.5,
        time_limit: float | None = None,
    ) -> Evaluation:
        """Evaluate each row's prediction by a fit that has not seen it.

        Each fold learns its own transforms, and repeats any choice of terms or of a penalty.

        Args:
            folds: How many parts to deal the rows into, stratified by class, with clusters whole.
            seed: The same seed deals the same folds.
            threshold: Of two classes, the probability above which the event is predicted.
            time_limit: Seconds for each fold's search; by default, those of the original one.
        """
        with self._working("Cross-validation") as rows:
            found = cross_validate(
                self._model,
                rows,
                folds=folds,
                seed=seed,
                threshold=threshold,
                time_limit=time_limit,
            )
        warn_of_unscored(found.assessment)
        return Evaluation(found.assessment)

    def cross_validate(
        self,
        folds: int = 10,
        *,
        seed: int = 0,
        threshold: float = 0.5,
        level: float = 0.95,
        time_limit: float | None = None,
    ) -> pd.Series:
        """The `metrics` of the pooled predictions of `out_of_fold`, whose arguments it takes."""
        found = self.out_of_fold(folds, seed=seed, threshold=threshold, time_limit=time_limit)
        return found.metrics(level)

    def residuals(self) -> pd.DataFrame:
        """`observed, fitted, residual, pearson, deviance` for each row used, with its index."""
        with self._working("A table of residuals") as rows:
            return residual_table(self._model, rows)

    def influence(self) -> pd.DataFrame:
        """The residuals, with each row's `hat`, `cooks` distance and `standardized` residual."""
        with self._working("A table of influence") as rows:
            return influence_table(self._model, rows)
