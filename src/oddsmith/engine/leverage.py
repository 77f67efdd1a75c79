"""How uncertain each row's linear predictors are, and so how hard the row pulls on the fit."""

import numpy as np

from oddsmith.engine.data.arrays import Array, like, namespace
from oddsmith.engine.data.matrix import Matrix

FULL_LEVERAGE = 1 - 1e-8  # beyond it, a row is fitted by a parameter of its own


def by_class(root: np.ndarray, n_predictors: int) -> np.ndarray:
    """Turn a covariance root of shape (m p, r) into r sets of coefficients: (r, m, p)."""
    size = root.shape[1]
    return np.ascontiguousarray(root.T).reshape(size, n_predictors, len(root) // n_predictors)


def predictor_covariance(matrix: Matrix, axes: np.ndarray) -> Array:
    """The covariance of each row's components, (n, m + t, m + t), from a root `by_class`."""
    size, m, p = axes.shape
    if p > (n_columns := matrix.n_columns):  # each threshold is a component too
        own = matrix.times(axes[:, 0, :n_columns]).T[:, :, None]
        shared = like(own, axes[:, 0, n_columns:]) + 0 * own
        by_row = namespace(own).concat([own, shared], axis=2)
        return namespace(own).matrix_transpose(by_row) @ by_row
    moves = matrix.times(axes.reshape(size * m, p))
    xp = namespace(moves)
    if m == 1:
        moves *= moves
        return moves.sum(axis=0)[:, None, None]
    by_row = xp.reshape(moves.T, (-1,)).reshape(matrix.n_rows, size, m)
    return xp.matrix_transpose(by_row) @ by_row


def leverage(covariance: Array, shares: Array) -> Array:
    """The trace of one observation's hat matrix, given class probabilities of shape (K, n)."""
    if shares.shape[0] == 2:
        return covariance[:, 0, 0] * shares[0] * shares[1]
    own, mixed = covariance_terms(covariance, shares)
    return (shares[1:] * (own - mixed)).sum(axis=0)


def covariance_terms(covariance: Array, shares: Array) -> tuple[Array, Array]:
    """For each row, the diagonal of Q and `Q p`, both of shape (m, n)."""
    own = namespace(shares).linalg.diagonal(covariance).T
    return own, (covariance @ shares[1:].T[:, :, None])[:, :, 0].T


def deleted_residuals(
    residuals: Array, covariance: Array, shares: Array | None, power: float
) -> Array:
    """Inflate residuals of shape (m, n) by `(I - H)^-power`; NaN where the leverage is 1.

    With a power of 1, they are those that the fit would leave, had it not seen the row.
    `shares` are the class probabilities, and None for a linear model.
    """
    xp = namespace(residuals)
    if shares is None or shares.shape[0] == 2:
        hat = covariance[:, 0, 0] if shares is None else leverage(covariance, shares)
        return residuals * xp.where(hat < FULL_LEVERAGE, 1 - hat, np.nan) ** -power
    # W = L L' for L = (I - p 1') diag(sqrt p), so L' Q L is a symmetric form of the hat matrix.
    roots, identity = xp.sqrt(shares.T), like(shares, np.eye(shares.shape[0]))
    factor = ((identity - shares.T[:, :, None]) * roots[:, None, :])[:, 1:]
    hats, vectors = xp.linalg.eigh(xp.matrix_transpose(factor) @ covariance @ factor)
    every_class = xp.concat([-residuals.sum(axis=0, keepdims=True), residuals]).T
    pearson = every_class / xp.where(roots > 0, roots, 1.0)
    inflation = xp.where(hats < FULL_LEVERAGE, 1 - hats, np.nan) ** -power
    rotated = (pearson[:, None, :] @ vectors)[:, 0] * inflation
    return (factor @ (vectors @ rotated[:, :, None]))[:, :, 0].T
