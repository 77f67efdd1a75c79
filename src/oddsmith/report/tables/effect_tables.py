"""The tables of an analysis that say what the terms do."""

import pandas as pd

from oddsmith.inference.coefficients import odds_ratio_table
from oddsmith.inference.contrasts import contrast_table, wald_test
from oddsmith.inference.hypotheses import read_hypotheses
from oddsmith.inference.margins import marginal_effects
from oddsmith.report.analysis import Analysis


def odds_ratios(analysis: Analysis) -> pd.DataFrame:
    return odds_ratio_table(analysis.trained.model, analysis.coefficients)


def steps_of(analysis: Analysis) -> dict[str, float]:
    """The steps that were asked for, as numbers, by column of the design."""
    table = analysis.coefficients
    steps = dict(zip(table["term"], table["per"], strict=True)) if "per" in table else {}
    return {name: steps[name] for name in analysis.per or {} if name in steps}


def contrasts(analysis: Analysis) -> pd.DataFrame:
    hypotheses = read_hypotheses(analysis.trained.model, analysis.contrasts)
    return contrast_table(analysis.estimates, hypotheses, analysis.level)


def joint_contrast(analysis: Analysis) -> pd.Series | None:
    """The test of all the combinations at once, if there are several."""
    hypotheses = read_hypotheses(analysis.trained.model, analysis.contrasts)
    return wald_test(analysis.estimates, hypotheses) if len(hypotheses.weights) > 1 else None


def margins(analysis: Analysis) -> pd.DataFrame:
    rows = analysis.rows_for("A marginal effect")
    return marginal_effects(analysis.trained.model, rows, analysis.level, analysis.estimates)
