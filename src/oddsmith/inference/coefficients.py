"""A model's coefficients and their covariance, labelled for users."""

import numpy as np
import pandas as pd

from oddsmith.errors import OddsmithError, listing
from oddsmith.inference.wald import coefficient_keys
from oddsmith.model.model import Model


def by_column(model: Model, values: np.ndarray) -> pd.Series | pd.DataFrame:
    """Label values of shape (m, p) by column, and by class if there are over two."""
    names = pd.Index(model.schema.names, dtype=object)  # inferring a type takes as long as a step
    if model.classes is None or len(values) == 1:
        return pd.Series(values[0], names, copy=True)
    return pd.DataFrame(values.T, names, model.classes.modelled, copy=True)


def covariance_table(model: Model) -> pd.DataFrame:
    if model.root is None:
        raise OddsmithError("A penalised fit has no covariance. Fit without ridge and lasso.")
    root = np.where(np.isfinite(model.estimates).reshape(-1, 1), model.root, np.nan)
    keys = coefficient_keys(model)
    index = keys["term"] if len(keys) == 1 else pd.MultiIndex.from_frame(pd.DataFrame(keys))
    return pd.DataFrame(root @ root.T, index, index)


def affine_map(model: Model) -> tuple[np.ndarray, np.ndarray]:
    if model.solution.separation is not None:
        raise OddsmithError(
            f"No finite A and b give this fit: {listing(model.infinite)} have infinite estimates. "
            "Fit with firth=True or a ridge penalty."
        )
    coef = model.solution.coef.copy()
    if model.classes is not None:
        coef = np.insert(coef, model.classes.baseline, 0.0, axis=0)
    if model.schema.formula.intercept:
        return coef[:, 1:], coef[:, 0]
    return coef, np.zeros(len(coef))
