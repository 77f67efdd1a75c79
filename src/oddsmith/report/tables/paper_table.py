"""A table that is laid out for a paper."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from oddsmith.design.names import folded
from oddsmith.errors import OddsmithError, listing, suggestion
from oddsmith.report.document import Content, Grid, Heading, Paragraph, as_html, as_text

INDENT = "  "
_NAME_WIDTH = 36  # characters; the figures are wider than a terminal leaves room for


class PaperTable(pd.DataFrame):
    """A data frame of text, which prints and exports with its title and footnotes.

    Edit it as any other, for example to drop or rename a column. Spaces before a row's name
    indent it.

    Attributes:
        title: The line above the table.
        notes: The footnotes, as a list of lines.
        figures: The numbers behind the cells, unrounded, as a plain data frame.
    """

    _metadata = ["title", "notes", "figures"]  # noqa: RUF012 (pandas carries these through edits)
    title: str = ""
    notes: Sequence[str] = ()
    figures: pd.DataFrame | None = None

    @classmethod
    def of(
        cls,
        title: str,
        header: Sequence[str],
        rows: Sequence[Sequence[str]],
        notes: Sequence[str],
        figures: pd.DataFrame,
    ) -> "PaperTable":
        """A short row is filled with blanks."""
        filled = [[*row, *[""] * (len(header) - len(row))] for row in rows]
        table = cls(filled, columns=header, dtype=object)
        table.title, table.notes, table.figures = title, list(notes), figures
        return table

    @property
    def _constructor(self) -> type["PaperTable"]:
        return PaperTable

    def header(self) -> list[str]:
        return [str(name) for name in [*filter(None, [self.index.name]), *self.columns]]

    def cells(self) -> list[list[str]]:
        rows = self.itertuples(index=bool(self.index.name), name=None)
        return [["" if pd.isna(cell) else str(cell) for cell in row] for row in rows]

    def document(self) -> list[Content]:
        header, rows = self.header(), [row if any(row[1:]) else row[:1] for row in self.cells()]
        body: Content = Grid(header, rows, _NAME_WIDTH)
        if len(header) < 2:
            body = Paragraph([cell for row in (header, *rows) for cell in row])
        return [Heading(self.title), body, Paragraph(self.notes)]

    def __repr__(self) -> str:
        return as_text(self.document())

    def _repr_html_(self) -> str:
        return as_html(self.document())


def variable_labels(
    names: Sequence[str], stored: Mapping[str, str], given: Any, others: Sequence[str] = ()
) -> dict[str, str]:
    """What to call each column: as `given`, else as its file does, else by its name.

    `given` may also name `others`, which are not shown.
    """
    if given is not None and not isinstance(given, Mapping):
        raise OddsmithError(f'labels is {given!r}. Give a dict, as in {{"age": "Age, years"}}.')
    known = list(dict.fromkeys([*names, *others]))
    labels = {name: name for name in names}
    for source in stored, given or {}:
        exact = {str(name): str(text).strip() for name, text in source.items()}
        loose = {folded(name): text for name, text in exact.items() if name not in known}
        labels = {n: exact.get(n) or loose.get(folded(n)) or old for n, old in labels.items()}
    for name in map(str, given or {}):
        if folded(name) not in map(folded, known):
            hint = suggestion(name, known) or f" The variables are {listing(known, 20)}."
            raise OddsmithError(f"labels names {name!r}, which is not a variable here.{hint}")
    return labels


def level_text(level: object) -> str:
    if isinstance(level, bool):
        return "Yes" if level else "No"
    return f"{level + 0:.12g}" if isinstance(level, float) else str(level).strip()


def with_minus(number: str) -> str:
    """The printer's minus, which also keeps a spreadsheet from taking a cell for a formula."""
    return number.replace("-", "−")
