"""What a page is made of, beyond the headings, paragraphs and grids of a summary."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from oddsmith.errors import OddsmithError
from oddsmith.report.document import Content
from oddsmith.report.plots.plot import Plot


@dataclass(frozen=True)
class Statement:
    subject: str
    note: str
    sentences: Sequence[str]


@dataclass(frozen=True)
class Statements:
    items: Sequence[Statement]


@dataclass(frozen=True)
class Caution:
    text: str


@dataclass(frozen=True)
class Omission:
    """Stands where something does not apply, and says why."""

    reason: str


@dataclass(frozen=True)
class Gallery:
    """Plots that share a line where there is room."""

    plots: Sequence[Plot]
    caption: str = ""  # for all of them, in place of their own


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Calculator:
    fields: list[dict[str, Any]]
    results: list[tuple[int, str]]  # a position among the script's results, and its label
    has_gauges: bool
    interval_name: str
    note: str
    data: dict[str, Any]


Block = Content | Statements | Caution | Omission | Gallery | Code | Calculator


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    blocks: Sequence[Block]


NO_ROWS = Omission("This needs the training rows, which a saved model does not hold.")
TOO_FEW = Omission(
    "With so few rows, these plots would show single ones. include_rows=True (--include-rows) "
    "adds them."
)


def drawn(*makers: Callable[[], Plot]) -> list[Block]:
    """The plots that apply, and the reason for each that does not."""
    plots, omissions = [], []
    for make in makers:
        try:
            plots.append(make())
        except OddsmithError as error:
            omissions.append(Omission(str(error)))
    return [*[Gallery(plots)] * bool(plots), *omissions]
