"""Notice an identifier that '.' swept into a formula."""

import re
from collections.abc import Iterable
from operator import add

import numpy as np

from oddsmith.design.columns import Column, Labels
from oddsmith.design.expressions import Name, spell
from oddsmith.design.frame import Frame
from oddsmith.design.tables import Table
from oddsmith.errors import OddsmithError

_IDENTIFYING_WORDS = re.compile(
    r"(?i:(^|[\W_])(id|identifier|index|idx|key|mrn|uuid|rownames|unnamed)([\W_\d]|$))"
    r"|[a-z](Id|ID)$|^$"
    r"|(?i:^(patient|subject|participant|person|case|record|row|obs|serial|study)"
    r"[\W_]?(id|no|nr|num|number)?\.?$)"
)
_FEWEST_ROWS = 10
_FEWEST_COUNTED_ROWS = 50


def refuse_identifiers(table: Table, swept: Iterable[str]) -> None:
    names = sorted(swept)

    def in_frame(frame: Frame) -> np.ndarray:
        is_alone = len(names) == 1
        found = [_identifies(name, frame[name], frame.n_rows, is_alone) for name in names]
        return np.array([*found, True]) * frame.n_rows

    *votes, n_rows = table.map_reduce(in_frame, add) if names else [0]
    for name, vote in zip(names, votes, strict=True):
        if vote > n_rows / 2:
            raise OddsmithError(
                f"Column {name!r} looks like an identifier: nearly every row has a value of its "
                f"own. Leave it out, as in 'y ~ . - {spell(Name(name))}', or name it in the "
                "formula if you do mean it as a predictor."
            )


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
