"""A report's account of what was modelled, and its tables."""

from functools import partial

from oddsmith.model.cautions import cautions, doubtful_kind, possible_codes
from oddsmith.model.model import Model
from oddsmith.report.analysis import Analysis
from oddsmith.report.document import Paragraph
from oddsmith.report.html.page_blocks import (
    Block,
    Caution,
    Omission,
    Section,
    drawn,
)
from oddsmith.report.html.performance_section import PERFORMANCE_TABLES
from oddsmith.report.plots.forest import coefficients
from oddsmith.report.tables.catalogue import TABLES, shown_tables, table_text
from oddsmith.report.text.summary import about_rows, coefficient_grids, how_to_read, quality

_IN_OTHER_SECTIONS = ("metrics", "vif", "proportional-odds")
_NO_INTERVALS = Omission(
    "Some terms predict the outcome of training rows perfectly. Their estimates are infinite or "
    "undetermined, so they have no interval or p-value in the table, and no point in the plot."
)


def advice(model: Model) -> list[str]:
    """Hints on how to specify the model, which only its author can act on."""
    return [text for check in (possible_codes, doubtful_kind) if (text := check(model))]


def modelled_section(analysis: Analysis) -> Section:
    model = analysis.model
    warnings = [Caution(text) for text in cautions(model) if text not in advice(model)]
    return Section("modelled", "What was modelled", [Paragraph(list(about_rows(model))), *warnings])


def estimates_section(analysis: Analysis) -> Section:
    blocks: list[Block] = [
        *coefficient_grids(analysis),
        *[_NO_INTERVALS] * bool(analysis.model.infinite),
        Paragraph([" ".join(how_to_read(analysis))]),
        Paragraph([" ".join(quality(analysis.model))]),
        *drawn(partial(coefficients, analysis)),
    ]
    for name in shown_tables(analysis):
        if TABLES[name].has_single_rows and not analysis.include_rows:
            reason = f"The {name} table could show single rows, so it is left out."
            blocks.append(Omission(f"{reason} include_rows=True (--include-rows) adds it."))
        elif name not in (*_IN_OTHER_SECTIONS, *PERFORMANCE_TABLES):
            blocks += table_text(analysis, name)
    return Section("estimates", "Estimates", blocks)
