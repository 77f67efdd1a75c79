"""The fitted model against one variable."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from oddsmith.design.columns import Level
from oddsmith.errors import OddsmithError
from oddsmith.inference import effect_curves
from oddsmith.inference.effect_curves import Curve, Observed
from oddsmith.inference.predictors import (
    Categories,
    Input,
    Quantity,
    Setting,
    as_read,
    find_input,
    held_values,
    in_intervals,
    in_reading_order,
    inputs_of,
    widened,
)
from oddsmith.inference.row_groups import SMALLEST_GROUP, PlottedRows, sample_of
from oddsmith.inference.variable_effects import given_values, partners_of, reference_of
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows
from oddsmith.report.analysis import Analysis
from oddsmith.report.figures import value_text
from oddsmith.report.plots import style
from oddsmith.report.plots.plot import Plot
from oddsmith.report.plots.style import GREY, INK, colour, marker, plain

Variable = str | int  # a name, or the position of an array's column
At = Mapping[str, Level] | None

_MOST_HELD = 14
_MOST_OVERLAID = 4  # curves; more get a panel each
_MARGIN = 0.03  # below and above the probabilities


@dataclass(frozen=True)
class Trace:
    """One curve of an effect plot, with the data that belongs to it."""

    name: Level
    curve: Curve
    row: int  # of the curve's values and the observed outcomes
    groups: Observed | None
    rows: Observed | None


def held_note(inputs: Mapping[str, Input], held: Setting, varied: Sequence[str]) -> str:
    others = [found for name, found in inputs.items() if name not in varied]
    values = [
        f"{style.shortened(found.name, 40)}\xa0=\xa0{style.shortened(value_text(shown), 30)}"
        for found in others[:_MOST_HELD]
        for shown in [as_read(found, held[found.name])]
    ]
    rest = len(others) - _MOST_HELD
    more = f", and {rest:,} more at typical values" if rest > 0 else ""
    subject = "Other variables" if varied else "Where they are not shown, variables"
    return f"{subject} are held at {', '.join(values)}{more}." if others else ""


def input_names(model: Model, *wanted: Variable) -> list[str]:
    names = [find_input(model, name) for name in wanted]
    if len(set(names)) < len(names):
        raise OddsmithError(f"{names[0]!r} is given twice. Name two different variables.")
    return names


def effect(analysis: Analysis, x: Variable, by: Variable | None = None, at: At = None) -> Plot:
    """Standardised over the rows; with `at`, or with no rows, the other variables are held."""
    model, (inputs, names) = analysis.model, _plotted_inputs(analysis, x, by)
    held = held_values(model, inputs, at or {})
    if at is None and analysis.rows and len(inputs) > len(names):
        rows, is_sample = effect_curves.rows_to_average(model, analysis.rows)
        is_grouped = by is not None and isinstance(inputs[names[1]], Categories)
        which = f"{'a sample of ' * is_sample}the rows{' of each group' * is_grouped}"
        note = f"Predictions are standardised: averaged over the other variables in {which}."
        with suppress(OddsmithError):  # a term may have no value in a changed row
            return effect_of(analysis, model, inputs, held, names, rows, note)
    return effect_of(analysis, model, inputs, held, names)


def _plotted_inputs(
    analysis: Analysis, x: Variable, by: Variable | None
) -> tuple[dict[str, Input], list[str]]:
    model = analysis.model
    names = input_names(model, x) if by is None else input_names(model, x, by)
    inputs = in_intervals(model, inputs_of(model, analysis.rows, names))
    return in_reading_order(model, inputs), names


def effect_ratio(
    analysis: Analysis,
    x: Variable,
    versus: Level | None = None,
    by: Variable | None = None,
    at: At = None,
) -> Plot:
    """The odds ratio, or the change in a linear model's value, against one value of `x`."""
    model, (inputs, names) = analysis.model, _plotted_inputs(analysis, x, by)
    response, along, held = model.response, inputs[names[0]], held_values(model, inputs, at or {})
    base = reference_of(along) if versus is None else given_values(along, versus, "versus gives")[0]
    if isinstance(along, Quantity) and not analysis.include_rows:
        along = widened(along, np.array([base]))
    partners = partners_of(model, along.name)
    if by is not None and response.predictor_labels:
        raise OddsmithError("With over two classes each has a curve already. Use at, not by.")
    cases: list[tuple[Level, Setting, PlottedRows | None]] = [("", held, None)]
    if by is not None:
        cases = effect_curves.split_by(inputs[names[1]], held, None, style.MOST_CLASSES)
    traces = []
    for name, setting, _ in cases:
        own = {partner: setting[partner] for partner in partners}
        found = effect_curves.curve_against(model, inputs, own, along, base, analysis.combined)
        curve = Curve(found.x, *map(response.as_effects, (found.values, found.low, found.high)))
        titles = response.predictor_labels[: style.MOST_CLASSES] or [name]
        traces += [Trace(title, curve, row, None, None) for row, title in enumerate(titles)]
    title = names[1] if by is not None else response.name if len(traces) > 1 else None
    note = held_note({name: inputs[name] for name in partners}, held, names)
    if by is not None and names[1] not in partners:
        note += f" The model has no interaction with {names[1]}, so the curves are the same."
    against = f"{along.name} = {value_text(as_read(along, base))}"
    return _effect_plot(model, along, traces, title, note.strip(), analysis.level, against)


def effect_of(
    analysis: Analysis,
    model: Model,
    inputs: dict[str, Input],
    held: Setting,
    names: list[str],
    averaged: Rows | None = None,
    note: str = "",
) -> Plot:
    """The effect of the first name, by any second, in a model of the analysis's rows.

    Predictions are for the `held` values, or are averaged over some rows, as `note` says.
    """
    along, *others = (inputs[name] for name in names)
    response, include_rows = model.response, analysis.include_rows
    sample = sample_of(model, analysis.rows, [along, *others]) if analysis.rows else None
    if not others:
        cases: list[tuple[Level, Setting, PlottedRows | None]] = [("", held, sample)]
    elif len(response.reported) > 1:
        raise OddsmithError("With over two classes each has a curve already. Use at, not by.")
    else:
        cases = effect_curves.split_by(others[0], held, sample, style.MOST_CLASSES)
    groups = [effect_curves.groups_along(model, s, along) if s else None for _, _, s in cases]
    if isinstance(along, Quantity) and not include_rows:
        along = widened(along, np.hstack([[], *(g.coordinates[0] for g in groups if g)]))
    if averaged is None:
        note = held_note(inputs, held, names)
        curves = [effect_curves.curve(model, inputs, c[1], along, analysis.level) for c in cases]
    else:
        by = others[0] if others else None
        curves = effect_curves.standardised_curves(model, averaged, along, by, analysis.level)
    traces = []
    for (name, _, rows), grouped, curve in zip(cases, groups, curves, strict=False):
        if len(response.reported) > 1:
            titles = response.class_titles[: style.MOST_CLASSES]
            traces += [Trace(title, curve, at, grouped, None) for at, title in enumerate(titles)]
            continue
        marks = effect_curves.single_rows(model, rows) if rows and include_rows else None
        grouped = None if marks and not response.has_classes else grouped
        traces.append(Trace(name, curve, response.reported[0], grouped, marks))
    title = names[1] if others else response.name if len(traces) > 1 else None
    return _effect_plot(model, along, traces, title, note, analysis.level)


def _effect_plot(
    model: Model,
    along: Input,
    traces: list[Trace],
    title: str | None,
    held: str,
    level: float,
    against: str = "",
) -> Plot:
    """`title` heads the key of several traces. With `against`, they are effects against that."""
    has_band = any(np.isfinite(trace.curve.low).any() for trace in traces)
    panels = len(traces) if len(traces) > _MOST_OVERLAID else 1
    columns = min(panels, 3 if panels in (5, 6, 9) else 4)
    has_groups = any(trace.groups and trace.groups.outcomes.size for trace in traces)
    names, room = [value_text(trace.name) for trace in traces], 48 if panels == 1 else 20
    are_classes = len(model.response.reported) > 1
    keys = names if are_classes else [f"{style.shortened(title, 18)} = {name}" for name in names]
    is_key_beside = panels > 1 or (len(keys) > 2 and max(map(len, keys)) > 23)

    def draw(axes: list[Axes]) -> None:
        lines = []
        for number, (ax, trace) in enumerate(zip(cycle(axes), traces)):
            place = (0, 1) if len(axes) > 1 else (number, len(traces))
            lines.append(_draw_trace(ax, model, along, trace, number, place))
        for number, ax in enumerate(axes):
            if number and (against or not model.response.has_classes):
                ax.sharey(axes[0])
            _frame(ax, model, along, traces, 48 if len(axes) == 1 else 20, against)
        if len(axes) > 1:
            _label_panels(axes, columns, names, along.name)
        elif is_key_beside:
            style.legend(axes[0], list(zip(lines, names, strict=True)), title)
        elif title is not None:
            style.legend(axes[0], list(zip(lines, keys, strict=True)))

    shown = _compared_outcome(model) if against else "Fitted values"
    notes = [f"{shown} with {level * 100:g}% intervals." if has_band else f"{shown.rstrip(',')}."]
    if has_band and model.selected is not None and not against:
        notes.append("The bands ignore the search for terms, so they are too narrow.")
    if has_groups:
        what = "shares" if model.response.has_classes else "means"
        adjusted = ", not adjusted for the other variables" if held else ""
        notes.append(
            f"Hollow marks: observed {what} in groups of {SMALLEST_GROUP} rows or more{adjusted}."
        )
    if marked := [trace.rows for trace in traces if trace.rows]:
        ticks = "Ticks are rows, with the events at the top."
        notes += [ticks if model.response.has_classes else "Dots are rows.", rows_note(marked)]
    if np.isnan([trace.curve.values[trace.row] for trace in traces]).any():
        notes.append("Gaps are where the model has no prediction.")
    notes.append(f"There is a panel for each {title}." if panels > 1 else "")
    notes.append(f"At most {len(traces)} are shown." * (len(traces) == style.MOST_CLASSES))
    slant = style.slant_height(along.levels, room) if isinstance(along, Categories) else 0.0
    size = (4.4 + is_key_beside * style.key_width([*names, title]), 3.2 + slant)
    if panels > 1:
        size = (
            2.0 * columns,
            1.75 * -(-panels // columns) + 0.4 + slant * (1 + bool(panels % columns)),
        )
    description, note = (
        f"{model.response.predicted} against {along.name}",
        " ".join(filter(None, notes)),
    )
    return Plot(description, draw, size, note, panels, columns, held)


def _label_panels(axes: list[Axes], columns: int, names: list[str], variable: str) -> None:
    """The panels have the same scales, so only the outer ones show them."""
    for number, (ax, name) in enumerate(zip(axes, style.labels(names, 18, 2), strict=True)):
        is_lowest, is_first = number + columns >= len(axes), number % columns == 0
        ax.set_title(name, fontsize=9)
        ax.set(xlabel=plain(variable, 22, 2) * is_lowest, ylabel=ax.get_ylabel() * is_first)
        ax.tick_params(labelbottom=is_lowest, labelleft=is_first)


def _compared_outcome(model: Model) -> str:
    response = model.response
    if response.predictor_labels:
        return f"Odds of each class against {response.event(0)}, on a log scale,"
    if response.has_ratios:
        return f"Odds of {response.event() if response.has_event else response}, on a log scale,"
    return "Differences"


def _frame(
    ax: Axes, model: Model, along: Input, traces: list[Trace], room: int, against: str
) -> None:
    if isinstance(along, Categories):
        style.name_ticks(ax, along.levels, room)
        ax.set_xlim(-0.5, len(along.levels) - 0.5)
    elif along.few_values:
        ax.set_xticks(along.few_values)
    response, quantity = model.response, model.response.predicted
    if against:
        quantity = "Odds ratio" if response.has_ratios else f"Change in {response}"
        quantity += f" against {against}"
        ax.axhline(float(response.as_effects(np.zeros(()))), color=GREY, linewidth=0.8)
    if against and response.has_ratios:
        _scale_ratios(ax, traces)
    elif response.has_classes:
        _scale_probabilities(ax, traces)
    ax.grid(axis="y", color=style.PALE, linewidth=0.6)
    style.name_axes(ax, along.name, quantity)


def rows_note(marked: Sequence[Observed]) -> str:
    shown, out_of = sum(m.outcomes.shape[1] for m in marked), sum(m.out_of for m in marked)
    return "Only a sample of the rows is marked." if shown < out_of else ""


def _draw_trace(
    ax: Axes, model: Model, along: Input, trace: Trace, number: int, place: tuple[int, int]
) -> Artist:
    """`number` decides the colour. `place` says that this is trace i of n on these axes."""
    rank, n_traces = place
    curve, shade, shape = trace.curve, colour(number), marker(number)
    values, low, high = curve.values[trace.row], curve.low[trace.row], curve.high[trace.row]
    values, low, high = (
        np.where(abs(v) < style.LARGEST_DRAWN, v, np.nan) for v in (values, low, high)
    )
    dodge = 0.0
    if isinstance(along, Categories):
        dodge = (rank - (n_traces - 1) / 2) * 0.7 / max(n_traces, 3)
        ax.vlines(curve.x + dodge, low, high, color=shade, linewidth=1.6)
        ax.plot(curve.x + dodge, values, shape, color=shade, markersize=5.5, zorder=4)
    else:
        opacity = 0.17 if n_traces < 5 else 0.09
        ax.fill_between(curve.x, low, high, color=shade, alpha=opacity, linewidth=0)
        ax.plot(curve.x, values, color=shade, zorder=4)
    if trace.groups is not None:
        beside = 0.3 / max(n_traces, 3) if isinstance(along, Categories) else 0.0
        x, y = trace.groups.coordinates[0] + dodge + beside, trace.groups.outcomes[trace.row]
        edge = INK if n_traces == 1 else shade
        ax.plot(x, y, shape, mec=edge, mfc="white", markersize=4.5, mew=0.9, zorder=3)
    if trace.rows is not None:
        x = jittered(along, trace.rows.coordinates[0], 0.3 / n_traces) + dodge
        y, dim = trace.rows.outcomes[trace.row], GREY if n_traces == 1 else shade
        opacity = 0.45 if len(x) < 1_000 else 0.2
        if not model.response.has_classes:
            ax.plot(x, y, "o", ms=3, color=dim, alpha=opacity, mew=0)
        else:  # along the edges, since for a rare event the axis stops short of 1
            y, edges = (y + _MARGIN) / (1 + 2 * _MARGIN), ax.get_xaxis_transform()
            ax.plot(x, y, "|", ms=5, color=dim, alpha=opacity, mew=0.7, transform=edges)
    width = 0 if isinstance(along, Categories) else 1.6
    return Line2D([], [], color=shade, marker=shape, markersize=4.5, linewidth=width)


def _scale_probabilities(ax: Axes, traces: list[Trace]) -> None:
    """Show all of 0 to 1, unless the event is so rare that its curve would lie on the axis."""
    shown = [trace.curve.values[trace.row] for trace in traces]
    shown += [trace.curve.high[trace.row] for trace in traces]
    shown += [trace.groups.outcomes[trace.row] for trace in traces if trace.groups]
    top = np.nan_to_num(np.concatenate(shown)).max()
    top = 1.2 * top if 0 < top < 0.4 else 1.0
    ax.set_ylim(-_MARGIN * top, (1 + _MARGIN) * top)


def _scale_ratios(ax: Axes, traces: list[Trace]) -> None:
    """A band may run off the axis, where it would crush the curves."""
    with np.errstate(divide="ignore"):
        logs = np.log10(
            [[c[t.row] for c in (t.curve.values, t.curve.low, t.curve.high)] for t in traces]
        )
    logs = np.clip(np.nan_to_num(logs), -99, 99)
    low = min(0.0, max(logs.min(), logs[:, 0].min() - 1))
    high = max(0.0, min(logs.max(), logs[:, 0].max() + 1))
    margin = 0.04 * (high - low) or 0.1
    ax.set_yscale("log")
    style.tick_ratios(ax.yaxis, high - low + 2 * margin, 7)
    ax.set_ylim(10 ** (low - margin), 10 ** (high + margin))


def jittered(found: Input, places: np.ndarray, reach: float) -> np.ndarray:
    if not isinstance(found, Categories):
        return places
    return places + np.random.default_rng(len(found.levels)).uniform(-reach, reach, len(places))
