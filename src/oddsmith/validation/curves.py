"""The confusion matrix, the ROC curve and the calibration table of an assessment."""

import numpy as np
import pandas as pd
from scipy.special import expit

from oddsmith.design.columns import Level
from oddsmith.engine.data.keyed import KeyedSums
from oddsmith.errors import OddsmithError
from oddsmith.inference.wald import quantile_for
from oddsmith.model.response import Classes
from oddsmith.validation.assessment import Assessment, ClassSums


def class_sums(assessment: Assessment, wanted: str) -> tuple[ClassSums, Classes]:
    sums, response = assessment.sums, assessment.model.response
    response.require(response.has_classes, wanted, "Use metrics() or residuals().")
    assert isinstance(sums, ClassSums)
    return sums, response.classes


def risks_by_class(assessment: Assessment, wanted: str) -> list[tuple[Level, KeyedSums]]:
    """The event's risks; or those of each class against the rest, in the order of the labels."""
    sums, classes = class_sums(assessment, wanted)
    if len(sums.risks) == 1:
        return [(classes.coded[1], sums.risks[0])]
    return [(label, sums.risks[classes.coded.index(label)]) for label in classes.labels]


def confusion_table(assessment: Assessment) -> pd.DataFrame:
    """Observations by their `observed` class (rows) and their `predicted` one (columns)."""
    sums, classes = class_sums(assessment, "confusion matrix")
    order = np.argsort(classes.order)
    counts = sums.confusion[np.ix_(order, order)]
    counts = counts.astype(int) if (counts == np.floor(counts)).all() else counts
    labels = pd.Index(classes.labels)
    return pd.DataFrame(counts, labels.rename("observed"), labels.rename("predicted"))


def flagged_counts(risks: KeyedSums) -> np.ndarray:
    """The false and the true positives, when none, one, two... of the highest risks are flagged."""
    return np.vstack([np.zeros(2), np.cumsum(risks.sums[::-1, :2], axis=0)])


def roc_table(assessment: Assessment) -> pd.DataFrame:
    """`threshold, sensitivity, specificity`, when probabilities from the threshold up are flagged.

    With over two classes there is a curve for each `class`, against the rest.
    """
    tables = {}
    for label, risks in risks_by_class(assessment, "ROC curve"):
        flagged = flagged_counts(risks)
        with np.errstate(invalid="ignore"):
            false_alarms, hits = (flagged / flagged[-1]).T
        threshold = np.concatenate([[np.inf], expit(risks.keys[::-1])])
        columns = {"threshold": threshold, "sensitivity": hits, "specificity": 1 - false_alarms}
        tables[label] = pd.DataFrame(columns)
    return joined_by_class(tables)


def calibration_table(
    assessment: Assessment, groups: int = 10, level: float = 0.95
) -> pd.DataFrame:
    """`n, predicted, observed, low, high` for groups of rising risk, with Wilson's interval.

    The interval is left out for clustered rows. With over two classes, it is for each `class`.
    """
    z, tables = quantile_for(level), {}
    for label, risks in risks_by_class(assessment, "calibration table"):
        weights = risks.sums[:, :2].sum(axis=1)
        columns = [weights, risks.sums[:, 1], weights * expit(risks.keys), risks.sums[:, 2:].sum(1)]
        starts = group_starts(assessment, weights, groups)
        n, events, expected, squares = np.add.reduceat(np.stack(columns), starts, axis=1)
        share, size = events / n, n**2 / squares
        size = size * np.nan if assessment.model.options.cluster else size
        centre = (share * size + z**2 / 2) / (size + z**2)
        half = z * np.sqrt(share * (1 - share) * size + z**2 / 4) / (size + z**2)
        low, high = np.clip([centre - half, centre + half], 0, 1)
        tables[label] = pd.DataFrame(
            {"n": n, "predicted": expected / n, "observed": share, "low": low, "high": high}
        )
    return joined_by_class(tables)


def group_starts(assessment: Assessment, weights: np.ndarray, groups: int) -> np.ndarray:
    """Cut sorted distinct risks at their quantiles (R's default), closed on the right.

    Equal risks stay together, so there may be fewer groups than were asked for.
    """
    if not isinstance(groups, int | np.integer) or not 2 <= groups <= 1_000:
        raise OddsmithError(f"groups is {groups!r}, but it must be a whole number, 2 to 1,000.")
    below = np.cumsum(weights) * (assessment.n / weights.sum())
    ranks = np.floor(np.arange(1, groups) * (assessment.n - 1) / groups)
    starts = np.unique([0, *np.searchsorted(below, ranks + 1e-6) + 1])
    return starts[starts < len(weights)]


def joined_by_class(tables: dict[Level, pd.DataFrame]) -> pd.DataFrame:
    if len(tables) > 1:
        for label, table in tables.items():
            table.insert(0, "class", label)
    return pd.concat(tables.values(), ignore_index=True)
