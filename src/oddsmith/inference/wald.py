"""Wald tests and intervals, and the tidy tables that hold them."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from oddsmith.errors import OddsmithError
from oddsmith.model.model import Model


def reference_df(model: Model) -> float:
    """The degrees of freedom of the t distribution for a statistic; infinite for a normal."""
    return model.df_residual if model.classes is None else np.inf


def critical_value(model: Model, level: float) -> float:
    """How many standard errors a two-sided interval reaches."""
    if not isinstance(level, int | float) or not 0 < level < 1:
        raise OddsmithError(f"level is {level!r}, but it must lie between 0 and 1, as 0.95 does.")
    df, tail = reference_df(model), (1 - level) / 2
    return -float(ndtri(tail) if np.isinf(df) else stdtrit(df, tail))


def wald_columns(
    model: Model, estimate: np.ndarray, se: np.ndarray, level: float
) -> dict[str, np.ndarray]:
    df, reach = reference_df(model), critical_value(model, level) * se
    statistic = np.divide(estimate, se, out=np.full(se.shape, np.nan), where=se > 0)
    tail = ndtr(-abs(statistic)) if np.isinf(df) else stdtr(df, -abs(statistic))
    return {
        "estimate": estimate,
        "se": se,
        "statistic": statistic,
        "p": 2 * tail,
        "low": estimate - reach,
        "high": estimate + reach,
    }


def coefficient_keys(model: Model) -> dict[str, list]:
    """The `term` of each flat coefficient, after its `class` if there are over two."""
    names = model.schema.names
    if model.classes is None or len(model.classes.labels) == 2:
        return {"term": names}
    modelled = model.classes.modelled
    return {"class": [label for label in modelled for _ in names], "term": names * len(modelled)}


def coefficient_table(model: Model, level: float = 0.95) -> pd.DataFrame:
    columns = wald_columns(model, model.estimates.ravel(), model.standard_errors.ravel(), level)
    return pd.DataFrame(coefficient_keys(model) | columns)


def odds_ratio_table(model: Model, coefficients: pd.DataFrame) -> pd.DataFrame:
    """Exponentiate a table of coefficients."""
    if model.classes is None:
        raise OddsmithError("A linear model has no odds ratios. Use table().")
    with np.errstate(over="ignore"):
        ratios = np.exp(coefficients[["estimate", "low", "high"]])
    keys = coefficients.filter(["class", "term"])
    return pd.concat([keys, ratios, coefficients["p"]], axis=1).rename(
        columns={"estimate": "odds_ratio"}
    )
