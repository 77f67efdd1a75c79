"""The tables of an analysis that say what the terms do."""

import pandas as pd

from oddsmith.inference.coefficients import odds_ratio_table
from oddsmith.inference.contrasts import contrast_table, wald_test
from oddsmith.inference.hypotheses import read_hypotheses
from oddsmith.inference.margins import marginal_effects
from oddsmith.inference.variable_effects import unitless_groups, variables_in
from oddsmith.report.analysis import Analysis
from oddsmith.report.tables.variable_tables import by_class, comparison_names, curve_effects


def odds_ratios(analysis: Analysis) -> pd.DataFrame:
    """The columns of a polynomial or a spline give way to its effects between stated values."""
    model = analysis.trained.model
    table = odds_ratio_table(model, analysis.coefficients)
    if not (bases := unitless_groups(model)):
        return model.response.labelled(table)
    places = {name: at for at, name in enumerate(model.schema.names)}
    table = table.assign(place=table["term"].map(places))
    tables = [table[~table["term"].isin([name for group in bases for name in group.names()])]]
    for name, stated in analysis.once(curve_effects).items():
        own = (group for group in bases if name in variables_in([group]))
        named = stated.assign(term=comparison_names(stated), place=next(own).start)
        ratios = named.assign(low=stated["odds_low"], high=stated["odds_high"])
        tables.append(ratios.filter(list(table.columns)))
    table = pd.concat(tables).sort_values("place", kind="stable").drop(columns="place")
    if "kind" in table:
        table["kind"] = table["kind"].fillna("odds ratio")
    return model.response.labelled(by_class(model, table))


def steps_of(analysis: Analysis) -> dict[str, float]:
    """The steps that were asked for, as numbers, by column of the design."""
    table = analysis.coefficients
    steps = dict(zip(table["term"], table["per"], strict=True)) if "per" in table else {}
    return {name: steps[name] for name in analysis.per or {} if name in steps}


def contrasts(analysis: Analysis) -> pd.DataFrame:
    hypotheses = read_hypotheses(analysis.trained.model, analysis.contrasts)
    table = contrast_table(analysis.estimates, hypotheses, analysis.level)
    return analysis.trained.model.response.labelled(table)


def joint_contrast(analysis: Analysis) -> pd.Series | None:
    """The test of all the combinations at once, if there are several."""
    hypotheses = read_hypotheses(analysis.trained.model, analysis.contrasts)
    return wald_test(analysis.estimates, hypotheses) if len(hypotheses.weights) > 1 else None


def margins(analysis: Analysis) -> pd.DataFrame:
    rows = analysis.rows_for("A marginal effect")
    table = marginal_effects(analysis.trained.model, rows, analysis.level, analysis.estimates)
    return analysis.trained.model.response.labelled(table)
