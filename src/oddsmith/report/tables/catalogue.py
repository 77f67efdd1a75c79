"""The tables that an analysis can show, by name.

An entry here is all that a table needs to reach `--export`. With `text` it also gets a flag of its
name, and a place in the terminal, in the JSON and in the report.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from oddsmith.errors import OddsmithError, listing
from oddsmith.inference.collinearity import vif_table
from oddsmith.inference.importance import importance_table
from oddsmith.inference.term_tests import term_tests
from oddsmith.report.analysis import Analysis
from oddsmith.report.document import Content
from oddsmith.report.tables import effect_tables, row_tables, threshold_tables, variable_tables
from oddsmith.report.tables.publication import publication_table
from oddsmith.report.text import table_summaries, variable_summaries
from oddsmith.report.text.assessment_summary import (
    assessment_summary,
    calibration_summary,
    decision_summary,
    optimism_summary,
    repeats_summary,
)
from oddsmith.validation.calibration import smooth_table
from oddsmith.validation.curves import calibration_table, confusion_table, roc_table
from oddsmith.validation.decisions import decision_table, precision_recall_table


@dataclass(frozen=True)
class NamedTable:
    compute: Callable[[Analysis], pd.DataFrame]
    text: Callable[[Analysis, pd.DataFrame], list[Content]] | None = None
    help: str = ""  # of its flag
    # Its key in the JSON, or what it adds there in place of itself.
    record: str | Callable[[Analysis, pd.DataFrame], dict[str, Any]] = ""
    has_single_rows: bool = False  # so that a report shows it only with `include_rows`


def _contrasts_record(analysis: Analysis, table: pd.DataFrame) -> dict[str, Any]:
    joint = analysis.once(effect_tables.joint_contrast)
    return {"contrasts": table} | ({} if joint is None else {"wald_test": joint})


def _metrics_text(analysis: Analysis, _: pd.DataFrame) -> list[Content]:
    found = row_tables.assessments(analysis).values()
    return [content for each in found for content in assessment_summary(each, analysis.level)]


TABLES = {
    "coefficients": NamedTable(lambda analysis: analysis.table),
    "odds-ratios": NamedTable(effect_tables.odds_ratios),
    "publication": NamedTable(
        publication_table,
        lambda _, table: table.document(),
        "Show a paper's table: counts, and crude beside adjusted effects.",
        lambda _, table: {"publication": table.figures},
    ),
    "term-tests": NamedTable(
        lambda analysis: term_tests(analysis.trained, analysis.estimates),
        table_summaries.tests_summary,
        "Test each term as a whole.",
        "term_tests",
    ),
    "contrasts": NamedTable(
        effect_tables.contrasts, table_summaries.contrast_summary, record=_contrasts_record
    ),
    "effects": NamedTable(
        variable_tables.asked_effects, variable_summaries.effects_summary, record="effects"
    ),
    "risks": NamedTable(
        variable_tables.asked_risks, variable_summaries.risks_summary, record="risks"
    ),
    "subgroups": NamedTable(
        variable_tables.asked_subgroups, variable_summaries.subgroups_summary, record="subgroups"
    ),
    "margins": NamedTable(
        effect_tables.margins,
        table_summaries.margins_summary,
        "Show average marginal effects.",
        "marginal_effects",
    ),
    "importance": NamedTable(
        lambda analysis: importance_table(analysis.trained, analysis.estimates),
        table_summaries.importance_summary,
        "Rank the terms, free of their units.",
        "importance",
    ),
    "vif": NamedTable(
        lambda analysis: vif_table(analysis.trained.model),
        table_summaries.vif_summary,
        "Show variance inflation factors.",
        "vif",
    ),
    "proportional-odds": NamedTable(
        threshold_tables.proportional_odds,
        table_summaries.proportional_odds_summary,
        "Test an ordinal model's one odds ratio for each term.",
        "proportional_odds",
    ),
    "threshold-ratios": NamedTable(threshold_tables.threshold_ratios),
    "influence": NamedTable(
        row_tables.influence,
        table_summaries.influence_summary,
        "Show the most influential rows.",
        lambda _, table: {"most_influential": table_summaries.most_influential(table)},
        has_single_rows=True,
    ),
    "residuals": NamedTable(row_tables.residuals),
    "metrics": NamedTable(
        row_tables.metrics,
        _metrics_text,
        "Show the performance on the training rows.",
        lambda analysis, _: row_tables.metrics_record(analysis),
    ),
    "repeats": NamedTable(row_tables.repeats, repeats_summary, record="repeats"),
    "optimism": NamedTable(
        row_tables.optimism, optimism_summary, record=row_tables.optimism_record
    ),
    "precision-recall": NamedTable(lambda analysis: precision_recall_table(analysis.fairest)),
    "smooth-calibration": NamedTable(
        lambda analysis: smooth_table(analysis.fairest, level=analysis.level)
    ),
    "decision-curve": NamedTable(
        lambda analysis: decision_table(analysis.fairest),
        decision_summary,
        "Show the net benefit of acting on the model, at some thresholds.",
        "decision_curve",
        has_single_rows=True,  # one may lie between two thresholds
    ),
    "confusion": NamedTable(lambda analysis: confusion_table(analysis.fairest)),
    "roc": NamedTable(lambda analysis: roc_table(analysis.fairest)),
    "calibration": NamedTable(
        lambda analysis: calibration_table(analysis.fairest, level=analysis.level),
        calibration_summary,
        "Show observed against predicted risk, in ten groups.",
        "calibration",
        has_single_rows=True,  # its groups may be small
    ),
}


def named_table(analysis: Analysis, name: str | None) -> pd.DataFrame:
    """With no name, the main table."""
    response = analysis.trained.model.response
    main = "odds-ratios" if response.has_ratios else "coefficients"
    return response.labelled(analysis.once(TABLES[name or main].compute))


def shown_tables(analysis: Analysis) -> list[str]:
    """The tables that follow the summary: those named, and those that other options imply."""
    named = [analysis.tables] if isinstance(analysis.tables, str) else list(analysis.tables)
    offered = [name for name, table in TABLES.items() if table.help]
    if strays := [name for name in named if name not in offered]:
        raise OddsmithError(f"tables names {strays[0]!r}. Choose from {listing(offered, 30)}.")
    named += ["contrasts"] * (analysis.contrasts is not None)
    named += [name for name in ("effects", "risks", "subgroups") if getattr(analysis, name)]
    scored = analysis.folds, analysis.test, analysis.holdout
    named += ["metrics"] * any(rows is not None for rows in scored)
    named += ["repeats"] * (analysis.repeats is not None)
    named += ["optimism"] * (analysis.validate is not None)
    return [name for name in TABLES if name in named]


def table_text(analysis: Analysis, name: str) -> list[Content]:
    text = TABLES[name].text
    return text(analysis, named_table(analysis, name)) if text else []


def table_record(analysis: Analysis, name: str) -> dict[str, Any]:
    record, table = TABLES[name].record, named_table(analysis, name)
    return {record: table} if isinstance(record, str) else record(analysis, table)
