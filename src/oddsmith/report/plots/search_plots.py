"""How a model was chosen: by size, by terms, or along a penalty's path."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import MaxNLocator

from oddsmith.design.formula import term_label
from oddsmith.errors import OddsmithError
from oddsmith.inference.shrinkage import path_of
from oddsmith.model.selected import Selected
from oddsmith.report.analysis import Analysis
from oddsmith.report.plots import style
from oddsmith.report.plots.plot import Plot, naming_the_class
from oddsmith.report.plots.style import BLUE, GREY, SMALL, VERMILION, colour
from oddsmith.selection import paths
from oddsmith.selection.scope import spellings

_MOST_MODELS = 20
_MOST_TERMS = 80
_NAMED_PATHS = 8


def ring(ax: Axes, x: float, y: float) -> Artist:
    return ax.plot(x, y, "o", color=VERMILION, mfc="none", markersize=10, mew=1.6, zorder=4)[0]


def count_along(ax: Axes) -> None:
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.grid(axis="y", color=style.PALE, linewidth=0.6)


def search_of(analysis: Analysis) -> Selected:
    if (selected := analysis.trained.model.selected) is None:
        raise OddsmithError("This plot shows a search. Choose the terms with select (--select).")
    return selected


@naming_the_class
def criterion(analysis: Analysis, with_other_sizes: bool = True) -> Plot:
    selected, rows = search_of(analysis), analysis.rows if with_other_sizes else None
    by_size = paths.by_size(analysis.model, rows) if rows else None
    winner, *others = selected.contenders

    def draw(axes: list[Axes]) -> None:
        (ax,) = axes
        entries = [(ring(ax, winner.k, winner.criterion), "Chosen")]
        sizes, values = np.array([(model.k, model.criterion) for model in [winner, *others]]).T
        entries += [(ax.plot(sizes, values, "o", color=BLUE, ms=4.5, zorder=3)[0], "Top models")]
        if by_size is not None:
            path = by_size["k"], by_size["criterion"]
            entries += [(ax.plot(*path, ".-", color=GREY, lw=1)[0], "Other sizes")]
        count_along(ax)
        ax.margins(0.06, 0.08)
        style.name_axes(ax, "Parameters, k", f"{selected.label} (lower is better)")
        style.legend(ax, entries)

    notes = []
    if by_size is not None:
        notes.append(
            "Other sizes come from adding or removing one term at a time: they are good models, "
            "not proven best for their size."
        )
    if not np.isfinite(winner.criterion):
        notes.append(f"The chosen model fits exactly, so its {selected.label} is off the scale.")
    return Plot(f"{selected.label} against model size", draw, (4.4, 3.4), " ".join(notes))


@naming_the_class
def terms(analysis: Analysis) -> Plot:
    selected = search_of(analysis)
    models = selected.contenders[:_MOST_MODELS]
    used = dict.fromkeys(term for model in models for term in model.terms)
    # A polynomial or a spline is offered whole, but may be used at a lower degree.
    unused = [term_label(term) for term in selected.scope.terms if not spellings(term) & set(used)]
    names = sorted(used, key=lambda term: -sum(term in model.terms for model in models))
    names = [*names, *unused][:_MOST_TERMS] or ["(no terms)"]
    holds = np.array([[name in model.terms for model in models] for name in names], int)
    holds[:, 0] *= 2

    def draw(axes: list[Axes]) -> None:
        (ax,) = axes
        shades = ListedColormap(["#f0f2f5", "#8fc3e4", BLUE])
        ax.pcolormesh(holds, cmap=shades, vmin=0, vmax=2, edgecolors="white", linewidth=1.5)
        ax.set_yticks(np.arange(len(names)) + 0.5, style.labels(names, 36))
        labels = [f"{model.delta:.1f}{'*' * model.separated}" for model in models]
        ax.set_xticks(np.arange(len(models)) + 0.5, labels)
        ax.set(ylim=(len(names), 0), xlabel=f"{selected.label} above the chosen model")
        ax.tick_params(length=0, labelsize=SMALL)
        ax.spines[:].set_visible(False)

    note = "Each column is a model, the best on the left; a filled cell means it has the term."
    if any(model.separated for model in models):
        note += " A star marks a separated model."
    if (left_out := len(used) + len(unused) - len(names)) > 0:
        note += f" {left_out:,} rarer terms are left out."
    margin = style.text_width(names, 36)
    size = (margin + 0.3 + max(2.6, 0.38 * len(models)), 0.7 + 0.21 * max(len(names), 4))
    return Plot("The terms of the top models", draw, size, note)


@naming_the_class
def path(analysis: Analysis) -> Plot:
    model, found = analysis.trained.model, path_of(analysis.trained.model)
    sizes = (found.coef * found.spreads).reshape(len(found.strengths), -1)
    names = [model.schema.names[at].replace("[T.", "[") for at in found.columns]
    if found.coef.shape[1] > 1:
        names = [f"{label}: {name}" for label in model.response.class_titles[1:] for name in names]
    order = np.lexsort([-np.abs(sizes[-1]), -np.abs(sizes[found.chosen])])

    def draw_estimates(estimates: Axes) -> None:
        estimates.plot(found.strengths, sizes[:, order[_NAMED_PATHS:300]], c="#c5cbd3", lw=0.8)
        entries: list[tuple[Artist, object]] = [
            (estimates.plot(found.strengths, sizes[:, at], c=colour(number), lw=1.4)[0], names[at])
            for number, at in enumerate(order[:_NAMED_PATHS])
        ]
        if entries:
            style.legend(estimates, entries, "Largest")
        estimates.set_ylabel("Coefficient per SD")

    def draw(axes: list[Axes]) -> None:
        *above, scores = axes
        for ax in above:
            draw_estimates(ax)
            scores.sharex(ax)
        if found.score_errors is not None:
            low, high = found.scores - found.score_errors, found.scores + found.score_errors
            scores.fill_between(found.strengths, low, high, color=BLUE, alpha=0.15, linewidth=0)
        scores.plot(found.strengths, found.scores, color=BLUE)
        ring(scores, found.strengths[found.chosen], found.scores[found.chosen])
        for ax in axes:
            ax.set_xscale("log")
            ax.axvline(found.strengths[found.chosen], color=GREY, linestyle=":", linewidth=1)
        style.name_axes(scores, f"Strength of the {found.varied} penalty", found.score_name)

    note = f"The dotted line is the chosen strength, {found.strengths[found.chosen]:.3g}."
    if found.score_errors is not None:
        note += " The band is one standard error over the folds."
    if model.pictures is not None:  # the path of one pixel's weight tells a reader nothing
        return Plot("The score along the penalty's path", draw, (4.8, 3.2), note)
    if len(found.columns) < model.schema.n_columns - model.schema.formula.intercept:
        note += f" Only the {len(found.columns)} largest columns are drawn."
    width = 4.8 + style.key_width([names[at] for at in order[:_NAMED_PATHS]])
    return Plot("Estimates and score along the penalty's path", draw, (width, 5.2), note, 2)
