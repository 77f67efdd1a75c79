"""A report's section on residuals, influence and collinearity."""

from functools import partial

from oddsmith.inference.row_groups import SMALLEST_GROUP
from oddsmith.report.analysis import Analysis
from oddsmith.report.document import Paragraph
from oddsmith.report.html.page_blocks import (
    NO_ROWS,
    TOO_FEW,
    Block,
    Section,
    drawn,
)
from oddsmith.report.plots.residual_plots import influence, residuals
from oddsmith.report.tables.catalogue import shown_tables, table_text

_MOST_INFLATIONS = 60


def diagnostics_section(analysis: Analysis) -> Section:
    model = analysis.model
    blocks: list[Block] = [NO_ROWS if analysis.rows is None else TOO_FEW]
    if analysis.rows and (analysis.include_rows or model.census.n_rows >= 2 * SMALLEST_GROUP):
        blocks = drawn(partial(residuals, analysis), partial(influence, analysis))
    is_usual = model.root is not None and 2 <= len(model.schema.formula.terms) <= _MOST_INFLATIONS
    if is_usual or "vif" in shown_tables(analysis):
        reading = "The last column is how far overlap with other terms widens a term's interval."
        blocks += [*table_text(analysis, "vif"), Paragraph([reading])]
    return Section("diagnostics", "Diagnostics", blocks)
