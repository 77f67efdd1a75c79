"""A selected polynomial beside its rivals of lower and higher degree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from oddsmith.design.expressions import columns_in
from oddsmith.design.names import folded
from oddsmith.errors import OddsmithError, listing
from oddsmith.inference.predictors import held_values, inputs_of
from oddsmith.model.imputation.filled_fits import prepare_again
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows
from oddsmith.report.analysis import Analysis
from oddsmith.report.plots import style
from oddsmith.report.plots.effect_plots import effect_of
from oddsmith.report.plots.plot import Plot
from oddsmith.report.plots.search_plots import count_along, ring, search_of
from oddsmith.report.plots.style import BLUE, colour, plain
from oddsmith.selection import paths
from oddsmith.selection.choosing import fit_on_same_rows
from oddsmith.selection.scope import Scope


@dataclass(frozen=True)
class Ladder:
    variable: str  # what is raised to powers
    column: str  # of the data, which that is computed from
    scores: pd.DataFrame  # degree, misfit, aic, bic
    chosen: int
    fits: dict[int, Model]  # by degree: too low, chosen and too high, where there are such


def by_degree(analysis: Analysis) -> pd.DataFrame:
    search_of(analysis)
    return paths.by_degree(analysis.model, analysis.rows_for("This plot"))


def degree(analysis: Analysis, variable: str | None = None) -> Plot:
    table, rows = analysis.once(by_degree), analysis.rows_for("This plot")
    found = _ladder(analysis.model, rows, table, variable)
    widest = found.fits[max(found.fits)]
    inputs = inputs_of(widest, rows, [found.column])
    held = held_values(widest, inputs, {})
    curves = [effect_of(analysis, fit, inputs, held, [found.column]) for fit in found.fits.values()]
    return _degree_plot(analysis.model, found, curves)


def _ladder(model: Model, rows: Rows, by_degree: pd.DataFrame, variable: str | None) -> Ladder:
    """`model` is a search's winner. By default, the first of its polynomials is taken."""
    assert model.selected is not None
    names = {folded(name): name for name in by_degree["variable"]}
    if not names:
        raise OddsmithError("The search chose no degree. Offer it a term such as poly(x, 6).")
    name = next(iter(names.values())) if variable is None else names.get(folded(str(variable)))
    if name is None:
        raise OddsmithError(f"The search chose a degree for {listing(names.values())} only.")
    table = by_degree[by_degree["variable"] == name].set_index("degree")
    wide, census = prepare_again(model, rows, model.selected.scope)
    misfit = table[model.response.misfit_name.lower()]
    loglik = misfit.map(
        lambda value: model.family.loglik(value / 2, census.n, census.log_weight_sum)
    )
    scores = {
        "misfit": misfit,
        "aic": 2 * table["k"] - 2 * loglik,
        "bic": np.log(census.n) * table["k"] - 2 * loglik,
    }
    chosen = int(table["chosen"].idxmax())
    scope = Scope(wide.encoder.schema)
    formulas = {
        degree: scope.formula_of(scope.model_of(terms)) for degree, terms in table["terms"].items()
    }
    shown = sorted({int(table.index[int(chosen > table.index[1])]), chosen, int(table.index[-1])})
    fits = {degree: fit_on_same_rows(model, rows, formulas[degree])[0] for degree in shown}
    first_power = [term for term in formulas[table.index[1]].terms if term not in formulas[0].terms]
    column = columns_in(*first_power[0])[0] if first_power else name
    return Ladder(name, column, pd.DataFrame(scores).reset_index(), chosen, fits)


def _degree_plot(model: Model, ladder: Ladder, curves: Sequence[Plot]) -> Plot:
    """`curves` has an effect plot for each of the ladder's fits."""
    # Without the variable, the scores are usually so high that they would flatten the rest.
    scores = ladder.scores[ladder.scores["degree"] >= min(1, ladder.chosen - 1)]
    titles = {"misfit": model.response.misfit_name, "aic": "AIC", "bic": "BIC"}

    def draw(axes: list[Axes]) -> None:
        for ax, (column, title) in zip(axes, titles.items(), strict=False):
            ax.plot(scores["degree"], scores[column], "o-", color=BLUE, markersize=3.5, lw=1.2)
            best = scores.loc[scores[column].idxmin()]
            if column != "misfit":
                ring(ax, best["degree"], best[column])
                title += f": lowest at {best['degree']:g}"
            count_along(ax)
            ax.margins(0.07, 0.1)
            ax.set(title=title, xlabel=plain(f"Degree in {ladder.variable}", 28, 2))
        for ax, power, curve in zip(axes[3:], ladder.fits, curves, strict=True):
            curve.draw([ax])
            verdict = ["Under-fitted", "Chosen", "Over-fitted"][np.sign(power - ladder.chosen) + 1]
            ax.set_title(f"{verdict}: degree {power}")
            if ax is not axes[3]:
                ax.sharey(axes[3])
                ax.set_ylabel("")
            if key := ax.get_legend():
                key.remove()
        if len(names := model.response.class_titles[: style.MOST_CLASSES]) > 2:
            lines = [Line2D([], [], color=colour(number)) for number in range(len(names))]
            style.legend(axes[-1], list(zip(lines, names, strict=True)), model.response.name)

    assert model.selected is not None
    note = f"The degree was chosen by {model.selected.label}. {curves[-1].caption}"
    width = 7.6 + 1.2 * (model.family.n_predictors > 1)
    return Plot("Fit against polynomial degree", draw, (width, 5.2), note, 3 + len(curves), 3)
