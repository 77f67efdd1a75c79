"""Notice columns that '.' swept into a formula, but that cannot be predictors."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from oddsmith.design.columns import Column, Labels, Level
from oddsmith.design.expressions import Name, columns_in, spell
from oddsmith.design.formula import Formula, Term
from oddsmith.design.frame import Frame
from oddsmith.design.tables import Table
from oddsmith.engine.data.sources import add_each
from oddsmith.errors import OddsmithError, listing, warn

_IDENTIFYING_WORDS = re.compile(
    r"(?i:(^|[\W_])(id|identifier|index|idx|key|mrn|uuid|rownames|unnamed)([\W_\d]|$))"
    r"|[a-z](Id|ID)$|^$"
    r"|(?i:^(patient|subject|participant|person|case|record|row|obs|serial|study)"
    r"[\W_]?(id|no|nr|num|number)?\.?$)"
)
_FEWEST_ROWS = 10
_FEWEST_COUNTED_ROWS = 50


def vet_swept(formula: Formula, table: Table, swept: Iterable[str]) -> Formula:
    """Refuse an identifier, and leave out a column that holds one label throughout."""
    names = sorted(swept)
    if not names:
        return formula

    def in_frame(frame: Frame) -> tuple[int, Counter[str], Counter[tuple[str, Level]]]:
        """The frame's rows vote for the columns that identify them, and those of one label."""
        n_rows, is_alone = frame.n_rows, len(names) == 1
        identifying, uniform = Counter[str](), Counter[tuple[str, Level]]()
        for name in names:
            if _identifies(name, column := frame[name], n_rows, is_alone):
                identifying[name] = n_rows
            elif (only := _only_label(column)) is not None:
                uniform[name, only] = n_rows
        return n_rows, identifying, uniform

    n_rows, identifying, uniform = table.map_reduce(in_frame, add_each)
    for name in names:
        if identifying[name] > n_rows / 2:
            raise OddsmithError(
                f"Column {name!r} looks like an identifier: nearly every row has a value of its "
                f"own. Leave it out, as in 'y ~ . - {spell(Name(name))}', or name it in the "
                "formula if you do mean it as a predictor."
            )
    constant = [name for (name, _), count in uniform.items() if count == n_rows]
    terms = [term for term in formula.terms if not constant or _avoids(term, constant)]
    if len(terms) in (0, len(formula.terms)):
        return formula
    warn(f"Left out, for having the same label in every row: {listing(constant)}.")
    return replace(formula, terms=tuple(terms))


def _avoids(term: Term, columns: Sequence[str]) -> bool:
    return not any(name in columns for name in columns_in(*term))


def _only_label(column: Column) -> Level | None:
    """A blank counts as another label, since it may stand for "no"."""
    if not isinstance(column, Labels) or len(codes := column.codes) == 0 or codes[0] < 0:
        return None
    return column.levels[codes[0]] if (codes == codes[0]).all() else None


def _identifies(name: str, column: Column, n_rows: int, is_alone: bool) -> bool:
    if n_rows < _FEWEST_ROWS:
        return False
    if isinstance(column, Labels):
        if len(column.levels) <= 0.8 * n_rows:
            return False
        return len(np.unique(column.codes)) > 0.8 * n_rows
    early = column.rows(slice(64)).values  # the rest may be on disk
    if (early != np.floor(early)).any():
        return False
    if _IDENTIFYING_WORDS.search(name):
        return len(np.unique(column.values)) > 0.8 * n_rows
    # A measurement may be whole and distinct, but it does not count the rows one by one.
    low, high = column.values.min(), column.values.max()
    is_run = n_rows >= _FEWEST_COUNTED_ROWS and high - low == n_rows - 1 and not is_alone
    is_year = low > 1700 and high < 2200
    return bool(is_run and not is_year and len(np.unique(column.values)) == n_rows)
