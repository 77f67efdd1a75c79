"""Metrics and calibration, laid out for a terminal or a page."""

from math import nan

import pandas as pd

from oddsmith.report.analysis import Analysis
from oddsmith.report.document import Content, Grid, Heading, Paragraph
from oddsmith.report.figures import count, counted, figure, interval, metric_text, p_value
from oddsmith.report.text.table_summaries import grid, interval_header
from oddsmith.validation.assessment import Assessment
from oddsmith.validation.curves import confusion_table
from oddsmith.validation.metrics import class_metrics, metric_series

_MOST_CONFUSED_CLASSES = 8  # more do not fit across a terminal

_BASES = {
    "training rows": "on the training rows, which flatter the model",
    "new data": "on new data",
    "cross-validation": "by cross-validation",
    "held-out rows": "on held-out rows",
}
# Accuracy comes last: with a rare event, finding no one is accurate.
_METRICS = {
    "auc": "AUC",
    "rmse": "Root mean squared error",
    "mae": "Mean absolute error",
    "r_squared": "R-squared",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
    "observed_over_expected": "Observed / expected",
    "average_precision": "Average precision",
    "brier": "Brier score",
    "log_loss": "Log loss",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "Positive predictive value",
    "npv": "Negative predictive value",
    "f1": "F1",
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
}
_CALIBRATION = ("calibration", "observed")
_SHOWN_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75)


def optimism_summary(analysis: Analysis, table: pd.DataFrame) -> list[Content]:
    headers = {"apparent": "Apparent", "optimism": "Optimism", "corrected": "Corrected"}
    model, samples = analysis.trained.model, counted(table.attrs["samples"], "bootstrap sample")
    penalty, lines = model.options.penalty, []
    steps = {
        "the imputation": model.options.impute,
        "the transforms": model.schema.transforms,
        "the choice of the penalty": penalty and penalty.criterion,
        "the search": model.selected,
    }
    if repeated := [name for name, is_done in steps.items() if is_done]:
        lines.append(f"Each sample repeats {', '.join(repeated)} and the fit.")
    lines += ["Whole clusters are drawn."] * bool(model.options.cluster) + table.attrs["notes"]
    title = Heading(f"Performance corrected for optimism, by {samples}")
    shown: list[Content] = [title, _metric_grid(analysis, table, headers)]
    return [*shown, Paragraph(lines)] if lines else shown


def repeats_summary(analysis: Analysis, table: pd.DataFrame) -> list[Content]:
    title = f"{table.attrs['folds']}-fold cross-validation, repeated {table.attrs['repeats']} times"
    headers = {"mean": "Mean", "sd": "SD", "min": "Lowest", "max": "Highest"}
    return [Heading(title), _metric_grid(analysis, table.set_index("metric"), headers)]


def _metric_grid(analysis: Analysis, table: pd.DataFrame, headers: dict[str, str]) -> Grid:
    has_classes = analysis.trained.model.response.has_classes
    rows = [
        [_METRICS[str(name)], *(metric_text(row[key], has_classes) for key in headers)]
        for name, row in table.iterrows()
    ]
    return Grid(["Metric", *headers.values()], rows)


def comparison_summary(found: pd.Series, level: float) -> list[Content]:
    area, other, gap, low, high = (
        metric_text(found[key], True) for key in ("auc", "other_auc", "difference", "low", "high")
    )
    line = (
        f"{area} against {other}: a difference of {gap} ({interval_header(level)} "
        f"{interval(low, high)}), p {p_value(found['p'])}."
    )
    return [
        Heading(f"Paired test of two AUCs (DeLong; n = {count(found['n'])})"),
        Paragraph([line]),
    ]


def decision_summary(analysis: Analysis, table: pd.DataFrame) -> list[Content]:
    shown = table[table["threshold"].isin(_SHOWN_THRESHOLDS)]
    shown = shown.assign(threshold=shown["threshold"].map("{:g}".format))
    headers = {"threshold": "Threshold", "net_benefit": "Model", "treat_all": "Treat all"}
    return [Heading(f"Net benefit {_BASES[analysis.fairest.basis]}"), grid(shown, headers)]


def calibration_summary(analysis: Analysis, table: pd.DataFrame) -> list[Content]:
    basis, level = analysis.fairest.basis, analysis.level
    headers = {"predicted": "Predicted", "observed": "Observed", "low": interval_header(level)}
    return [Heading(f"Calibration {_BASES[basis]}"), grid(table, headers | {"n": "n"})]


def assessment_summary(assessment: Assessment, level: float = 0.95) -> list[Content]:
    metrics, classes = metric_series(assessment, level), assessment.model.response.classes.labels
    # Calibration on the training rows is perfect by construction, unless estimates are shrunk.
    options = assessment.model.options
    is_trivial = assessment.basis == "training rows" and not (
        options.firth or options.penalty or options.impute
    )

    def shown(name: str) -> str:
        return metric_text(metrics.get(name, nan), bool(classes))

    rows = [
        [text, shown(name), interval(shown(f"{name}_low"), shown(f"{name}_high"))]
        for name, text in _METRICS.items()
        if shown(name) and not (is_trivial and name.startswith(_CALIBRATION))
    ]
    width = 2 + any(row[2] for row in rows)
    header = ["Metric", "Value", interval_header(level)][:width]
    title = f"Performance {_BASES[assessment.basis]} (n = {count(assessment.n)})"
    document: list[Content] = [Heading(title), Grid(header, [row[:width] for row in rows])]
    if lines := [*_sentences(assessment, metrics), *assessment.notes]:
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


def _sentences(assessment: Assessment, metrics: pd.Series) -> list[str]:
    lines, known = [], metrics.dropna()
    if "threshold" in known:
        event, threshold = assessment.model.response.event(), known["threshold"]
        lines.append(f"The event, {event}, is predicted above a probability of {threshold:g}.")
        if known["false_negatives"] and not known["true_positives"]:
            lines.append("That finds no case at all. Choose a lower threshold.")
    elif "auc" in known:
        lines.append(
            "The AUC, average precision and F1 are means over classes, each against the rest."
        )
    if "auc_low" in known:
        lines.append("The AUC's interval is DeLong's.")
    if "hosmer_lemeshow_p" in known:
        lines.append(
            f"Hosmer-Lemeshow: chi-square {figure(known['hosmer_lemeshow'])}, "
            f"df {known['hosmer_lemeshow_df']:g}, p {p_value(known['hosmer_lemeshow_p'])}."
        )
    if assessment.basis == "new data" and assessment.unscored:
        lines.append(f"Left out {counted(assessment.unscored, 'row')} with no value or prediction.")
    return lines
