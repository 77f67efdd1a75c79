"""Robust and clustered covariance: the sandwich, as in R's package of that name.

Frequency weights repeat a row, so they enter its squared score once. Other weights are part
of the score itself.
"""

from collections.abc import Callable

import numpy as np

from oddsmith.engine.data.arrays import Array, namespace, to_host
from oddsmith.engine.data.block import Block, row_slices
from oddsmith.engine.data.keyed import KeyedSums
from oddsmith.engine.data.sources import Source, view
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.engine.families.logit import class_pairs
from oddsmith.engine.leverage import by_class, predictor_covariance
from oddsmith.engine.solution import root_to_original
from oddsmith.engine.solvers.workspace import Workspace
from oddsmith.errors import OddsmithError
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows, limit_source

_LEVERAGE_POWERS = {"hc2": 0.5, "hc3": 1.0}
_CLUSTER_NUMBERS = 4_000_000  # the most sums that one pass keeps

_Residuals = Callable[[Block], Array]  # (m, n), for one observation of each row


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
        if options.cluster:
            meat = _clustered_meat(model, space, source)
        else:
            meat = _row_meat(model, space, source)
        if not np.isfinite(meat).all():
            raise OddsmithError(
                f"{options.cov.upper()} errors do not exist here: a row has a leverage of 1, as "
                'the only row of a level has. Merge rare levels, or use cov="hc1".'
            )
        spreads, turns = np.linalg.eigh(space.root.T @ meat @ space.root)
        is_real = spreads > 1e-14 * spreads[-1]  # few clusters leave some directions unmeasured
        robust = space.root @ turns[:, is_real] * np.sqrt(correction * spreads[is_real])
    return root_to_original(space.basis, robust, len(space.coef))


def _correction(model: Model) -> float:
    """The factor for small samples."""
    cov, n, clusters = model.options.cov, model.census.n, model.census.n_clusters
    if clusters == 1:
        raise OddsmithError(
            f"{model.options.cluster!r} has only one cluster, and clustered errors compare "
            "clusters with each other. Check the column, or leave cluster out."
        )
    if clusters and cov in _LEVERAGE_POWERS:
        raise OddsmithError(
            f"cov={cov!r} corrects single rows, not clusters. Leave cov out, or use hc0 or hc1."
        )
    counts_coefficients = cov == "hc1" or (
        clusters and cov == "model" and model.family.n_dispersions
    )
    if counts_coefficients and model.df_residual <= 0:
        raise OddsmithError("HC1 errors need more rows than coefficients. Use fewer terms.")
    if clusters:
        by_rows = (n - 1) / model.df_residual if counts_coefficients else 1
        return clusters / (clusters - 1) * by_rows
    if cov == "model":  # sampling weights, as in R's survey package
        return n / (n - 1)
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


def _row_meat(model: Model, space: Workspace, source: Source) -> np.ndarray:
    (m, p), power = space.coef.shape, _LEVERAGE_POWERS.get(model.options.cov, 0.0)
    residuals, repeats = _residuals(model, space, power), model.options.weight_kind == "frequency"
    first, second = class_pairs(m)

    def grams(block: Block) -> np.ndarray:
        # A product of two residuals may be negative, so it is taken from squares: 2ab is
        # (a + b)^2 - a^2 - b^2.
        own = residuals(block)
        squares = block.weighted(namespace(own).concat([own, own[first] + own[second]]) ** 2)
        return to_host(block.matrix.grams(squares if repeats else block.weighted(squares)))

    sums = view(source, width=m * (m + space.root.shape[1] * bool(power))).map_reduce(grams)
    meat, diagonal = np.empty((m, p, m, p)), np.arange(m)
    meat[diagonal, :, diagonal] = sums[:m]
    meat[first, :, second] = meat[second, :, first] = (sums[m:] - sums[first] - sums[second]) / 2
    return meat.reshape(m * p, m * p)


def _clustered_meat(model: Model, space: Workspace, source: Source) -> np.ndarray:
    size, residuals = space.coef.size, _residuals(model, space, 0.0)
    source, meat = view(source, width=size), np.zeros((size, size))
    assert model.census.n_clusters
    for some in row_slices(model.census.n_clusters, max(1, _CLUSTER_NUMBERS // size)):

        def scores(block: Block, some: slice = some) -> KeyedSums:
            assert block.clusters is not None
            is_wanted = (block.clusters >= some.start) & (block.clusters < some.stop)
            if not is_wanted.all():
                block = block.rows(namespace(is_wanted).nonzero(is_wanted)[0])
            weighted = block.weighted(residuals(block))
            by_row = weighted.T[:, :, None] * block.matrix.dense()[:, None, :]
            return KeyedSums.of(to_host(block.clusters), to_host(by_row).reshape(-1, size))

        totals = source.map_reduce(scores).sums
        meat += totals.T @ totals
    return meat
