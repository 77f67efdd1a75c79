"""Regress the outcome on the predicted log-odds: on a line, or on a spline."""

from collections.abc import Callable
from math import nan

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from oddsmith.design.transforms import Spline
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
from oddsmith.validation.assessment import Assessment
from oddsmith.validation.curves import joined_by_class, risks_by_class
from oddsmith.validation.folds import check_count

# Quantiles of the knots (Harrell 2015), by the fewest rows of the rarer outcome that they need.
_KNOTS = {100: (0.05, 0.35, 0.65, 0.95), 10: (0.1, 0.5, 0.9)}
_ENDS = 0.02, 0.98  # the quantiles of risk between which a curve is given


def calibration_figures(assessment: Assessment, risks: KeyedSums, level: float) -> dict[str, float]:
    """The slope; the intercept at a slope of 1; and the events observed over those expected."""
    reach, log_odds = _reach(assessment, level), risks.keys
    figures: dict[str, float] = {}
    # A certain prediction that came true says nothing; one that failed leaves no fit.
    has_failed = (risks.sums[:, :2][log_odds[:, None] == [np.inf, -np.inf]] > 0).any()
    for name, columns, offset in (
        ("calibration_slope", log_odds[:, None], None),
        ("calibration_intercept", np.zeros((len(log_odds), 0)), log_odds),
    ):
        found = None if has_failed else _regression(risks, columns, offset)
        value, error = (found[0][-1], np.linalg.norm(found[1][-1])) if found else (nan, nan)
        figures |= with_bounds(name, value, reach * error)
    weights, events = risks.sums[:, :2].sum(axis=1), risks.sums[:, 1].sum()
    ratio, share = events / (weights @ expit(log_odds)), events / weights.sum()
    # The events are binomial, and their expected number is taken as fixed.
    variance = (risks.sums[:, 2:].sum(axis=0) @ [share**2, (1 - share) ** 2]) / events**2
    name, factor = "observed_over_expected", np.exp(reach * np.sqrt(variance))
    return figures | {name: ratio, f"{name}_low": ratio / factor, f"{name}_high": ratio * factor}


def with_bounds(name: str, value: float, reach: float) -> dict[str, float]:
    return {name: value, f"{name}_low": value - reach, f"{name}_high": value + reach}


def smooth_table(assessment: Assessment, points: int = 50, level: float = 0.95) -> pd.DataFrame:
    """`predicted, observed, low, high` along a natural spline of the predicted log-odds.

    With few events, or where the spline would separate them, the curve has fewer knots. It is
    empty where even a line has no fit.
    """
    check_count("points", points, 2, 10_000)
    reach, tables = _reach(assessment, level), {}
    with steady_arithmetic():
        for label, risks in risks_by_class(assessment, "calibration curve"):
            curve = _smooth(risks, points, reach)
            tables[label] = pd.DataFrame(curve, columns=["predicted", "observed", "low", "high"])
    return joined_by_class(tables)


def _smooth(risks: KeyedSums, points: int, reach: float) -> np.ndarray:
    is_finite = np.isfinite(risks.keys)
    risks = KeyedSums(risks.keys[is_finite], risks.sums[is_finite])
    totals, weights = risks.sums[:, :2].sum(axis=0), risks.sums[:, :2].sum(axis=1)
    if not totals.all():
        return np.zeros((0, 4))

    def quantiles(shares: tuple[float, ...]) -> np.ndarray:
        return np.quantile(risks.keys, shares, weights=weights, method="inverted_cdf")

    lowest, highest = expit(quantiles(_ENDS).clip(-30, 30))
    grid = logit(np.linspace(lowest, highest, points))
    rarer = (totals**2 / risks.sums[:, 2:].sum(axis=0)).min()
    choices = [np.unique(quantiles(at)) for fewest, at in _KNOTS.items() if rarer >= fewest]
    splines: list[Callable[[np.ndarray], np.ndarray]] = [
        Spline(tuple(knots)) for knots in choices if len(knots) > 2
    ]
    for basis in [*splines, lambda x: x[None]]:
        if found := _regression(risks, basis(risks.keys).T, None):
            design = np.column_stack([np.ones(points), basis(grid).T])
            fitted, half = design @ found[0], reach * np.linalg.norm(design @ found[1], axis=1)
            return expit(np.column_stack([grid, fitted, fitted - half, fitted + half]))
    return np.zeros((0, 4))


def _reach(assessment: Assessment, level: float) -> float:
    """In standard errors. The sums of an assessment do not tell clusters apart."""
    reach = float(quantile_for(level))
    return nan if assessment.model.options.cluster else reach


def _regression(
    risks: KeyedSums, columns: np.ndarray, offset: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray] | None:
    """A logit on columns with a row for each key: its estimates, and a root of their covariance."""
    at, y = np.nonzero(risks.sums[:, :2] * np.isfinite(risks.keys)[:, None])
    if len(np.unique(y)) < 2:
        return None
    weights, squares = risks.sums[at, y], risks.sums[at, y + 2]
    matrix = DesignMatrix.of(columns[at], intercept=True)
    block = Block(matrix, y.astype(np.int16), weights, None if offset is None else offset[at])
    try:
        with quietly():
            found = solve(MemorySource(block), Logit(2), intercept=True)
    except ConvergenceError:
        return None
    if found.separation or len(found.aliased) or (root := found.root) is None:
        return None
    if not np.array_equal(weights, squares):  # sampling weights take a sandwich
        residuals = np.sqrt(squares) * (y - expit(block.predictor(found.coef)[0]))
        root = root @ root.T @ np.transpose(np.linalg.qr(matrix.dense() * residuals[:, None], "r"))
    return found.coef[0], root
