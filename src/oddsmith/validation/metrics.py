"""How well a model predicts: accuracy, discrimination and calibration."""

from math import nan

import numpy as np
import pandas as pd
from scipy.special import chdtrc, expit

from oddsmith.engine.data.keyed import KeyedSums
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.inference.wald import quantile_for
from oddsmith.validation.assessment import Assessment, ClassSums, ValueSums
from oddsmith.validation.calibration import calibration_figures, with_bounds
from oddsmith.validation.curves import class_sums, group_starts, risks_by_class
from oddsmith.validation.decisions import average_precision

# Those that depend on no threshold, and are not bounds or counts.
CHIEF_METRICS = (
    "auc",
    "r_squared",
    "calibration_slope",
    "calibration_intercept",
    "observed_over_expected",
    "average_precision",
    "brier",
    "log_loss",
    "rmse",
    "mae",
)
_GROUPS = 10


def metric_series(assessment: Assessment, level: float = 0.95) -> pd.Series:
    """The series is named for the rows that it describes. Its `attrs` hold any notes."""
    quantile_for(level)
    with steady_arithmetic():
        sums = assessment.sums
        found = (_of_values if isinstance(sums, ValueSums) else _of_classes)(assessment, level)
    counts = {"n": assessment.n}
    if assessment.basis != "training rows":
        counts["unscored"] = assessment.unscored
    series = pd.Series(counts | found, dtype=float, name=assessment.basis)
    series.attrs["notes"] = list(assessment.notes)
    return series


def class_metrics(assessment: Assessment, level: float = 0.95) -> pd.DataFrame:
    """For the event, or each `class` against the rest: its rates, AUC and calibration."""
    sums, classes = class_sums(assessment, "classes")
    records = []
    with steady_arithmetic():
        for label, risks in risks_by_class(assessment, "classes"):
            at = classes.coded.index(label)
            size = {"class": label, "n": sums.confusion[at].sum()}
            records.append(size | _rates(sums.confusion, at) | _of_risks(assessment, risks, level))
    return pd.DataFrame(records)


def _of_values(assessment: Assessment, level: float) -> dict[str, float]:
    sums, options, n = assessment.sums, assessment.model.options, assessment.n
    assert isinstance(sums, ValueSums)
    absolute, squared = sums.errors
    (total, shared), (_, predicted) = sums.products
    # A constant prediction varies by rounding alone.
    varies = predicted > 1e-28 * sums.weight * sums.means[1] ** 2
    slope = shared / predicted if varies else nan
    is_plain = not options.cluster and options.weight_kind != "sampling" and n > 2
    of_slope, of_shift = nan, nan
    if is_plain:
        of_slope = np.sqrt(max(total - slope * shared, 0) / (n - 2) / predicted)
        of_shift = np.sqrt(max(total - 2 * shared + predicted, 0) / (n - 1) / sums.weight)
        of_slope, of_shift = (
            of_slope * quantile_for(level, n - 2),
            of_shift * quantile_for(level, n - 1),
        )
    return {
        "rmse": np.sqrt(squared / sums.weight),
        "mae": absolute / sums.weight,
        "r_squared": 1 - squared / total if total else nan,
        **with_bounds("calibration_slope", slope, of_slope),
        **with_bounds("calibration_intercept", sums.means[0] - sums.means[1], of_shift),
    }


def _of_classes(assessment: Assessment, level: float) -> dict[str, float]:
    sums, _ = class_sums(assessment, "classes")
    confusion, weight = sums.confusion, sums.confusion.sum()
    losses = {"brier": sums.brier / weight, "log_loss": sums.log_loss / weight}
    accuracies = {
        "accuracy": confusion.trace() / weight,
        "balanced_accuracy": _mean(confusion.diagonal() / confusion.sum(axis=1)),
    }
    if len(confusion) > 2:
        each = {
            "auc": [area_under_curve(risks)[0] for risks in sums.risks],
            "average_precision": list(map(average_precision, sums.risks)),
            "f1": [_rates(confusion, at)["f1"] for at in range(len(confusion))],
        }
        means = {name: _mean(np.array(values)) for name, values in each.items()}
        return means | losses | accuracies | _hosmer_lemeshow(assessment, sums)
    cells = ["true_negatives", "false_positives", "false_negatives", "true_positives"]
    figures = _of_risks(assessment, sums.risks[0], level) | losses
    figures |= _hosmer_lemeshow(assessment, sums)
    figures |= {"threshold": assessment.threshold} | _rates(confusion, 1) | accuracies
    return figures | dict(zip(cells, confusion.ravel(), strict=True))


def _mean(values: np.ndarray) -> float:
    """Over the classes that occur."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else nan


def _rates(confusion: np.ndarray, at: int) -> dict[str, float]:
    hits, cases, flagged = confusion[at, at], confusion[at].sum(), confusion[:, at].sum()
    total = confusion.sum()
    rejections = total - cases - flagged + hits
    return {
        "sensitivity": hits / cases,
        "specificity": rejections / (total - cases),
        "ppv": hits / flagged,
        "npv": rejections / (total - flagged),
        "f1": 2 * hits / (cases + flagged),
    }


def _of_risks(assessment: Assessment, risks: KeyedSums, level: float) -> dict[str, float]:
    area, error = area_under_curve(risks)
    reach = nan if assessment.model.options.cluster else quantile_for(level) * error
    low, high = np.clip([area - reach, area + reach], 0, 1)
    ranking = {"auc": area, "auc_low": low, "auc_high": high}
    calibration = calibration_figures(assessment, risks, level)
    return ranking | calibration | {"average_precision": average_precision(risks)}


def area_under_curve(risks: KeyedSums) -> tuple[float, float]:
    """The chance that a case outranks a control, with ties as half; and DeLong's error."""
    weights, squares = risks.sums[:, :2], risks.sums[:, 2:]
    totals = weights.sum(axis=0)
    below = (np.cumsum(weights, axis=0) - weights / 2) / totals
    area = weights[:, 1] @ below[:, 0] / totals[1]
    placements = np.column_stack([1 - below[:, 1], below[:, 0]])
    variances = (squares * (placements - area) ** 2).sum(axis=0) / (totals**2 - squares.sum(axis=0))
    return float(area), float(np.sqrt(variances.sum()))


def _hosmer_lemeshow(assessment: Assessment, sums: ClassSums) -> dict[str, float]:
    """With over two classes, the form of Fagerland, Hosmer and Bofin (2008)."""
    names = "hosmer_lemeshow", "hosmer_lemeshow_df", "hosmer_lemeshow_p"
    options, n_classes = assessment.model.options, len(sums.confusion)
    is_independent = not options.cluster and options.weight_kind == "frequency"
    if not is_independent or (n_classes > 2 and not sums.outcomes):
        return dict.fromkeys(names, nan)
    if n_classes > 2:
        table = sums.outcomes[0].sums
    else:
        keys, counts = sums.risks[0].keys, sums.risks[0].sums[:, :2]
        table = np.hstack([counts, expit(np.outer(keys, [-1, 1])) * counts.sum(1, keepdims=True)])
    starts = group_starts(assessment, table[:, :n_classes].sum(axis=1), _GROUPS)
    observed, expected = np.hsplit(np.add.reduceat(table, starts), 2)
    statistic = np.where(observed == expected, 0, (observed - expected) ** 2 / expected).sum()
    # Only on the training rows has the fit used up degrees of freedom.
    df = max(len(starts) - 2 * (assessment.basis == "training rows"), 0) * (n_classes - 1)
    return dict(zip(names, (statistic, df, chdtrc(df, statistic) if df else nan), strict=True))
