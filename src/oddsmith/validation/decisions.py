"""What acting on a prediction gains: net benefit, precision and recall, and the best threshold."""

from collections.abc import Sequence
from numbers import Real
from typing import Literal, get_args

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from oddsmith.engine.data.keyed import KeyedSums
from oddsmith.errors import OddsmithError
from oddsmith.model.options import require_choice
from oddsmith.validation.assessment import Assessment
from oddsmith.validation.curves import flagged_counts, joined_by_class, risks_by_class

ThresholdRule = Literal["youden", "f1", "cost"]


def decision_table(
    assessment: Assessment, thresholds: Sequence[float] | np.ndarray | float | None = None
) -> pd.DataFrame:
    """`threshold, net_benefit, treat_all` (Vickers and Elkin 2006).

    Net benefit is the true positives, less the false ones times the threshold's odds, over n.
    """
    at, tables = _checked(thresholds), {}
    for label, risks in risks_by_class(assessment, "decision curve"):
        flagged = flagged_counts(risks)
        above = len(risks.keys) - np.searchsorted(risks.keys, logit(at), side="right")
        (false_alarms, hits), (controls, cases) = flagged[above].T, flagged[-1]
        odds, n = at / (1 - at), controls + cases
        benefits = (hits - odds * false_alarms) / n, (cases - odds * controls) / n
        tables[label] = pd.DataFrame(
            {"threshold": at, "net_benefit": benefits[0], "treat_all": benefits[1]}
        )
    return joined_by_class(tables)


def _checked(thresholds: Sequence[float] | np.ndarray | float | None) -> np.ndarray:
    if thresholds is None:
        return np.arange(1, 100) / 100
    at = np.atleast_1d(thresholds)
    if at.ndim > 1 or at.dtype.kind not in "fiu" or not ((at >= 0) & (at < 1)).all():
        raise OddsmithError(
            "thresholds must be probabilities from 0 to below 1, as in [0.05, 0.1, 0.2]."
        )
    return at.astype(float)


def precision_recall_table(assessment: Assessment) -> pd.DataFrame:
    """`threshold, precision, recall, f1`, when probabilities from the threshold up are flagged."""
    tables = {}
    for label, risks in risks_by_class(assessment, "precision-recall curve"):
        false_alarms, hits = flagged_counts(risks)[1:].T
        with np.errstate(invalid="ignore"):
            columns = {"precision": hits / (hits + false_alarms), "recall": hits / hits[-1]}
        f1 = 2 * hits / (hits + false_alarms + hits[-1])
        tables[label] = pd.DataFrame({"threshold": expit(risks.keys[::-1]), **columns, "f1": f1})
    return joined_by_class(tables)


def average_precision(risks: KeyedSums) -> float:
    """The mean, over the cases, of the precision at each one's risk; with no interpolation."""
    false_alarms, hits = flagged_counts(risks)[1:].T
    return float(risks.sums[::-1, 1] @ (hits / (hits + false_alarms)) / hits[-1])


def best_threshold(
    assessment: Assessment, by: ThresholdRule | None = None, cost_ratio: float | None = None
) -> float:
    """Midway between the risks of the last row that is flagged and the first that is not."""
    by = by or ("youden" if cost_ratio is None else "cost")
    require_choice("by", by, get_args(ThresholdRule))
    is_ratio = isinstance(cost_ratio, Real) and 0 < cost_ratio < np.inf
    if not (is_ratio if by == "cost" else cost_ratio is None):
        raise OddsmithError(
            'cost_ratio goes with by="cost". It is a positive number: how many false alarms are as '
            "bad as one missed case."
        )
    if not assessment.model.response.has_event:
        raise OddsmithError("A threshold applies to models of two classes only.")
    ((_, risks),) = risks_by_class(assessment, "threshold")
    false_alarms, hits = flagged_counts(risks).T
    if not (hits[-1] and false_alarms[-1]):
        raise OddsmithError("These rows have only one class. A threshold needs rows of both.")
    gains = {
        "youden": hits / hits[-1] - false_alarms / false_alarms[-1],
        "f1": 2 * hits / (hits + false_alarms + hits[-1]),
        "cost": ((cost_ratio or 1) * hits - false_alarms) / hits[-1],
    }[by]
    falling = expit(risks.keys[::-1])
    cuts = np.concatenate([[1.0], (falling[1:] + falling[:-1]) / 2, [0.0]])
    return float(cuts[np.argmax(gains >= gains.max() - 1e-12)])  # of ties, the fewest flagged
