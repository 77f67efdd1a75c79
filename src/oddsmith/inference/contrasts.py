"""Tests and intervals for linear combinations of the coefficients."""

import numpy as np
import pandas as pd

from oddsmith.errors import OddsmithError
from oddsmith.inference.estimates import Estimates
from oddsmith.inference.hypotheses import Hypotheses
from oddsmith.inference.wald import whitened


def contrast_table(estimates: Estimates, hypotheses: Hypotheses, level: float) -> pd.DataFrame:
    """A row for each combination. A logistic model's also has it as a ratio of odds."""
    _require_estimates(estimates, hypotheses)
    columns = estimates.combined(hypotheses.weights, level, hypotheses.nulls)
    if (response := estimates.response).has_ratios:
        names = {"odds_ratio": "estimate", "odds_low": "low", "odds_high": "high"}
        columns |= {name: response.as_effects(columns[source]) for name, source in names.items()}
    return pd.DataFrame(hypotheses.keys | columns)


def wald_test(estimates: Estimates, hypotheses: Hypotheses) -> pd.Series:
    """Test them all at once. One that follows from the others adds nothing."""
    root, independent = _require_estimates(estimates, hypotheses), _independent(hypotheses)
    (at,) = np.nonzero(hypotheses.weights.any(axis=0))
    weights = hypotheses.weights[independent][:, at]
    gaps = weights @ estimates.solution.parameters[at] - hypotheses.nulls[independent]
    scores = whitened(gaps, weights @ root[at])
    if np.isnan(scores).any():
        raise OddsmithError(
            f"These {len(weights)} hypotheses cannot be tested at once: their covariance is "
            "singular, as it is with too few clusters or an exact fit. Test fewer."
        )
    found = estimates.joint_test(chi_square := float(scores @ scores), len(weights), at)
    if estimates.was_searched(at):
        found["p"] = estimates.joint_p_after_search(
            hypotheses.weights[independent], gaps, at, chi_square
        )
    return pd.Series(found, dtype=float)


def _require_estimates(estimates: Estimates, hypotheses: Hypotheses) -> np.ndarray:
    root = estimates.require_root("A Wald test")
    for at in np.flatnonzero(estimates.lacks_estimate(hypotheses.weights))[:1]:
        is_separated = estimates.is_unbounded(hypotheses.weights)[at]
        cause = "is infinite. Fit with firth=True" if is_separated else "is aliased. Leave it out"
        raise OddsmithError(
            f"{hypotheses.keys['term'][at]!r} has no estimate: it holds a coefficient that {cause}."
        )
    return root


def _independent(hypotheses: Hypotheses) -> list[int]:
    weights = hypotheses.weights[:, hypotheses.weights.any(axis=0)]
    weights, chosen = weights / np.abs(weights).max(axis=0), list[int]()
    with_nulls = np.column_stack([weights, hypotheses.nulls / (abs(hypotheses.nulls).max() or 1)])
    for at in range(len(weights)):
        if np.linalg.matrix_rank(weights[[*chosen, at]]) > len(chosen):
            chosen.append(at)
        elif np.linalg.matrix_rank(with_nulls[[*chosen, at]]) > len(chosen):
            raise OddsmithError(
                f"{hypotheses.keys['term'][at]!r} contradicts the hypotheses before it. Remove it."
            )
    return chosen
