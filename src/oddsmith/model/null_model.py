"""The null model: the intercept and the offset alone; as in R, no intercept if the fit has none."""

import numpy as np

from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import Source, with_columns
from oddsmith.engine.progress import quietly
from oddsmith.engine.solvers.rank import ROUNDING
from oddsmith.engine.solvers.solve import solve
from oddsmith.model.encoder import offset_terms
from oddsmith.model.model import family_of
from oddsmith.model.rows import Rows


def null_loss(rows: Rows) -> float:
    schema, classes, options = rows.encoder.schema, rows.encoder.classes, rows.encoder.options
    intercept = schema.formula.intercept
    is_plain = options.weight_kind == "frequency" and not offset_terms(schema, options)
    if classes and intercept and is_plain:
        totals = np.array(classes.totals)
        return float(totals @ np.log(totals.sum() / totals))
    if classes is None:
        return _null_squares(rows.source, intercept) / 2
    source = with_columns(rows.source, np.arange(int(intercept)))
    with quietly():
        return solve(source, family_of(classes), intercept=intercept).loss


def _null_squares(source: Source, intercept: bool) -> float:
    def spread(block: Block) -> np.ndarray:
        """The weight, the mean, and the sum of squares about it."""
        y = block.y if block.offset is None else block.y - block.offset
        weight = block.n_rows if block.weights is None else float(block.weights.sum())
        mean = float(block.weighted(y).sum()) / weight if intercept and weight else 0.0
        return np.array([weight, mean, float(block.weighted((y - mean) ** 2).sum())])

    def pooled(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        weight, gap = a[0] + b[0], b[1] - a[1]
        share = b[0] / weight if weight else 0.0
        return np.array([weight, a[1] + gap * share, a[2] + b[2] + gap**2 * a[0] * share])

    weight, mean, squares = source.map_reduce(spread, pooled)
    return 0.0 if squares <= weight * (ROUNDING * mean) ** 2 else float(squares)
