"""Metrics and calibration, laid out for a terminal or a page."""

from math import isnan

import pandas as pd

from oddsmith.report.analysis import Analysis
from oddsmith.report.document import Content, Grid, Heading, Paragraph
from oddsmith.report.figures import count, counted, figure, metric_text, p_value
from oddsmith.report.text.table_summaries import grid, interval_header
from oddsmith.validation.assessment import Assessment
from oddsmith.validation.curves import confusion_table
from oddsmith.validation.metrics import class_metrics, metric_series

_MOST_CONFUSED_CLASSES = 8  # more do not fit across a terminal

_BASES = {
    "training rows": "on the training rows, which flatter the model",
    "new data": "on new data",
    "cross-validation": "by cross-validation",
}
_METRICS = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "Positive predictive value",
    "npv": "Negative predictive value",
    "auc": "AUC",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "rmse": "Root mean squared error",
    "mae": "Mean absolute error",
    "r_squared": "R-squared",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
}


def calibration_summary(analysis: Analysis, table: pd.DataFrame) -> list[Content]:
    basis, level = analysis.fairest.basis, analysis.level
    headers = {"predicted": "Predicted", "observed": "Observed", "low": interval_header(level)}
    return [Heading(f"Calibration {_BASES[basis]}"), grid(table, headers | {"n": "n"})]


def assessment_summary(assessment: Assessment, level: float = 0.95) -> list[Content]:
    metrics, classes = metric_series(assessment, level), assessment.model.response.classes.labels
    # Calibration on the training rows is perfect by construction, unless estimates are shrunk.
    options = assessment.model.options
    is_trivial = assessment.basis == "training rows" and not (options.firth or options.penalty)
    rows = [
        [text, metric_text(metrics[name], bool(classes))]
        for name, text in _METRICS.items()
        if not isnan(metrics.get(name, float("nan"))) and not (is_trivial and "calib" in name)
    ]
    title = f"Performance {_BASES[assessment.basis]} (n = {count(assessment.n)})"
    document: list[Content] = [Heading(title), Grid(["Metric", "Value"], rows)]
    if lines := [*_sentences(assessment, metrics, level), *assessment.notes]:
        document.append(Paragraph(lines))
    if 0 < len(classes) <= _MOST_CONFUSED_CLASSES:
        confusion = confusion_table(assessment)
        counts = [[str(name), *map(count, row)] for name, row in confusion.iterrows()]
        document.append(Grid(["Observed \\ predicted", *map(str, confusion.columns)], counts))
    if len(classes) > 2:
        headers = {"class": "Class", "n": "n", "sensitivity": "Sensitivity"}
        headers |= {"specificity": "Specificity", "auc": "AUC", "auc_low": interval_header(level)}
        document.append(grid(class_metrics(assessment, level), headers, by_class=False))
    return document


def _sentences(assessment: Assessment, metrics: pd.Series, level: float) -> list[str]:
    lines, known = [], metrics.dropna()
    if "threshold" in known:
        event, threshold = assessment.model.response.event(), known["threshold"]
        lines.append(f"The event, {event}, is predicted above a probability of {threshold:g}.")
    elif "auc" in known:
        lines.append("The AUC is the mean over classes, each against the rest.")
    if "auc_low" in known:
        bounds = f"{known['auc_low']:.3f} to {known['auc_high']:.3f}"
        lines.append(f"The AUC's {interval_header(level)} is {bounds} (DeLong).")
    if "hosmer_lemeshow_p" in known:
        lines.append(
            f"Hosmer-Lemeshow: chi-square {figure(known['hosmer_lemeshow'])}, "
            f"df {known['hosmer_lemeshow_df']:g}, p {p_value(known['hosmer_lemeshow_p'])}."
        )
    if assessment.basis == "new data" and assessment.unscored:
        lines.append(f"Left out {counted(assessment.unscored, 'row')} with no value or prediction.")
    return lines
