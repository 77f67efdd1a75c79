"""How well a model predicts: accuracy, discrimination and calibration."""

from math import nan

import numpy as np
import pandas as pd
from scipy.special import chdtrc, expit

from oddsmith.engine.data.block import Block
from oddsmith.engine.data.keyed import KeyedSums
from oddsmith.engine.data.matrix import DesignMatrix
from oddsmith.engine.data.sources import MemorySource
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.engine.families.logit import Logit
from oddsmith.engine.progress import quietly
from oddsmith.engine.solvers.solve import solve
from oddsmith.errors import ConvergenceError
from oddsmith.inference.wald import quantile_for
from oddsmith.validation.assessment import Assessment, ClassSums, ValueSums
from oddsmith.validation.curves import class_sums, group_starts, risks_by_class

_GROUPS = 10


def metric_series(assessment: Assessment, level: float = 0.95) -> pd.Series:
    """The series is named for the rows that it describes. Its `attrs` hold any notes."""
    quantile_for(level)
    with steady_arithmetic():
        sums = assessment.sums
        found = _of_values(sums) if isinstance(sums, ValueSums) else _of_classes(assessment, level)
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


def _of_values(sums: ValueSums) -> dict[str, float]:
    absolute, squared = sums.errors
    (total, shared), (_, predicted) = sums.products
    # A constant prediction varies by rounding alone.
    varies = predicted > 1e-28 * sums.weight * sums.means[1] ** 2
    return {
        "rmse": np.sqrt(squared / sums.weight),
        "mae": absolute / sums.weight,
        "r_squared": 1 - squared / total if total else nan,
        "calibration_slope": shared / predicted if varies else nan,
        "calibration_intercept": sums.means[0] - sums.means[1],
    }


def _of_classes(assessment: Assessment, level: float) -> dict[str, float]:
    sums, _ = class_sums(assessment, "classes")
    confusion, weight = sums.confusion, sums.confusion.sum()
    figures = {
        "accuracy": confusion.trace() / weight,
        "balanced_accuracy": _mean(confusion.diagonal() / confusion.sum(axis=1)),
        "log_loss": sums.log_loss / weight,
        "brier": sums.brier / weight,
    }
    if len(confusion) > 2:
        figures["auc"] = _mean(np.array([area_under_curve(risks)[0] for risks in sums.risks]))
        return figures | _hosmer_lemeshow(assessment, sums)
    cells = ["true_negatives", "false_positives", "false_negatives", "true_positives"]
    figures |= _of_risks(assessment, sums.risks[0], level) | _hosmer_lemeshow(assessment, sums)
    figures |= {"threshold": assessment.threshold} | _rates(confusion, 1)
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
    }


def _of_risks(assessment: Assessment, risks: KeyedSums, level: float) -> dict[str, float]:
    area, error = area_under_curve(risks)
    reach = nan if assessment.model.options.cluster else quantile_for(level) * error
    low, high = np.clip([area - reach, area + reach], 0, 1)
    return {"auc": area, "auc_low": low, "auc_high": high} | _calibration(risks)


def area_under_curve(risks: KeyedSums) -> tuple[float, float]:
    """The chance that a case outranks a control, with ties as half; and DeLong's error."""
    weights, squares = risks.sums[:, :2], risks.sums[:, 2:]
    totals = weights.sum(axis=0)
    below = (np.cumsum(weights, axis=0) - weights / 2) / totals
    area = weights[:, 1] @ below[:, 0] / totals[1]
    placements = np.column_stack([1 - below[:, 1], below[:, 0]])
    variances = (squares * (placements - area) ** 2).sum(axis=0) / (totals**2 - squares.sum(axis=0))
    return float(area), float(np.sqrt(variances.sum()))


def _calibration(risks: KeyedSums) -> dict[str, float]:
    """Regress the outcome on the predicted log-odds; for the intercept, with a slope of 1."""
    is_finite = np.isfinite(risks.keys)
    at, y = np.nonzero(risks.sums[:, :2] * is_finite[:, None])
    log_odds, weights = risks.keys[at], risks.sums[at, y]
    # A certain prediction that came true says nothing; one that failed leaves no fit.
    has_failed = (risks.sums[:, :2][risks.keys[:, None] == [np.inf, -np.inf]] > 0).any()
    if has_failed or len(np.unique(y)) < 2:
        return {"calibration_slope": nan, "calibration_intercept": nan}

    def last_coefficient(columns: np.ndarray, offset: np.ndarray | None) -> float:
        block = Block(DesignMatrix.of(columns, intercept=True), y.astype(np.int16), weights, offset)
        try:
            with quietly():
                found = solve(MemorySource(block), Logit(2), intercept=True)
        except ConvergenceError:
            return nan
        return nan if found.separation or len(found.aliased) else float(found.coef[0, -1])

    return {
        "calibration_slope": last_coefficient(log_odds[:, None], None),
        "calibration_intercept": last_coefficient(np.zeros((len(y), 0)), log_odds),
    }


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
