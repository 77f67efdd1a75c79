"""Residuals, leverage and Cook's distance, row by row.

A row with a frequency weight is described as one of its copies. A row of trials is one
binomial observation, as in R.
"""

import numpy as np
import pandas as pd

from oddsmith.design.frame import Frame
from oddsmith.engine.data.arrays import to_host
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import view
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.engine.leverage import (
    FULL_LEVERAGE,
    by_class,
    predictor_covariance,
)
from oddsmith.inference.estimates import Estimates
from oddsmith.model.model import Model
from oddsmith.model.response import successes
from oddsmith.model.rows import Rows, limit_source

_Columns = dict[str, np.ndarray]


def residual_table(model: Model, rows: Rows) -> pd.DataFrame:
    """`observed, fitted, residual, pearson, deviance` for each row used.

    With over two classes, `observed` is the label, and the rest are about that class.
    """
    return _by_row(model, rows, "A table of residuals", None)


def influence_table(model: Model, rows: Rows) -> pd.DataFrame:
    """The residuals, and `hat, cooks, standardized`, as R's `rstandard` gives the last."""
    Estimates.of(model).require_root("A table of influence")
    assert model.solution.root is not None
    axes = by_class(model.solution.root, model.family.n_predictors)
    return _by_row(model, rows, "A table of influence", axes)


def _by_row(model: Model, rows: Rows, purpose: str, axes: np.ndarray | None) -> pd.DataFrame:
    frame, response, family = rows.table.in_memory(purpose), model.response, model.family
    m = family.n_predictors
    width = m * (4 * m + (0 if axes is None else 4 * len(axes)))

    def in_block(block: Block) -> list[tuple[np.ndarray, ...]]:
        eta = block.predictor(model.solution.coef)
        fitted = family.mean(eta, block.allowed)
        covariance = eta[:0].T if axes is None else predictor_covariance(block.matrix, axes)
        return [(to_host(block.y), to_host(fitted).T, to_host(covariance))]

    with steady_arithmetic():
        parts = view(limit_source(model, rows.source), width=width).map_reduce(in_block)
        y, fitted, covariance = map(np.concatenate, zip(*parts, strict=True))
        observed = family.observed(y)
        sizes = np.ones(frame.n_rows)
        if model.options.trials:
            observed, sizes, first = _grouped(model, frame, model.options.trials)
            fitted, covariance = fitted[first], covariance[first]
        elif model.options.weight_kind != "frequency":
            sizes = np.asarray(rows.encoder.weights(frame))
        columns = _residuals(model, observed, fitted.T, sizes)
        if axes is not None:
            covariance = covariance * sizes[:, None, None]
            columns |= _influence(model, observed, fitted.T, sizes, covariance, columns["deviance"])
    if len(response.reported) > 1:
        columns["observed"] = pd.Index(response.classes.coded).take(y).to_numpy()
    return pd.DataFrame(columns, frame.labels())


def _grouped(model: Model, frame: Frame, column: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's shares of failures and successes, its trials, and its first row in the blocks."""
    counts, trials = successes(model.schema, frame, column)
    n_outcomes = (counts > 0).astype(int) + (counts < trials)
    shares = np.stack([trials - counts, counts]) / trials
    return shares, trials, np.cumsum(n_outcomes) - n_outcomes


def _residuals(
    model: Model, observed: np.ndarray, fitted: np.ndarray, sizes: np.ndarray
) -> _Columns:
    expected = fitted if model.solution.loss else observed  # an exact fit is off by rounding alone
    pearson, deviance = model.family.scaled_residuals(observed, expected) * np.sqrt(sizes)
    gap, reported = observed - expected, model.response.reported
    shown = (observed.argmax(axis=0), np.arange(len(sizes))) if len(reported) > 1 else reported[0]
    return {
        "observed": observed[shown],
        "fitted": fitted[shown],
        "residual": gap[shown],
        "pearson": pearson,
        "deviance": deviance,
    }


def _influence(
    model: Model,
    observed: np.ndarray,
    fitted: np.ndarray,
    sizes: np.ndarray,
    covariance: np.ndarray,
    deviance: np.ndarray,
) -> _Columns:
    family, m = model.family, model.family.n_predictors
    variance, hat = np.float64(model.dispersion or np.nan), family.leverage(covariance, fitted)
    deleted = family.deleted_residuals((observed - fitted)[-m:], covariance, fitted, 1.0)
    shift = sizes * np.einsum("an,nab,bn->n", deleted, covariance, deleted)
    left = np.where(hat / m < FULL_LEVERAGE, 1 - hat / m, np.nan)
    return {
        "hat": hat,
        "cooks": shift / (variance * model.n_coefficients),
        "standardized": deviance / np.sqrt(variance * left),
    }
