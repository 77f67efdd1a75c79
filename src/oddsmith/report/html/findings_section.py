"""A report's findings: plain sentences, and curves for the first few variables."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from oddsmith.design.expressions import columns_in
from oddsmith.errors import listing
from oddsmith.inference.findings import Comparison, Finding, findings
from oddsmith.inference.predictors import Categories, Input, Quantity, held_values, inputs_of
from oddsmith.inference.variable_ranking import ranked_variables, removed_variables
from oddsmith.model.model import Model
from oddsmith.model.trained import Trained
from oddsmith.report.analysis import Analysis
from oddsmith.report.document import Paragraph
from oddsmith.report.figures import counted, effect_texts, interval, value_text
from oddsmith.report.html.page_blocks import (
    Block,
    Gallery,
    Omission,
    Section,
    Statement,
    Statements,
)
from oddsmith.report.plots.boundary_plot import boundary
from oddsmith.report.plots.effect_plots import effect, held_note
from oddsmith.report.tables.effect_tables import steps_of
from oddsmith.validation.quick_validation import is_quick_to_refit

_MOST_FINDINGS = 20
_MOST_REFITTED = 50  # variables; more are ranked without the rows
_MOST_NAMED = 60
_MOST_CLASSES = 4  # in one sentence
_MOST_EFFECTS = 4
_MOST_AROUND_BOUNDARY = 6  # variables
_WIDEST_DRAWN = 2_000  # variables


def kept_variables(analysis: Analysis) -> list[str]:
    """Those that have a part in the model, the most important first."""
    model, removed = analysis.model, set(removed_variables(analysis.model))
    is_quick = len(model.schema.formula.predictors) <= _MOST_REFITTED and is_quick_to_refit(model)
    ranked = ranked_variables(analysis.trained if is_quick else Trained(model))
    return [name for name in ranked if name not in removed]


def report_inputs(analysis: Analysis) -> dict[str, Input]:
    shown = analysis.once(kept_variables)[:_MOST_FINDINGS]
    return inputs_of(analysis.model, analysis.rows, shown)


def findings_section(analysis: Analysis) -> Section:
    model, variables = analysis.model, analysis.once(kept_variables)
    inputs, shown = analysis.once(report_inputs), variables[:_MOST_FINDINGS]
    found = findings(model, inputs, shown, analysis.combined, steps_of(analysis))
    blocks = finding_blocks(model, found, variables[_MOST_FINDINGS:], analysis.level)
    if found and (notes := list(_about_intervals(analysis))):
        blocks.append(Paragraph([" ".join(notes)]))
    return Section("findings", "Findings", [*blocks, *_curves(analysis, inputs, shown)])


def _about_intervals(analysis: Analysis) -> Iterator[str]:
    if analysis.interval == "profile":
        yield "These intervals are the table's."
        yield "Curves, the calculator and effects through several coefficients have Wald's."
    if analysis.interval == "selective":
        yield "The same rows chose the variables, and these intervals allow for that."
        yield "Those of the curves and the calculator do not, and so are too narrow."
    elif analysis.model.selected is not None:
        yield "The same rows chose the variables. The intervals ignore that, and so are too narrow."


def _curves(analysis: Analysis, every: dict[str, Input], names: list[str]) -> list[Block]:
    if analysis.model.response.why_no_predictions:
        return []
    if len(every) > _WIDEST_DRAWN:
        return [Omission("With so many variables, the curve of any one of them is left out.")]
    model = analysis.model
    # A variable in an exact relation cannot move while the others are held.
    tied = set(compress(model.schema.names, np.any(model.solution.dependencies, axis=0)))
    inputs = [every[name] for name in names if name not in tied]
    numeric = [each for each in inputs if isinstance(each, Quantity) and each.low < each.high]
    plotted = [each for each in inputs if isinstance(each, Categories) or each in numeric]
    most = _MOST_EFFECTS if len(model.response.reported) < 5 else _MOST_EFFECTS // 2
    plots = [effect(analysis, x.name, _partner(model, x)) for x in plotted[:most]]
    held = held_note(every, held_values(model, every, {}), []) if len(every) > 1 else ""
    if analysis.rows:
        held = " ".join(dict.fromkeys(plot.held for plot in plots))
    fullest = max((plot.note for plot in plots), key=len, default="")
    blocks: list[Block] = [Gallery(plots, f"{fullest} {held}")] * bool(plots)
    if len(plots) < (n_variables := len(analysis.once(kept_variables))) and plots:
        blocks.append(Omission(f"Curves are drawn for {len(plots)} of {n_variables:,} variables."))
    continuous = [each.name for each in numeric if not each.few_values]
    # Among many variables, a boundary over two says little about the rows drawn on it.
    if model.response.has_classes and len(continuous) >= 2 and len(inputs) <= _MOST_AROUND_BOUNDARY:
        blocks.append(Gallery([boundary(analysis, continuous[0], continuous[1])]))
    return blocks


def _partner(model: Model, found: Input) -> str | None:
    """The first variable that this one interacts with, where a curve for each can be drawn."""
    terms = model.schema.formula.terms if len(model.response.reported) == 1 else ()
    together = (columns_in(*term) for term in terms if found.name in columns_in(*term))
    return next((name for names in together for name in names if name != found.name), None)


def finding_blocks(
    model: Model, findings: list[Finding], unlisted: list[str], level: float
) -> list[Block]:
    """`unlisted` are the variables that have a part in the model, but no finding."""
    rest = []
    if unlisted:
        named = listing(unlisted, _MOST_NAMED)
        rest.append(f"The model has {counted(len(unlisted), 'more variable')}: {named}.")
    if removed := removed_variables(model):
        rest.append(
            f"The lasso removed {counted(len(removed), 'variable')}, so no prediction depends on "
            f"{listing(removed, _MOST_NAMED)}."
        )
    if not findings:
        return [Paragraph(rest or ["The model has no terms: none of the variables is part of it."])]
    statements = [_statement(model, finding, level) for finding in findings]
    return [Paragraph([" ".join(_preface(model))]), Statements(statements), Paragraph(rest)]


def _preface(model: Model) -> Iterator[str]:
    if model.response.has_event:
        event = model.response.event()
        yield f"The odds are the probability of {event}, divided by that of its opposite."
    elif model.response.threshold_names:
        yield f"The odds are those of a higher class of {model.response}, at every threshold."
    elif model.response.predictor_labels:
        baseline = model.response.event(0)
        yield f"The odds of a class are its probability, divided by that of {baseline}."
    yield "Each comparison holds the other variables fixed, and shows an association, not a cause."
    if model.root is None:
        yield (
            f"These effects were {model.shrinkage}, and they have no intervals."
            if model.adjustments
            else "The penalty shrinks these effects, and they have no intervals."
        )
    yield "Variables come in order of importance, each judged as a whole."


def _statement(model: Model, finding: Finding, level: float) -> Statement:
    notes = []
    if not finding.comparisons:
        notes.append("Its terms have no value at the usual points of comparison. See the table.")
    elif finding.partners:
        partners = " and ".join(finding.partners)
        notes.append(f"In this model its effect depends on {partners}, so it has several figures.")
    if finding.kind == "between":
        notes.append("It enters through a curve, so its effect is given stretch by stretch.")
    if finding.more_levels:
        notes.append(f"The table has {counted(finding.more_levels, 'more level')}.")
    if finding.more_contexts:
        more = counted(finding.more_contexts, "more case")
        notes.append(f"Its effect is not given for {more}; the calculator has them all.")
    if finding.clearest:
        notes.append("Its clearest contrast comes first, then those with the reference level.")
    comparisons = filter(None, [finding.clearest, *finding.comparisons])
    sentences = [_sentence(model, finding, each, level) for each in comparisons]
    return Statement(finding.name, " ".join(notes), sentences)


def _sentence(model: Model, finding: Finding, comparison: Comparison, level: float) -> str:
    subject = _subject(finding, comparison)
    where = " and ".join(f"{name} is {value_text(at)}" for name, at in comparison.context.items())
    subject = f"Where {where}, {subject}" if where else subject[0].upper() + subject[1:]
    return f"{subject} {_predicate(model, comparison, level)}."


def _subject(finding: Finding, comparison: Comparison) -> str:
    name, start, end = finding.name, value_text(comparison.start), value_text(comparison.end)
    if finding.kind == "step" and end.startswith("-"):
        return f"each fall of {end[1:]} in {name}"
    return {
        "step": f"each extra {'unit' if end == '1' else f'{end} units'} of {name}",
        "doubling": f"each doubling of {name}",
        "between": f"going from {start} to {end} in {name}",
        "levels": f"having {name} = {end}, rather than {start},",
        "condition": f"having {name}",
    }[finding.kind]


def _predicate(model: Model, comparison: Comparison, level: float) -> str:
    estimates, what = (
        comparison.estimate,
        "the odds" if model.response.has_ratios else model.response.name,
    )
    if (estimates == 0).all():
        return f"leaves {what} unchanged" + " under this penalty" * (model.root is None)
    if comparison.is_entangled:
        return "has an effect that cannot be told apart from that of other columns"
    if not np.isfinite(estimates).any():
        cause = ", because the training rows are separated" * (
            model.solution.separation is not None
        )
        return f"has an effect with no finite estimate{cause}"
    if not model.response.has_ratios:
        return f"changes {what} by {_amount(model, comparison, 0, level)}"
    if len(estimates) == 1:
        return f"multiplies the odds by {_amount(model, comparison, 0, level)}"
    names = [at if isinstance(at, str) else f"class {at}" for at in model.response.predictor_labels]
    largest = np.sort(np.argsort(-np.abs(estimates))[:_MOST_CLASSES])
    clauses = [
        f"of {names[at]} by {_amount(model, comparison, at, None if number else level)}"
        for number, at in enumerate(largest)
    ]
    rest = len(names) - len(largest)
    clauses += [f"the table has {rest:,} more class{'es' * (rest > 1)}"] * bool(rest)
    return f"multiplies the odds {'; '.join(clauses)}"


def _amount(model: Model, comparison: Comparison, at: int, level: float | None) -> str:
    """An estimate and its interval, whose level is named if it is given."""
    values = np.array([comparison.estimate[at], comparison.low[at], comparison.high[at]])
    if np.isnan(values[0]):
        return "no finite amount"
    is_ratio = model.response.has_ratios
    texts = effect_texts(model.response.as_effects(values), is_ratio)
    estimate, low, high = (text if is_ratio else _signed(text) for text in texts)
    if not low:
        return estimate
    named = "" if level is None else f"{level * 100:g}% interval "
    is_unclear = values[1] < 0 < values[2] and len(comparison.estimate) == 1
    doubt = ", so the direction is unclear" if is_unclear else ""
    return f"{estimate} ({named}{interval(low, high)}{doubt})"


def _signed(text: str) -> str:
    return f"−{text[1:]}" if text.startswith("-") else f"+{text}" if text not in ("", "0") else text
