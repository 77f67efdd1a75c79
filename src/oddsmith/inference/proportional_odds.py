"""Brant's (1990) test that a term has the same odds ratio at every threshold.

One binary logit is fitted for each event `Y > j`. With V_j the covariance of its coefficients and
p_j its probabilities, those of thresholds j < l have the covariance `V_j X' W X V_l`, where
`W = p_l (1 - p_j)`. The differences between the thresholds' slopes then get a Wald test.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import chdtrc

from oddsmith.design.formula import term_label
from oddsmith.engine.data.arrays import namespace, to_host
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import view
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.engine.families.logit import Logit
from oddsmith.engine.progress import quietly, report_progress
from oddsmith.engine.solution import Solution
from oddsmith.engine.solvers.solve import solve
from oddsmith.engine.solvers.workspace import Workspace
from oddsmith.errors import OddsmithError
from oddsmith.inference.wald import wald_columns
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows

OVERALL = "All terms"
_MOST_SLOPES = 5_000


@dataclass(frozen=True)
class ThresholdSlopes:
    """The coefficients of each threshold's own logit."""

    values: np.ndarray  # (thresholds, p): NaN where aliased or infinite
    covariance: np.ndarray  # of the flat values


def require_thresholds(model: Model) -> None:
    response = model.response
    response.require(bool(response.threshold_names), "proportional odds to test", "Use ordinal.")
    if len(response.threshold_names) == 1:
        raise OddsmithError("With two classes there is one threshold, so there is nothing to test.")
    if model.has_only_wald_tests or model.root is None:
        raise OddsmithError(
            "The test of proportional odds rests on the likelihood, which robust, clustered, "
            "pooled and sampling-weighted errors do not trust. Test a plain fit."
        )
    if (count := len(response.threshold_names) * model.schema.n_columns) > _MOST_SLOPES:
        raise OddsmithError(
            f"The test would compare {count:,} slopes; the limit is {_MOST_SLOPES:,}. "
            "Merge some classes."
        )


def threshold_slopes(model: Model, rows: Rows) -> ThresholdSlopes:
    require_thresholds(model)
    count, binary = len(model.response.threshold_names), Logit(2)
    fits: list[Solution] = []
    for at in range(count):
        report_progress("Fitting each threshold by itself", at / count)
        with quietly():
            fits.append(solve(view(rows.source, partial(_above, at)), binary, intercept=True))
    with steady_arithmetic():
        basis = Workspace.of(rows.source, model.solution, intercept=True).basis
        low, high = np.triu_indices(count)

        def grams(block: Block) -> np.ndarray:
            each = []
            for at, fit in enumerate(fits):
                limit = fit.separation and binary.allowed(
                    _above(at, block), fit.separation.direction
                )
                each.append(binary.mean(block.predictor(fit.coef), limit))
            means = namespace(block.y).stack(each)
            weights = block.weighted(means[high, 1] * means[low, 0])
            return to_host(basis.apply(block.matrix).grams(weights))

        sums = view(rows.source, width=len(low) + len(basis.kept)).map_reduce(grams)
        rank = len(basis.kept)
        meat = np.empty((count, rank, count, rank))
        meat[low, :, high] = meat[high, :, low] = sums
        roots = [fit.root for fit in fits if fit.root is not None]
        bread = block_diag(*(root @ basis.from_original(root.T) for root in roots))
    values = np.array([_finite(fit) for fit in fits])
    return ThresholdSlopes(values, bread @ meat.reshape(count * rank, -1) @ bread.T)


def _above(threshold: int, block: Block) -> Block:
    xp = namespace(block.y)
    return replace(block, y=xp.astype(block.y > threshold, block.y.dtype))


def _finite(fit: Solution) -> np.ndarray:
    values = fit.coef[0].copy()
    values[fit.aliased] = np.nan
    return (
        values
        if fit.separation is None
        else np.where(fit.separation.limits[0] == 0, values, np.nan)
    )


def proportional_odds_table(model: Model, slopes: ThresholdSlopes) -> pd.DataFrame:
    """`term, df, statistic, p`. Slopes that are not finite are left out."""
    terms = {term_label(term): at for term, at in model.schema.term_columns.items()}
    tested = {OVERALL: np.arange(1, model.schema.n_columns)} | terms
    records = [(name, *_test(slopes, columns)) for name, columns in tested.items()]
    return pd.DataFrame(records, columns=["term", "df", "statistic", "p"])


def _test(slopes: ThresholdSlopes, columns: np.ndarray) -> tuple[int, float, float]:
    places = np.arange(slopes.values.size).reshape(slopes.values.shape)
    finite = [places[np.isfinite(slopes.values[:, column]), column] for column in columns]
    first = np.array([at for own in finite for at in own[:-1]], int)
    second = np.array([at for own in finite for at in own[1:]], int)
    if len(first) == 0:
        return 0, np.nan, np.nan
    gaps, rows = (
        values[first] - values[second] for values in (slopes.values.ravel(), slopes.covariance)
    )
    statistic = float(gaps @ np.linalg.solve(rows[:, first] - rows[:, second], gaps))
    if statistic < 0:  # the thresholds' curves cross so much that W is no covariance
        return len(gaps), np.nan, np.nan
    return len(gaps), statistic, float(chdtrc(len(gaps), statistic))


def slope_table(model: Model, slopes: ThresholdSlopes, level: float) -> pd.DataFrame:
    """As `Estimates.table`, with a row for each slope at each `threshold`."""
    names, thresholds = model.schema.names[1:], model.response.threshold_names
    errors = np.sqrt(np.abs(slopes.covariance.diagonal())).reshape(slopes.values.shape)
    values, errors = (table[:, 1:].T.ravel() for table in (slopes.values, errors))
    keys = {"term": np.repeat(names, len(thresholds)), "threshold": thresholds * len(names)}
    return pd.DataFrame(keys | wald_columns(values, errors, np.full(len(values), np.inf), level))
