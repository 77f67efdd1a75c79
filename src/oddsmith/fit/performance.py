"""The evaluation that `Fit.evaluate` and `Fit.out_of_fold` return."""

import pandas as pd

from oddsmith.report.document import as_html, as_text
from oddsmith.report.text.assessment_summary import assessment_summary
from oddsmith.validation.assessment import Assessment
from oddsmith.validation.curves import calibration_table, confusion_table, roc_table
from oddsmith.validation.metrics import class_metrics, metric_series


class Evaluation:
    """Predictions compared with outcomes. Print it for a summary."""

    def __init__(self, assessment: Assessment) -> None:
        self.assessment = assessment

    def metrics(self, level: float = 0.95) -> pd.Series:
        """The figures of `Fit.metrics`; `level` is that of the AUC's interval."""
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

    def __repr__(self) -> str:
        return as_text(assessment_summary(self.assessment))

    def _repr_html_(self) -> str:
        return as_html(assessment_summary(self.assessment))
