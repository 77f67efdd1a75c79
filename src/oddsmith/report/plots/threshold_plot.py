"""An ordinal model's odds ratios beside those that each threshold has by itself."""

import numpy as np
from matplotlib.axes import Axes

from oddsmith.errors import OddsmithError
from oddsmith.inference.findings import notable_columns
from oddsmith.report.analysis import Analysis
from oddsmith.report.plots import style
from oddsmith.report.plots.plot import Plot
from oddsmith.report.plots.style import BLUE, GREY, SMALL
from oddsmith.report.tables.threshold_tables import threshold_ratios

_MOST_PANELS, _PANELS_IN_ROW = 12, 3


def thresholds(analysis: Analysis) -> Plot:
    model, table = analysis.trained.model, analysis.once(threshold_ratios)
    chosen, cuts = notable_columns(analysis.model), model.response.threshold_names
    if len(chosen) == 0:
        raise OddsmithError("The model has no terms, so there are no odds ratios to plot.")
    shown = np.sort(chosen[:_MOST_PANELS])
    common = np.exp(analysis.coefficients["estimate"].to_numpy()[shown])
    names, columns = [model.schema.names[at] for at in shown], min(len(shown), _PANELS_IN_ROW)

    def draw(axes: list[Axes]) -> None:
        titles, places = (
            style.labels([name.replace("[T.", "[") for name in names], 26, 2),
            np.arange(len(cuts)),
        )
        for number, ax in enumerate(axes):
            own = table[table["term"] == names[number]]
            ratio, low, high = np.clip(own[["odds_ratio", "low", "high"]].to_numpy().T, 1e-6, 1e6)
            ax.axvline(1, color=GREY, linewidth=0.8)
            if 0 < common[number] < np.inf:
                ax.axvline(common[number], color=BLUE, linestyle="--", linewidth=1)
            ax.hlines(places, low, high, color=BLUE, linewidth=1.4)
            ax.plot(ratio, places, "s", color=BLUE, markersize=4.2)
            for at in places[np.isnan(ratio)]:
                ax.text(
                    0.5,
                    at,
                    "not finite",
                    transform=ax.get_yaxis_transform(),
                    size=7,
                    ha="center",
                    va="center",
                )
            ax.set_xscale("log")
            limits = ax.get_xlim()
            style.tick_ratios(ax.xaxis, np.log10(limits[1] / limits[0]), 4)
            ax.set(xlim=limits, ylim=(len(cuts) - 0.5, -0.5))
            ax.set_yticks(
                places, style.labels(cuts, 24) if number % columns == 0 else [], size=SMALL
            )
            ax.set_title(titles[number], fontsize=9)

    note = (
        f"Odds ratios of a higher class ({analysis.interval_header}s), from a separate "
        "logit at each threshold. The dashed line is the ordinal model's one ratio."
    )
    if len(chosen) > len(shown):
        note += f" The {len(shown)} strongest of {len(chosen):,} columns are shown."
    width = style.text_width(cuts, 24) + 0.4 + max(2.1 * columns, 4.0)
    size = width, (0.25 * len(cuts) + 0.8) * -(-len(shown) // columns)
    return Plot("Odds ratios at each threshold", draw, size, note, len(shown), columns)
