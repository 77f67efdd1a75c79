"""Gather the sections of a fit's report, and write it."""

import os
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import compress

import numpy as np
import pandas as pd

from oddsmith.design.expressions import Call, columns_in
from oddsmith.errors import OddsmithError
from oddsmith.fit.fit import Fit
from oddsmith.fit.plotter import Plotter
from oddsmith.inference.collinearity import vif_table
from oddsmith.inference.findings import findings, notable_variables
from oddsmith.inference.predictors import Categories, Input, Quantity, held_values, inputs_of
from oddsmith.inference.row_groups import SMALLEST_GROUP
from oddsmith.io.atomic import atomic_write
from oddsmith.model.cautions import cautions
from oddsmith.report.document import Heading, Paragraph
from oddsmith.report.figures import counted
from oddsmith.report.html.calculator import calculator
from oddsmith.report.html.findings_section import finding_blocks
from oddsmith.report.html.page import page_html
from oddsmith.report.html.page_blocks import Block, Caution, Code, Gallery, Omission, Section
from oddsmith.report.html.performance_section import performance_blocks, verdict
from oddsmith.report.html.reproduction_section import python_call, without_folders
from oddsmith.report.plots.effect_plots import held_note
from oddsmith.report.plots.plot import Plot
from oddsmith.report.progress_line import showing_progress
from oddsmith.report.text import summary
from oddsmith.report.text.image_summary import picture_summary
from oddsmith.report.text.search_summary import selection_summary
from oddsmith.report.text.table_summaries import vif_summary
from oddsmith.validation.metrics import metric_series
from oddsmith.validation.quick_validation import QuickValidation, is_quick_to_refit, performance

_LEVEL = 0.95
_MOST_FINDINGS = 20
_MOST_EFFECTS = 4
_MOST_LADDERS = 2
_MOST_INFLATIONS = 60
_MOST_AROUND_BOUNDARY = 6  # variables
_WIDEST_DRAWN = 2_000  # variables
_NO_ROWS = Omission("This needs the training rows, which a saved model does not hold.")
_TOO_FEW = Omission(
    "With so few rows, these plots would show single ones. include_rows=True (--include-rows) "
    "adds them."
)


def write_report(
    fit: Fit, path: str | os.PathLike[str], *, include_rows: bool, command: str | None = None
) -> None:
    """`command` is the command line that made the fit, if one did."""
    if not isinstance(include_rows, bool):
        raise OddsmithError(f"include_rows is {include_rows!r}, but it must be True or False.")
    with atomic_write(path) as temporary, showing_progress():
        plotter = Plotter(fit, include_rows, _LEVEL)
        report = _ImageReport(plotter) if fit._model.pictures else _TableReport(plotter)
        reproduction = Section("reproduce", "To reproduce", _reproduction(plotter, command))
        sections = [*report.sections(), reproduction]
        page = page_html(report.title, report.lead, sections, _closing(plotter))
        temporary.write_text(page, "utf-8", errors="replace")


def _reproduction(plotter: Plotter, command: str | None) -> list[Block]:
    call = Code(python_call(plotter.fit._model))
    if command is None:
        return [Paragraph(["In Python, with the same data:"]), call]
    return [Paragraph(["In the folder that holds the data:"]), Code(command)]


def _closing(plotter: Plotter) -> str:
    if plotter.include_rows:
        return "This report shows individual rows. Share it only as you would share the data."
    closing = (
        "This report shows no individual rows: observed values are plotted in groups of "
        f"{SMALLEST_GROUP} or more."
    )
    parts = plotter.fit._model.schema.formula.parts
    if any(isinstance(part, Call) and part.function == "ns" for part in parts):
        closing += " The calculator holds each spline's knots, which include its range's two ends."
    return closing


def _drawn(*makers: Callable[[], Plot]) -> list[Block]:
    """The plots that apply, and the reason for each that does not."""
    plots, omissions = [], []
    for make in makers:
        try:
            plots.append(make())
        except OddsmithError as error:
            omissions.append(Omission(str(error)))
    return [*[Gallery(plots)] * bool(plots), *omissions]


class _TableReport:
    def __init__(self, plotter: Plotter) -> None:
        self.plotter, self.model, self.rows = plotter, plotter.model, plotter.rows_if_any
        self.title = summary.title(self.model)
        is_small = self.model.census.n_rows < 2 * SMALLEST_GROUP
        self.is_too_small = is_small and not plotter.include_rows
        self.variables = notable_variables(self.model)
        shown = self.variables[:_MOST_FINDINGS]
        self.inputs = inputs_of(self.model, self.rows, shown)
        self.findings = findings(self.model, self.inputs, shown, _LEVEL)

    @cached_property
    def performance(self) -> QuickValidation | None:
        return performance(self.model, self.rows) if self.rows else None

    @cached_property
    def metrics(self) -> list[pd.Series]:
        found = self.performance
        assessments = [found.validated, found.training] if found else []
        return [metric_series(each, _LEVEL) for each in assessments if each]

    @property
    def lead(self) -> str:
        variables, rows = counted(len(self.variables), "variable"), self.model.census.n_rows
        size = f"A model of {variables}, fitted to {counted(rows, 'row')}."
        return f"{size} {verdict(self.model, self.metrics[0])}" if self.metrics else size

    def sections(self) -> Iterator[Section]:
        model = self.model
        about: list[Block] = [Paragraph(list(summary.about_rows(model)))]
        yield Section("modelled", "What was modelled", [*about, *map(Caution, cautions(model))])
        unlisted = max(0, len(self.variables) - _MOST_FINDINGS)
        sentences = finding_blocks(model, self.findings, unlisted, _LEVEL)
        yield Section("findings", "Findings", [*sentences, *self._curves()])
        yield Section("estimates", "Estimates", list(self._estimates()))
        name = "Risk calculator" if model.classes else "Calculator"
        yield Section("calculator", name, [calculator(model, self.inputs, _LEVEL)])
        yield Section("choice", "How the model was chosen", list(self._choice()))
        yield Section("performance", "Performance", self._performance())
        yield Section("diagnostics", "Diagnostics", self._diagnostics())

    def _curves(self) -> list[Block]:
        if len(self.inputs) > _WIDEST_DRAWN:
            return [Omission("With so many variables, the curve of any one of them is left out.")]
        # A variable in an exact relation cannot move while the others are held.
        is_tied = np.any(self.model.solution.dependencies, axis=0)
        tied = set(compress(self.model.schema.names, is_tied))
        inputs = [self.inputs[name] for name in self.variables[:_MOST_FINDINGS] if name not in tied]
        numeric = [each for each in inputs if isinstance(each, Quantity) and each.low < each.high]
        plotted = [each for each in inputs if isinstance(each, Categories) or each in numeric]
        most = _MOST_EFFECTS if self.model.family.n_predictors < 4 else _MOST_EFFECTS // 2
        plots = [self.plotter.effect(x.name, self._partner(x)) for x in plotted[:most]]
        typical = held_values(self.model, self.inputs, {})
        held = held_note(self.inputs, typical, []) if len(self.inputs) > 1 else ""
        fullest = max((plot.note for plot in plots), key=len, default="")
        blocks: list[Block] = [Gallery(plots, f"{fullest} {held}")] * bool(plots)
        continuous = [each.name for each in numeric if not each.few_values]
        # Among many variables, a boundary over two says little about the rows drawn on it.
        if self.model.classes and len(continuous) >= 2 and len(inputs) <= _MOST_AROUND_BOUNDARY:
            blocks.append(Gallery([self.plotter.boundary(continuous[0], continuous[1])]))
        return blocks

    def _partner(self, found: Input) -> str | None:
        """The first variable that this one interacts with, where a curve for each can be drawn."""
        terms = self.model.schema.formula.terms if self.model.family.n_predictors == 1 else ()
        together = (columns_in(*term) for term in terms if found.name in columns_in(*term))
        return next((name for names in together for name in names if name != found.name), None)

    def _estimates(self) -> Iterator[Block]:
        model = self.model
        yield from summary.coefficient_grids(model, self.plotter.fit.table(_LEVEL), _LEVEL)
        yield Paragraph([" ".join(summary.how_to_read(model, "wald"))])
        yield Paragraph([" ".join(summary.quality(model))])
        yield from _drawn(self.plotter.forest)

    def _choice(self) -> Iterator[Block]:
        model, plotter = self.model, self.plotter
        if model.selected is not None:
            yield from selection_summary(model)
            can_refit = self.rows is not None and is_quick_to_refit(model)
            yield from _drawn(partial(plotter.criterion, can_refit), plotter.terms)
            for name in plotter.by_degree["variable"].unique()[:_MOST_LADDERS] if can_refit else []:
                yield from _drawn(partial(plotter.degree, name))
            if not can_refit:
                why = "is slow at this size" if self.rows else "needs the training rows"
                yield Omission(f"Other sizes and degrees are left out, since fitting them {why}.")
        elif model.penalised is not None and model.penalised.path is not None:
            yield Paragraph([model.penalised.describe()])
            yield Gallery([plotter.path()])
        else:
            yield Paragraph(["The model was fitted as it was given. No search was made."])

    def _performance(self) -> list[Block]:
        found, plotter = self.performance, self.plotter
        if found is None:
            return [_NO_ROWS]
        blocks = performance_blocks(self.model, found, self.metrics)
        if self.model.classes is None:
            return blocks
        drawn = found.validated or found.training
        plots = [plotter.roc(drawn), plotter.calibration(drawn), plotter.confusion(drawn)]
        return [*blocks, _TOO_FEW if self.is_too_small else Gallery(plots)]

    def _diagnostics(self) -> list[Block]:
        model, plotter = self.model, self.plotter
        blocks: list[Block] = [_NO_ROWS if self.rows is None else _TOO_FEW]
        if self.rows is not None and not self.is_too_small:
            blocks = _drawn(plotter.residuals, plotter.influence)
        if model.root is None or not 2 <= len(model.schema.formula.terms) <= _MOST_INFLATIONS:
            return blocks
        reading = "The last column is how far overlap with other terms widens a term's interval."
        return [*blocks, *vif_summary(vif_table(model)), Paragraph([reading])]


class _ImageReport:
    def __init__(self, plotter: Plotter) -> None:
        self.plotter, self.model = plotter, plotter.fit._model
        heading, about, *self.results = picture_summary(without_folders(self.model))
        assert isinstance(heading, Heading) and isinstance(about, Paragraph)
        self.title, self.about = heading.text, about
        tested = self.results[0].lines[:1] if self.results else []  # type: ignore[union-attr]
        self.lead = " ".join([about.lines[0], *tested])

    def sections(self) -> Iterator[Section]:
        model, plotter = self.model, self.plotter
        yield Section("modelled", "What was modelled", [self.about])
        yield Section("findings", "What the model looks for", _drawn(plotter.weights))
        yield Section("calculator", "Risk calculator", [calculator(model, {}, _LEVEL)])
        if model.penalised and model.penalised.path:
            yield Section("choice", "How the model was chosen", _drawn(plotter.path))
        if self.results:
            blocks = [*self.results, *_drawn(plotter.test_confusion)]
            yield Section("performance", "Performance", blocks)
        withheld = Omission(
            "The most confident mistakes are individual images, so they are left out. "
            "include_rows=True (--include-rows) adds them."
        )
        mistakes = _drawn(plotter.mistakes) if plotter.include_rows else [withheld]
        yield Section("diagnostics", "Diagnostics", mistakes)
