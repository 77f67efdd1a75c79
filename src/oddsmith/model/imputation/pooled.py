"""What a pooled model remembers of its completions.

Rubin's rules: from m estimates with covariances U_i, the pooled estimate is their mean, and its
covariance is T = mean(U_i) + (1 + 1/m) B, where B is the covariance among the estimates. The gaps
account for the share lambda = (1 + 1/m) B / T of a variance. With nu degrees of freedom in complete
data, Barnard and Rubin (1999) give a coefficient

    1 / df = lambda^2 / (m - 1) + (nu + 3) / ((nu + 1) nu (1 - lambda)).
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Pooled:
    count: int  # m
    between_root: np.ndarray | None  # of (1 + 1/m) B; a penalised fit has none
    df_complete: float
    separated: int = 0  # completions; if there are any, all took Firth's estimates

    def shares(self, root: np.ndarray) -> np.ndarray:
        """Each parameter's lambda, given a root of T."""
        assert self.between_root is not None
        between, total = (np.einsum("ij,ij->i", r, r) for r in (self.between_root, root))
        return np.divide(between, total, out=np.zeros(len(total)), where=total > 0).clip(0, 1)

    def df(self, root: np.ndarray) -> np.ndarray:
        shares, nu = self.shares(root), np.float64(self.df_complete)
        with np.errstate(divide="ignore"):
            return 1 / (shares**2 / (self.count - 1) + (nu + 3) / ((nu + 1) * nu * (1 - shares)))

    def missing_information(self, root: np.ndarray) -> np.ndarray:
        shares = self.shares(root)
        return shares + (1 - shares) * 2 / (self.df(root) + 3)

    def inflation(self, root: np.ndarray, at: np.ndarray) -> float:
        """What the gaps add to the mean chi-square of these parameters, if they are truly zero
        and the completions are taken as observed: the trace of inv(U) (1 + 1/m) B."""
        assert self.between_root is not None
        sizes = np.linalg.norm(root[at], axis=1, keepdims=True)
        (kept,) = np.nonzero(sizes[:, 0])
        total, between = (r[at][kept] / sizes[kept] for r in (root, self.between_root))
        within = total @ total.T - between @ between.T
        return float(np.sum(between * (np.linalg.pinv(within, hermitian=True) @ between)))
