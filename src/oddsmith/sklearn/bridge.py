"""From scikit-learn's validated arrays to a fit, and from a fit to plain coefficients."""

from typing import Any

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from oddsmith.api.training_data import Resources, training_data
from oddsmith.design.columns import Level
from oddsmith.engine.data.threads import available_cores
from oddsmith.errors import OddsmithError
from oddsmith.fit.fit import Fit
from oddsmith.model.fitting import fit_table
from oddsmith.model.model import Model
from oddsmith.model.options import Kind, Options, WeightKind
from oddsmith.model.penalty import Penalty

SPARSE_FORMATS = ("csr", "csc")


def checked_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    given = np.full(n_rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise OddsmithError(
            f"sample_weight has the shape {weights.shape}, but X has {n_rows:,} rows. "
            "Give one weight for each row."
        )
    if weights.min() < 0 or not weights.any():
        raise OddsmithError("sample_weight must not be negative, and not every weight may be zero.")
    return weights


def threads_of(estimator: Any) -> int:
    return (
        available_cores() if estimator.n_jobs is None else int(effective_n_jobs(estimator.n_jobs))
    )


def fit_arrays(
    estimator: Any,
    X: Any,
    y: Any,
    kind: Kind,
    *,
    baseline: Level | None = None,
    weights: np.ndarray | None = None,
    are_repeats: bool = True,
    intercept: bool = True,
    penalty: Penalty | None = None,
) -> Fit:
    """Fit under the estimator's feature names, on as many threads as its `n_jobs` allows."""
    if hasattr(estimator, "feature_names_in_") and isinstance(X, np.ndarray):
        X = pd.DataFrame(X, columns=estimator.feature_names_in_, copy=False)
    resources = Resources(threads_of(estimator))
    given = training_data(
        X, y, {"weights": weights}, bool(intercept), resources, vets_columns=False
    )
    # The kind of weights changes the standard errors in `fit_`, and never the estimates.
    weight_kind: WeightKind = "frequency"
    if weights is not None and not (are_repeats and (penalty or not (weights % 1).any())):
        weight_kind = "precision" if kind == "linear" else "sampling"
    options = Options(
        kind,
        baseline,
        weight_kind=weight_kind,
        penalty=penalty,
        array_width=given.array_width,
        **given.roles,
    )
    model, rows = fit_table(given.formula, given.table, options)
    return Fit(model, rows)


def slopes_and_intercepts(model: Model, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split coefficients, sharing them among aliased columns so that the slopes are shortest."""
    first, dependencies = int(model.schema.formula.intercept), model.solution.dependencies
    if len(dependencies):
        shares = np.linalg.lstsq(dependencies[:, first:].T, coef[:, first:].T)[0]
        coef = coef - shares.T @ dependencies
    return coef[:, first:].copy(), coef[:, 0].copy() if first else np.zeros(len(coef))


def linear_predictor(estimator: Any, X: Any) -> np.ndarray:
    check_is_fitted(estimator)
    X = validate_data(estimator, X, accept_sparse=SPARSE_FORMATS, reset=False)
    return (
        np.asarray(safe_sparse_dot(X, estimator.coef_.T, dense_output=True)) + estimator.intercept_
    )
