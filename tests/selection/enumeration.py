"""Problems of 12 to 15 terms with near-ties, and the deviance of every subset by plain NumPy.

A subset is indexed by the integer whose bit j says that it has column j.
"""

from functools import cache

import numpy as np
from scipy.special import logsumexp, softmax

import oddsmith as om

SHAPES = {"linear": (60, 15), "binary": (90, 12), "multinomial": (120, 7), "tall": (3_000, 7)}


def draw(kind, seed):
    """Skewed columns in correlated pairs, with effects that hardly pay for themselves."""
    rng, (n, p) = np.random.default_rng([seed, len(kind)]), SHAPES[kind]
    X = rng.gamma(3, size=(n, p)) - 3
    X[:, 1::2] = 0.9 * X[:, : p - 1 : 2] + 0.3 * X[:, 1::2]
    m = 2 if kind == "multinomial" else 1
    eta = X @ rng.normal(size=(p, m)) * 2 / np.sqrt(n)
    if kind == "linear":
        return X, eta[:, 0] + rng.normal(size=n)
    return X, (np.c_[np.zeros(n), eta - 1] + rng.gumbel(size=(n, m + 1))).argmax(axis=1)


def members(p):
    return (np.arange(2**p)[:, None] >> np.arange(p)) & 1


@cache
def enumerated(kind, seed):
    """The full fit, and each subset's deviance and number of parameters."""
    X, y = draw(kind, seed)
    (n, p), Z = X.shape, np.c_[np.ones(len(X)), X]
    used = np.c_[np.ones(2**p), members(p)]
    if kind == "linear":
        coef = _solve_within(used, Z.T @ Z, Z.T @ y)
        rss = ((coef @ Z.T - y) ** 2).sum(axis=1)
        return om.linear(X, y), n * np.log(2 * np.pi * rss / n) + n, used.sum(axis=1) + 1
    m, is_own = y.max(), np.eye(y.max() + 1)[y]
    used, coef = np.repeat(used, m, axis=1), np.zeros((2**p, p + 1, m))
    products = (Z[:, :, None] * Z[:, None]).reshape(n, -1)
    for _ in range(9):
        eta = np.concatenate([np.zeros((2**p, n, 1)), Z @ coef], axis=2)
        mean = softmax(eta, axis=2)[..., 1:]
        weights = (mean[..., None] * (np.eye(m) - mean[..., None, :])).reshape(2**p, n, -1)
        hessian = (weights.mT.reshape(-1, n) @ products).reshape(-1, m, m, p + 1, p + 1)
        hessian = hessian.transpose(0, 3, 1, 4, 2).reshape(*used.shape, -1)
        step = _solve_within(used, hessian, (Z.T @ (is_own[:, 1:] - mean)).reshape(used.shape))
        coef += step.reshape(coef.shape)
    assert abs(step).max() < 1e-6
    deviances = 2 * (logsumexp(eta, axis=2) - (eta * is_own).sum(axis=2)).sum(axis=1)
    return om.logistic(X, y), deviances, used.sum(axis=1)


def _solve_within(used, matrix, right):
    matrix = matrix * used[:, None] * used[:, :, None] + np.eye(used.shape[1]) * (1 - used[:, None])
    return np.linalg.solve(matrix, (right * used)[..., None])[..., 0]
