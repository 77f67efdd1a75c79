"""The one look that all plots share, and how users' text is put into them."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise, zip_longest
from math import ceil
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from oddsmith.report.document import printable

# Okabe and Ito's colours, then three of Paul Tol's. Markers differ too, for print in grey.
_COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"),
    *("#56B4E9", "#332288", "#999933", "#882255", "#444444"),
)
_MARKERS = "o^sDvPX<>*h"
BLUE, VERMILION = _COLOURS[:2]
INK, GREY, PALE = "#1c2430", "#66707d", "#e3e7ec"
DIVERGING = LinearSegmentedColormap.from_list("diverging", [BLUE, "#ffffff", VERMILION])
SEQUENTIAL = LinearSegmentedColormap.from_list("sequential", ["#ffffff", "#56B4E9", "#08457e"])

MOST_CLASSES = 12  # that get a curve or a panel of their own
_CHARACTER_WIDTH = 0.072  # inches, on average
SMALL = 8  # points
TICK_CHARACTERS = 22
_KEY_CHARACTERS = 34
LARGEST_DRAWN = 1e150  # an axis that reached much further would overflow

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


def told_apart(names: Sequence[object], most: int) -> list[str]:
    """Shorten names so that no two come to read the same. As a last resort, number them."""
    wholes = [printable(str(name)) for name in names]
    alike = defaultdict(list)
    for whole in dict.fromkeys(wholes):
        alike[shortened(whole, most)].append(whole)
    short: dict[str, str] = {}
    for text, group in alike.items():
        fork = next((at for at, c in enumerate(zip_longest(*group)) if len(set(c)) > 1), 0)
        short |= {whole: _around(whole, fork, most) if group[1:] else text for whole in group}
    if len(set(short.values())) < len(short):
        short = {name: f"{at}: {shortened(name, most - 4)}" for at, name in enumerate(short, 1)}
    return [short[whole] for whole in wholes]


def _around(text: str, place: int, most: int) -> str:
    rest = text if place < most * 2 // 3 else "…" + text[place - most // 2 :]
    return rest if len(rest) <= most else rest[: most - 1] + "…"


def labels(names: Sequence[object], width: int, lines: int = 1) -> list[str]:
    """Fit users' names into a few lines, and keep matplotlib from reading them as mathematics."""
    texts = told_apart(names, width * lines)
    if any(len(textwrap.wrap(text, width)) > lines for text in texts):  # they break at spaces
        texts = told_apart(names, width + (lines - 1) * width * 2 // 3)
    wrapped = (textwrap.fill(text, width) if len(text) > width else text for text in texts)
    return [text.replace("$", r"\$") for text in wrapped]


def plain(text: object, width: int = 48, lines: int = 1) -> str:
    return labels([text], width, lines)[0]


def text_width(names: Sequence[object], most: int) -> float:
    """The inches that the longest name takes, once shortened."""
    return min(most, max((len(str(name)) for name in names), default=0)) * _CHARACTER_WIDTH


def key_width(names: Sequence[object]) -> float:
    """The inches that a key beside the axes takes."""
    return 0.5 + 0.9 * text_width(names, _KEY_CHARACTERS)


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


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
    texts = [f" {text}" for text in labels([name for _, name in entries], _KEY_CHARACTERS)]
    layout: dict[str, Any] = {"handletextpad": 0.3, "handlelength": 1.5, "borderaxespad": 0.2}
    if title is None:
        fits = sum(len(text) + 5 for text in texts) <= 60
        layout |= {"loc": "lower left", "bbox_to_anchor": (0, 1), "columnspacing": 1.0}
        layout["ncols"] = len(texts) if fits else 1 + (max(map(len, texts)) <= 24)
    else:
        layout |= {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "title": plain(title, 24)}
    ax.legend([handle for handle, _ in entries], texts, alignment="left", **layout)


def tick_ratios(axis: Axis, decades: float, most: int) -> None:
    """Put about `most` plain numbers on a log scale that spans this many powers of ten."""
    if decades < 0.8:
        axis.set_major_locator(MaxNLocator(most - 1, steps=[1, 2, 5, 10]))
    elif decades * 2 < most:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades * 3 < most else (1, 3)))
    else:
        stride = ceil(decades / (most + 0.5))
        powers = (stride * k for k in range(-most, most + 1))
        axis.set_ticks([10.0**power for power in powers if abs(power) < 99])
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())


def name_ticks(ax: Axes, names: Sequence[object], room: int = 48) -> None:
    """Put names along the x axis, slanted if they would touch in `room` characters."""
    every = -(-len(names) // 40)
    ax.set_xticks(range(0, len(names), every), labels(names[::every], TICK_CHARACTERS))
    for text in ax.get_xticklabels() if slant_height(names, room) else []:
        text.set(rotation=40, horizontalalignment="right", rotation_mode="anchor")


def slant_height(names: Sequence[object], room: int) -> float:
    """The extra inches that names along the x axis take; none if they fit side by side."""
    lengths = [min(len(str(name)), TICK_CHARACTERS) for name in names]
    widest = max(map(sum, pairwise(lengths)), default=0) / 2
    return 0.55 * text_width(names, TICK_CHARACTERS) if (widest + 1) * len(names) > room else 0.0
