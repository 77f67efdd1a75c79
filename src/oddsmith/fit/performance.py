"""The evaluation that `Fit.evaluate`, `Fit.out_of_fold` and `Fit.holdout` return."""

from collections.abc import Sequence

import pandas as pd

from oddsmith.errors import OddsmithError
from oddsmith.report.document import as_html, as_text
from oddsmith.report.text.assessment_summary import assessment_summary
from oddsmith.validation.assessment import Assessment
from oddsmith.validation.calibration import smooth_table
from oddsmith.validation.curves import calibration_table, confusion_table, roc_table
from oddsmith.validation.decisions import (
    ThresholdRule,
    best_threshold,
    decision_table,
    precision_recall_table,
)
from oddsmith.validation.metrics import class_metrics, metric_series
from oddsmith.validation.paired_auc import compare_areas


class Evaluation:
    """Predictions compared with outcomes. Print it for a summary."""

    def __init__(self, assessment: Assessment) -> None:
        self.assessment = assessment

    def metrics(self, level: float = 0.95) -> pd.Series:
        """The figures of `Fit.metrics`; `level` is that of their intervals."""
        return self.assessment.model.response.labelled(metric_series(self.assessment, level))

    def by_class(self, level: float = 0.95) -> pd.DataFrame:
        """Sensitivity, specificity, AUC and calibration of each class against the rest."""
        return self.assessment.model.response.labelled(class_metrics(self.assessment, level))

    def confusion_matrix(self) -> pd.DataFrame:
        """Observations by observed class (rows) and predicted class (columns)."""
        return confusion_table(self.assessment)

    def roc(self) -> pd.DataFrame:
        """`threshold, sensitivity, specificity` at every distinct predicted probability."""
        return self.assessment.model.response.labelled(roc_table(self.assessment))

    def calibration(self, groups: int = 10, level: float = 0.95) -> pd.DataFrame:
        """`n, predicted, observed, low, high` for groups of rising risk."""
        return self.assessment.model.response.labelled(
            calibration_table(self.assessment, groups, level)
        )

    def smooth_calibration(self, points: int = 50, level: float = 0.95) -> pd.DataFrame:
        """`predicted, observed, low, high` along a spline of the predicted log-odds."""
        return self.assessment.model.response.labelled(smooth_table(self.assessment, points, level))

    def precision_recall(self) -> pd.DataFrame:
        """`threshold, precision, recall, f1` at every distinct predicted probability."""
        return self.assessment.model.response.labelled(precision_recall_table(self.assessment))

    def decision_curve(self, thresholds: Sequence[float] | float | None = None) -> pd.DataFrame:
        """`threshold, net_benefit, treat_all`; by default at 0.01, 0.02 and so on to 0.99."""
        return self.assessment.model.response.labelled(decision_table(self.assessment, thresholds))

    def best_threshold(
        self, by: ThresholdRule | None = None, *, cost_ratio: float | None = None
    ) -> float:
        """The threshold that does best on these rows.

        Args:
            by: "youden", the default, for the most sensitivity plus specificity; "f1"; or "cost".
            cost_ratio: How many false alarms are as bad as one missed case. It implies "cost".
        """
        return best_threshold(self.assessment, by, cost_ratio)

    def compare_auc(self, other: "Evaluation", level: float = 0.95) -> pd.Series:
        """DeLong's paired test, on the rows that both evaluations scored.

        It has `n, auc, other_auc, difference, se, low, high, statistic, p`.
        """
        if not isinstance(other, Evaluation):
            raise OddsmithError("Pass the other model's evaluation, as in other.evaluate(rows).")
        return compare_areas(self.assessment, other.assessment, level)

    def __repr__(self) -> str:
        return as_text(assessment_summary(self.assessment))

    def _repr_html_(self) -> str:
        return as_html(assessment_summary(self.assessment))
