"""Wald tests and intervals, and the tidy tables that hold them."""

from collections.abc import Mapping
from numbers import Real

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular
from scipy.special import chdtrc, fdtrc, ndtr, ndtri, stdtr, stdtrit

from oddsmith.engine.data.arrays import upper_triangle
from oddsmith.errors import OddsmithError, listing, suggestion
from oddsmith.model.model import Model


def require_root(model: Model, purpose: str) -> np.ndarray:
    """The root of the covariance, which a penalised fit lacks."""
    if model.root is None:
        raise OddsmithError(
            f"{purpose} needs standard errors, and a penalised fit has none, since shrinkage "
            "biases its estimates. Fit without ridge and lasso."
        )
    return model.root


def reference_df(model: Model) -> float:
    """The degrees of freedom of the t distribution for a statistic; infinite for a normal.

    Clustered errors are estimated from as many values as there are clusters.
    """
    if model.census.n_clusters:
        return model.census.n_clusters - 1
    return model.df_residual if model.classes is None else np.inf


def quantile_for(level: float, df: float = np.inf) -> float:
    """How many standard errors a two-sided interval reaches."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise OddsmithError(f"level is {level!r}, but it must lie between 0 and 1, as 0.95 does.")
    tail = (1 - level) / 2
    return -float(ndtri(tail) if np.isinf(df) else stdtrit(df, tail))


def critical_value(model: Model, level: float) -> float:
    """How many of this model's standard errors a two-sided interval reaches."""
    return quantile_for(level, reference_df(model))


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


def whitened(estimates: np.ndarray, root: np.ndarray) -> np.ndarray:
    """Make estimates independent with unit variance, each adjusted for those before it.

    Their squares add up to Wald's chi-square. They are NaN if the covariance is singular.
    """
    count, size = root.shape
    if count == 0 or count > size:
        return np.full(count, np.nan)
    triangle = upper_triangle(root.T)
    if not (np.abs(triangle.diagonal()) > 1e-13 * np.linalg.norm(root, axis=1)).all():
        return np.full(count, np.nan)
    return solve_triangular(triangle, estimates, trans="T", check_finite=False)


def joint_test(model: Model, chi_square: float, df: int) -> dict[str, float]:
    """`df, statistic, p`: chi-square, or F where the variance has limited degrees of freedom."""
    df_variance = reference_df(model)
    if df == 0:
        return {"df": 0, "statistic": np.nan, "p": np.nan}
    if np.isinf(df_variance):
        return {"df": df, "statistic": chi_square, "p": float(chdtrc(df, chi_square))}
    statistic = chi_square / df
    return {"df": df, "statistic": statistic, "p": float(fdtrc(df, df_variance, statistic))}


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


def slope_names(model: Model) -> list[str]:
    """The columns whose coefficient is a change for each unit."""
    return [
        name
        for group in model.schema.groups
        if not any(part.is_basis for part in group.parts)
        if not all(part.factor for part in group.parts)
        for name in group.names()
    ]


def per_units(
    model: Model, coefficients: pd.DataFrame, per: Mapping[str, float] | None
) -> pd.DataFrame:
    """Restate some coefficients for a step of several units, which a column `per` records."""
    if per is not None and not isinstance(per, Mapping):
        raise OddsmithError(f'per is {per!r}. Give each term its step, as in per={{"age": 10}}.')
    if not per:
        return coefficients
    numeric = slope_names(model)
    for name, step in per.items():
        if name not in numeric:
            hint = suggestion(str(name), numeric) or (
                f" Those are {listing(numeric)}."
                if numeric
                else " The model has none: factors, polynomials and splines have no single slope."
            )
            raise OddsmithError(f"per names {name!r}, which is not a term with a slope.{hint}")
        if not isinstance(step, Real) or not 0 < step < np.inf:
            raise OddsmithError(f"per gives {name!r} the step {step!r}. Give a positive number.")
    steps = np.array([float(per.get(name, 1)) for name in coefficients["term"]])
    scaled = {name: coefficients[name] * steps for name in ("estimate", "se", "low", "high")}
    return coefficients.assign(**scaled, per=steps)


def odds_ratio_table(model: Model, coefficients: pd.DataFrame) -> pd.DataFrame:
    """Exponentiate a table of coefficients."""
    if model.classes is None:
        raise OddsmithError("A linear model has no odds ratios. Use table().")
    with np.errstate(over="ignore"):
        ratios = np.exp(coefficients[["estimate", "low", "high"]])
    keys, rest = coefficients.filter(["class", "term"]), coefficients.filter(["p", "per"])
    return pd.concat([keys, ratios, rest], axis=1).rename(columns={"estimate": "odds_ratio"})
