"""A model as a paper's table: each variable's counts, and its crude and adjusted effects.

The rows are the comparisons of the report's findings, so a spline or an interaction is shown by
what it does, and never by its coefficients.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import isnan, nan
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.design.columns import Level
from oddsmith.design.expressions import Expression, Name, columns_in, label, renamed
from oddsmith.design.formula import Term
from oddsmith.engine.progress import report_progress
from oddsmith.errors import OddsmithError
from oddsmith.inference.crude import Counts, crude_fit, holds_intercepts, level_counts
from oddsmith.inference.findings import (
    MOST_CLASSES,
    Comparison,
    Finding,
    bare,
    finding_like,
    findings,
)
from oddsmith.inference.predictors import Input, inputs_of, reading_order
from oddsmith.inference.term_tests import joint_tests
from oddsmith.model.model import Model
from oddsmith.model.responses.interface import Response
from oddsmith.report.analysis import Analysis
from oddsmith.report.figures import count, counted, effect_texts, interval, p_value
from oddsmith.report.interval_methods import INTERVALS
from oddsmith.report.tables.effect_tables import steps_of
from oddsmith.report.tables.paper_table import (
    INDENT,
    PaperTable,
    level_text,
    variable_labels,
    with_minus,
)
from oddsmith.report.text.summary import kind_of_errors

_MOST_COLUMNS = 500  # of the design; each variable costs three fits
_NO_ESTIMATE, _REMOVED = "Not estimable", "Removed"


@dataclass(frozen=True)
class _Variable:
    """What one fit says of a variable."""

    finding: Finding
    p: np.ndarray  # for each linear predictor
    test: str  # the name of the joint test, if that gave the p-value


@dataclass(frozen=True)
class _Line:
    depth: int
    text: str
    variable: str
    level: Level | None = None
    counts: Counts | None = None  # shown at `level`
    effects: tuple[Comparison | None, ...] = ()  # for each fit
    p: tuple[np.ndarray | None, ...] = ()
    is_reference: bool = False


def publication_table(analysis: Analysis, crude: bool = True) -> PaperTable:
    model, rows = analysis.model, analysis.rows
    _require_table(model)
    formula = model.schema.formula
    scope = formula if model.selected is None else model.selected.scope
    labels = variable_labels(
        [
            *formula.predictors,
            *columns_in(formula.response, *formula.offsets),
            *model.options.columns,
        ],
        {} if rows is None else rows.given.origin.variable_labels,
        analysis.labels,
        scope.predictors,
    )
    inputs, steps = inputs_of(model, rows, formula.predictors), steps_of(analysis)
    found = findings(model, inputs, formula.predictors, analysis.combined, steps, for_table=True)
    fits: dict[str, list[_Variable | None]] = {}
    failures: list[str] = []
    if crude and rows is not None and (len(found) > 1 or model.penalised or model.selected):
        fits["Crude"] = list(_crude(analysis, inputs, found, failures))
    fits["Adjusted"] = [_tested(analysis, finding) for finding in found]

    parts = [finding.subject if _has_levels(finding) else None for finding in found]
    counts = [None] * len(found) if rows is None else level_counts(model, rows, parts)
    lines = [
        line
        for at, finding in enumerate(found)
        for line in _lines(finding, [own[at] for own in fits.values()], counts[at], model, labels)
    ]
    lines += _interaction_lines(analysis, len(fits), labels)
    header, cells, figures = _laid_out(analysis, list(fits), lines, labels)
    response = _relabelled(model, labels)
    shown = {cell for row in cells for cell in row[1:]}
    notes = [
        " ".join(_what_was_modelled(analysis, response, has_crude=len(fits) > 1)),
        " ".join(
            _method(
                analysis,
                [each for own in fits.values() for each in own if each],
                has_crude=len(fits) > 1,
            )
        ),
        *_gaps(analysis, found, shown),
        *failures,
    ]
    title = f"Associations with {response.name}"
    return PaperTable.of(title, header, cells, notes, figures)


def _require_table(model: Model) -> None:
    if not model.schema.formula.terms:
        raise OddsmithError("The model has no terms, so there is nothing to put in a table.")
    if model.pictures or model.schema.n_columns > _MOST_COLUMNS:
        raise OddsmithError(
            f"A paper's table holds named variables with up to {_MOST_COLUMNS} columns, and this "
            f"model has {model.schema.n_columns:,}. Use table() (--export coefficients=FILE)."
        )
    if model.family.n_predictors > MOST_CLASSES:
        raise OddsmithError(
            f"A paper's table compares up to {MOST_CLASSES} classes with the baseline. "
            "Use odds_ratios() (--export odds-ratios=FILE)."
        )


def _crude(
    analysis: Analysis, inputs: dict[str, Input], found: list[Finding], failures: list[str]
) -> Iterator[_Variable | None]:
    rows, steps = analysis.rows_for("A crude estimate"), steps_of(analysis)
    ci = analysis.ci if analysis.ci in ("wald", "profile") else None  # no search chose this fit
    for at, finding in enumerate(found):
        report_progress("Fitting each variable alone", at / len(found))
        try:
            alone = Analysis(crude_fit(analysis.model, rows, finding), analysis.level, ci)
            own = finding_like(finding, alone.trained.model, inputs, alone.combined, steps)
            yield _tested(alone, own)
        except OddsmithError as error:
            failures.append(f"{finding.name} has no crude estimate: {error}")
            yield None


def _tested(analysis: Analysis, finding: Finding) -> _Variable:
    schema = analysis.trained.model.schema
    terms = [term for term in finding.terms if term in schema.term_columns]
    return _Variable(finding, *_p_values(analysis, terms))


def _p_values(analysis: Analysis, terms: list[Term]) -> tuple[np.ndarray, str]:
    """One coefficient has the p-value that agrees with its interval; several, a joint test."""
    model = analysis.trained.model
    groups = [group for group in model.schema.groups if group.term in terms]
    # With no intercept, a factor's columns are tested against zero, not against each other.
    if model.root is None or any(map(holds_intercepts, groups)):
        return np.full(model.family.n_predictors, nan), ""
    if sum(group.width for group in groups) == 1:
        table = analysis.coefficients
        p = table["p"][table["term"] == groups[0].names()[0]].to_numpy()
        if not np.isnan(p).any():
            return p, ""
    joint = joint_tests(analysis.trained, analysis.estimates, [terms])
    return np.full(model.family.n_predictors, joint["p"].item()), joint.attrs["test"]


def _has_levels(finding: Finding) -> bool:
    return finding.kind in ("levels", "condition") and bool(finding.comparisons)


def _lines(
    finding: Finding,
    fits: list[_Variable | None],
    counts: Counts | None,
    model: Model,
    labels: dict[str, str],
) -> Iterator[_Line]:
    """A variable's heading, then its plain comparisons, then those that depend on others."""
    name, title = finding.name, _named(finding.subject, labels)
    p = tuple(None if fit is None else fit.p for fit in fits)
    plain: dict[tuple[Level, Level], list[Comparison | None]] = {}
    for at, fit in enumerate(fits):
        for each in fit.finding.comparisons if fit else ():
            if not each.context:
                plain.setdefault((each.start, each.end), [None] * len(fits))[at] = each
    if _has_levels(finding):
        yield _Line(0, title, name, p=p)
        reference = finding.comparisons[0].start
        for at in reading_order(model, finding.subject, finding.levels):
            level = finding.levels[at]
            effects = tuple(plain.get((reference, level), ()))
            text, is_reference = level_text(level), level == reference
            yield _Line(1, text, name, level, counts, effects, is_reference=is_reference)
    elif finding.kind != "between" and plain:
        ((change, only),) = plain.items()
        step = _change(finding, *change)
        title += f" ({step})" * (step != "per 1")
        yield _Line(0, title, name, None, counts, tuple(only), p)
    else:
        yield _Line(0, title, name, None, counts, p=p)
        for change, own in plain.items():
            yield _Line(1, _change(finding, *change), name, effects=tuple(own))
    for each in finding.comparisons if finding.partners else ():
        where = ", ".join(f"{labels[n]} = {level_text(at)}" for n, at in each.context.items())
        text = f"{_change(finding, each.start, each.end)}, at {where}"
        yield _Line(1, text, name, effects=(*[None] * (len(fits) - 1), each))


def _change(finding: Finding, start: Level, end: Level) -> str:
    steps = {"step": f"per {with_minus(level_text(end))}", "doubling": "per doubling"}
    return steps.get(finding.kind, f"{level_text(end)} vs {level_text(start)}")


def _named(part: Expression, labels: dict[str, str]) -> str:
    return label(renamed(bare(part), labels)).replace("`", "")


def _interaction_lines(analysis: Analysis, n_fits: int, labels: dict[str, str]) -> Iterator[_Line]:
    model = analysis.trained.model
    terms = model.schema.formula.terms if model.root is not None else ()
    present = set(map(frozenset, terms))
    for names in dict.fromkeys(tuple(columns_in(*term)) for term in terms if len(term) > 1):
        own = [term for term in terms if set(names) <= set(columns_in(*term))]
        # Without its lower-order terms, a product's test is of more than the interaction.
        if len(names) > 1 and all(frozenset(term) - {k} in present for term in own for k in term):
            p = (*[None] * (n_fits - 1), _p_values(analysis, own)[0])
            yield _Line(0, " × ".join(labels[name] for name in names), ":".join(names), p=p)


def _laid_out(
    analysis: Analysis, fits: list[str], lines: list[_Line], labels: dict[str, str]
) -> tuple[list[str], list[list[str]], pd.DataFrame]:
    model, response = analysis.model, analysis.model.response
    has_events = response.has_event or bool(response.predictor_labels)
    has_counts, effect = analysis.rows is not None, "OR" if response.has_ratios else "estimate"
    is_certain = [name == "Crude" or model.root is not None for name in fits]
    header = ["Characteristic", *["Events/n" if has_events else "n"] * has_counts]
    for name, has_errors in zip(fits, is_certain, strict=True):
        is_alone = len(fits) == 1 and len({line.variable for line in lines}) == 1
        start = effect[0].upper() + effect[1:] if is_alone else f"{name} {effect}"
        p = f"{name} p" if len(fits) > 1 else "p"
        header += [f"{start} ({analysis.level * 100:g}% CI)", p] if has_errors else [start]

    rows, records, classes = [], [], response.predictor_labels
    for k in range(model.family.n_predictors):
        rows += [[f"{classes[k]} vs {response.classes.coded[0]}"]] if classes else []
        for line in lines:
            record: dict[str, Any] = {"class": classes[k]} if classes else {}
            record |= {"variable": line.variable, "row": line.text}
            cells = [INDENT * (line.depth + bool(classes)) + line.text, *[""] * has_counts]
            if line.counts is not None:
                n = sum(total for (at, _), total in line.counts.items() if at == line.level)
                events = line.counts[line.level, k + 1]
                record |= {"events": events, "n": n} if has_events else {"n": n}
                cells[1] = f"{count(events)}/{count(n)}" if has_events else count(n)
            for at, (name, has_errors) in enumerate(zip(fits, is_certain, strict=True)):
                found = line.effects[at] if line.effects else None
                p_values = line.p[at] if line.p else None
                text, figures = _effect(model, found, k, has_errors)
                figures["p"] = nan if p_values is None else float(p_values[k])
                cells.append("Reference" if line.is_reference else text)
                cells += [p_value(figures["p"])] * has_errors
                record |= {f"{name.lower()}{key and '_'}{key}": v for key, v in figures.items()}
            rows.append(cells)
            records.append(record)
    return header, rows, pd.DataFrame(records)


def _effect(
    model: Model, found: Comparison | None, k: int, has_errors: bool
) -> tuple[str, dict[str, float]]:
    values = np.array(
        [nan] * 3 if found is None else [found.estimate[k], found.low[k], found.high[k]]
    )
    shown = model.response.as_effects(values)
    figures = dict(zip(["", "low", "high"], shown.tolist(), strict=True))
    if found is None or isnan(values[0]):
        return _NO_ESTIMATE * (found is not None), figures
    if values[0] == 0 and not has_errors:
        return _REMOVED, figures
    texts = effect_texts(shown, model.response.has_ratios)
    estimate, low, high = (with_minus(text).replace("inf", "∞") for text in texts)
    return f"{estimate} ({interval(low, high)})" if low and high else estimate, figures


def _relabelled(model: Model, labels: dict[str, str]) -> Response:
    formula = model.schema.formula
    named = replace(formula, response=Name(_named(formula.response, labels)))
    return replace(model.response, schema=replace(model.schema, formula=named))


def _what_was_modelled(analysis: Analysis, response: Response, *, has_crude: bool) -> Iterator[str]:
    model, census = analysis.model, analysis.model.census
    yield f"{response.title}."
    yield f"n = {count(census.n)}."
    if census.dropped_rows:
        yield f"Left out for missing values: {counted(census.dropped_rows, 'row')}."
    yield from census.notes
    if model.options.weight_kind != "frequency":
        yield f"Estimates use {model.options.weight_kind} weights; counts do not."
    step = "for 1 more unit, for the change shown, or against the reference"
    yield f"{response.effect_meaning} {step}."
    if len(model.schema.formula.predictors) > 1:
        yield "Adjusted estimates come from one model with all the variables shown."
    if has_crude:
        yield "Crude estimates come from a model with that variable alone, on the same rows."
    for offset in [*map(label, model.schema.formula.offsets), model.options.offset]:
        yield from [f"Offset: {offset}."] * bool(offset)
    yield from (note.describe() for note in (model.penalised, model.selected) if note)


def _method(analysis: Analysis, variables: list[_Variable], *, has_crude: bool) -> Iterator[str]:
    model = analysis.model
    if model.response.has_ratios:
        yield "OR: odds ratio."
    if model.options.firth:
        yield "Estimates are bias-reduced (Firth)."
    if model.pooled:
        yield f"Estimates and counts are pooled over {model.pooled.count:,} imputations."
    if model.root is None:
        yield "Penalised estimates are shrunk, and have no intervals or p-values."
        if has_crude:
            yield "Crude ones have no penalty, and are given with a confidence interval (CI)."
    else:
        yield f"CI: confidence interval ({INTERVALS[analysis.interval].describe(model)})."
        yield f"Standard errors: {kind_of_errors(model)}."
    curved = (each.finding.kind == "between" or each.finding.partners for each in variables)
    if analysis.interval == "profile" and any(curved):
        yield "An effect through several coefficients has Wald's interval."
    if tests := list(dict.fromkeys(each.test for each in variables if each.test)):
        classes = ", in all classes" * bool(model.response.predictor_labels)
        yield (
            f"A variable with several coefficients has one p-value for them all{classes} "
            f"({' or '.join(tests)} test)."
        )
    if model.selected is not None and has_crude:
        yield "Crude figures do not allow for the search."


def _gaps(analysis: Analysis, found: list[Finding], cells: set[str]) -> Iterator[str]:
    if _NO_ESTIMATE in cells:
        yield (
            f"{_NO_ESTIMATE}: the variable predicts some outcomes perfectly, or follows exactly "
            "from others."
        )
    if _REMOVED in cells:
        yield f"{_REMOVED}: the lasso set the effect to nothing."
    for finding in found:
        if not finding.comparisons:
            yield f"{finding.name} has no value at the usual points of comparison."
        if finding.more_contexts:
            yield f"{finding.name} has {counted(finding.more_contexts, 'more case')}, not shown."
    if analysis.rows is None:
        yield "Counts and crude estimates need the training rows, which a saved model lacks."
