"""Whether two models differ in AUC on the same rows (DeLong, DeLong and Clarke-Pearson 1988)."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from oddsmith.errors import OddsmithError
from oddsmith.inference.wald import quantile_for
from oddsmith.validation.assessment import FINE_STEP, Assessment


def compare_areas(first: Assessment, second: Assessment, level: float = 0.95) -> pd.Series:
    """`n, auc, other_auc, difference, se, low, high, statistic, p`, on the rows that both score."""
    reach = quantile_for(level)
    y, weights, log_odds = _paired(first, second)
    is_case, counts_repeats = y == 1, first.model.options.weight_kind == "frequency"
    if is_case.all() or not is_case.any():
        raise OddsmithError("These rows have only one class. An AUC needs rows of both.")
    placements = np.array([_placements(each, is_case, weights) for each in log_odds])
    areas = np.average(placements[:, is_case], axis=1, weights=weights[is_case])
    difference, variance = areas[0] - areas[1], 0.0
    gaps, squares = placements[0] - placements[1], weights if counts_repeats else weights**2
    with np.errstate(all="ignore"):
        for side in (is_case, ~is_case):
            spread = squares[side] @ (gaps[side] - difference) ** 2
            variance += spread / (weights[side].sum() ** 2 - squares[side].sum())
        error = np.sqrt(variance)
        z = difference / error if difference else 0.0
    found = {"n": weights.sum() if counts_repeats else len(y), "auc": areas[0]}
    found |= {"other_auc": areas[1], "difference": difference, "se": error}
    found |= {"low": difference - reach * error, "high": difference + reach * error}
    return pd.Series(found | {"statistic": z, "p": 2 * ndtr(-abs(z))}, dtype=float)


def _placements(log_odds: np.ndarray, is_case: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The share of the controls that a case outranks, or of the cases that outrank a control."""
    ranks = np.unique_inverse(np.round(log_odds / FINE_STEP))[1]
    sums = np.array([np.bincount(ranks, weights * side) for side in (~is_case, is_case)])
    below = (sums.cumsum(axis=1) - sums / 2) / sums.sum(axis=1, keepdims=True)
    return np.where(is_case, below[0, ranks], 1 - below[1, ranks])


def _paired(first: Assessment, second: Assessment) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The outcomes and weights of the shared rows, and each model's log-odds, (2, n)."""
    for model in (first.model, second.model):
        if not model.response.has_event:
            raise OddsmithError("The test of two AUCs is for models of two classes.")
        if model.options.cluster:
            raise OddsmithError("DeLong's test takes rows as independent, which clusters are not.")
    if first.model.response.classes.coded != second.model.response.classes.coded:
        events = " and ".join(each.model.response.event() for each in (first, second))
        raise OddsmithError(f"The models predict different events, {events}. Fit them alike.")
    if first.rows is None or second.rows is None:
        raise OddsmithError(
            "On its training rows the larger model is bound to look better, so the test is not "
            "valid there. Compare evaluate(new_rows), or out_of_fold() with one seed."
        )
    parts = []
    for own, other in ((first.rows, second.rows), (second.rows, first.rows)):
        (at,) = np.nonzero(np.isin(own.positions, other.positions))
        at = at[np.argsort(own.positions[at], kind="stable")]
        log_odds = own.scores[1, at] - own.scores[0, at]
        parts.append(np.array([own.positions[at], own.y[at], own.weights[at], log_odds]))
    one, two = parts
    if not one.size or one.shape != two.shape or not np.allclose(one[:3], two[:3], 1e-12, 0):
        raise OddsmithError(
            "The two evaluations differ in their rows, outcomes or weights, so they cannot be "
            "paired. Evaluate both models on the same table."
        )
    return one[1], one[2], np.array([one[3], two[3]])
