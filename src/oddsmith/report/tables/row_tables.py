"""The tables of an analysis that compare predictions with outcomes."""

from typing import Any

import pandas as pd

from oddsmith.inference.influence import influence_table, residual_table
from oddsmith.report.analysis import Analysis
from oddsmith.validation.assessment import Assessment
from oddsmith.validation.cross_validation import cross_validate, repeated_metrics
from oddsmith.validation.curves import confusion_table
from oddsmith.validation.folds import check_count
from oddsmith.validation.metrics import CHIEF_METRICS, metric_series
from oddsmith.validation.optimism import optimism_table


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


def optimism(analysis: Analysis) -> pd.DataFrame:
    model, rows = analysis.trained.model, analysis.rows_for("The bootstrap")
    samples = 200 if analysis.validate is None else analysis.validate
    return optimism_table(model, rows, samples=samples, seed=analysis.seed)


def optimism_record(_: Analysis, table: pd.DataFrame) -> dict[str, Any]:
    counts = {key: table.attrs[key] for key in ("samples", "separated", "notes")}
    return {"optimism": table.to_dict("index") | counts}


def repeats(analysis: Analysis) -> pd.DataFrame:
    """`metric, mean, sd, min, max`, over repeats of the cross-validation."""
    model, rows = analysis.trained.model, analysis.rows_for("Cross-validation")
    folds, count = analysis.folds or 10, 10 if analysis.repeats is None else analysis.repeats
    check_count("repeats", count, 2)
    found = repeated_metrics(
        lambda seed: cross_validate(model, rows, folds=folds, seed=seed).assessment,
        count,
        analysis.seed,
        analysis.level,
    )
    records = [
        {"metric": name, "mean": found[name]}
        | {k: found[f"{name}_{k}"] for k in ("sd", "min", "max")}
        for name in CHIEF_METRICS
        if name in found
    ]
    table = pd.DataFrame(records)
    table.attrs = {"repeats": count, "folds": folds}
    return table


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
