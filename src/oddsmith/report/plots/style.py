"""The one look that all plots share, and how users' text is put into them."""

import textwrap
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from oddsmith.report.document import printable

# Okabe and Ito's colours, then three of Paul Tol's. Markers differ too, for print in grey.
_COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"),
    *("#56B4E9", "#332288", "#999933", "#882255", "#444444"),
)
_MARKERS = "o^sDvPX<>*h"
BLUE, VERMILION, GREEN = _COLOURS[:3]
INK, GREY, PALE = "#1c2430", "#66707d", "#e3e7ec"
DIVERGING = LinearSegmentedColormap.from_list("diverging", [BLUE, "#ffffff", VERMILION])
SEQUENTIAL = LinearSegmentedColormap.from_list("sequential", ["#ffffff", "#56B4E9", "#08457e"])

MOST_CLASSES = 12  # that get a curve or a panel of their own
CHARACTER_WIDTH = 0.072  # inches, on average
SMALL = 8  # points

SETTINGS: dict[Any, Any] = {
    "font.family": "sans-serif",
    "font.size": 9,
    "text.color": INK,
    "text.usetex": False,
    "text.parse_math": True,  # which turns an escaped dollar back into a plain one
    "axes.edgecolor": GREY,
    "axes.facecolor": "white",
    "axes.grid": False,
    "axes.labelcolor": INK,
    "axes.labelsize": 9,
    "axes.titlelocation": "left",
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "figure.facecolor": "white",
    "legend.fontsize": SMALL,
    "legend.frameon": False,
    "legend.title_fontsize": SMALL,
    "lines.linewidth": 1.6,
}


def colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def marker(number: int) -> str:
    return _MARKERS[number % len(_MARKERS)]


def shortened(text: object, most: int) -> str:
    """Cut the middle out of a long name, since its end often tells it from its neighbours."""
    whole = printable(str(text))
    tail = (most - 1) // 2
    return whole if len(whole) <= most else f"{whole[: most - 1 - tail]}…{whole[-tail:]}"


def plain(text: object, width: int = 48, lines: int = 1) -> str:
    """Fit a user's text into a few lines, and keep matplotlib from reading it as mathematics."""
    fitted = shortened(text, width + (lines - 1) * width * 2 // 3)  # lines end early, at a space
    if len(fitted) > width:
        fitted = textwrap.fill(fitted, width)
    return fitted.replace("$", r"\$")


def dress(ax: Axes) -> None:
    """Style the axes themselves, which a user may have made under other settings."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set(color=GREY, linewidth=0.8)
    ax.tick_params(which="both", color=GREY, labelcolor=INK, labelsize=8.5, width=0.8)
    ax.set_axisbelow(True)


def name_axes(ax: Axes, x: object, y: object) -> None:
    ax.set_xlabel(plain(x, 52, 2), color=INK, fontsize=9)
    ax.set_ylabel(plain(y, 40, 2), color=INK, fontsize=9)


def legend(ax: Axes, entries: Sequence[tuple[Artist, object]], title: str | None = None) -> None:
    """A key above the axes or, when it has a title, beside them. It never hides the data."""
    # The leading space keeps matplotlib from hiding a label that starts with an underscore.
    handles, labels = [entry[0] for entry in entries], [f" {plain(e[1], 34)}" for e in entries]
    layout: dict[str, Any] = {"handletextpad": 0.3, "handlelength": 1.5, "borderaxespad": 0.2}
    if title is None:
        fits = sum(len(text) + 5 for text in labels) <= 60
        layout |= {"loc": "lower left", "bbox_to_anchor": (0, 1), "columnspacing": 1.0}
        layout["ncols"] = len(labels) if fits else 1 + (max(map(len, labels)) <= 24)
    else:
        layout |= {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "title": plain(title, 24)}
    ax.legend(handles, labels, alignment="left", **layout)


def name_ticks(ax: Axes, names: Sequence[object], room: int = 48) -> None:
    """Put names along the x axis, slanted if they would touch in `room` characters."""
    every = -(-len(names) // 40)
    texts = [plain(name, 22) for name in names[::every]]
    widest = max((len(a) + len(b) for a, b in pairwise(texts)), default=0) / 2
    is_crowded = (widest + 1) * len(texts) > room
    ax.set_xticks(range(0, len(names), every), texts)
    for text in ax.get_xticklabels() if is_crowded else []:
        text.set(rotation=40, horizontalalignment="right", rotation_mode="anchor")
