"""Write a table of results for a spreadsheet or a paper. Names from the data stay text."""

import os
from math import isinf, isnan
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, get_args

import pandas as pd
import pyarrow as pa

from oddsmith.errors import OddsmithError, listing
from oddsmith.io.atomic import atomic_write
from oddsmith.io.table_writer import csv_blocks, write_table
from oddsmith.io.tables import Dialect
from oddsmith.io.training_files import refuse_protected
from oddsmith.model.options import require_choice
from oddsmith.model.responses.labelled_table import modelled_note
from oddsmith.report.document import printable
from oddsmith.report.figures import count, figure, p_value, ratio
from oddsmith.report.tables import typesetting
from oddsmith.report.tables.paper_table import PaperTable
from oddsmith.report.tables.typesetting import Sheet

Style = Literal["csv", "markdown", "latex", "html"]

_STYLES: dict[str, Style] = {".html": "html", ".md": "markdown", ".tex": "latex"}
_WRITERS = {"markdown": typesetting.markdown, "latex": typesetting.latex, "html": typesetting.html}
FOR_READING = (".docx", *_STYLES)
EXTENSIONS = (".csv", ".tsv", ".xlsx", *FOR_READING)

_LABELS = ("class", "term", "terms", "metric")
_COUNTS = ("n", "df", "k", "unscored", "hosmer_lemeshow_df")
_TWO_DECIMALS = ("loglik", "criterion", "delta", "aic", "bic", "aicc")


def export(table: pd.DataFrame | pd.Series, path: str | os.PathLike[str], digits: int = 3) -> None:
    """Write any table of results, in the format that the file's extension names.

    Args:
        table: A result such as `fit.odds_ratios()` or `fit.metrics()`.
        path: `.csv`, `.tsv` and `.xlsx` keep every digit. `.docx` (Word), `.html`, `.md`
            (Markdown) and `.tex` (LaTeX, for the booktabs package) are rounded for reading.
        digits: How many significant digits the rounded formats show. A `PaperTable` is text
            already, and is written as it is.
    """
    extension = checked_extension(path)
    refuse_protected(path)
    if extension not in FOR_READING:
        write_table([_as_arrow(_with_modelled(table))], path, Dialect())
        return
    sheet = _sheet(table, digits)
    with atomic_write(path) as temporary:
        if extension == ".docx":
            from oddsmith.report.tables.word_table import write_word

            write_word(sheet, temporary)
        else:
            text = _WRITERS[_STYLES[extension]](sheet)
            temporary.write_text(text, encoding="utf-8", errors="replace")


def checked_extension(path: str | os.PathLike[str]) -> str:
    if (extension := Path(path).suffix.lower()) not in EXTENSIONS:
        raise OddsmithError(
            f"Cannot tell a format from the name {path}. End it in one of {listing(EXTENSIONS)}."
        )
    return extension


def format_table(
    table: pd.DataFrame | pd.Series, style: Style = "markdown", digits: int = 3
) -> str:
    """Return a table as "markdown", "latex", "html" or "csv" text, as `export` writes it."""
    require_choice("style", style, get_args(Style))
    if style == "csv":
        return b"".join(csv_blocks([_as_arrow(_with_modelled(table))], Dialect())).decode()
    return _WRITERS[style](_sheet(table, digits))


def _sheet(table: pd.DataFrame | pd.Series, digits: int) -> Sheet:
    if not isinstance(digits, Integral) or not 1 <= digits <= 15:
        raise OddsmithError(f"digits is {digits!r}, but it must be a whole number from 1 to 15.")
    if isinstance(table, PaperTable):
        names, notes, *cells = (
            [printable(str(text)) for text in row]
            for row in (table.header(), table.notes, *table.cells())
        )
        return Sheet(names, cells, [True] * len(names), printable(table.title), notes, True)
    flat = _flat(table)
    header = [printable(name) for name in flat.columns]
    is_text = [
        kind.kind not in "iuf" or (name in _LABELS and _has_own_names(table))
        for name, kind in zip(header, flat.dtypes, strict=True)
    ]
    of_ratios = "odds_ratio" in header and "estimate" not in header
    named = [f"odds_{name}" if of_ratios and name in ("low", "high") else name for name in header]
    rows = []
    if not _has_own_names(table):
        named = [""] * len(header)
    is_of_metrics = isinstance(table, pd.Series) and _has_own_names(table)
    for row in flat.itertuples(index=False):
        kinds = ["metric", str(row[0])] if is_of_metrics else named
        rows.append([printable(cell_text(k, v, digits)) for k, v in zip(kinds, row, strict=True)])
    return Sheet(header, rows, is_text, "", list(map(printable, modelled_note(table))))


def cell_text(column: str, value: Any, digits: int = 3) -> str:
    """A value as a reader of this column wants it."""
    if isinstance(value, tuple):
        return " + ".join(map(str, value)) or "(none)"
    if column in _LABELS or isinstance(value, bool | Integral) or not isinstance(value, Real):
        return "" if pd.isna(value) else str(value)
    value = float(value)
    if isnan(value) or isinf(value):
        return figure(value)
    if column == "p" or column.endswith("_p"):
        return p_value(value)
    if column in _COUNTS or column.endswith(("_positives", "_negatives")):
        return count(value)
    if column == "per" or (column == "observed" and value.is_integer()):
        return f"{value:g}"
    if column in _TWO_DECIMALS:
        return f"{value:.2f}"
    return ratio(value) if column.startswith("odds_") and digits == 3 else figure(value, digits)


def _has_own_names(table: pd.DataFrame | pd.Series) -> bool:
    """Whether `p` means a p-value, and not a variable or class of that name, as in `fit.coef`."""
    if isinstance(table, pd.Series):
        return "notes" in table.attrs or list(table.index) == ["df", "statistic", "p"]
    return table.index.inferred_type != "string" or table.index.name in _LABELS


def _flat(table: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """One row of column names, with an index that says something as the first columns."""
    if isinstance(table, PaperTable):
        notes = [[note, *[""] * (len(table.header()) - 1)] for note in table.notes]
        return pd.DataFrame([*table.cells(), *notes], columns=table.header())
    if isinstance(table, pd.Series):
        label = "metric" if _has_own_names(table) else str(table.index.name or "row")
        return pd.DataFrame({label: table.index, str(table.name or "value"): table.to_numpy()})
    if not isinstance(table, pd.DataFrame):
        raise OddsmithError(f"{type(table).__name__} is not a table. Pass one, as in fit.table().")
    if table.index.name or not ("term" in table or table.index.equals(pd.RangeIndex(len(table)))):
        names = [name or "row" for name in table.index.names]
        table = table.reset_index(names=names, allow_duplicates=True)
    parts = (name if isinstance(name, tuple) else (name,) for name in table.columns)
    return table.set_axis([" ".join(map(str, name)).strip() for name in parts], axis=1)


def _with_modelled(table: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """A spreadsheet has no caption, so a last column says which class is modelled."""
    flat = _flat(table)
    is_said = "modelled" in flat or "modelled" not in table.attrs
    return flat if is_said else flat.assign(modelled=table.attrs["modelled"])


def _as_arrow(table: pd.DataFrame) -> pa.Table:
    def converted(column: pd.Series) -> pa.Array:
        if column.dtype.kind in "biuf":
            return pa.array(column, from_pandas=True)
        return pa.array([cell_text("term", value) for value in column], pa.string())

    return pa.table([converted(column) for _, column in table.items()], list(table.columns))
