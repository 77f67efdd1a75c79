"""The decision boundary over two variables."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from scipy.special import logit

from oddsmith.inference import effect_curves
from oddsmith.inference.effect_curves import Observed, ProbabilityGrid
from oddsmith.inference.predictors import (
    Categories,
    Input,
    Quantity,
    held_values,
    in_reading_order,
    inputs_of,
    widened,
)
from oddsmith.inference.row_groups import SMALLEST_GROUP, sample_of
from oddsmith.model.model import Model
from oddsmith.report.analysis import Analysis
from oddsmith.report.plots import style
from oddsmith.report.plots.effect_plots import (
    At,
    Variable,
    held_note,
    input_names,
    jittered,
    rows_note,
)
from oddsmith.report.plots.plot import Plot
from oddsmith.report.plots.style import DIVERGING, INK, colour, marker, plain

_LONGEST_IN_REGION = 14  # characters

_Shade = Callable[[np.ndarray], np.ndarray]


def boundary(analysis: Analysis, x: Variable, y: Variable, at: At = None) -> Plot:
    model, rows, include_rows = analysis.model, analysis.rows, analysis.include_rows
    model.response.require(model.response.has_classes, "decision boundary", "Use effect(x, by).")
    names = input_names(model, x, y)
    inputs = in_reading_order(model, inputs_of(model, rows, names))
    held, sides = held_values(model, inputs, at or {}), [inputs[name] for name in names]
    observe = effect_curves.single_rows if include_rows else effect_curves.groups_over
    # The mean of a group would lie between the levels of a factor.
    is_seen = include_rows or not any(isinstance(side, Categories) for side in sides)
    observed = observe(model, sample_of(model, rows, sides)) if rows and is_seen else None
    across, up = (
        widened(side, observed.coordinates[at] if observed else np.zeros(0))
        if isinstance(side, Quantity) and not include_rows
        else side
        for at, side in enumerate(sides)
    )
    surface = effect_curves.surface(model, inputs, held, across, up)
    return _boundary_plot(analysis, (across, up), surface, observed, held_note(inputs, held, names))


def _boundary_plot(
    analysis: Analysis,
    sides: tuple[Input, Input],
    surface: ProbabilityGrid,
    observed: Observed | None,
    held: str,
) -> Plot:
    model, are_groups, threshold = analysis.model, not analysis.include_rows, analysis.threshold
    names = model.response.class_titles
    # Where the event's lead passes the threshold's log-odds, the baseline's falls by as much.
    leads = surface.leads
    if model.response.has_event:
        leads = leads - logit(threshold) * np.array([-1, 1])[:, None, None]
    is_binary, tags = len(names) == 2, names
    if len(names) > 4 and max(map(len, names)) > _LONGEST_IN_REGION:
        tags = [str(number) for number in range(1, len(names) + 1)]
        names = [f"{tag}: {name}" for tag, name in zip(tags, names, strict=True)]

    steps = _risk_steps(surface.probabilities[1])
    shade = partial(_shade, low=steps[0], high=steps[-1], threshold=threshold)

    def draw(axes: list[Axes]) -> None:
        (ax,) = axes
        if is_binary:
            _shade_probability(ax, model, surface, steps, shade)
        else:
            _shade_regions(ax, tags, surface)
        for lead in leads[1:] if is_binary else leads:
            if (lead > 0).any() and (lead < 0).any():
                ax.contour(surface.x, surface.y, lead, [0], colors=INK, linewidths=1.3, zorder=4)
        entries: list[tuple[Artist, object]]
        entries = [(Patch(color=colour(k), alpha=0.6), name) for k, name in enumerate(names)]
        if observed is not None and are_groups:
            _mark_groups(ax, observed, shade if is_binary else None)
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

    notes = [f"The line is where P = {threshold:g}."]
    if not is_binary:
        notes = ["Each region has its likeliest class's colour, deeper where it is surer."]
    if ((leads > 0).any(axis=(1, 2))).sum() < 2:
        notes = ["One class is predicted everywhere in this view, so there is no boundary."]
        if model.response.has_event:
            side = "above" if (leads[1] > 0).any() else "at or below"
            notes = [f"P is {side} the threshold of {threshold:g} throughout, so there is no line."]
    if np.isnan(surface.probabilities).any():
        notes.append("The model has no prediction where the plot is blank.")
    if observed is not None and are_groups and observed.outcomes.size:
        what = "observed share" if is_binary else "commonest class"
        notes.append(f"Discs are groups of {SMALLEST_GROUP} rows or more, coloured by {what}.")
    elif observed is not None:
        notes.append(rows_note([observed]) * (not are_groups))
    description = f"Decision boundary over {sides[0].name} and {sides[1].name}"
    width = 5.8 if is_binary else 4.8 + style.key_width([*names, model.response.name])
    return Plot(description, draw, (width, 4.3), " ".join(filter(None, notes)), held=held)


def _risk_steps(risks: np.ndarray) -> np.ndarray:
    """The round edges of about ten bands that cover the risks in view."""
    known = risks[np.isfinite(risks)]
    low, high = (known.min(), known.max()) if known.size else (0.0, 1.0)
    if high - low <= 1e-6 * high:
        low, high = 0.0, 1.0
    return np.unique(np.clip(MaxNLocator(10, steps=[1, 2, 5, 10]).tick_values(low, high), 0, 1))


def _shade(risks: np.ndarray, low: float, high: float, threshold: float) -> np.ndarray:
    """White at the threshold, if it is in view; and pale enough for marks to stand out."""
    middle = threshold if low < threshold < high else (low + high) / 2
    return DIVERGING(np.interp(risks, [low, middle, high], [0.18, 0.5, 0.82]))


def _shade_probability(
    ax: Axes, model: Model, surface: ProbabilityGrid, steps: np.ndarray, shade: _Shade
) -> None:
    shares = np.ma.masked_invalid(surface.probabilities[1])
    # The bands reach just past their ends, since a separated fit predicts exactly 0 and 1.
    edges = steps + np.linspace(-1e-9, 1e-9, len(steps)) * np.ptp(steps)
    filled = ax.contourf(
        surface.x, surface.y, shares, edges, colors=shade(np.convolve(steps, [0.5, 0.5], "valid"))
    )
    bar = ax.figure.colorbar(
        filled, ax=ax, ticks=steps[::2], format="%g", fraction=0.05, pad=0.03, aspect=28
    )
    bar.set_label(plain(model.response.predicted, 44), color=INK)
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


def _mark_groups(ax: Axes, observed: Observed, shade: _Shade | None) -> None:
    shares = observed.outcomes
    if shares.size:
        shades = shade(shares[1]) if shade else list(map(colour, shares.argmax(axis=0)))
        x, y = observed.coordinates
        ax.scatter(x, y, s=46, c=shades, edgecolors=INK, linewidths=0.7, zorder=3)


def _mark_rows(ax: Axes, sides: tuple[Input, Input], observed: Observed) -> list[Artist]:
    x, y = (jittered(*pair, 0.3) for pair in zip(sides, observed.coordinates, strict=True))
    size = 4.6 if len(x) < 1_000 else 3.0
    # In a crowd the classes take turns, so that none is buried under another.
    turns = np.arange(len(x)) % (1 if len(x) < 1_000 else 10)
    for turn in np.unique(turns):
        marks: list[Artist] = []
        for k, own in enumerate((observed.outcomes > 0) & (turns == turn)):
            marks += ax.plot(x[own], y[own], marker(k), c=colour(k), ms=size, mec="white", mew=0.3)
    return marks
