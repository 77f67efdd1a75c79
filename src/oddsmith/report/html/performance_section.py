"""The words and the table of a report's section on performance."""

from collections.abc import Iterator
from math import isnan

import pandas as pd

from oddsmith.model.model import Model
from oddsmith.report.document import Grid, Paragraph
from oddsmith.report.figures import counted, figure, interval, p_value
from oddsmith.report.html.page_blocks import Block, Caution
from oddsmith.validation.quick_validation import SECONDS_PER_SEARCH, QuickValidation

_SHARES = ("accuracy", "balanced_accuracy", "sensitivity", "specificity")
_NAMES = {
    "auc": "AUC (0.5 is chance, 1 is perfect)",
    "auc_low": "  95% interval",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Accuracy, averaged over classes",
    "sensitivity": "Sensitivity, at a threshold of 0.5",
    "specificity": "Specificity, at a threshold of 0.5",
    "brier": "Brier score (0 is perfect)",
    "log_loss": "Log loss (0 is perfect)",
    "rmse": "Root mean squared error",
    "mae": "Mean absolute error",
    "r_squared": "R-squared",
    "calibration_slope": "Calibration slope (1 is ideal)",
    "calibration_intercept": "Calibration intercept (0 is ideal)",
    "hosmer_lemeshow_p": "Hosmer-Lemeshow p (small means poor calibration)",
}


def performance_blocks(
    model: Model, found: QuickValidation, columns: list[pd.Series]
) -> list[Block]:
    """`columns` are the metrics: cross-validated, if they are, then on the training rows."""
    if found.validated is not None:
        opening: Block = Paragraph([" ".join([*_method(model, found), *found.validated.notes])])
    elif found.has_failed:
        opening = Caution(
            "These figures are from the training rows, which flatter the model: it could not be "
            "fitted again with part of them left out. cross_validate() gives the reason."
        )
    else:
        opening = Caution(
            "These figures are from the training rows, which flatter the model. At this size "
            "cross-validation takes too long for a report; cross_validate() runs it."
        )
    rows = [
        [name, *(_cell(key, metrics) for metrics in columns)]
        for key, name in _NAMES.items()
        if key in columns[0] and not all(isnan(metrics[key]) for metrics in columns)
    ]
    header = ["Measure", "Cross-validated", "Training rows"]
    return [opening, Grid(header if len(columns) == 2 else header[::2], rows)]


def verdict(model: Model, metrics: pd.Series) -> str:
    """One sentence for the top of the page."""
    basis = "In cross-validation" if metrics.name == "cross-validation" else "On its training rows"
    if model.classes is None:
        error, explained = figure(metrics["rmse"]), metrics["r_squared"]
        share = "" if isnan(explained) else f", and R-squared is {explained:.2f}"
        return f"{basis}, its root mean squared error is {error}{share}."
    area = "" if isnan(metrics["auc"]) else f", with an AUC of {metrics['auc']:.2f}"
    guess = max(model.classes.totals) / sum(model.classes.totals)
    return (
        f"{basis}, it classifies {metrics['accuracy']:.1%} correctly{area}; always naming the "
        f"commonest class gets {guess:.1%}."
    )


def _method(model: Model, found: QuickValidation) -> Iterator[str]:
    yield (
        f"In {found.folds}-fold cross-validation, each row is predicted by a model that was fitted "
        "without it. That estimates how the model does on new cases like these."
    )
    if model.selected is not None:
        yield f"The search was repeated in each fold, for up to {SECONDS_PER_SEARCH:g} s."
    if model.options.penalty and model.options.penalty.criterion:
        yield "The penalty was chosen again in each fold."
    if model.options.cluster:
        yield "Clusters were kept together."
    if found.sampled_rows is not None:
        yield f"A random sample of {counted(found.sampled_rows, 'row')} was used."


def _cell(key: str, metrics: pd.Series) -> str:
    value = metrics[key]
    if isnan(value):
        return ""
    if key == "auc_low":
        return interval(f"{value:.3f}", f"{metrics['auc_high']:.3f}")
    if key in _SHARES:
        return f"{value:.1%}"
    if key in ("rmse", "mae"):
        return figure(value, 4)
    return p_value(value) if key.endswith("_p") else f"{value:z.3f}"
