"""Generalised variance inflation factors (Fox and Monette), as R's `car::vif` computes them."""

import numpy as np
import pandas as pd

from oddsmith.design.formula import term_label
from oddsmith.engine.data.arrays import upper_triangle
from oddsmith.engine.solvers.cholesky import invert_triangle
from oddsmith.inference.estimates import Estimates
from oddsmith.model.model import Model


def vif_table(model: Model) -> pd.DataFrame:
    """`term, df, gvif, se_inflation`; the last is `gvif ** (1 / (2 df))`.

    They come from the model-based covariance. A term in an exact dependency has infinite ones,
    and a term with an infinite estimate has none.
    """
    estimates = Estimates.of(model)
    estimates.require_root("A variance inflation factor")
    schema, solution = model.schema, model.solution
    assert solution.root is not None
    slopes = estimates.positions(np.arange(int(schema.formula.intercept), schema.n_columns))
    slopes = slopes[np.isfinite(estimates.values[slopes])]
    # With R the correlations of the slopes, a term's factor is det(R_tt) det(inverse(R)_tt).
    root = solution.root[slopes] / np.linalg.norm(solution.root[slopes], axis=1, keepdims=True)
    triangle = upper_triangle(root.T) if len(slopes) else np.zeros((0, 0))
    inverse = invert_triangle(triangle)
    records = []
    for term, columns in schema.term_columns.items():
        flat = estimates.positions(columns)
        if solution.dependencies[:, columns].any():
            logarithm = np.inf
        elif np.isin(flat, slopes).all():
            at = np.searchsorted(slopes, flat)
            logarithm = max(_log_determinant(triangle[:, at]) + _log_determinant(inverse[at].T), 0)
        else:
            logarithm = np.nan
        with np.errstate(over="ignore"):
            factors = np.exp([logarithm, logarithm / (2 * max(len(flat), 1))])
        records.append((term_label(term), len(flat), *factors))
    return pd.DataFrame(records, columns=["term", "df", "gvif", "se_inflation"])


def _log_determinant(columns: np.ndarray) -> float:
    """Of the Gram matrix of the columns, which is never formed."""
    return 2 * float(np.log(np.abs(upper_triangle(columns).diagonal())).sum())
