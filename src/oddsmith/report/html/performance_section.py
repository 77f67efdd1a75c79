"""The words and the table of a report's section on performance."""

from collections.abc import Iterator
from dataclasses import replace
from math import isfinite, isnan, nan

import pandas as pd

from oddsmith.inference.row_groups import SMALLEST_GROUP
from oddsmith.report.analysis import Analysis
from oddsmith.report.document import Grid, Paragraph
from oddsmith.report.figures import count, counted, interval, metric_text, p_value
from oddsmith.report.html.page_blocks import (
    NO_ROWS,
    TOO_FEW,
    Block,
    Caution,
    Gallery,
    Omission,
    Section,
)
from oddsmith.report.plots.class_plots import calibration, confusion, roc
from oddsmith.report.plots.decision_plots import decision, precision_recall
from oddsmith.report.tables.catalogue import TABLES, shown_tables, table_text
from oddsmith.validation.assessment import Assessment
from oddsmith.validation.metrics import metric_series
from oddsmith.validation.quick_validation import (
    SECONDS_PER_SEARCH,
    QuickValidation,
    validate_quickly,
)

PERFORMANCE_TABLES = ("repeats", "optimism", "decision-curve")

_BASES = {  # a column's heading, and the start of a sentence
    "new data": ("New data", "On new data"),
    "held-out rows": ("Held-out rows", "On held-out rows"),
    "cross-validation": ("Cross-validated", "In cross-validation"),
    "training rows": ("Training rows", "On its training rows"),
}
_NAMES = {
    "auc": "AUC (0.5 is chance, 1 is perfect)",
    "auc_low": "  {interval}",
    "rmse": "Root mean squared error",
    "mae": "Mean absolute error",
    "r_squared": "R-squared",
    "calibration_slope": "Calibration slope (1 is ideal)",
    "calibration_slope_low": "  {interval}",
    "calibration_intercept": "Calibration intercept (0 is ideal)",
    "calibration_intercept_low": "  {interval}",
    "observed_over_expected": "Observed over expected events (1 is ideal)",
    "observed_over_expected_low": "  {interval}",
    "hosmer_lemeshow_p": "Hosmer-Lemeshow p (small means poor calibration)",
    "average_precision": "Average precision",
    "brier": "Brier score (0 is perfect)",
    "log_loss": "Log loss (0 is perfect)",
    "sensitivity": "Sensitivity, at a threshold of {threshold:g}",
    "specificity": "Specificity, at a threshold of {threshold:g}",
    "f1": "F1",
    "balanced_accuracy": "Accuracy, averaged over classes",
    "accuracy": "Accuracy",
}


def performance_section(analysis: Analysis) -> Section:
    assessments, reason = analysis.once(_assessments), analysis.model.response.why_no_predictions
    if not assessments:
        return Section("performance", "Performance", [Omission(reason) if reason else NO_ROWS])
    columns, fairest = analysis.once(_metrics), assessments[0]
    asked = {"interval": analysis.interval_header, "threshold": analysis.threshold}
    has_classes = analysis.model.response.has_classes
    rows = [
        [name.format(**asked), *(_cell(key, metrics, has_classes) for metrics in columns)]
        for key, name in _NAMES.items()
        if key in columns[0] and not all(isnan(metrics[key]) for metrics in columns)
    ]
    header = ["Measure", *(_BASES[each.basis][0] for each in assessments)]
    blocks: list[Block] = [*_opening(analysis), Grid(header, rows)]
    for name in filter(PERFORMANCE_TABLES.__contains__, shown_tables(analysis)):
        if analysis.include_rows or not TABLES[name].has_single_rows:
            blocks += table_text(analysis, name)
    if has_classes:
        fewest = min(analysis.model.census.n_rows, fairest.n)
        if analysis.include_rows or fewest >= 2 * SMALLEST_GROUP:
            shown = replace(analysis, test=fairest)
            plots = [
                roc,
                calibration,
                precision_recall,
                *[decision] * analysis.model.response.has_event,
            ]
            blocks.append(Gallery([plot(shown) for plot in (*plots, confusion)]))
        else:
            blocks.append(TOO_FEW)
    return Section("performance", "Performance", blocks)


def verdict(analysis: Analysis) -> str:
    """One sentence for the top of the page, or none if there are no rows to assess."""
    if not (columns := analysis.once(_metrics)):
        return ""
    metrics = columns[0]
    basis = _BASES[str(metrics.name)][1]
    if not analysis.model.response.has_classes:
        error, explained = (metric_text(metrics[key], False) for key in ("rmse", "r_squared"))
        share = f", and R-squared is {explained}" if explained else ""
        return f"{basis}, its root mean squared error is {error}{share}."
    if isnan(metrics["auc"]):
        return f"{basis}, its Brier score is {metrics['brier']:.3f}."
    slope, ratio = (
        metrics.get(key, nan) for key in ("calibration_slope", "observed_over_expected")
    )
    calibration = ""
    if metrics.name != "training rows" and isfinite(slope + ratio):
        calibration = (
            f", its calibration slope is {slope:.2f}, and there are {ratio:.2f} events for each "
            "one that it expects"
        )
    return f"{basis}, its AUC is {metrics['auc']:.3f}{calibration}."


def _validation(analysis: Analysis) -> QuickValidation:
    """The cross-validation that was asked for; else as much as a report can afford."""
    if analysis.folds is not None:
        return QuickValidation(analysis.cross_validated, analysis.folds)
    is_given = analysis.tested is not None and analysis.tested.basis == "cross-validation"
    if analysis.rows is None or is_given:
        return QuickValidation()
    return validate_quickly(analysis.model, analysis.rows, analysis.threshold, analysis.seed)


def _assessments(analysis: Analysis) -> list[Assessment]:
    """One for each kind of rows, the fairest first."""
    if analysis.model.response.why_no_predictions:
        return []
    found = [analysis.rows and analysis.training, analysis.once(_validation).validated]
    by_basis = {each.basis: each for each in [*found, analysis.tested] if each}
    return sorted(by_basis.values(), key=lambda each: list(_BASES).index(each.basis))


def _metrics(analysis: Analysis) -> list[pd.Series]:
    return [metric_series(each, analysis.level) for each in analysis.once(_assessments)]


def _opening(analysis: Analysis) -> Iterator[Block]:
    found, tested = analysis.once(_validation), analysis.tested
    is_tested = tested is not None and tested.basis != "training rows"
    if tested is not None and is_tested:
        size = f"{_BASES[tested.basis][0]}: {counted(tested.n, 'observation')}."
        unscored = f"Left out, for lack of a value or a prediction: {count(tested.unscored)}."
        yield Paragraph([" ".join([size, *[unscored] * bool(tested.unscored), *tested.notes])])
    if found.validated is not None:
        yield Paragraph([" ".join([*_method(analysis, found), *found.validated.notes])])
    elif found.has_failed and not is_tested:
        yield Caution(
            "These figures are from the training rows, which flatter the model: it could not be "
            "fitted again with part of them left out. cross_validate() gives the reason."
        )
    elif not is_tested:
        yield Caution(
            "These figures are from the training rows, which flatter the model. At this size "
            "cross-validation is slow, so a report runs it only with folds (--cross-validate)."
        )


def _method(analysis: Analysis, found: QuickValidation) -> Iterator[str]:
    model = analysis.model
    yield (
        f"In {found.folds}-fold cross-validation, each row is predicted by a model that was fitted "
        "without it. That estimates how the model does on new cases like these."
    )
    if model.selected is not None:
        limit = f", for up to {SECONDS_PER_SEARCH:g} s" if analysis.folds is None else ""
        yield f"The search was repeated in each fold{limit}."
    if model.options.penalty and model.options.penalty.criterion:
        yield "The penalty was chosen again in each fold."
    if model.options.cluster:
        yield "Clusters were kept together."
    if found.sampled_rows is not None:
        yield f"A random sample of {counted(found.sampled_rows, 'row')} was used."


def _cell(key: str, metrics: pd.Series, has_classes: bool) -> str:
    value = metrics[key]
    if isnan(value):
        return ""
    if key.endswith("_low"):
        high = metrics[key.removesuffix("low") + "high"]
        return interval(metric_text(value, has_classes), metric_text(high, has_classes))
    return p_value(value) if key.endswith("_p") else metric_text(value, has_classes)
