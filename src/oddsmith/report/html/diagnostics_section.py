"""A report's section on residuals, influence and collinearity."""

from contextlib import suppress
from functools import partial

from oddsmith.errors import OddsmithError
from oddsmith.inference.row_groups import SMALLEST_GROUP
from oddsmith.report.analysis import Analysis
from oddsmith.report.document import Paragraph
from oddsmith.report.html.page_blocks import (
    NO_ROWS,
    TOO_FEW,
    Block,
    Omission,
    Section,
    drawn,
)
from oddsmith.report.plots.residual_plots import influence, residuals
from oddsmith.report.plots.threshold_plot import thresholds
from oddsmith.report.tables.catalogue import shown_tables, table_text

_MOST_INFLATIONS = 60
_ALL_SETTLED = Omission(
    "The terms separate the classes completely, so every training row is fitted exactly. That "
    "leaves no residual, influence or variance inflation to show."
)


def diagnostics_section(analysis: Analysis) -> Section:
    model = analysis.model
    is_separated = model.solution.separation is not None
    if is_separated and model.solution.loss == 0:
        return Section("diagnostics", "Diagnostics", [_ALL_SETTLED])
    blocks: list[Block] = [NO_ROWS if analysis.rows is None else TOO_FEW]
    if analysis.rows and (analysis.include_rows or model.census.n_rows >= 2 * SMALLEST_GROUP):
        second = thresholds if model.response.threshold_names else influence
        blocks = drawn(partial(residuals, analysis), partial(second, analysis))
    if model.response.why_no_predictions:
        blocks = []
    if model.response.threshold_names:
        with suppress(OddsmithError):  # the plot has said why
            blocks += table_text(analysis, "proportional-odds")
    n_terms = 0 if model.root is None else len(model.schema.formula.terms)
    if 2 <= n_terms <= _MOST_INFLATIONS or "vif" in shown_tables(analysis):
        reading = ["The last column is how far overlap with other terms widens a term's interval."]
        reading += ["It is blank where separation leaves a term with no interval."] * is_separated
        blocks += [*table_text(analysis, "vif"), Paragraph([" ".join(reading)])]
    elif n_terms > _MOST_INFLATIONS:
        blocks.append(Omission("With so many terms, their variance inflation is left out."))
    return Section("diagnostics", "Diagnostics", blocks)
