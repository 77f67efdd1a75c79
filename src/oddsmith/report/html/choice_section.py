"""A report's section on the search, or on the choice of a penalty."""

from collections.abc import Iterator
from functools import partial

from oddsmith.errors import listing
from oddsmith.report.analysis import Analysis
from oddsmith.report.document import Paragraph
from oddsmith.report.html.page_blocks import (
    Block,
    Gallery,
    Omission,
    Section,
    drawn,
)
from oddsmith.report.plots.degree_plot import by_degree, degree
from oddsmith.report.plots.search_plots import criterion, path, terms
from oddsmith.report.text.search_summary import selection_summary
from oddsmith.selection.model_weights import weighed_among_all
from oddsmith.validation.quick_validation import is_quick_to_refit

_MOST_LADDERS = 2


def choice_section(analysis: Analysis) -> Section:
    return Section("choice", "How the model was chosen", list(_blocks(analysis)))


def _blocks(analysis: Analysis) -> Iterator[Block]:
    model = analysis.model
    if model.selected is not None:
        yield from selection_summary(weighed_among_all(model, analysis.rows))
        can_refit = analysis.rows is not None and is_quick_to_refit(model)
        yield from drawn(partial(criterion, analysis, can_refit), partial(terms, analysis))
        if can_refit:
            names = list(analysis.once(by_degree)["variable"].unique())
            for name in names[:_MOST_LADDERS]:
                yield from drawn(partial(degree, analysis, name))
            if rest := names[_MOST_LADDERS:]:
                yield Omission(f"The plots by degree of {listing(rest)} are left out.")
        else:
            why = "is slow at this size" if analysis.rows else "needs the training rows"
            yield Omission(f"Other sizes and degrees are left out, since fitting them {why}.")
    elif model.penalised is not None and model.penalised.path is not None:
        yield Paragraph([model.penalised.describe()])
        yield Gallery([path(analysis)])
    elif model.penalised is not None:
        yield Paragraph(["The penalty's strength was given. No search was made."])
    else:
        yield Paragraph(["The model was fitted as it was given. No search was made."])
