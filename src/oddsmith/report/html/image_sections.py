"""The report of a model of images."""

from functools import partial

from oddsmith.report.analysis import Analysis
from oddsmith.report.document import Heading, Paragraph
from oddsmith.report.html.calculator import calculator
from oddsmith.report.html.page_blocks import (
    Omission,
    Section,
    drawn,
)
from oddsmith.report.html.reproduction_section import without_folders
from oddsmith.report.plots.class_plots import confusion
from oddsmith.report.plots.image_plots import mistakes, weights
from oddsmith.report.plots.search_plots import path
from oddsmith.report.text.image_summary import picture_summary

_WITHHELD = Omission(
    "The most confident mistakes are individual images, so they are left out. "
    "include_rows=True (--include-rows) adds them."
)


def image_report(analysis: Analysis) -> tuple[str, str, list[Section]]:
    """The title, the lead and the sections."""
    model = analysis.model
    heading, about, *results = picture_summary(without_folders(model))
    assert isinstance(heading, Heading) and isinstance(about, Paragraph)
    tested = [content.lines[0] for content in results[:1] if isinstance(content, Paragraph)]
    sections = [
        Section("modelled", "What was modelled", [about]),
        Section("findings", "What the model looks for", drawn(partial(weights, analysis))),
        Section("calculator", "Risk calculator", [calculator(model, {}, analysis.level)]),
    ]
    if model.penalised and model.penalised.path:
        sections += [Section("choice", "How the model was chosen", drawn(partial(path, analysis)))]
    if results:
        blocks = [*results, *drawn(partial(confusion, analysis))]
        sections.append(Section("performance", "Performance", blocks))
    shown = drawn(partial(mistakes, analysis)) if analysis.include_rows else [_WITHHELD]
    sections.append(Section("diagnostics", "Diagnostics", shown))
    return heading.text, " ".join([about.lines[0], *tested]), sections
