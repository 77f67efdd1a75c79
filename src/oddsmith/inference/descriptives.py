"""Describe a column within groups of rows, and measure how far the groups differ.

The standardised difference of two groups is `sqrt(d' S^-1 d)`. For a number, d is the difference
of the means and S the average of the two variances. For labels, d is the difference of the shares
and S the average of their multinomial covariances (Yang and Dalton 2012). Over more groups it is
averaged over all pairs.
"""

from dataclasses import dataclass
from itertools import combinations
from math import inf, nan, sqrt
from typing import Literal

import numpy as np

from oddsmith.design.columns import Labels, sorted_levels
from oddsmith.design.natural_order import natural_order

Summary = Literal["both", "mean", "median"]

_LEAST_EXPECTED = 5  # in each cell, for the chi-square test
_SIMULATED_TABLES = 9_999


@dataclass(frozen=True)
class Grouping:
    members: list[np.ndarray]  # the positions of each group's rows
    weights: np.ndarray  # all positive
    are_repeats: bool  # frequency weights; else sampling weights

    def count(self, rows: np.ndarray) -> float:
        """Observations; a survey counts its respondents."""
        return float(self.weights[rows].sum() if self.are_repeats else len(rows))


def in_order(column: Labels) -> Labels:
    """Only the levels that occur, in their declared or natural order."""
    seen = [column.levels[at] for at in np.unique(column.codes[column.codes >= 0])]
    # A categorical that nobody gave an order has its levels sorted by code point.
    levels = sorted_levels(seen)
    is_chosen = column.is_declared and seen != levels
    levels = seen if is_chosen else [levels[at] for at in natural_order(levels)]
    position = {level: at for at, level in enumerate(levels)}
    recoding = np.array([*(position.get(level, -1) for level in column.levels), -1])
    return Labels(recoding[column.codes], tuple(levels), column.is_declared)


def number_summary(values: np.ndarray, rows: np.ndarray, grouping: Grouping) -> dict[str, float]:
    """`mean, sd, q1, median, q3` of those of these rows that have a value."""
    rows = rows[~np.isnan(values[rows])]
    if len(rows) == 0:
        return dict.fromkeys(["mean", "sd", "q1", "median", "q3"], nan)
    rows = rows[np.argsort(values[rows])]
    x, weights, n = values[rows], grouping.weights[rows], grouping.count(rows)
    mean = float(x[0] + np.average(x - x[0], weights=weights))  # exact for a constant
    variance = np.average((x - mean) ** 2, weights=weights) * n / (n - 1) if n > 1 else nan
    shares, totals = np.array([0.25, 0.5, 0.75]), np.cumsum(weights)
    if grouping.are_repeats:  # R's default quantiles, of the repeated rows
        rank = shares * (n - 1)
        below, above = (x[np.searchsorted(totals, f(rank), "right")] for f in (np.floor, np.ceil))
        q1, median, q3 = below + (above - below) * (rank % 1)
    else:
        q1, median, q3 = x[np.searchsorted(totals, shares * totals[-1] * (1 - 1e-12))]
    return {"mean": mean, "sd": sqrt(variance), "q1": q1, "median": median, "q3": q3}


def level_summary(
    column: Labels, rows: np.ndarray, grouping: Grouping
) -> tuple[np.ndarray, np.ndarray]:
    """The count of each level in these rows, and its share of those that have a value."""
    rows = rows[column.codes[rows] >= 0]
    codes, size = column.codes[rows], len(column.levels)
    totals = np.bincount(codes, grouping.weights[rows], size)
    counts = totals if grouping.are_repeats else np.bincount(codes, minlength=size)
    return counts, totals / (totals.sum() or nan)


def difference_of_means(summaries: list[dict[str, float]]) -> float:
    def between(a: dict[str, float], b: dict[str, float]) -> float:
        gap, spread = abs(a["mean"] - b["mean"]), sqrt((a["sd"] ** 2 + b["sd"] ** 2) / 2)
        return gap / spread if spread else inf if gap else 0.0

    return float(np.mean([between(a, b) for a, b in combinations(summaries, 2)]))


def difference_of_shares(shares: list[np.ndarray]) -> float:
    def between(a: np.ndarray, b: np.ndarray) -> float:
        if np.isnan(a + b).any():
            return nan
        if not (a * b).any():  # the groups have no level in common
            return inf
        cov = (np.diag(a + b) - np.outer(a, a) - np.outer(b, b)) / 2
        return sqrt(max((a - b) @ np.linalg.pinv(cov, 1e-12, hermitian=True) @ (a - b), 0))

    return float(np.mean([between(a, b) for a, b in combinations(shares, 2)]))


def number_test(values: np.ndarray, grouping: Grouping, summary: Summary) -> tuple[str, float]:
    """The name and p-value of the test that goes with this summary. Rows have no weights."""
    from scipy import stats

    samples = [own[~np.isnan(own)] for own in (values[rows] for rows in grouping.members)]
    samples = [sample for sample in samples if len(sample)]
    if len(samples) < 2 or np.ptp(np.concatenate(samples)) == 0:
        return "", nan
    if summary != "mean" and len(samples) == 2:
        return "Wilcoxon rank-sum test", float(stats.mannwhitneyu(*samples).pvalue)
    if summary != "mean":
        return "Kruskal-Wallis test", float(stats.kruskal(*samples).pvalue)
    if min(map(np.ptp, samples)) == 0:
        return "", nan
    name = "Welch's t-test" if len(samples) == 2 else "Welch's analysis of variance"
    return name, float(stats.f_oneway(*samples, equal_var=False).pvalue)


def level_test(counts: np.ndarray) -> tuple[str, float]:
    """`counts` has a row for each group, and a column for each level."""
    from scipy import stats

    counts = counts[counts.sum(axis=1) > 0].astype(int)
    if min(counts.shape) < 2:
        return "", nan
    found = stats.chi2_contingency(counts, correction=False)
    if found.expected_freq.min() >= _LEAST_EXPECTED:
        return "Pearson's chi-square test", float(found.pvalue)
    if counts.shape == (2, 2):
        return "Fisher's exact test", float(stats.fisher_exact(counts).pvalue)
    draws = stats.MonteCarloMethod(n_resamples=_SIMULATED_TABLES, rng=np.random.default_rng(0))
    name = f"Fisher's test on {_SIMULATED_TABLES:,} simulated tables"
    return name, float(stats.fisher_exact(counts, method=draws).pvalue)
