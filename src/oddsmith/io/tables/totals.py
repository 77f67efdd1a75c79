"""Noticing a row of totals under the data, whichever columns the model uses."""

import math
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.errors import OddsmithError
from oddsmith.io.tables.cells import PADDING, flags, is_text
from oddsmith.io.tables.layout import row_values
from oddsmith.io.tables.source import Chunk, Source

TOTAL_WORDS = "(grand |sub-?)?totals?|totale|totaal|sum|summe|suma|gesamt|合計|合计|итого"
_CAPTION = re.compile(rf"({TOTAL_WORDS}|mean|average) ?(:|\(.*\))?", re.IGNORECASE)
LAST_ROWS = 3
_MOST_LISTED = 30
# With fewer terms than this over all columns, a value equals their sum too often by chance.
_CONVINCING_TERMS = 12


class TotalsWatch:
    """Follows the chunks of a file, then judges its last rows."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._sums: dict[int, float] = {}
        self._terms: dict[int, int] = {}
        self._last: dict[int, float | None] = {}

    def add(self, columns: Sequence[pa.Array]) -> None:
        for index, column in enumerate(columns):
            if pa.types.is_floating(column.type):
                self._sums[index] = self._sums.get(index, 0.0) + (pc.sum(column).as_py() or 0.0)
                self._last[index] = column[-1].as_py()
                terms = self._terms.get(index, 0)
                if terms <= _CONVINCING_TERMS:
                    self._terms[index] = terms + int(flags(pc.greater(column, 0)).sum())

    def check_caption(self, chunk: Chunk) -> None:
        """Refuse those of the last rows that start with a word like "Total" that no other has."""
        n_rows, reasons = len(chunk.rows), {}
        for index in range(max(n_rows - LAST_ROWS, 2), n_rows):
            values = row_values(chunk, index)
            position, text = values[0]
            cells = chunk.columns[position]
            if not (is_text(cells) and _CAPTION.fullmatch(str(text))):
                continue
            # "average" is also a rating, and a rated row is as full as the one above it.
            is_rating = text == "average" and len(values) >= len(row_values(chunk, index - 1))
            if not is_rating and flags(pc.equal(pc.utf8_trim(cells, PADDING), text)).sum() == 1:
                column = self._source.header[position] or position + 1
                reasons[chunk.rows[index]] = f"it has {text!r} in column {column!r}"
        if reasons:
            self._refuse(list(reasons), next(iter(reasons.values())))

    def check_sums(self, chunk: Chunk, names: Sequence[str]) -> None:
        """Refuse a last row whose numbers are the sums of their columns."""
        filled = {index: last for index, last in self._last.items() if last is not None}
        summed = [
            index
            for index, last in filled.items()
            if 0 < last < math.inf and math.isclose(self._sums[index], 2 * last, rel_tol=1e-6)
        ]
        terms = sum(self._terms[index] - 1 for index in summed)
        if 2 * len(summed) > len(filled) and terms >= _CONVINCING_TERMS:
            self._refuse([chunk.rows[-1]], f"its {names[summed[0]]!r} is the sum of that column")

    def _refuse(self, rows: Sequence[int], reason: str) -> None:
        raise OddsmithError(
            f"{self._source.place(rows[0]).capitalize()} looks like a row of totals: {reason}. "
            f"{remedy(self._source, rows)}"
        )


def remedy(source: Source, rows: Sequence[int]) -> str:
    """Name all such rows at once, since after `skip_rows` the others are trusted."""
    advice = "Delete every such row"
    if len(rows) <= _MOST_LISTED:
        listed = ",".join(str(source.row_number(row)) for row in rows)
        advice = (
            f"Leave out every such row, with `om.open_table(path, skip_rows=[{listed}])` or "
            f"`--skip-rows {listed}`"
        )
    return f"{advice}. If it is data, say `skip_rows=[]` or `--skip-rows none`."
