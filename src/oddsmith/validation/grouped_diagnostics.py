"""Performance and residuals, reduced to what a plot can show without singling out a row."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logit, ndtri

from oddsmith.engine.data.arrays import to_host
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.inference.row_groups import (
    MOST_ROWS,
    SMALLEST_GROUP,
    group_ends,
    group_means,
    grouped,
    marked_rows,
)
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows
from oddsmith.validation.assessment import Assessment
from oddsmith.validation.calibration import smooth_table
from oddsmith.validation.curves import calibration_table, flagged_counts, risks_by_class, roc_table
from oddsmith.validation.decisions import decision_table
from oddsmith.validation.metrics import class_metrics

_CURVE_POINTS = 400
_RESIDUAL_GROUPS = 30


@dataclass(frozen=True)
class Residuals:
    """Of a linear model. Each array has two rows, x and y."""

    means: np.ndarray  # the fitted value and the residual, in groups
    spreads: np.ndarray  # (groups,): the residuals' standard deviation
    quantiles: np.ndarray  # normal and observed, of single rows or as the means of groups
    rows: np.ndarray | None
    out_of: int


def _by_class(table: pd.DataFrame) -> list[pd.DataFrame]:
    return [own for _, own in table.groupby("class", sort=False)] if "class" in table else [table]


def _fewest_observations(assessment: Assessment) -> float:
    """How many observations the smallest group that may be shown has."""
    census = assessment.model.census
    return SMALLEST_GROUP * max(1.0, census.n / census.n_rows)


def roc_curves(
    assessment: Assessment, include_rows: bool, level: float = 0.95
) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """The metrics of each class, and its curve as rates of false and true positives, (2, points).

    The steps of a whole curve give the outcomes of single rows, so they may be taken in groups.
    """
    metrics, curves = class_metrics(assessment, level), []
    smallest = 1e-9 if include_rows else _fewest_observations(assessment)
    for cases, table in zip(metrics["n"], _by_class(roc_table(assessment)), strict=True):
        rates = np.array([1 - table["specificity"], table["sensitivity"]])
        flagged = np.array([assessment.n - cases, cases]) @ np.nan_to_num(rates)
        curves.append(rates[:, [0, *group_ends(flagged, smallest, _CURVE_POINTS), -1]])
    return metrics, curves


def risk_groups(
    assessment: Assessment, groups: int, include_rows: bool, level: float = 0.95
) -> list[pd.DataFrame]:
    """A calibration table for the event, or for each class."""
    if include_rows:
        return _by_class(calibration_table(assessment, groups, level))
    fewest = _fewest_observations(assessment)
    groups = int(np.clip(assessment.n // (fewest + 1), 2, groups))
    tables = _by_class(calibration_table(assessment, groups, level))
    return [table[table["n"] >= fewest * (1 - 1e-9)] for table in tables]


def smooth_curve(assessment: Assessment, include_rows: bool, level: float) -> pd.DataFrame:
    """The event's calibration curve. Its ends are risks of single rows, so they may be cut off."""
    table = smooth_table(assessment, 100, level)
    if include_rows:
        return table
    return table[4:-4] if assessment.n >= 10 * _fewest_observations(assessment) else table[:0]


def decision_curves(assessment: Assessment, include_rows: bool) -> list[pd.DataFrame]:
    """For the event, or each class: the net benefit, as far as nearly all risks reach.

    Between two close thresholds may lie a single row, so they may be taken further apart.
    """
    classes, tables = risks_by_class(assessment, "decision curve"), []
    highest = max(risks.keys[int(0.99 * (len(risks.keys) - 1))] for _, risks in classes)
    top = next((top for top in (0.05, 0.1, 0.2, 0.5) if logit(top) > highest), 1.0)
    thresholds = np.arange(100) * top / 100
    whole = _by_class(decision_table(assessment, thresholds))
    for (_, risks), table in zip(classes, whole, strict=True):
        flagged = flagged_counts(risks).sum(axis=1)[::-1]
        below = 1 - flagged[np.searchsorted(risks.keys, logit(thresholds), "right")] / flagged[0]
        ends = group_ends(below * assessment.n, _fewest_observations(assessment), 100)
        tables.append(table if include_rows else table.iloc[[0, *ends, -1]])
    return tables


def linear_residuals(model: Model, rows: Rows, include_rows: bool) -> Residuals:
    """Under precision weights, residuals are scaled to a row of average weight."""
    with steady_arithmetic():
        block = rows.source.sample(MOST_ROWS // max(1, model.schema.n_columns // 10))
        fitted = to_host(block.predictor(model.solution.coef))[0]
    gaps = to_host(block.y) - fitted if model.solution.loss else np.zeros(len(fitted))
    weights = np.ones(len(gaps)) if block.weights is None else to_host(block.weights)
    if model.options.weight_kind == "precision":
        gaps, weights = gaps * np.sqrt(weights / weights.mean()), np.ones(len(gaps))
    most = int(np.clip(np.sqrt(len(gaps)), 1, _RESIDUAL_GROUPS))
    groups = grouped(fitted, SMALLEST_GROUP, most)
    *means, squares = group_means(groups, weights, np.array([fitted, gaps, gaps**2]))
    spreads = np.sqrt(np.maximum(squares - means[1] ** 2, 0))

    order = np.argsort(gaps)
    ranked = weights[order]
    quantiles = np.array([ndtri((np.cumsum(ranked) - ranked / 2) / ranked.sum()), gaps[order]])
    if not include_rows:
        quantiles = group_means(grouped(quantiles[0], SMALLEST_GROUP, 100), ranked, quantiles)
        return Residuals(np.array(means), spreads, quantiles, None, model.census.n_rows)
    # Marks closer than this would overlap.
    quantiles = quantiles[:, np.unique(quantiles[0].round(2), return_index=True)[1]]
    marked = np.array([fitted, gaps])[:, marked_rows(len(gaps), np.abs(gaps))]
    return Residuals(np.array(means), spreads, quantiles, marked, model.census.n_rows)


def influence_groups(cooks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in order of Cook's distance: each group's share of them, and its mean distance."""
    ranked = np.sort(cooks[np.isfinite(cooks)])
    groups = grouped(np.arange(len(ranked)), SMALLEST_GROUP, 20)
    sizes = np.bincount(groups[groups >= 0])
    return sizes / max(len(ranked), 1), group_means(groups, np.ones(len(ranked)), ranked)
