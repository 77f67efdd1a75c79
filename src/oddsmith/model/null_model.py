"""The null model: the intercept and the offset alone; as in R, no intercept if the fit has none."""

import numpy as np

from oddsmith.engine.progress import quietly
from oddsmith.engine.solve import solve
from oddsmith.engine.sources import with_columns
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
    source = with_columns(rows.source, np.arange(int(intercept)))
    with quietly():
        return solve(source, family_of(classes), intercept=intercept).loss
