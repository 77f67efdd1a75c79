"""The forest plot: each estimate with its interval, and a panel for each class."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from oddsmith.design.expressions import label
from oddsmith.design.schema import Group
from oddsmith.errors import OddsmithError
from oddsmith.inference.findings import notable_columns
from oddsmith.model.model import Model
from oddsmith.report.analysis import Analysis
from oddsmith.report.figures import figure, interval, ratio
from oddsmith.report.interval_methods import INTERVALS
from oddsmith.report.plots import style
from oddsmith.report.plots.plot import Plot
from oddsmith.report.plots.style import BLUE, GREY, INK, SMALL, plain

_MOST_COLUMNS = 80
_ROW_HEIGHT = 0.19  # inches
_WIDEST_RATIO = 1e3  # a longer interval ends in an arrow, so that it does not crush the others


@dataclass(frozen=True)
class _Row:
    text: str
    column: int | None = None  # of the design
    is_reference: bool = False
    is_level: bool = False
    is_basis: bool = False


def odds_ratios(analysis: Analysis) -> Plot:
    response = analysis.trained.model.response
    response.require(response.has_ratios, "odds ratios", "Use plot.coefficients().")
    return coefficients(analysis)


def coefficients(analysis: Analysis) -> Plot:
    model, table, chosen = analysis.model, analysis.coefficients, notable_columns(analysis.model)
    if len(chosen) == 0:
        raise OddsmithError("The model has no terms, so there are no estimates to plot.")
    response, m = model.response, model.family.n_predictors
    rows, panels = _rows(model, set(chosen[:_MOST_COLUMNS].tolist())), min(m, style.MOST_CLASSES)
    steps = analysis.per or {}
    rows = [_with_step(row, model, steps) for row in rows]
    values = table[["estimate", "low", "high"]].to_numpy()[: model.solution.coef.size]
    values = values.reshape(m, -1, 3)[:panels]
    limits = _limits(values, rows, is_ratio=response.has_ratios)
    columns = panels if panels <= 5 else -(-panels // -(-panels // 5))
    quantity = response.effect_name if response.has_ratios else f"Change in {response}"
    band = f" ({analysis.interval_header})" if model.root is not None else ""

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
                ax.set_xlabel(plain(quantity + band, 40, 2))
                _print_figures(ax, model, rows, values[0])

    names = style.text_width([row.text for row in rows], 40) + 0.3
    size = (
        names + (4.6 if m == 1 else max(1.7 * columns, 4.2)),
        (len(rows) * _ROW_HEIGHT + (0.85 if m == 1 else 1.1)) * -(-panels // columns),
    )
    note = _note(analysis, len(chosen), band)
    drawn = values[:, [row.column for row in rows if row.column is not None]]
    if ((drawn < limits[0]) | (drawn > limits[1])).any():
        note += " An arrow marks what runs off the axis."
    return Plot(f"Forest plot: {quantity.lower()} of each term", draw, size, note, panels, columns)


def _with_step(row: _Row, model: Model, steps: Mapping[str, float]) -> _Row:
    step = 1 if row.column is None else steps.get(model.schema.names[row.column], 1)
    return row if step == 1 else replace(row, text=f"{row.text} (per {step:g})")


def _note(analysis: Analysis, n_columns: int, band: str) -> str:
    model, response, notes = analysis.model, analysis.model.response, []
    if response.predictor_labels:
        notes.append(f"Each class against {response.classes.coded[0]}{band}, on a log scale.")
        if len(response.predictor_labels) > style.MOST_CLASSES:
            notes.append(f"The first {style.MOST_CLASSES} classes are shown.")
    elif response.has_event:
        notes.append(f"Odds of {response.event()}, on a log scale.")
    notes.append(f"Numeric terms are per 1 unit{', or the step shown' * bool(analysis.per)}.")
    if analysis.interval != "wald" or model.selected is not None:
        notes.append(f"Intervals: {INTERVALS[analysis.interval].describe(model)}.")
    if any(part.is_basis for group in model.schema.groups for part in group.parts):
        notes.append("The columns of a polynomial or a spline have meaning only together.")
    if any(len(term) > 1 for term in model.schema.formula.terms):
        notes.append("A term in an interaction holds where its partners are 0 or at reference.")
    if n_columns > _MOST_COLUMNS:
        notes.append(f"The {_MOST_COLUMNS} strongest of {n_columns:,} columns are shown.")
    if model.root is None:
        notes.append("Penalised estimates have no intervals.")
    return " ".join(notes)


def _rows(model: Model, shown: set[int]) -> list[_Row]:
    rows = []
    for group in model.schema.groups:
        if not shown.isdisjoint(range(group.start, group.start + group.width)):
            rows += [row for row in _group_rows(group) if row.column is None or row.column in shown]
    return rows


def _group_rows(group: Group) -> list[_Row]:
    part, is_basis = group.parts[0], any(part.is_basis for part in group.parts)
    if len(group.parts) > 1 or part.factor is None:
        names = (name.replace("[T.", "[") for name in group.names())
        return [_Row(name, at, is_basis=is_basis) for at, name in enumerate(names, group.start)]
    rows = [
        _Row(str(at), column, is_level=True) for column, at in enumerate(part.levels, group.start)
    ]
    if part.is_reduced:
        reference = str(part.factor.levels[part.factor.reference])
        rows.insert(0, _Row(reference, is_reference=True, is_level=True))
    return [_Row(label(part.expression)), *rows]


def _limits(values: np.ndarray, rows: list[_Row], is_ratio: bool) -> tuple[float, float]:
    """The ends of the axis, as coefficients. A basis has no unit, so it may overrun."""
    columns = [row.column for row in rows if row.column is not None and not row.is_basis]
    shown = values[:, columns or [row.column for row in rows if row.column is not None]]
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
            _explain_gap(ax, model, rows[number], number, value)
    if model.response.has_ratios:
        _use_log_scale(ax, (limits[1] - limits[0]) / np.log(10), model.family.n_predictors > 1)
    ax.set(xlim=on_axis(np.array(limits)), ylim=(len(rows) - 0.5, -0.5))
    ax.spines["left"].set_visible(False)


def _explain_gap(ax: Axes, model: Model, row: _Row, number: int, value: float) -> None:
    text = "aliased" if row.column in model.solution.aliased else "not finite"
    text = text if np.isnan(value) else "infinite" if value > 0 else "zero"
    x, side = (0.05, "left") if value < 0 else (0.95, "right")
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.6}
    place = ax.get_yaxis_transform()
    ax.text(x, number, text, transform=place, ha=side, va="center", size=7, bbox=backing)


def _use_log_scale(ax: Axes, decades: float, is_narrow: bool) -> None:
    ax.set_xscale("log")
    most = 4 if is_narrow else 7
    if decades < 0.8:
        ax.xaxis.set_major_locator(MaxNLocator(most - 1, steps=[1, 2, 5, 10]))
    elif decades * 2 < most:
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades * 3 < most else (1, 3)))
    else:
        stride = int(np.ceil(decades / (most + 0.5)))
        ax.set_xticks(
            [10.0 ** (stride * k) for k in range(-most, most + 1) if abs(stride * k) < 99]
        )
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.xaxis.set_minor_locator(NullLocator())


def _name_rows(ax: Axes, rows: list[_Row]) -> None:
    ax.set_yticks(range(len(rows)), style.labels([row.text for row in rows], 40))
    ax.tick_params(axis="y", length=0, pad=6)
    for text, row in zip(ax.get_yticklabels(), rows, strict=True):
        text.set(color=GREY if row.is_level else INK, weight="normal" if row.is_level else "bold")
        text.set_fontsize(SMALL)


def _print_figures(ax: Axes, model: Model, rows: list[_Row], values: np.ndarray) -> None:
    shown, spell = model.response.as_effects(values), ratio if model.response.has_ratios else figure
    for number, row in enumerate(rows):
        text = "reference" if row.is_reference else ""
        if row.column is not None:
            estimate, low, high = (spell(v).replace("inf", "∞") for v in shown[row.column])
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
