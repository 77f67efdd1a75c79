import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax


@pytest.fixture(scope="session")
def simulate():
    def rows(n, p, n_classes, density=1.0, seed=0):
        """Correlated columns in uneven units. One class stands for a linear model."""
        rng = np.random.default_rng(seed)
        Z = rng.normal(size=(n, p)) + 0.7 * rng.normal(size=(n, 1))
        Z *= rng.random((n, p)) < density
        eta = Z[:, :5] @ rng.normal(size=(5, n_classes))
        y = eta[:, 0] + rng.normal(size=n)
        if n_classes > 1:
            y = (eta + rng.gumbel(size=eta.shape)).argmax(axis=1)
        X = Z * 10 ** rng.uniform(-1, 1, p)
        return (X + rng.normal(size=p) if density == 1 else sparse.csr_array(X)), y

    return rows


@pytest.fixture(scope="session")
def violation():
    def largest(fit, X, y, weights=None):
        """How far a standardised fit is from the conditions for a minimum; 0 at the minimum."""
        X = X.toarray() if sparse.issparse(X) else X
        shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
        A, b = fit.affine()
        errors = X @ A.T + b - y[:, None]
        if len(A) > 1:
            errors = softmax(X @ A.T + b, axis=1) - np.eye(len(A))[y]
        if len(A) == 2:
            A, errors = A[1:], errors[:, 1:]
        elif len(A) > 2:
            A = A + fit.model.penalised.baseline_coef[1:]
        centred = X - shares @ X
        spreads = np.sqrt(shares @ centred**2)
        coef, slopes = A * spreads, (errors.T * shares) @ centred / np.where(spreads, spreads, 1)
        ridge, lasso = fit.penalty.values()
        is_zero = np.abs(coef) < 1e-13
        moving = np.abs(slopes + ridge * coef + lasso * np.sign(coef))
        worst = np.where(is_zero, np.abs(slopes) - lasso, moving).max()
        return max(worst, np.abs(shares @ errors).max())

    return largest
