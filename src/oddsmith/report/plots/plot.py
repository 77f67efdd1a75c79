"""A plot that is ready to be drawn: on a new figure, on a user's axes, or for a page."""

import io
import textwrap
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from oddsmith.errors import OddsmithError
from oddsmith.report.analysis import Analysis
from oddsmith.report.document import printable
from oddsmith.report.plots.style import GREY, SETTINGS, SMALL, dress

_Maker = TypeVar("_Maker", bound=Callable[..., "Plot"])
Target = Axes | Sequence[Axes] | np.ndarray | None

_FOR_A_PAGE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "oddsmith",  # the same plot gives the same bytes
    "svg.image_inline": True,
}
_NOTE_CHARACTERS_PER_INCH = 15.5
_NOTE_LINE_HEIGHT = 0.14  # inches


class _Figure(Figure):
    """A figure that pyplot does not track, and that a notebook shows all the same."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


@dataclass(frozen=True)
class Plot:
    description: str  # for readers who cannot see it
    draw: Callable[[list[Axes]], None]  # gets one axes for each panel
    size: tuple[float, float]  # inches
    note: str = ""  # what a reader must know; printed under the plot
    panels: int = 1
    columns: int = 1
    held: str = ""  # where the variables that are not shown are held

    @property
    def caption(self) -> str:
        return f"{self.note} {self.held}".strip()

    def figure(self, ax: Target = None) -> Figure:
        """Draw the plot with its note, and return the figure that holds it."""
        with rc_context(SETTINGS):
            if ax is not None:
                return self._drawn_on(self._given_axes(ax))
            note = self._wrapped_note(self.size[0])
            figure = self._new_figure(len(note.splitlines()) * _NOTE_LINE_HEIGHT)
            if note:
                figure.supxlabel(note, x=0.012, ha="left", fontsize=SMALL, color=GREY)
            return figure

    def svg(self) -> bytes:
        """The plot without its note. Text stays text, for a browser to set in its own fonts."""
        picture = io.BytesIO()
        with rc_context(SETTINGS | _FOR_A_PAGE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            unsigned = dict.fromkeys(["Date", "Creator", "Format", "Type"])
            # savefig would draw everything twice, once just to lay it out.
            FigureCanvasSVG(self._new_figure(0)).print_svg(picture, metadata=unsigned)
        return picture.getvalue()

    @property
    def _shape(self) -> tuple[int, int]:
        return -(-self.panels // self.columns), self.columns

    def _new_figure(self, extra_height: float) -> Figure:
        width, height = self.size
        layout = ConstrainedLayoutEngine(h_pad=0.06, w_pad=0.06)
        figure = _Figure((width, height + extra_height), dpi=150, layout=layout)
        grid = figure.add_gridspec(*self._shape)
        self._draw([figure.add_subplot(grid[at]) for at in range(self.panels)])
        return figure

    def _draw(self, axes: list[Axes]) -> None:
        for ax in axes:
            dress(ax)
        self.draw(axes)

    def _given_axes(self, target: Axes | Sequence[Axes] | np.ndarray) -> list[Axes]:
        axes = list(np.ravel(np.array(target, dtype=object)))
        if not all(isinstance(ax, Axes) for ax in axes):
            raise OddsmithError(f"ax must be a matplotlib Axes, not {type(target).__name__}.")
        if len(axes) == self.panels:
            return axes
        place = axes[0].get_subplotspec() if len(axes) == 1 else None
        if place is None:
            raise OddsmithError(
                f"This plot has {self.panels} panels. Pass as ax one subplot, or that many axes."
            )
        axes[0].set_axis_off()
        grid = place.subgridspec(*self._shape)
        return [axes[0].figure.add_subplot(grid[at]) for at in range(self.panels)]

    def _drawn_on(self, axes: list[Axes]) -> Figure:
        self._draw(axes)
        corner = axes[(self._shape[0] - 1) * self.columns]
        figure = corner.figure.figure
        if note := self._wrapped_note(corner.bbox.width / figure.dpi * self.columns):
            corner.annotate(
                note,
                (0, 0),
                (0, -5),
                xycoords=("axes fraction", corner.xaxis.label),
                textcoords="offset points",
                va="top",
                fontsize=SMALL,
                color=GREY,
            )
        return figure

    def _wrapped_note(self, inches: float) -> str:
        width = max(20, int(inches * _NOTE_CHARACTERS_PER_INCH))
        return textwrap.fill(printable(self.caption), width).replace("$", r"\$")


def naming_the_class(make: _Maker) -> _Maker:
    """For a plot whose axes do not say which class is modelled: its note does."""

    @wraps(make)
    def named(analysis: Analysis, *arguments: Any, **options: Any) -> Plot:
        plot, modelled = (
            make(analysis, *arguments, **options),
            analysis.trained.model.response.modelled,
        )
        return (
            replace(plot, note=f"Modelled: {modelled}. {plot.note}".strip()) if modelled else plot
        )

    return cast(_Maker, named)
