"""The summary of a fit: what was modelled, on which rows, and what was found."""

from collections.abc import Iterator
from math import isfinite, isnan
from typing import Any

import numpy as np

from oddsmith.design.expressions import label
from oddsmith.inference.coefficients import threshold_table
from oddsmith.inference.missing_information import missing_information_table
from oddsmith.inference.variable_effects import unitless_groups
from oddsmith.model.cautions import cautions
from oddsmith.model.model import Model
from oddsmith.model.subset import MASK
from oddsmith.report.analysis import Analysis
from oddsmith.report.document import Content, Grid, Heading, Paragraph
from oddsmith.report.figures import count, counted, effect_texts, figure, interval, p_value
from oddsmith.report.interval_methods import INTERVALS
from oddsmith.report.text.gap_notes import about_gaps
from oddsmith.report.text.image_summary import picture_summary
from oddsmith.report.text.variable_summaries import curves_summary

_MOST_ROWS = 120  # of coefficients, in all
_MOST_FORMULA = 600  # characters


def summary(analysis: Analysis) -> list[Content]:
    model = analysis.model
    if model.pictures:
        return picture_summary(model)
    document: list[Content] = [Heading(model.response.title), Paragraph(list(about_rows(model)))]
    document += coefficient_grids(analysis)
    document.append(Paragraph(list(how_to_read(analysis))))
    document.append(Paragraph(list(quality(model))))
    return document + [Paragraph([f"Note: {caution}"]) for caution in cautions(model)]


def about_rows(model: Model) -> Iterator[str]:
    census, options, classes = model.census, model.options, model.response.classes
    formula = str(model.schema.formula)
    yield f"Formula: {formula[:_MOST_FORMULA]}{' ...' if formula[_MOST_FORMULA:] else ''}"
    used = f"Used {counted(census.n_rows, 'row')}"
    if options.class_weight:
        used += ", weighted so that each class counts the same"
    elif options.weight_kind != "frequency":
        used += f" with {options.weight_kind} weights"
    elif census.n != census.n_rows:
        used += f", standing for {counted(census.n, 'observation')}"
    if 0 < len(classes.labels) <= 12:
        totals = zip(classes.labels, classes.totals, strict=True)
        used += ": " + ", ".join(
            f"{count(total)} {name}" if isinstance(name, str) else f"{count(total)} of class {name}"
            for name, total in totals
        )
    yield used + "."
    if options.subset:
        condition = "" if options.subset == MASK else f" {options.subset}"
        yield f"Left out {counted(census.outside_rows, 'row')} outside the subset{condition}."
    if census.dropped_rows:
        dropped = counted(census.dropped_rows, "row")
        yield f"Dropped {dropped} for missing values in {census.describe_missing()}."
    yield from about_gaps(model)
    if census.weightless_rows:
        yield f"Left out {counted(census.weightless_rows, 'row')} of weight zero."
    yield from census.notes
    if options.offset:
        yield f"Offset: {options.offset}."
    for note in (model.penalised, model.selected):
        if note is not None:
            yield note.describe()
    yield from (adjustment.describe() for adjustment in model.adjustments)
    if model.decision_threshold != 0.5:
        yield f"The event is predicted above a probability of {model.decision_threshold:.4g}."


def coefficient_grids(analysis: Analysis) -> Iterator[Content]:
    model, table = analysis.model, analysis.coefficients
    response, p, name = model.response, model.schema.n_columns, model.response.effect_name
    header = ["Term", name, "Std. error", analysis.interval_header, "p"]
    if response.has_ratios:
        header = ["Term", name, analysis.interval_header, "p", "Log-odds", "Std. error"]
    if model.pooled and model.root is not None:
        header.append("Info lost")
        table = table.join(missing_information_table(model)["missing_information"])
    always = ("Term", name, "Log-odds")
    shown = [at for at, text in enumerate(header) if model.root is not None or text in always]
    lines, m = list(layout(model)), model.family.n_predictors
    bases = unitless_groups(model)
    curved = {at for group in bases for at in range(group.start, group.start + group.width)}
    n_classes = m if m * p <= 4 * _MOST_ROWS else min(m, 2)
    most = _MOST_ROWS if n_classes == m else _MOST_ROWS // 4
    for number in range(n_classes):
        if labels := response.predictor_labels:
            yield Heading(f"{response} = {labels[number]}, against {response.classes.coded[0]}")
        records = table.iloc[number * p : number * p + min(p, most)].to_dict("records")
        rows = []
        for text, at in lines:
            if at is not None and at >= most:
                rows.append([f"... and {p - at:,} more columns, in table()"])
                break
            cells = (
                []
                if at is None
                else [_per(text, records[at]), *_cells(model, records[at], at, at in curved)]
            )
            if at is not None and "missing_information" in table:
                cells.append(
                    "" if isnan(lost := records[at]["missing_information"]) else f"{lost:.0%}"
                )
            rows.append([cells[column] for column in shown] if cells else [text])
        yield Grid([header[at] for at in shown], rows)
    if n_classes < m:
        yield Paragraph([f"The other {m - n_classes} classes are in table()."])
    yield from curves_summary(analysis)
    if response.threshold_names:
        cuts = threshold_table(analysis.estimates, analysis.level).to_dict("records")
        rows = [
            [cut["term"], figure(cut["estimate"]) or "not finite", figure(cut["se"])]
            for cut in cuts
        ]
        yield Grid(["Threshold", "Log-odds", "Std. error"], rows)


def layout(model: Model) -> Iterator[tuple[str, int | None]]:
    """The rows of a table: their text, and the column of the design that each shows."""
    schema = model.schema
    if schema.formula.intercept and not model.response.threshold_names:
        yield "Intercept", 0
    for group in schema.groups:
        reduced = [part for part in group.parts if part.factor and part.is_reduced]
        if not any(part.factor for part in group.parts):
            yield from ((name, at) for at, name in enumerate(group.names(), group.start))
            continue
        references = ", ".join(
            str(p.factor.levels[p.factor.reference]) for p in reduced if p.factor
        )
        name = ":".join(label(part.expression) for part in group.parts)
        yield f"{name} (reference: {references})" if reduced else name, None
        names = [""]
        for part in group.parts:
            if part.factor or part.is_basis:
                own = map(str, part.levels) if part.factor else part.names()
                names = [f"{before}, {new}" if before else new for new in own for before in names]
        yield from ((f"  {name}", at) for at, name in enumerate(names, group.start))


def _per(text: str, row: dict[Any, Any]) -> str:
    return text if row.get("per", 1) == 1 else f"{text} (per {row['per']:g})"


def _cells(model: Model, row: dict[Any, Any], column: int, is_basis: bool) -> list[str]:
    estimate, error, p = figure(row["estimate"]), figure(row["se"]), p_value(row["p"])
    is_aliased = column in model.solution.aliased
    absent = "" if not isnan(row["estimate"]) else "aliased" if is_aliased else "not finite"
    effects = model.response.as_effects(np.array([row["estimate"], row["low"], row["high"]]))
    effect, low, high = effect_texts(effects, model.response.has_ratios)
    if not model.response.has_ratios:
        return [absent or effect, figure(row["se"], 4), interval(low, high), p]
    if is_basis or (column == 0 and model.schema.formula.intercept):
        return ["", "", p, absent or estimate, error]
    return [absent or effect, interval(low, high), p, estimate, error]


def how_to_read(analysis: Analysis) -> Iterator[str]:
    model, formula = analysis.model, analysis.model.schema.formula
    step = "for 1 more unit of the term" + " (or the step shown)" * bool(analysis.per)
    if model.schema.factors:
        step += ", or for a level against its reference"
    if model.response.odds_note:
        yield model.response.odds_note
    if len(model.response.odds_columns) < model.schema.n_columns:
        yield f"{model.response.effect_meaning} {step}, with the other terms held fixed."
    if unitless_groups(model):
        yield "The columns of a polynomial or a spline, and its partners', act only together."
    if any(len(term) > 1 for term in formula.terms):
        yield "A term in an interaction holds where its partners are 0 or at their reference."
    if model.root is not None:
        method = INTERVALS[analysis.interval].describe(model)
        yield f"Standard errors: {kind_of_errors(model)}. Intervals and p-values: {method}."
        if model.pooled:
            yield (
                "Estimates and errors are pooled by Rubin's rules. Info lost is the share of the "
                "information that is missing."
            )
    if model.options.firth:
        yield "Estimates are bias-reduced (Firth)."


def kind_of_errors(model: Model) -> str:
    options, census, design = model.options, model.census, []
    if options.strata:
        design.append(f"stratified by {options.strata} ({census.n_strata:,} in use)")
    if options.cluster:
        design.append(
            f"clustered by {options.cluster} ({counted(census.n_clusters or 0, 'cluster')})"
        )
    if design:
        return ", ".join(design)
    if options.cov != "model":
        return f"robust ({options.cov.upper()})"
    return "robust, for sampling weights" if options.is_robust else "model-based"


def quality(model: Model) -> Iterator[str]:
    if model.adjustments:
        yield f"No standard errors, AIC or BIC: {model.why_no_criteria}."
        return
    name = "Mean log-likelihood" if model.pooled else "Log-likelihood"
    fit = f"{name} {model.loglik:,.2f} with {counted(model.k, 'parameter')}."
    if reason := model.why_no_criteria:
        yield f"{fit} No AIC or BIC: {reason}."
    else:
        yield f"{fit} AIC {model.aic:,.2f}, BIC {model.bic:,.2f}."
    if model.saturated is not None:
        deviance, df = model.residual_deviance
        yield f"Residual deviance {deviance:,.2f} on {counted(df, 'degree')} of freedom."
    if not isfinite(model.r_squared):
        return
    if not model.family.n_dispersions:
        yield f"McFadden's R-squared {model.r_squared:.3f}."
    else:
        yield (
            f"R-squared {model.r_squared:.4f}, adjusted {model.adj_r_squared:.4f}. "
            f"Residual standard deviation {figure(model.sigma, 4)}."
        )
