"""Residuals and influence, row by row or in groups."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from oddsmith.errors import OddsmithError
from oddsmith.inference.influence import influence_table
from oddsmith.inference.row_groups import SMALLEST_GROUP, in_memory, marked_rows
from oddsmith.model.model import Model
from oddsmith.report.analysis import Analysis
from oddsmith.report.plots import style
from oddsmith.report.plots.class_plots import class_key_width, class_keys, class_note
from oddsmith.report.plots.plot import Plot, naming_the_class
from oddsmith.report.plots.style import BLUE, GREY, INK, SMALL, VERMILION, colour, marker
from oddsmith.validation.grouped_diagnostics import (
    Residuals,
    influence_groups,
    linear_residuals,
    risk_groups,
)

_MOST_GROUPED = 100_000  # rows, of which only means are shown
_NAMED_ROWS = 5
_LINE = 0.06  # the height of a row's name, as a share of the axes


def residuals(analysis: Analysis) -> Plot:
    model, rows = analysis.model, analysis.rows_for("This plot")
    if not model.response.has_classes:
        return _residual_plot(model, linear_residuals(model, rows, analysis.include_rows))
    groups = int(np.clip(np.sqrt(model.census.n_rows / model.family.n_predictors), 2, 40))
    return _binned_plot(model, risk_groups(analysis.training, groups, analysis.include_rows))


@naming_the_class
def influence(analysis: Analysis) -> Plot:
    model = analysis.model
    if model.root is None:
        raise OddsmithError("A penalised fit has no measure of each row's influence.")
    rows = analysis.rows_for("This plot")
    if not analysis.include_rows:
        cooks = influence_table(model, in_memory(rows, _MOST_GROUPED / model.census.n_rows))[
            "cooks"
        ]
        return _grouped_influence_plot(*influence_groups(cooks.to_numpy()))
    table = influence_table(model, rows)
    marked = marked_rows(len(table), table["cooks"].to_numpy())
    return _influence_plot(table.iloc[marked], len(table))


def _residual_plot(model: Model, found: Residuals) -> Plot:
    def draw(axes: list[Axes]) -> None:
        against_fit, against_normal = axes
        against_fit.axhline(0, color=GREY, linewidth=0.8)
        if found.rows is not None:
            against_fit.plot(*found.rows, "o", color=GREY, markersize=2.8, mew=0, alpha=0.4)
        x, means = found.means
        low, high = means - found.spreads, means + found.spreads
        against_fit.fill_between(x, low, high, color=BLUE, alpha=0.2, linewidth=0, zorder=3)
        against_fit.plot(x, means, "o-", color=BLUE, markersize=3.5, linewidth=1.2, zorder=4)
        style.name_axes(against_fit, f"Fitted {model.response}", "Residual")

        normal, observed = found.quantiles
        against_normal.plot(normal, observed, "o", color=BLUE, markersize=3, mew=0)
        if len(normal) > 3:
            # As R's qqline does, through the quartiles.
            quartiles = np.array([-0.6745, 0.6745])
            line = np.polyfit(quartiles, np.interp(quartiles, normal, observed), 1)
            ends = normal[[0, -1]]
            against_normal.plot(ends, np.polyval(line, ends), ":", color=GREY, linewidth=1)
        style.name_axes(against_normal, "Normal quantile", "Residual")

    note = (
        f"Left: the mean residual in groups of {SMALLEST_GROUP} rows or more, ± 1 standard "
        "deviation. A bend suggests a missing term, and a fan unequal variance. Right: normal "
        "residuals follow the dotted line."
    )
    if found.rows is not None and found.rows.shape[1] < found.out_of:
        note += " Only a sample of the rows is marked, with the most extreme."
    return Plot(
        "Residuals against fitted values and normal quantiles", draw, (6.8, 3.1), note, 2, 2
    )


def _binned_plot(model: Model, tables: list[pd.DataFrame]) -> Plot:
    keys = class_keys(model)

    def draw(axes: list[Axes]) -> None:
        (ax,) = axes
        ax.axhline(0, color=GREY, linewidth=0.8)
        entries: list[tuple[Artist, object]] = []
        for (number, name), table in zip(keys, tables, strict=False):
            x, shade = table["predicted"], colour(number)
            reach = 2 * np.sqrt(x * (1 - x) / table["n"])
            ax.fill_between(x, -reach, reach, color=style.PALE, linewidth=0, zorder=0)
            (marks,) = ax.plot(x, table["observed"] - x, marker(number), color=shade, markersize=4)
            entries.append((marks, name))
        if len(keys) > 1:
            style.legend(ax, entries, model.response.name)
        what = "probability" if len(keys) > 1 else model.response.predicted
        style.name_axes(ax, f"Fitted {what}", "Observed − fitted")

    note = (
        "Mean residuals in groups of training rows. If the model is right and rows are "
        "independent, about 95% lie in the grey band, with no pattern."
    )
    size = (4.2 + class_key_width(model), 3.3)
    return Plot("Binned residuals", draw, size, note + class_note(model))


def _influence_plot(table: pd.DataFrame, out_of: int) -> Plot:
    """`table` has `hat, cooks, standardized` for the rows to mark."""
    known = table.dropna(subset=["hat", "cooks", "standardized"]).sort_values("cooks")
    cooks = known["cooks"].to_numpy()
    sizes = 6 + (130 if len(cooks) < 1_000 else 40) * cooks / (cooks.max(initial=0) or 1)
    is_named = (np.arange(len(known)) >= len(known) - _NAMED_ROWS) & (cooks > 0)

    def draw(axes: list[Axes]) -> None:
        (ax,) = axes
        x, y = known["hat"].to_numpy(), known["standardized"].to_numpy()
        ax.axhline(0, color=GREY, linewidth=0.8)
        shades = np.where(is_named, VERMILION, BLUE)
        ax.scatter(x, y, sizes, shades, alpha=0.55, edgecolors="white", linewidths=0.4)
        ax.margins(0.07, 0.1)
        _name_points(ax, style.labels(list(known.index[is_named]), 20), x[is_named], y[is_named])
        style.name_axes(ax, "Leverage", "Standardised residual")

    note = (
        f"Area grows with Cook's distance, which reaches {cooks.max(initial=0):.2g}. "
        "The most influential rows carry their index."
    )
    if len(table) < out_of:
        note += " Only a sample of the others is marked."
    if len(known) < len(table):
        note += " Rows that the fit reproduces exactly have no residual, and are left out."
    return Plot("Residuals against leverage, sized by Cook's distance", draw, (5.2, 3.6), note)


def _name_points(ax: Axes, names: list[str], x: np.ndarray, y: np.ndarray) -> None:
    """Each name gets a line of its own, since influential rows often lie close together."""
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    across, up = (x - left) / (right - left), (y - bottom) / (top - bottom)
    ceiling = 1 - _LINE / 2
    for below, at in reversed(list(enumerate(np.argsort(y)))):
        height = min(ceiling, max(up[at], (below + 0.5) * _LINE))
        ceiling, is_left = height - _LINE, across[at] > 0.6
        ax.annotate(
            names[at],
            (x[at], y[at]),
            (across[at] + (-0.05 if is_left else 0.05), height),
            textcoords="axes fraction",
            ha="right" if is_left else "left",
            va="center",
            size=SMALL,
            color=INK,
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0.6},
            arrowprops={
                "arrowstyle": "-",
                "color": GREY,
                "lw": 0.6,
                "relpos": (float(is_left), 0.5),
            },
        )


def _grouped_influence_plot(shares: np.ndarray, means: np.ndarray) -> Plot:
    def draw(axes: list[Axes]) -> None:
        (ax,) = axes
        ax.bar(np.cumsum(shares) - shares / 2, means, shares, color=BLUE, edgecolor="white")
        ax.set_xlim(0, 1)
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        style.name_axes(ax, "Rows, from least to most influential", "Mean Cook's distance")

    note = (
        f"How far leaving out one row moves the estimates, in groups of {SMALLEST_GROUP} rows or "
        "more. A distance near 1 is large."
    )
    return Plot("Cook's distance in groups of rows", draw, (4.2, 3.3), note)
