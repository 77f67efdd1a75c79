"""Rank the terms by a measure that does not depend on their units."""

from typing import Any

import numpy as np
import pandas as pd

from oddsmith.design.formula import term_label
from oddsmith.engine.data.arrays import to_host, zeros
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import add_each
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.engine.objective import PROBE_ROWS
from oddsmith.engine.solvers.penalised.scaling import measure
from oddsmith.inference.estimates import Estimates
from oddsmith.inference.term_tests import term_tests
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows
from oddsmith.model.trained import Trained


def importance_table(trained: Trained, estimates: Estimates) -> pd.DataFrame:
    """`term, importance, share`, the most important first. `attrs["measure"]` says what it is."""
    model = trained.model
    if model.penalised is None:
        tests = term_tests(trained, estimates)
        is_chi_square = np.isinf(estimates.least_df)
        chi_square = tests["statistic"] * (1 if is_chi_square else tests["df"])
        table = tests[["term"]].assign(importance=chi_square - tests["df"])
        table, meaning = table.join(tests[["df", "p"]]), "chi-square beyond its degrees of freedom"
    else:
        rows = trained.rows_for("Ranking the terms")
        terms = list(map(term_label, model.schema.formula.terms))
        table = pd.DataFrame({"term": terms, "importance": _spreads(model, rows)})
        meaning = "standard deviation of the term's part in the linear predictor"
    table = table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)
    table["importance"] = table["importance"].clip(lower=0)
    table.insert(2, "share", table["importance"] / (table["importance"].sum() or 1))
    table.attrs = {"measure": meaning}
    return table


def _spreads(model: Model, rows: Rows) -> np.ndarray:
    """With several classes, the root mean square over the log-odds of all their pairs."""
    coef, columns = model.solution.coef, list(model.schema.term_columns.values())
    if (m := len(coef)) > 1:
        coef = np.vstack([0 * coef[:1], coef])
        coef = (coef - coef.mean(axis=0)) * np.sqrt(2 / m)
    with steady_arithmetic():
        moments = measure(rows.source, rows.source.sample(PROBE_ROWS))
        by_column = np.linalg.norm(coef, axis=0) * moments.spreads
        spreads = np.array([by_column[at[0]] if len(at) == 1 else 0.0 for at in columns])
        wide = [at for at in columns if len(at) > 1]
        centres = [coef[:, at] @ moments.means[at] for at in wide]

        def squares(block: Block) -> tuple[Any, ...]:
            weights = to_host(block.weighted(zeros(block.y, (block.n_rows,)) + 1))
            parts = (to_host(block.matrix.columns(at).times(coef[:, at])).T for at in wide)
            pairs = zip(parts, centres, strict=True)
            return tuple(weights @ ((part - centre) ** 2).sum(axis=1) for part, centre in pairs)

        if wide:
            totals = np.array(rows.source.map_reduce(squares, add_each))
            spreads[[len(at) > 1 for at in columns]] = np.sqrt(totals / moments.weight)
    return spreads
