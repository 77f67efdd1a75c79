"""What acting on a classifier gains: its decision curve, and its precision against its recall."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from oddsmith.report.analysis import Analysis
from oddsmith.report.plots import style
from oddsmith.report.plots.class_plots import SOURCES, class_key_width, class_keys, class_note
from oddsmith.report.plots.plot import Plot, naming_the_class
from oddsmith.report.plots.style import GREY, colour
from oddsmith.validation.grouped_diagnostics import decision_curves, roc_curves


@naming_the_class
def decision(analysis: Analysis) -> Plot:
    found = analysis.fairest
    tables, keys = decision_curves(found, analysis.include_rows), class_keys(found.model)
    top = max(max(table["net_benefit"].max(), table["treat_all"].max(), 1e-3) for table in tables)

    def draw(axes: list[Axes]) -> None:
        (ax,) = axes
        ax.grid(color=style.PALE, linewidth=0.6)
        entries: list[tuple[Artist, object]] = []
        for (number, name), table in zip(keys, tables, strict=False):
            x, shade = table["threshold"], colour(number)
            (line,) = ax.plot(x, table["net_benefit"], color=shade, zorder=3)
            (everyone,) = ax.plot(x, table["treat_all"], "--", c=shade if keys[1:] else GREY, lw=1)
            entries.append((line, name if keys[1:] else "Model"))
        nobody = ax.axhline(0, color=style.INK, linestyle=":", linewidth=1)
        if keys[1:]:
            style.legend(ax, entries, found.model.response.name)
        else:
            style.legend(ax, [*entries, (everyone, "Treat all"), (nobody, "Treat none")])
        ax.set(xlim=(0, max(t["threshold"].max() for t in tables)), ylim=(-0.15 * top, 1.08 * top))
        style.name_axes(ax, "Threshold probability", "Net benefit")

    note = (
        f"{SOURCES[found.basis]} The model helps at the thresholds where it lies above both "
        "treating all (dashed) and treating none (dotted)."
    )
    size = (3.8 + class_key_width(found.model), 3.6)
    return Plot("Decision curve", draw, size, note + class_note(found.model))


@naming_the_class
def precision_recall(analysis: Analysis) -> Plot:
    found = analysis.fairest
    metrics, curves = roc_curves(found, analysis.include_rows, analysis.level)
    keys, total = class_keys(found.model), found.sums.weight

    def draw(axes: list[Axes]) -> None:
        (ax,) = axes
        ax.grid(color=style.PALE, linewidth=0.6)
        entries: list[tuple[Artist, object]] = []
        figures = metrics[["n", "average_precision"]].to_numpy()
        for (number, name), rates, (cases, mean) in zip(keys, curves, figures, strict=False):
            false_alarms, hits = np.nan_to_num(rates[:, 1:]) * [[total - cases], [cases]]
            precision = hits / np.maximum(hits + false_alarms, 1e-300)
            points = np.append(0, rates[1, 1:]), np.append(precision[:1], precision)
            (line,) = ax.plot(*points, color=colour(number), drawstyle="steps-pre")
            ax.axhline(cases / total, color=colour(number) if keys[1:] else GREY, ls=":", lw=1)
            figure = f"{mean:.3f}" if np.isfinite(mean) else "no cases"
            entries.append(
                (line, f"{name} ({figure})" if keys[1:] else f"Average precision {figure}")
            )
        style.legend(ax, entries, "Class (average)" if keys[1:] else None)
        ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        style.name_axes(ax, "Recall (sensitivity)", "Precision")

    note = f"{SOURCES[found.basis]} The dotted line is chance.{class_note(found.model)}"
    size = (3.8 + class_key_width(found.model, " (0.000)"), 3.6)
    return Plot("Precision-recall curve", draw, size, note)
