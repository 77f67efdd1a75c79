"""A softmax pass that reads each row once and multiplies in float32. Importing this is slow.

With few classes, BLAS spends longer packing the rows than multiplying them. Here eight rows at
a time stay in the first-level cache for both products.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

ROWS = 8
CLASSES = 3  # the rows of coefficients are padded to a multiple of this

# Sums may be reordered, so that they vectorise; infinities keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
}


def _compiled(function: Callable[..., Any]) -> Any:
    try:
        return numba.njit(function, cache=True, **_OPTIONS)
    except RuntimeError:  # neither the installation nor the user's cache folder can be written
        return numba.njit(function, **_OPTIONS)


@_compiled
def _forward(tile: np.ndarray, slopes: np.ndarray, products: np.ndarray) -> None:
    """`products = tile @ slopes.T`, twelve sums at a time, which fills the vector registers."""
    for k in range(0, len(slopes), CLASSES):
        u, v, w = slopes[k], slopes[k + 1], slopes[k + 2]
        for i in range(0, ROWS, 4):
            a, b, c, d = tile[i], tile[i + 1], tile[i + 2], tile[i + 3]
            au = av = aw = bu = bv = bw = cu = cv = cw = du = dv = dw = np.float32(0)
            for j in range(len(a)):
                au, av, aw = au + a[j] * u[j], av + a[j] * v[j], aw + a[j] * w[j]
                bu, bv, bw = bu + b[j] * u[j], bv + b[j] * v[j], bw + b[j] * w[j]
                cu, cv, cw = cu + c[j] * u[j], cv + c[j] * v[j], cw + c[j] * w[j]
                du, dv, dw = du + d[j] * u[j], dv + d[j] * v[j], dw + d[j] * w[j]
            for row, sums in enumerate(((au, av, aw), (bu, bv, bw), (cu, cv, cw), (du, dv, dw))):
                products[i + row, k], products[i + row, k + 1], products[i + row, k + 2] = sums


@_compiled
def _backward(tile: np.ndarray, pulls: np.ndarray, sums: np.ndarray) -> None:
    """`sums += pulls @ tile`, with twelve of the pulls in registers."""
    for k in range(0, len(sums), CLASSES):
        u, v, w = sums[k], sums[k + 1], sums[k + 2]
        for i in range(0, ROWS, 4):
            ua, ub, uc, ud = pulls[k, i : i + 4]
            va, vb, vc, vd = pulls[k + 1, i : i + 4]
            wa, wb, wc, wd = pulls[k + 2, i : i + 4]
            for j in range(len(u)):
                a, b, c, d = tile[i, j], tile[i + 1, j], tile[i + 2, j], tile[i + 3, j]
                u[j] = u[j] + ua * a + ub * b + uc * c + ud * d
                v[j] = v[j] + va * a + vb * b + vc * c + vd * d
                w[j] = w[j] + wa * a + wb * b + wc * c + wd * d


@_compiled
def visit(
    values: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    offset: np.ndarray,
    slopes: np.ndarray,
    intercepts: np.ndarray,
    shares: np.ndarray,
    slope_sums: np.ndarray,
    intercept_sums: np.ndarray,
) -> float:
    """Return the loss, write the probabilities (n, K) to `shares`, and add to the sums.

    If there are twice as many intercepts as predictors, the second half of the coefficients is a
    direction, and the sums are the Hessian times it. Otherwise they are the gradient.
    """
    (n, p), m = values.shape, shares.shape[1] - 1
    tile, pulls = np.zeros((ROWS, p), np.float32), np.zeros((len(slope_sums), ROWS), np.float32)
    products, eta, loss = np.zeros((ROWS, len(slopes)), np.float32), np.zeros(2 * m), 0.0
    for start in range(0, n, ROWS):
        count = min(ROWS, n - start)
        for i in range(count):
            given, copy = values[start + i], tile[i]
            for j in range(p):
                copy[j] = given[j]
        _forward(tile, slopes, products)
        for i in range(count):
            row, top, mean_change = start + i, 0.0, 0.0
            for k in range(len(intercepts)):
                eta[k] = products[i, k] + intercepts[k] + (offset[row] if k < m else 0.0)
            for k in range(m):
                top = max(top, eta[k])
            total = 0.0
            for k in range(m + 1):
                shares[row, k] = np.exp(np.float32((eta[k - 1] if k else 0.0) - top))
                total += shares[row, k]
            loss += weights[row] * (np.log(total) + top - (eta[y[row] - 1] if y[row] else 0.0))
            for k in range(m + 1):
                shares[row, k] *= 1 / total
            for k in range(m):
                mean_change += shares[row, k + 1] * eta[m + k]
            for k in range(m):
                if len(intercepts) > m:
                    pull = weights[row] * shares[row, k + 1] * (eta[m + k] - mean_change)
                else:
                    pull = weights[row] * (shares[row, k + 1] - (y[row] == k + 1))
                pulls[k, i] = pull if abs(pull) > 1e-25 else 0.0  # subnormal numbers are slow
                intercept_sums[k] += pulls[k, i]
        for i in range(count, ROWS):
            for k in range(m):
                pulls[k, i] = 0
        _backward(tile, pulls, slope_sums)
    return loss
