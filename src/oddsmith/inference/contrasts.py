"""Wald tests and intervals for linear combinations of the coefficients."""

import numpy as np
import pandas as pd

from oddsmith.errors import OddsmithError
from oddsmith.inference.hypotheses import Hypotheses
from oddsmith.inference.wald import joint_test, require_root, wald_columns, whitened
from oddsmith.model.model import Model

_TOLERANCE = 1e-8


def depends_on(weights: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Which rows of `weights` some of the directions move, by more than rounding."""
    moves, sizes = weights @ directions.T, np.abs(weights) @ np.abs(directions).T
    return np.count_nonzero(np.abs(moves) > _TOLERANCE * sizes, axis=1) > 0


def is_unbounded(model: Model, weights: np.ndarray) -> np.ndarray:
    """Which combinations, of shape (q, m p), separation leaves without a finite estimate."""
    separation = model.solution.separation
    return depends_on(weights, weights[:0] if separation is None else separation.null)


def is_aliased(model: Model, weights: np.ndarray, dependencies: np.ndarray) -> np.ndarray:
    """Which combinations, of shape (q, m p), these dependencies leave undetermined."""
    m, p = model.solution.coef.shape
    by_class = depends_on(weights.reshape(len(weights) * m, p), dependencies)
    return np.count_nonzero(by_class.reshape(len(weights), m), axis=1) > 0


def _lacks_estimate(model: Model, weights: np.ndarray) -> np.ndarray:
    """As in the table, a combination that leaves aliased columns out takes them to be absent."""
    solution, lacks = model.solution, is_unbounded(model, weights)
    if len(solution.aliased) == 0:
        return lacks
    of_aliased = weights.reshape(-1, *solution.coef.shape)[:, :, solution.aliased]
    return lacks | (of_aliased.any(axis=(1, 2)) & is_aliased(model, weights, solution.dependencies))


def combination_columns(
    model: Model, weights: np.ndarray, level: float = 0.95, nulls: np.ndarray | float = 0.0
) -> dict[str, np.ndarray]:
    """`estimate, se, statistic, p, low, high` for weights of shape (q, m p), tested at `nulls`.

    They are NaN where aliasing or separation leaves no estimate.
    """
    lacks = _lacks_estimate(model, weights)
    estimates = np.where(lacks, np.nan, weights @ model.solution.coef.ravel())
    errors = np.nan if model.root is None else np.linalg.norm(weights @ model.root, axis=1)
    errors = np.where(lacks, np.nan, errors)
    tests = wald_columns(model, estimates - nulls, errors, level)
    return wald_columns(model, estimates, errors, level) | {k: tests[k] for k in ("statistic", "p")}


def contrast_table(model: Model, hypotheses: Hypotheses, level: float = 0.95) -> pd.DataFrame:
    """A row for each combination. A logistic model's also has it as a ratio of odds."""
    _require_estimates(model, hypotheses)
    columns = combination_columns(model, hypotheses.weights, level, hypotheses.nulls)
    if model.classes is not None:
        names = {"odds_ratio": "estimate", "odds_low": "low", "odds_high": "high"}
        with np.errstate(over="ignore"):
            columns |= {name: np.exp(columns[source]) for name, source in names.items()}
    return pd.DataFrame(hypotheses.keys | columns)


def wald_test(model: Model, hypotheses: Hypotheses) -> pd.Series:
    """Test them all at once. One that follows from the others adds nothing."""
    _require_estimates(model, hypotheses)
    independent = _independent(hypotheses)
    weights = hypotheses.weights[independent]
    gaps = weights @ model.solution.coef.ravel() - hypotheses.nulls[independent]
    scores = whitened(gaps, weights @ model.root)
    if np.isnan(scores).any():
        raise OddsmithError(
            f"These {len(weights)} hypotheses cannot be tested at once: their covariance is "
            "singular, as it is with too few clusters or an exact fit. Test fewer."
        )
    return pd.Series(joint_test(model, float(scores @ scores), len(weights)), dtype=float)


def _require_estimates(model: Model, hypotheses: Hypotheses) -> None:
    require_root(model, "A Wald test")
    for at in np.flatnonzero(_lacks_estimate(model, hypotheses.weights))[:1]:
        is_separated = is_unbounded(model, hypotheses.weights)[at]
        cause = "is infinite. Fit with firth=True" if is_separated else "is aliased. Leave it out"
        raise OddsmithError(
            f"{hypotheses.keys['term'][at]!r} has no estimate: it holds a coefficient that {cause}."
        )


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
