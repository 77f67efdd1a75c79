"""Tests, effects and diagnostics, laid out for a terminal or a page."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from oddsmith.report.analysis import Analysis
from oddsmith.report.document import Content, Grid, Heading, Paragraph
from oddsmith.report.figures import counted, figure, interval, p_value
from oddsmith.report.tables.effect_tables import joint_contrast
from oddsmith.report.tables.export import cell_text

_MOST_ROWS = 200
_MOST_INFLUENTIAL = 5


def grid(table: pd.DataFrame, headers: Mapping[str, str], by_class: bool = True) -> Grid:
    """Show the columns that `headers` names. A column that ends in `low` shows its interval."""

    def cell(record: dict[Any, Any], name: str) -> str:
        text = cell_text(name, record[name])
        if not name.endswith("low"):
            return text
        high = name.removesuffix("low") + "high"
        return interval(text, cell_text(high, record[high]))

    shown, rows, heading = [name for name in headers if name in table], [], None
    for record in table.head(_MOST_ROWS).to_dict("records"):
        label = record.get("class") if by_class else None
        if label is not None and not pd.isna(label) and label != heading:
            rows.append([str(heading := label)])
        first, *cells = (cell(record, name) for name in shown)
        rows.append(["  " * (heading is not None and not pd.isna(label)) + first, *cells])
    if len(table) > _MOST_ROWS:
        rows.append([f"... and {counted(len(table) - _MOST_ROWS, 'more row')}"])
    return Grid([headers[name] for name in shown], rows)


def interval_header(level: float) -> str:
    return f"{level * 100:g}% interval"


def _regard_for_search(analysis: Analysis) -> str:
    if analysis.trained.model.selected is None:
        return ""
    return f", {'allowing for' if analysis.interval == 'selective' else 'ignoring'} the search"


def tests_summary(analysis: Analysis, table: pd.DataFrame) -> list[Content]:
    headers = {"term": "Term", "df": "df", "statistic": "Statistic", "p": "p"}
    return [Heading(f"Tests of terms: type II, {table.attrs['test']}"), grid(table, headers)]


def contrast_summary(analysis: Analysis, table: pd.DataFrame) -> list[Content]:
    joint, level = analysis.once(joint_contrast), analysis.level
    headers = {"term": "Combination", "estimate": "Estimate", "se": "Std. error"}
    if "odds_ratio" in table:
        headers |= {"odds_ratio": "Ratio", "odds_low": interval_header(level), "p": "p"}
    else:
        headers |= {"low": interval_header(level), "p": "p"}
    title = Heading(f"Combinations of coefficients: Wald{_regard_for_search(analysis)}")
    document: list[Content] = [title, grid(table, headers)]
    if joint is None:
        return document
    test = f"statistic {figure(joint['statistic'])}, df {joint['df']:g}, p {p_value(joint['p'])}"
    return [*document, Paragraph([f"All at once: {test}."])]


def margins_summary(analysis: Analysis, table: pd.DataFrame) -> list[Content]:
    model, level = analysis.trained.model, analysis.level
    outcome = model.response.predicted
    if len(model.response.reported) > 1:
        outcome = "the probability of each class"
    headers = {"term": "Variable", "kind": "Kind", "estimate": "Effect"}
    if model.root is not None:
        headers |= {"se": "Std. error", "low": interval_header(level), "p": "p"}
    lines = [
        "A slope is the rate for each unit, 0/1 numbers included; a change is from the reference."
    ]
    if table["estimate"].isna().any():
        lines.append("An effect is blank where aliasing, separation or an infinite slope hides it.")
    title = Heading(f"Average marginal effects on {outcome}{_regard_for_search(analysis)}")
    return [title, grid(table, headers), Paragraph(lines)]


def importance_summary(analysis: Analysis, table: pd.DataFrame) -> list[Content]:
    headers = {"term": "Term", "importance": "Importance", "share": "Share", "df": "df", "p": "p"}
    return [Heading(f"Importance: {table.attrs['measure']}"), grid(table, headers)]


def proportional_odds_summary(analysis: Analysis, table: pd.DataFrame) -> list[Content]:
    headers = {"term": "Term", "df": "df", "statistic": "Chi-square", "p": "p"}
    reading = "A small p says that the odds ratio differs from threshold to threshold."
    return [Heading("Proportional odds: Brant's test"), grid(table, headers), Paragraph([reading])]


def vif_summary(analysis: Analysis, table: pd.DataFrame) -> list[Content]:
    headers = {"term": "Term", "df": "df", "gvif": "GVIF", "se_inflation": "Std. error times"}
    return [Heading("Variance inflation"), grid(table, headers)]


def most_influential(table: pd.DataFrame) -> pd.DataFrame:
    """A row with no distance decides a coefficient by itself, so it comes first."""
    return table.sort_values("cooks", ascending=False, na_position="first").head(_MOST_INFLUENTIAL)


def influence_summary(analysis: Analysis, table: pd.DataFrame) -> list[Content]:
    headers = {"row": "Data row", "observed": "Observed", "fitted": "Fitted"}
    headers |= {"standardized": "Std. residual", "hat": "Leverage", "cooks": "Cook's distance"}
    return [Heading("The most influential rows"), grid(most_influential(table), headers)]
