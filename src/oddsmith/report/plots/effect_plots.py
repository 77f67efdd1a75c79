"""The fitted model against one variable, and its decision boundary over two."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from oddsmith.design.columns import Level
from oddsmith.inference.effect_curves import Curve, Observed, ProbabilityGrid
from oddsmith.inference.predictors import Categories, Input, Setting, as_read
from oddsmith.inference.row_groups import SMALLEST_GROUP
from oddsmith.model.model import Model
from oddsmith.report.naming import class_names, predicted, value_text
from oddsmith.report.plots import style
from oddsmith.report.plots.plot import Plot
from oddsmith.report.plots.style import DIVERGING, GREY, INK, colour, marker, plain

_MOST_HELD = 14
_MOST_OVERLAID = 4  # curves; more get a panel each
_MARGIN = 0.03  # below and above the probabilities
_LONGEST_IN_REGION = 14  # characters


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


def effect(
    model: Model, along: Input, traces: list[Trace], title: str | None, held: str, level: float
) -> Plot:
    """`title` heads the key when there are several traces."""
    has_band = any(np.isfinite(trace.curve.low).any() for trace in traces)
    panels = len(traces) if len(traces) > _MOST_OVERLAID else 1
    columns = min(panels, 3 if panels in (5, 6, 9) else 4)
    has_groups = any(trace.groups and trace.groups.outcomes.size for trace in traces)
    names, room = [value_text(trace.name) for trace in traces], 48 if panels == 1 else 20
    are_classes = model.family.n_predictors > 1
    keys = names if are_classes else [f"{style.shortened(title, 18)} = {name}" for name in names]
    is_key_beside = panels > 1 or (len(keys) > 2 and max(map(len, keys)) > 23)

    def draw(axes: list[Axes]) -> None:
        lines = []
        for number, (ax, trace) in enumerate(zip(cycle(axes), traces)):
            place = (0, 1) if len(axes) > 1 else (number, len(traces))
            lines.append(_draw_trace(ax, model, along, trace, number, place))
        for number, ax in enumerate(axes):
            if number and model.classes is None:
                ax.sharey(axes[0])
            _frame(ax, model, along, traces, 48 if len(axes) == 1 else 20)
        if len(axes) > 1:
            _label_panels(axes, columns, names, along.name)
        elif is_key_beside:
            style.legend(axes[0], list(zip(lines, names, strict=True)), title)
        elif title is not None:
            style.legend(axes[0], list(zip(lines, keys, strict=True)))

    notes = [f"Fitted values with {level * 100:g}% intervals." if has_band else "Fitted values."]
    if has_groups:
        what = "shares" if model.classes else "means"
        adjusted = ", not adjusted for the other variables" if held else ""
        notes.append(
            f"Hollow marks: observed {what} in groups of {SMALLEST_GROUP} rows or more{adjusted}."
        )
    if marked := [trace.rows for trace in traces if trace.rows]:
        ticks = "Ticks are rows, with the events at the top."
        notes += [ticks if model.classes else "Dots are rows.", _rows_note(marked)]
    if np.isnan([trace.curve.values for trace in traces]).any():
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
    description, note = f"{predicted(model)} against {along.name}", " ".join(filter(None, notes))
    return Plot(description, draw, size, note, panels, columns, held)


def _label_panels(axes: list[Axes], columns: int, names: list[str], variable: str) -> None:
    """The panels have the same scales, so only the outer ones show them."""
    for number, (ax, name) in enumerate(zip(axes, style.labels(names, 18, 2), strict=True)):
        is_lowest, is_first = number + columns >= len(axes), number % columns == 0
        ax.set_title(name, fontsize=9)
        ax.set(xlabel=plain(variable, 22, 2) * is_lowest, ylabel=ax.get_ylabel() * is_first)
        ax.tick_params(labelbottom=is_lowest, labelleft=is_first)


def _frame(ax: Axes, model: Model, along: Input, traces: list[Trace], room: int) -> None:
    if isinstance(along, Categories):
        style.name_ticks(ax, along.levels, room)
        ax.set_xlim(-0.5, len(along.levels) - 0.5)
    elif along.few_values:
        ax.set_xticks(along.few_values)
    if model.classes is not None:
        _scale_probabilities(ax, traces)
    ax.grid(axis="y", color=style.PALE, linewidth=0.6)
    style.name_axes(ax, along.name, predicted(model))


def _rows_note(marked: Sequence[Observed]) -> str:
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
        x = _jittered(along, trace.rows.coordinates[0], 0.3 / n_traces) + dodge
        y, dim = trace.rows.outcomes[trace.row], GREY if n_traces == 1 else shade
        opacity = 0.45 if len(x) < 1_000 else 0.2
        if model.classes is None:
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


def _jittered(found: Input, places: np.ndarray, reach: float) -> np.ndarray:
    if not isinstance(found, Categories):
        return places
    return places + np.random.default_rng(len(found.levels)).uniform(-reach, reach, len(places))


def boundary(
    model: Model,
    sides: tuple[Input, Input],
    surface: ProbabilityGrid,
    observed: Observed | None,
    are_groups: bool,
    held: str,
) -> Plot:
    names = class_names(model)
    is_binary, tags = len(names) == 2, names
    if len(names) > 4 and max(map(len, names)) > _LONGEST_IN_REGION:
        tags = [str(number) for number in range(1, len(names) + 1)]
        names = [f"{tag}: {name}" for tag, name in zip(tags, names, strict=True)]

    def draw(axes: list[Axes]) -> None:
        (ax,) = axes
        if is_binary:
            _shade_probability(ax, model, surface)
        else:
            _shade_regions(ax, tags, surface)
        for lead in surface.leads[1:] if is_binary else surface.leads:
            if (lead > 0).any() and (lead < 0).any():
                ax.contour(surface.x, surface.y, lead, [0], colors=INK, linewidths=1.3, zorder=4)
        entries: list[tuple[Artist, object]]
        entries = [(Patch(color=colour(k), alpha=0.6), name) for k, name in enumerate(names)]
        if observed is not None and are_groups:
            _mark_groups(ax, observed, is_binary)
        elif observed is not None:
            entries = list(zip(_mark_rows(ax, sides, observed), names, strict=True))
        if not is_binary:
            style.legend(ax, entries[: 2 * style.MOST_CLASSES], model.response.name)
        elif observed is not None and not are_groups:
            style.legend(ax, [(mark, f"{model.response} = {name}") for mark, name in entries])
        if isinstance(sides[0], Categories):
            style.name_ticks(ax, sides[0].levels)
        if isinstance(sides[1], Categories):
            ax.set_yticks(
                range(len(sides[1].levels)), style.labels(sides[1].levels, style.TICK_CHARACTERS)
            )
        ax.set(xlim=surface.x[[0, -1]], ylim=surface.y[[0, -1]])
        style.name_axes(ax, sides[0].name, sides[1].name)

    notes = ["The line is where P = 1/2."]
    if not is_binary:
        notes = ["Each region has its likeliest class's colour, deeper where it is surer."]
    if ((surface.leads > 0).any(axis=(1, 2))).sum() < 2:
        notes = ["One class is the likeliest everywhere in this view, so there is no boundary."]
    if np.isnan(surface.probabilities).any():
        notes.append("The model has no prediction where the plot is blank.")
    if observed is not None and are_groups and observed.outcomes.size:
        what = "observed share" if is_binary else "commonest class"
        notes.append(f"Discs are groups of {SMALLEST_GROUP} rows or more, coloured by {what}.")
    elif observed is not None:
        notes.append(_rows_note([observed]) * (not are_groups))
    description = f"Decision boundary over {sides[0].name} and {sides[1].name}"
    width = 5.8 if is_binary else 4.8 + style.key_width([*names, model.response.name])
    return Plot(description, draw, (width, 4.3), " ".join(filter(None, notes)), held=held)


def _shade(probabilities: np.ndarray) -> np.ndarray:
    """Pale enough for marks to stand out."""
    return DIVERGING(0.5 + 0.6 * (probabilities - 0.5))


def _shade_probability(ax: Axes, model: Model, surface: ProbabilityGrid) -> None:
    shares = np.ma.masked_invalid(surface.probabilities[1])
    # The steps reach just past 0 and 1, which a separated fit predicts exactly.
    steps = np.linspace(-1e-9, 1 + 1e-9, 11)
    shades = _shade(np.linspace(0.05, 0.95, 10))
    filled = ax.contourf(surface.x, surface.y, shares, steps, colors=shades)
    bar = ax.figure.colorbar(filled, ax=ax, ticks=[0, 0.5, 1], fraction=0.05, pad=0.03, aspect=28)
    bar.set_label(plain(predicted(model), 44), color=INK)
    bar.outline.set_visible(False)
    bar.ax.tick_params(length=0, labelsize=8.5, labelcolor=INK)


def _shade_regions(ax: Axes, tags: list[str], surface: ProbabilityGrid) -> None:
    shares, n_classes = np.nan_to_num(surface.probabilities), len(surface.probabilities)
    picture = to_rgba_array([colour(k) for k in range(n_classes)])[shares.argmax(axis=0)]
    picture[..., 3] = np.where(shares.any(axis=0), 0.14 + 0.36 * shares.max(axis=0) ** 2, 0)
    extent = (surface.x[0], surface.x[-1], surface.y[0], surface.y[-1])
    ax.imshow(picture, extent=extent, origin="lower", aspect="auto", interpolation="none")
    # So many pale colours cannot be told apart, so each region is named near its middle.
    for name, lead in zip(tags, surface.leads * (n_classes > 4), strict=True):
        cells = np.argwhere(lead > 0)
        if len(cells) > lead.size / 100:
            row, column = cells[np.square(cells - cells.mean(axis=0)).sum(axis=1).argmin()]
            backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1.5}
            x, y, text = surface.x[column], surface.y[row], plain(name)
            ax.text(x, y, text, ha="center", va="center", weight="bold", bbox=backing, zorder=5)


def _mark_groups(ax: Axes, observed: Observed, is_binary: bool) -> None:
    shares = observed.outcomes
    if shares.size:
        shades = _shade(shares[1]) if is_binary else list(map(colour, shares.argmax(axis=0)))
        x, y = observed.coordinates
        ax.scatter(x, y, s=46, c=shades, edgecolors=INK, linewidths=0.7, zorder=3)


def _mark_rows(ax: Axes, sides: tuple[Input, Input], observed: Observed) -> list[Artist]:
    x, y = (_jittered(*pair, 0.3) for pair in zip(sides, observed.coordinates, strict=True))
    size = 4.6 if len(x) < 1_000 else 3.0
    # In a crowd the classes take turns, so that none is buried under another.
    turns = np.arange(len(x)) % (1 if len(x) < 1_000 else 10)
    for turn in np.unique(turns):
        marks: list[Artist] = []
        for k, own in enumerate((observed.outcomes > 0) & (turns == turn)):
            marks += ax.plot(x[own], y[own], marker(k), c=colour(k), ms=size, mec="white", mew=0.3)
    return marks
