"""Wald's tests and intervals: normal, or t and F where the variance has degrees of freedom."""

from numbers import Real
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import chdtrc, fdtrc, ndtr, ndtri, stdtr, stdtrit

from oddsmith.engine.data.arrays import upper_triangle
from oddsmith.errors import OddsmithError


def quantile_for(level: float, df: Any = np.inf) -> Any:
    """How many standard errors a two-sided interval reaches."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise OddsmithError(f"level is {level!r}, but it must lie between 0 and 1, as 0.95 does.")
    tail = (1 - level) / 2
    return -(ndtri(tail) if np.isinf(df).all() else stdtrit(df, tail))


def wald_columns(
    estimate: np.ndarray,
    se: np.ndarray,
    df: np.ndarray | float,
    level: float,
    nulls: np.ndarray | float = 0.0,
) -> dict[str, np.ndarray]:
    # A quantile of t is slow to find, and most fits have one df for all their parameters.
    df = distinct[0] if len(distinct := np.unique(df)) == 1 else df
    reach = quantile_for(level, df) * se
    statistic = np.divide(estimate - nulls, se, out=np.full(se.shape, np.nan), where=se > 0)
    tail = ndtr(-abs(statistic)) if np.isinf(df).all() else stdtr(df, -abs(statistic))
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


def joint_test(chi_square: float, df: int, df_variance: float) -> dict[str, float]:
    """`df, statistic, p`: chi-square, or F where the variance has limited degrees of freedom."""
    if df == 0:
        return {"df": 0, "statistic": np.nan, "p": np.nan}
    if np.isinf(df_variance):
        return {"df": df, "statistic": chi_square, "p": float(chdtrc(df, chi_square))}
    statistic = chi_square / df
    return {"df": df, "statistic": statistic, "p": float(fdtrc(df, df_variance, statistic))}
