"""The forest plot: each estimate with its interval, and a panel for each class."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from oddsmith.design.expressions import label
from oddsmith.design.schema import Group
from oddsmith.errors import OddsmithError
from oddsmith.inference.findings import bare, notable_columns
from oddsmith.inference.predictors import reading_order
from oddsmith.inference.variable_effects import unitless_groups, variables_in
from oddsmith.model.model import Model
from oddsmith.report.analysis import Analysis
from oddsmith.report.figures import effect_texts, interval
from oddsmith.report.interval_methods import INTERVALS
from oddsmith.report.plots import style
from oddsmith.report.plots.plot import Plot
from oddsmith.report.plots.style import BLUE, GREY, INK, SMALL, plain
from oddsmith.report.tables import effect_tables, variable_tables
from oddsmith.report.text.variable_summaries import (
    subgroup_lines,
    subgroups_note,
    subgroups_subject,
)

_MOST_COLUMNS = 80
_LONGEST_NAME = 48
_ROW_HEIGHT = 0.19  # inches
_WIDEST_RATIO = 1e3  # a longer interval ends in an arrow, so that it does not crush the others


@dataclass(frozen=True)
class _Row:
    text: str
    column: int | None = None  # of the figures; the design's columns come first
    is_reference: bool = False
    is_level: bool = False
    is_aliased: bool = False


def odds_ratios(analysis: Analysis) -> Plot:
    response = analysis.trained.model.response
    response.require(response.has_ratios, "odds ratios", "Use plot.coefficients().")
    return coefficients(analysis)


def coefficients(analysis: Analysis) -> Plot:
    model, table, chosen = analysis.model, analysis.coefficients, notable_columns(analysis.model)
    m, p = model.solution.coef.shape
    shown, steps = set(chosen[:_MOST_COLUMNS].tolist()), effect_tables.steps_of(analysis)
    values, rows = [_figures(table[: m * p], m)], list[_Row]()
    curves = dict(analysis.once(variable_tables.curve_effects))
    unitless = unitless_groups(model)
    for group in model.schema.groups:
        if shown.isdisjoint(range(group.start, group.start + group.width)):
            continue
        if group not in unitless:
            own = _group_rows(model, group, steps)
            rows += [row for row in own if row.column is None or row.column in shown]
        for name in variables_in([group] if group in unitless else []):
            if (stated := curves.pop(name, None)) is not None:
                start = sum(each.shape[1] for each in values)
                names = variable_tables.comparison_names(stated, with_term=False)[
                    : len(stated) // m
                ]
                rows += [
                    _Row(name),
                    *(_Row(n, k, is_level=True) for k, n in enumerate(names, start)),
                ]
                values.append(_figures(stated, m))
    if not rows:
        raise OddsmithError("The model has no terms, so there are no estimates to plot.")
    note = _note(analysis, len(chosen))
    return _forest(analysis, rows, np.concatenate(values, axis=1), "of each term", note)


def subgroups(analysis: Analysis, x: str, *by: str) -> Plot:
    return subgroups_of(analysis, variable_tables.subgroups(analysis, x, by))


def subgroups_of(analysis: Analysis, table: pd.DataFrame) -> Plot:
    m, rows, last = len(analysis.model.solution.coef), list[_Row](), ""
    lines = zip(*subgroup_lines(table[: len(table) // m]), strict=True)
    for at, (heading, name, counts) in enumerate(lines):
        rows += [_Row(heading)] * (heading not in ("", last))
        rows.append(_Row(name + f"  ({counts})" * bool(counts), at, is_level=bool(heading)))
        last = heading
    subject, counted = subgroups_subject(table), "events / n" if "events" in table else "n"
    notes = [f"The effect of {subject}.", *_outcome_notes(analysis)]
    notes += [f"After each subgroup: {counted}."] * ("n" in table)
    note = " ".join([*notes, subgroups_note(analysis, table)]).strip()
    return _forest(analysis, rows, _figures(table, m), f"of {subject}, in subgroups", note)


def _figures(table: pd.DataFrame, m: int) -> np.ndarray:
    return table[["estimate", "low", "high"]].to_numpy().reshape(m, -1, 3)


def _band(analysis: Analysis) -> str:
    return f" ({analysis.interval_header})" if analysis.model.root is not None else ""


def _forest(
    analysis: Analysis, rows: list[_Row], values: np.ndarray, subject: str, note: str
) -> Plot:
    """`values` are on the coefficients' scale, of shape (m, columns, 3)."""
    model, response, m = analysis.model, analysis.model.response, len(values)
    panels = min(m, style.MOST_CLASSES)
    drawn = values[:panels, [row.column for row in rows if row.column is not None]]
    limits = _limits(drawn, is_ratio=response.has_ratios)
    columns = panels if panels <= 5 else -(-panels // -(-panels // 5))
    quantity = response.effect_name if response.has_ratios else f"Change in {response}"

    modelled = response.predictor_labels[:panels]
    titles = [name if isinstance(name, str) else f"{model.response} = {name}" for name in modelled]

    def draw(axes: list[Axes]) -> None:
        for number, ax in enumerate(axes):
            _draw_panel(ax, model, rows, values[number], limits)
            _name_rows(ax, rows if number % columns == 0 else [])
            if m > 1:
                ax.set_title(style.labels(titles, 18, 2)[number], fontsize=9)
                ax.set_xlabel(quantity)
            else:
                ax.set_xlabel(plain(quantity + _band(analysis), 40, 2))
                _print_figures(ax, model, rows, values[0])

    names = style.text_width([row.text for row in rows], _LONGEST_NAME) + 0.3
    size = (
        names + (4.6 if m == 1 else max(1.7 * columns, 4.2)),
        (len(rows) * _ROW_HEIGHT + (0.85 if m == 1 else 1.1)) * -(-panels // columns),
    )
    if ((drawn < limits[0]) | (drawn > limits[1])).any():
        note += " An arrow marks what runs off the axis."
    return Plot(f"Forest plot: {quantity.lower()} {subject}", draw, size, note, panels, columns)


def _outcome_notes(analysis: Analysis) -> list[str]:
    response, notes = analysis.model.response, []
    if response.predictor_labels:
        baseline = response.classes.coded[0]
        notes.append(f"Each class against {baseline}{_band(analysis)}, on a log scale.")
        if len(response.predictor_labels) > style.MOST_CLASSES:
            notes.append(f"The first {style.MOST_CLASSES} classes are shown.")
    elif response.has_event:
        notes.append(f"Odds of {response.event()}, on a log scale.")
    return notes


def _note(analysis: Analysis, n_columns: int) -> str:
    model, notes = analysis.model, _outcome_notes(analysis)
    notes += filter(None, [model.response.odds_note])
    notes.append(f"Numeric terms are per 1 unit{', or the step shown' * bool(analysis.per)}.")
    if analysis.interval != "wald" or model.selected is not None:
        notes.append(f"Intervals: {INTERVALS[analysis.interval].describe(model)}.")
    if unitless_groups(model):
        notes.append("A polynomial or a spline is shown by its effect between stated values.")
    if any(len(term) > 1 for term in model.schema.formula.terms):
        notes.append("A term in an interaction holds where its partners are 0 or at reference.")
    if n_columns > _MOST_COLUMNS:
        notes.append(f"The {_MOST_COLUMNS} strongest of {n_columns:,} columns are shown.")
    if model.root is None:
        notes.append("Penalised estimates have no intervals.")
    return " ".join(notes)


def _group_rows(model: Model, group: Group, steps: Mapping[str, float]) -> list[_Row]:
    part, aliased = group.parts[0], model.solution.aliased
    if len(group.parts) > 1 or part.factor is None:
        names = (
            name.replace("[T.", "[") + f" (per {step:g})" * (step != 1)
            for name in group.names()
            for step in [steps.get(name, 1)]
        )
        return [_Row(n, at, is_aliased=at in aliased) for at, n in enumerate(names, group.start)]
    levels, columns = part.factor.levels, dict(zip(part.levels, count(group.start)))
    ordered = (levels[at] for at in reading_order(model, part.expression, levels))
    rows = [
        _Row(str(level), at, at is None, is_level=True, is_aliased=at in aliased)
        for level in ordered
        for at in [columns.get(level)]
    ]
    return [_Row(label(bare(part.expression))), *rows]


def _limits(shown: np.ndarray, is_ratio: bool) -> tuple[float, float]:
    """The ends of the axis, as coefficients."""
    found = np.append(shown[np.isfinite(shown)], 0.0)
    found = np.clip(found, -style.LARGEST_DRAWN, style.LARGEST_DRAWN)
    if is_ratio:
        reach = min(max(np.log(_WIDEST_RATIO), 1.5 * np.median(np.abs(found))), 200)
        found = np.clip(found, -reach, reach)
    low, high = found.min(), found.max()
    margin = 0.07 * (high - low) or 1.0
    low, high = (low - margin, high + margin)
    # An infinite estimate needs room on its own side.
    low = min(low, -high / 2) if np.isneginf(shown).any() else low
    return low, max(high, -low / 2) if np.isposinf(shown).any() else high


def _draw_panel(
    ax: Axes, model: Model, rows: list[_Row], values: np.ndarray, limits: tuple[float, float]
) -> None:
    on_axis = model.response.as_effects
    at = np.array([number for number, row in enumerate(rows) if row.column is not None])
    exact = values[[row.column for row in rows if row.column is not None]].T
    estimate, low, high = on_axis(np.clip(exact, *limits))
    ax.axvline(float(on_axis(np.zeros(()))), color=GREY, linewidth=0.8)
    starts = [number for number, row in enumerate(rows) if not row.is_level]
    for start, end in list(zip(starts, [*starts[1:], len(rows)], strict=True))[::2]:
        ax.axhspan(start - 0.5, end - 0.5, color="#f3f5f8", linewidth=0, zorder=0)
    ax.hlines(at, low, high, color=BLUE, linewidth=1.4)
    inside = (exact[0] >= limits[0]) & (exact[0] <= limits[1])
    ax.plot(estimate[inside], at[inside], "s", color=BLUE, markersize=4.2)
    for arrow, edge, overruns in ("<", limits[0], np.less), (">", limits[1], np.greater):
        beyond = at[overruns(exact, edge).any(axis=0)]
        ends = np.full(len(beyond), on_axis(np.array(edge)))
        ax.plot(ends, beyond, arrow, color=BLUE, markersize=5, clip_on=False, in_layout=False)
    references = [number for number, row in enumerate(rows) if row.is_reference]
    nothing = np.full(len(references), on_axis(np.zeros(())))
    ax.plot(nothing, references, "o", color=GREY, markerfacecolor="white", markersize=4)
    for number, value in zip(at, exact[0], strict=True):
        if not np.isfinite(value):
            _explain_gap(ax, rows[number], number, value)
    if model.response.has_ratios:
        ax.set_xscale("log")
        most = 4 if model.family.n_predictors > 1 else 7
        style.tick_ratios(ax.xaxis, (limits[1] - limits[0]) / np.log(10), most)
    ax.set(xlim=on_axis(np.array(limits)), ylim=(len(rows) - 0.5, -0.5))
    ax.spines["left"].set_visible(False)


def _explain_gap(ax: Axes, row: _Row, number: int, value: float) -> None:
    text = "aliased" if row.is_aliased else "not finite"
    text = text if np.isnan(value) else "infinite" if value > 0 else "zero"
    x, side = (0.05, "left") if value < 0 else (0.95, "right")
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.6}
    place = ax.get_yaxis_transform()
    ax.text(x, number, text, transform=place, ha=side, va="center", size=7, bbox=backing)


def _name_rows(ax: Axes, rows: list[_Row]) -> None:
    ax.set_yticks(range(len(rows)), style.labels([row.text for row in rows], _LONGEST_NAME))
    ax.tick_params(axis="y", length=0, pad=6)
    for text, row in zip(ax.get_yticklabels(), rows, strict=True):
        text.set(color=GREY if row.is_level else INK, weight="normal" if row.is_level else "bold")
        text.set_fontsize(SMALL)


def _print_figures(ax: Axes, model: Model, rows: list[_Row], values: np.ndarray) -> None:
    shown, is_ratio = model.response.as_effects(values), model.response.has_ratios
    for number, row in enumerate(rows):
        text = "reference" if row.is_reference else ""
        if row.column is not None:
            texts = effect_texts(shown[row.column], is_ratio)
            estimate, low, high = (text.replace("inf", "∞") for text in texts)
            text = f"{estimate} ({interval(low, high)})" if low and high else estimate
        ax.annotate(
            text.replace("-", "−"),  # as on the axis
            (1, number),
            (10, 0),
            xycoords=("axes fraction", "data"),
            textcoords="offset points",
            va="center_baseline",
            size=SMALL,
            color=GREY if row.is_reference else INK,
        )
