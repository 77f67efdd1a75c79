"""The tables that check an ordinal model's proportional odds."""

import numpy as np
import pandas as pd

from oddsmith.inference.coefficients import per_units
from oddsmith.inference.proportional_odds import (
    ThresholdSlopes,
    proportional_odds_table,
    require_thresholds,
    slope_table,
    threshold_slopes,
)
from oddsmith.report.analysis import Analysis


def _slopes(analysis: Analysis) -> ThresholdSlopes:
    require_thresholds(analysis.trained.model)
    rows = analysis.rows_for("The test of proportional odds")
    return threshold_slopes(analysis.trained.model, rows)


def proportional_odds(analysis: Analysis) -> pd.DataFrame:
    return proportional_odds_table(analysis.trained.model, analysis.once(_slopes))


def threshold_ratios(analysis: Analysis) -> pd.DataFrame:
    """`term, threshold, odds_ratio, low, high, p`, from each threshold's own logit."""
    model = analysis.trained.model
    table = slope_table(model, analysis.once(_slopes), analysis.level)
    table = per_units(model, table, analysis.per)
    with np.errstate(over="ignore"):
        ratios = np.exp(table[["estimate", "low", "high"]]).rename(
            columns={"estimate": "odds_ratio"}
        )
    return pd.concat([table[["term", "threshold"]], ratios, table.filter(["p", "per"])], axis=1)
