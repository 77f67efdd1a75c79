"""The tables of an analysis that compare predictions with outcomes."""

from typing import Any

import pandas as pd

from oddsmith.inference.influence import influence_table, residual_table
from oddsmith.report.analysis import Analysis
from oddsmith.validation.assessment import Assessment
from oddsmith.validation.curves import confusion_table
from oddsmith.validation.metrics import metric_series


def assessments(analysis: Analysis) -> dict[str, Assessment]:
    """Those asked for, by their keys in JSON; with none, that of the training rows."""
    asked = {"cross_validation": analysis.cross_validated, "test_metrics": analysis.tested}
    found = {key: assessment for key, assessment in asked.items() if assessment}
    return (
        found
        if found and "metrics" not in analysis.tables
        else {"metrics": analysis.training} | found
    )


def metrics(analysis: Analysis) -> pd.DataFrame:
    columns = [metric_series(each, analysis.level) for each in assessments(analysis).values()]
    return pd.concat(columns, axis=1).rename_axis("metric")


def metrics_record(analysis: Analysis) -> dict[str, Any]:
    def record(assessment: Assessment) -> dict[str, Any]:
        found = metric_series(assessment, analysis.level).to_dict()
        found |= {"rows": assessment.basis, "notes": assessment.notes}
        if assessment.model.response.has_classes:
            found["confusion"] = confusion_table(assessment).to_numpy()
        return found

    return {key: record(assessment) for key, assessment in assessments(analysis).items()}


def residuals(analysis: Analysis) -> pd.DataFrame:
    rows = analysis.rows_for("A table of residuals")
    return _numbered(residual_table(analysis.trained.model, rows))


def influence(analysis: Analysis) -> pd.DataFrame:
    rows = analysis.rows_for("A table of influence")
    return _numbered(influence_table(analysis.trained.model, rows))


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    """Count the rows of a file from 1, as messages do. Other labels stay as they are."""
    index = table.index + 1 if table.index.dtype.kind in "iu" else table.index.to_flat_index()
    return table.set_axis(index).reset_index(names="row")
