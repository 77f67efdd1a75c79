"""How well a classifier does: its ROC curve, its calibration and its confusion matrix."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from oddsmith.model.model import Model
from oddsmith.report.analysis import Analysis
from oddsmith.report.figures import count
from oddsmith.report.plots import style
from oddsmith.report.plots.plot import Plot, naming_the_class
from oddsmith.report.plots.style import GREY, INK, MOST_CLASSES, SMALL, colour, marker
from oddsmith.validation.curves import confusion_table
from oddsmith.validation.grouped_diagnostics import risk_groups, roc_curves, smooth_curve

SOURCES = {
    "training rows": "On the training rows, which flatter the model.",
    "test images": "On the test images.",
    "new data": "On new data.",
    "cross-validation": "Cross-validated.",
    "held-out rows": "On held-out rows.",
}
_DASHES = ("-", "--", "-.")
_MOST_NUMBERED = 15  # classes whose cells are printed


def class_keys(model: Model) -> list[tuple[int, str]]:
    """For each curve, in the order of the labels: the number of its colour, and its name."""
    classes = model.response.classes
    if len(classes.labels) == 2:
        return [(0, model.response.event())]
    shown = classes.labels[:MOST_CLASSES]
    return [(classes.coded.index(label), model.response.class_title(label)) for label in shown]


def class_note(model: Model) -> str:
    n_classes = len(model.response.classes.labels)
    first = f" The first {MOST_CLASSES} are shown." if n_classes > MOST_CLASSES else ""
    return f" Each class is set against all the others.{first}" if n_classes > 2 else ""


def class_key_width(model: Model, extra: str = "") -> float:
    """The room for a key of the classes; two classes need none."""
    names = [name + extra for _, name in class_keys(model)]
    return style.key_width([*names, model.response.name]) if len(names) > 1 else 0.0


def _square(ax: Axes, top: float) -> None:
    ax.plot([0, top], [0, top], ":", color=GREY, linewidth=1)
    ax.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.02 * top, 1.02 * top))
    ax.grid(color=style.PALE, linewidth=0.6)


@naming_the_class
def roc(analysis: Analysis) -> Plot:
    model, basis = analysis.fairest.model, analysis.fairest.basis
    metrics, curves = roc_curves(analysis.fairest, analysis.include_rows, analysis.level)
    numbers, names = zip(*class_keys(model), strict=True)
    keys = list(zip(numbers, style.told_apart(names, 23), strict=True))

    def draw(axes: list[Axes]) -> None:
        (ax,) = axes
        _square(ax, 1)
        entries: list[tuple[Artist, object]] = []
        for (number, name), rates, area in zip(keys, curves, metrics["auc"], strict=False):
            (line,) = ax.plot(*rates, _DASHES[number // 4 % 3], color=colour(number))
            figure = f"{area:.3f}" if np.isfinite(area) else "no cases"
            entries.append((line, f"{name} ({figure})"))
        style.name_axes(ax, "1 − specificity", "Sensitivity")
        if len(curves) > 1:
            style.legend(ax, entries, "Class (AUC)")
            return
        area, low, high = metrics.loc[0, ["auc", "auc_low", "auc_high"]]
        text = f"AUC {area:.3f}" + (
            f"\n{analysis.interval_header} {low:.3f} to {high:.3f}" * int(low <= high)
        )
        ax.text(0.97, 0.04, text * int(area >= 0), ha="right", transform=ax.transAxes)

    size = (3.8 + class_key_width(model, " (0.000)"), 3.6)
    return Plot("ROC curve", draw, size, SOURCES[basis] + class_note(model))


def calibration(analysis: Analysis, groups: int = 10) -> Plot:
    model, basis = analysis.fairest.model, analysis.fairest.basis
    tables = risk_groups(analysis.fairest, groups, analysis.include_rows, analysis.level)
    keys = class_keys(model)
    has_bars = len(keys) == 1 and any(table["low"].notna().any() for table in tables)
    reached = np.nan_to_num(pd.concat(tables)[["predicted", "observed", "high"]]).max(initial=0)
    smooth = None
    if model.response.has_event:
        smooth = smooth_curve(analysis.fairest, analysis.include_rows, analysis.level)
        reached = np.max(smooth[["predicted", "observed"]].to_numpy(), initial=reached)
    is_smooth = smooth is not None and len(smooth) > 0
    top = 1.1 * reached if 0 < reached < 0.6 else 1.0

    def draw(axes: list[Axes]) -> None:
        (ax,) = axes
        _square(ax, top)
        entries: list[tuple[Artist, object]] = []
        for (number, name), table in zip(keys, tables, strict=False):
            x, shade = table["predicted"], colour(number)
            if has_bars:
                ax.vlines(x, table["low"], table["high"], color=shade, linewidth=1, alpha=0.55)
            shape = marker(number) + "-" * (not is_smooth)
            if smooth is not None:
                along, band = smooth["predicted"], (smooth["low"], smooth["high"])
                ax.fill_between(along, *band, color=shade, alpha=0.13, linewidth=0)
                ax.plot(along, smooth["observed"], color=shade)
            entries.append((ax.plot(x, table["observed"], shape, c=shade, ms=4.2, lw=1)[0], name))
        if len(keys) > 1:
            style.legend(ax, entries, model.response.name)
        what = "probability" if len(keys) > 1 else model.response.predicted
        style.name_axes(ax, f"Predicted {what}", "Observed share")

    bars = f", with {analysis.interval_header}s" if has_bars else ""
    note = (
        f"{SOURCES[basis]} Rows are grouped by predicted risk{bars}; the dotted line is perfect."
    ) + " The curve is a smooth fit to all of them." * is_smooth
    return Plot("Calibration", draw, (3.8 + class_key_width(model), 3.6), note + class_note(model))


def confusion(analysis: Analysis) -> Plot:
    model = analysis.trained.model
    if model.pictures and model.pictures.test and analysis.test is None and analysis.folds is None:
        table = pd.DataFrame(model.pictures.test.confusion, model.response.classes.labels)
        return _confusion_plot(model, table, "test images", 0.5)
    found = analysis.fairest
    return _confusion_plot(found.model, confusion_table(found), found.basis, found.threshold)


def _confusion_plot(model: Model, table: pd.DataFrame, basis: str, threshold: float) -> Plot:
    names, counts = (
        [model.response.class_title(label) for label in table.index],
        table.to_numpy(float),
    )
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)

    def draw(axes: list[Axes]) -> None:
        (ax,) = axes
        ax.imshow(
            shares, cmap=style.SEQUENTIAL, vmin=0, vmax=1, interpolation="none", aspect="auto"
        )
        for (row, column), share in np.ndenumerate(shares if len(names) <= _MOST_NUMBERED else []):
            cell = counts[row, column]
            text = f"{cell / 1e3:,.0f}k" if cell >= 1e4 and len(names) > 5 else count(cell)
            text += f"\n{style.percent(share)}" if len(names) <= 5 else ""
            shade = "white" if share > 0.6 else INK if cell else "#b4bac3"
            size = 9 if len(names) <= 5 else SMALL
            ax.text(column, row, text, ha="center", va="center", color=shade, size=size)
        every = -(-len(names) // 40)
        ax.set_yticks(
            range(0, len(names), every), style.labels(names[::every], style.TICK_CHARACTERS)
        )
        style.name_ticks(ax, names, 36)
        ax.tick_params(length=0)
        ax.spines[:].set(visible=True, color=style.PALE)
        style.name_axes(ax, f"Predicted {model.response}", f"Observed {model.response}")

    side = float(np.clip(0.42 * len(names), 2.7, 6.0))
    margin = style.text_width(names, style.TICK_CHARACTERS)
    rule = (
        f" The threshold for {model.response.predicted} is {threshold:g}."
        if len(names) == 2
        else ""
    )
    note = f"{SOURCES[basis]}{rule} Shading is the share of each observed class."
    return Plot(
        "Confusion matrix",
        draw,
        (side + 0.8 + margin, side + 0.6 + style.slant_height(names, 36)),
        note,
    )
