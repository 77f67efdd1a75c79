"""Tests, effects, diagnostics and metrics, laid out for a terminal or a page."""

from collections.abc import Mapping
from math import isnan
from typing import Any

import pandas as pd

from oddsmith.model.model import Model
from oddsmith.report.document import Content, Grid, Heading, Paragraph
from oddsmith.report.figures import count, counted, figure, interval, p_value
from oddsmith.report.tables.export import cell_text
from oddsmith.validation.assessment import Assessment
from oddsmith.validation.curves import confusion_table
from oddsmith.validation.metrics import class_metrics, metric_series

_MOST_ROWS = 200
_MOST_CONFUSED_CLASSES = 8  # more do not fit across a terminal
_MOST_INFLUENTIAL = 5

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


def grid(table: pd.DataFrame, headers: Mapping[str, str], by_class: bool = True) -> Grid:
    """Show the columns that `headers` names. A column that ends in `low` shows its interval."""

    def cell(record: dict[Any, Any], name: str) -> str:
        text = cell_text(name, record[name])
        if not name.endswith("low"):
            return text
        high = name.removesuffix("low") + "high"
        return interval(text, cell_text(high, record[high]))

    shown, rows, heading = [name for name in headers if name in table], [], None
    for record in table.head(_MOST_ROWS).to_dict("records"):
        label = record.get("class") if by_class else None
        if label is not None and not pd.isna(label) and label != heading:
            rows.append([str(heading := label)])
        first, *cells = (cell(record, name) for name in shown)
        rows.append(["  " * (heading is not None and not pd.isna(label)) + first, *cells])
    if len(table) > _MOST_ROWS:
        rows.append([f"... and {counted(len(table) - _MOST_ROWS, 'more row')}"])
    return Grid([headers[name] for name in shown], rows)


def _interval_header(level: float) -> str:
    return f"{level * 100:g}% interval"


def tests_summary(table: pd.DataFrame) -> list[Content]:
    headers = {"term": "Term", "df": "df", "statistic": "Statistic", "p": "p"}
    return [Heading(f"Tests of terms: type II, {table.attrs['test']}"), grid(table, headers)]


def contrast_summary(table: pd.DataFrame, joint: pd.Series | None, level: float) -> list[Content]:
    headers = {"term": "Combination", "estimate": "Estimate", "se": "Std. error"}
    if "odds_ratio" in table:
        headers |= {"odds_ratio": "Ratio", "odds_low": _interval_header(level), "p": "p"}
    else:
        headers |= {"low": _interval_header(level), "p": "p"}
    document: list[Content] = [Heading("Combinations of coefficients: Wald"), grid(table, headers)]
    if joint is None:
        return document
    test = f"statistic {figure(joint['statistic'])}, df {joint['df']:g}, p {p_value(joint['p'])}"
    return [*document, Paragraph([f"All at once: {test}."])]


def margins_summary(model: Model, table: pd.DataFrame, level: float) -> list[Content]:
    classes = model.classes
    outcome = model.response.name if classes is None else "the probability of each class"
    if classes is not None and len(classes.labels) == 2:
        event = "success" if model.options.trials else f"{model.response} = {classes.coded[1]}"
        outcome = f"P({event})"
    headers = {"term": "Variable", "estimate": "Effect"}
    if model.root is not None:
        headers |= {"se": "Std. error", "low": _interval_header(level), "p": "p"}
    lines = ["A number's effect is per unit; a level's is the change from its reference."]
    if table["estimate"].isna().any():
        lines.append("An effect is blank where aliasing, separation or an infinite slope hides it.")
    title = Heading(f"Average marginal effects on {outcome}")
    return [title, grid(table, headers), Paragraph(lines)]


def importance_summary(table: pd.DataFrame) -> list[Content]:
    headers = {"term": "Term", "importance": "Importance", "share": "Share", "df": "df", "p": "p"}
    return [Heading(f"Importance: {table.attrs['measure']}"), grid(table, headers)]


def vif_summary(table: pd.DataFrame) -> list[Content]:
    headers = {"term": "Term", "df": "df", "gvif": "GVIF", "se_inflation": "Std. error times"}
    return [Heading("Variance inflation"), grid(table, headers)]


def most_influential(table: pd.DataFrame) -> pd.DataFrame:
    """A row with no distance decides a coefficient by itself, so it comes first."""
    return table.sort_values("cooks", ascending=False, na_position="first").head(_MOST_INFLUENTIAL)


def influence_summary(top: pd.DataFrame) -> list[Content]:
    """`top` has a column `row`."""
    headers = {"row": "Data row", "observed": "Observed", "fitted": "Fitted"}
    headers |= {"standardized": "Std. residual", "hat": "Leverage", "cooks": "Cook's distance"}
    return [Heading("The most influential rows"), grid(top, headers)]


def calibration_summary(table: pd.DataFrame, basis: str, level: float) -> list[Content]:
    headers = {"predicted": "Predicted", "observed": "Observed", "low": _interval_header(level)}
    return [Heading(f"Calibration {_BASES[basis]}"), grid(table, headers | {"n": "n"})]


def assessment_summary(assessment: Assessment, level: float = 0.95) -> list[Content]:
    metrics, classes = metric_series(assessment, level), assessment.model.classes
    # Calibration on the training rows is perfect by construction, unless estimates are shrunk.
    options = assessment.model.options
    is_trivial = assessment.basis == "training rows" and not (options.firth or options.penalty)
    rows = [
        [text, f"{metrics[name]:.3f}" if classes else figure(metrics[name], 4)]
        for name, text in _METRICS.items()
        if not isnan(metrics.get(name, float("nan"))) and not (is_trivial and "calib" in name)
    ]
    title = f"Performance {_BASES[assessment.basis]} (n = {count(assessment.n)})"
    document: list[Content] = [Heading(title), Grid(["Metric", "Value"], rows)]
    if lines := [*_sentences(assessment, metrics, level), *assessment.notes]:
        document.append(Paragraph(lines))
    if classes is not None and len(classes.labels) <= _MOST_CONFUSED_CLASSES:
        confusion = confusion_table(assessment)
        counts = [[str(name), *map(count, row)] for name, row in confusion.iterrows()]
        document.append(Grid(["Observed \\ predicted", *map(str, confusion.columns)], counts))
    if classes is not None and len(classes.labels) > 2:
        headers = {"class": "Class", "n": "n", "sensitivity": "Sensitivity"}
        headers |= {"specificity": "Specificity", "auc": "AUC", "auc_low": _interval_header(level)}
        document.append(grid(class_metrics(assessment, level), headers, by_class=False))
    return document


def _sentences(assessment: Assessment, metrics: pd.Series, level: float) -> list[str]:
    lines, known = [], metrics.dropna()
    if "threshold" in known:
        lines.append(f"The event is predicted above a probability of {known['threshold']:g}.")
    elif "auc" in known:
        lines.append("The AUC is the mean over classes, each against the rest.")
    if "auc_low" in known:
        bounds = f"{known['auc_low']:.3f} to {known['auc_high']:.3f}"
        lines.append(f"The AUC's {_interval_header(level)} is {bounds} (DeLong).")
    if "hosmer_lemeshow_p" in known:
        lines.append(
            f"Hosmer-Lemeshow: chi-square {figure(known['hosmer_lemeshow'])}, "
            f"df {known['hosmer_lemeshow_df']:g}, p {p_value(known['hosmer_lemeshow_p'])}."
        )
    if assessment.basis == "new data" and assessment.unscored:
        lines.append(f"Left out {counted(assessment.unscored, 'row')} with no value or prediction.")
    return lines
