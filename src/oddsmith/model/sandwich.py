"""Robust, clustered and survey covariance: the sandwich, as in R's sandwich and survey packages.

Its meat is the sum of `z z'` over the scores z of the rows. Frequency weights repeat a row, so they
enter that square once. Other weights are part of the score itself.

With groups, z is the total score of a cluster, or without clusters of a row. A stratum from which
n of them were drawn, and whose scores add up to t, gives `(sum(z z') - t t' / n) n / (n - 1)`.
Those that are not in use have z = 0. Without strata there is only one.
"""

from collections.abc import Callable, Iterator

import numpy as np

from oddsmith.engine.data.arrays import Array, like, namespace, scatter_sum, to_host
from oddsmith.engine.data.block import Block, row_slices
from oddsmith.engine.data.keyed import KeyedSums
from oddsmith.engine.data.sources import Source, add_each, view
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.engine.families.classes import class_pairs
from oddsmith.engine.leverage import by_class, predictor_covariance
from oddsmith.engine.row_sums import by_parameter
from oddsmith.engine.solution import root_to_original
from oddsmith.engine.solvers.workspace import Workspace
from oddsmith.errors import OddsmithError
from oddsmith.model.groups import Groups
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows, limit_source

_LEVERAGE_POWERS = {"hc2": 0.5, "hc3": 1.0}
_CLUSTER_NUMBERS = 4_000_000  # the most sums that one pass keeps

_Residuals = Callable[[Block], Array]  # (m + t, n), for one observation of each row


def robust_root(model: Model, rows: Rows) -> np.ndarray | None:
    """A root of the sandwich that the model's options ask for."""
    options, root = model.options, model.solution.root
    if root is None:
        return None
    correction = _correction(model)
    if root.size == 0 or model.solution.loss == 0:
        return 0 * root
    with steady_arithmetic():
        space = Workspace.of(rows.source, model.solution, intercept=model.schema.formula.intercept)
        source = space.basis.view(limit_source(model, rows.source))
        groups = rows.encoder.groups
        if groups is None:
            meat = _row_meat(model, space, source)
        else:
            meat = _grouped_meat(model, space, source, groups)
        if not np.isfinite(meat).all():
            raise OddsmithError(
                f"{options.cov.upper()} errors do not exist here: a row has a leverage of 1, as "
                'the only row of a level has. Merge rare levels, or use cov="hc1".'
            )
        spreads, turns = np.linalg.eigh(space.root.T @ meat @ space.root)
        # Few clusters leave some directions unmeasured; all, if the terms fit each one's total.
        is_real = spreads > 1e-14 * max(spreads[-1], model.dispersion)
        robust = space.root @ turns[:, is_real] * np.sqrt(correction * spreads[is_real])
    return root_to_original(space.basis, robust, len(space.coef))


def _correction(model: Model) -> float:
    """The factor for small samples, but for that of each stratum."""
    options, census = model.options, model.census
    cov, n, clusters = options.cov, census.n, census.n_clusters
    if clusters and cov in _LEVERAGE_POWERS:
        raise OddsmithError(
            f"cov={cov!r} corrects single rows, not clusters. Leave cov out, or use hc0 or hc1."
        )
    counts_coefficients = cov == "hc1" or (
        clusters and cov == "model" and not options.is_survey and model.family.n_dispersions
    )
    if counts_coefficients and model.df_residual <= 0:
        raise OddsmithError("HC1 errors need more rows than coefficients. Use fewer terms.")
    if clusters or options.strata:
        return (n - 1) / model.df_residual if counts_coefficients else 1.0
    if cov == "model":  # sampling weights: each row was drawn by itself
        return census.given_rows / (census.given_rows - 1)
    return n / model.df_residual if counts_coefficients else 1.0


def _residuals(model: Model, space: Workspace, power: float) -> _Residuals:
    coef, family = space.coef, model.family
    axes, repeats = by_class(space.root, len(coef)), model.options.weight_kind == "frequency"

    def in_block(block: Block) -> Array:
        mean = family.mean(block.predictor(coef), block.allowed)
        residuals = family.residuals(block.y, mean)
        if not power:
            return residuals
        covariance = predictor_covariance(block.matrix, axes)
        if not repeats and block.weights is not None:
            covariance = covariance * block.weights[:, None, None]
        return family.deleted_residuals(residuals, covariance, mean, power)

    return in_block


def _row_meat(
    model: Model, space: Workspace, source: Source, factors: np.ndarray | None = None
) -> np.ndarray:
    """`factors` multiply the squares of the rows of each group."""
    m, p, size = len(space.coef), len(space.basis.kept), space.coef.size
    power = _LEVERAGE_POWERS.get(model.options.cov, 0.0)
    residuals, repeats = _residuals(model, space, power), model.options.weight_kind == "frequency"
    first, second = class_pairs(m)

    def grams(block: Block) -> tuple[np.ndarray, np.ndarray]:
        def weighted(products: Array) -> Array:
            products = block.weighted(products if repeats else block.weighted(products))
            if factors is None:
                return products
            return products * like(products, factors[to_host(block.clusters)])

        # A product of two residuals is taken from squares: 2ab is (a + b)^2 - a^2 - b^2.
        own = residuals(block)
        squares = weighted(namespace(own).concat([own[:m], own[first] + own[second]]) ** 2)
        of_thresholds = by_parameter(block.matrix, weighted(own[m:, None] * own), m)
        return to_host(block.matrix.grams(squares)), of_thresholds.reshape(size - m * p, size)

    width = m * (m + space.root.shape[1] * bool(power)) + 4 * (size - m * p) ** 2
    sums, border = view(source, width=width).map_reduce(grams, add_each)
    meat, diagonal = np.empty((m, p, m, p)), np.arange(m)
    meat[diagonal, :, diagonal] = sums[:m]
    meat[first, :, second] = meat[second, :, first] = (sums[m:] - sums[first] - sums[second]) / 2
    return np.block([[meat.reshape(m * p, m * p), border[:, : m * p].T], [border]])


def _grouped_meat(model: Model, space: Workspace, source: Source, groups: Groups) -> np.ndarray:
    size, factors = space.coef.size, groups.drawn / (groups.drawn - 1)
    has_clusters, totals = model.options.cluster, np.zeros((len(factors), size))
    meat = np.zeros((size, size)) if has_clusters else _row_meat(model, space, source, factors)
    for found in _group_scores(model, space, source, len(groups.keys)):
        strata = groups.strata[found.keys]
        totals += scatter_sum(strata, found.sums, len(totals))
        if has_clusters:
            scaled = found.sums * np.sqrt(factors[strata, None])
            meat += scaled.T @ scaled
    # The scores of all rows add up to zero, so a lone stratum needs no centring.
    return meat - (totals.T / (groups.drawn - 1)) @ totals if model.options.strata else meat


def _group_scores(
    model: Model, space: Workspace, source: Source, n_groups: int
) -> Iterator[KeyedSums]:
    """The total score of each group, for as many groups at a time as memory allows."""
    size, residuals = space.coef.size, _residuals(model, space, 0.0)
    source, m = view(source, width=size), len(space.coef)
    for some in row_slices(n_groups, max(1, _CLUSTER_NUMBERS // size)):

        def scores(block: Block, some: slice = some) -> KeyedSums:
            assert block.clusters is not None
            is_wanted = (block.clusters >= some.start) & (block.clusters < some.stop)
            if not is_wanted.all():
                block = block.rows(namespace(is_wanted).nonzero(is_wanted)[0])
            weighted = block.weighted(residuals(block))
            by_column = weighted[:m].T[:, :, None] * block.matrix.dense()[:, None, :]
            by_row = to_host(by_column).reshape(block.n_rows, m * block.matrix.n_columns)
            if len(weighted) > m:
                by_row = np.hstack([by_row, to_host(weighted[m:]).T])
            return KeyedSums.of(to_host(block.clusters), by_row)

        yield source.map_reduce(scores)
