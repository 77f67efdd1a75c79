"""What a family offers. Nothing outside this package asks which family it has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from oddsmith.engine.data.arrays import Array
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import Source


@dataclass(frozen=True, slots=True)
class RowLoss:
    """A block's loss and its derivatives in the linear predictors, times the rows' weights."""

    total: Array  # a scalar
    slope: Array  # (m, n): fitted minus observed
    curvature: Callable[[], Array]  # (q, n): the weights of the Gram matrices in the Hessian
    threshold_slope: Array | None = None  # (t,), summed over the rows
    coupling: Callable[[], Array] | None = None  # (p + t, p + t): the rest of the Hessian


class Loss(Protocol):
    """All that the row pass needs."""

    @property
    def kernel(self) -> int | None:
        """The number by which the C row pass knows this loss, if it does."""

    def at(self, thresholds: Sequence[float] | np.ndarray) -> Self:
        """The same with its t thresholds at these values, as all that takes `eta` needs."""

    def loss(self, block: Block, eta: Array) -> RowLoss: ...


class Family(Loss, Protocol):
    @property
    def n_predictors(self) -> int:
        """m, the number of linear predictors in each row."""

    def hessian(self, grams: np.ndarray) -> np.ndarray:
        """Put together the Gram matrices, (q, p, p), that `RowLoss.curvature` weighted."""

    def start(self, sample: Block) -> np.ndarray:
        """The m intercepts and the thresholds, near those of the model with no terms."""

    # What follows serves separation. A direction has the shape of the parameters, (m, p + t).

    def pairs(self, block: Block) -> Block:
        """The margins that the likelihood wants high, as rows of weights on the flat parameters."""

    def allowed(self, block: Block, direction: np.ndarray) -> Array:
        """The classes, (K, n), that training rows keep in the limit along a direction."""

    def possible(self, along: Array, direction: np.ndarray, tie: float) -> Array:
        """The same for new rows, which the direction's slopes move by `along`, (m, n)."""

    # What follows serves inference. A row has J outcomes: its value, or the share of each class,
    # with the baseline first. The parameters are a flat vector: the p coefficients of each of the
    # m predictors in turn, and then the thresholds, which belong to no column. Only a family
    # with one predictor has them. A row's *components* are its predictors and the t thresholds.

    @property
    def n_thresholds(self) -> int: ...

    @property
    def n_dispersions(self) -> int:
        """1 if a variance is estimated too. It counts in k, and makes tests t and F."""

    @property
    def is_quadratic(self) -> bool:
        """Whether the loss is a sum of squares."""

    @property
    def dual_cells(self) -> Callable[[Block, Array, Array], tuple[Array, Array]] | None:
        """The cells of a dual bound on the loss, if the family has one."""

    def loss_at(self, loglik: Array, n: float, log_weight_sum: float = 0.0) -> Array:
        """The inverse of `loglik`. Both take a number or an array."""

    def loglik(self, loss: Array, n: float, log_weight_sum: float = 0.0) -> Array:
        """The log-likelihood of n observations with this loss, with any variance at its best."""

    def dispersion(self, loss: float, df_residual: float) -> float:
        """What multiplies the inverse Hessian to give the covariance."""

    def null_loss(self, source: Source, intercept: bool, totals: Sequence[float]) -> float | None:
        """The least loss with no terms, or None if it takes a solver.

        `totals` are the weights of the classes; they are left empty if there is an offset.
        """

    def observed(self, y: Array) -> Array:
        """The outcomes of shape (J, n), whose expectation is `mean`."""

    def mean(self, eta: Array, allowed: Array | None = None) -> Array:
        """The expected outcomes, of shape (J, n). `allowed` is as in a block."""

    def mean_derivative(self, mean: Array) -> Array:
        """Of each outcome in each component, of shape (J, m + t, n)."""

    def mean_curvature(self, mean: Array, slopes: Array) -> Array:
        """How `mean_derivative` changes as the predictors move by `slopes`; (J, m + t, n)."""

    def scores(self, eta: np.ndarray, allowed: np.ndarray | None = None) -> np.ndarray:
        """The means, for metrics: probabilities as logarithms, up to a constant for each row."""

    def link(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each mean on a scale without bounds, (J, n), and its gradient, (n, J, m + t)."""

    def inverse_link(self, values: np.ndarray) -> np.ndarray: ...

    def residuals(self, y: Array, mean: Array) -> Array:
        """Minus the derivative of one observation's loss in its components; (m + t, n)."""

    def scaled_residuals(self, observed: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Pearson's and the deviance residuals of single observations, of shape (2, n)."""

    def leverage(self, covariance: Array, mean: Array) -> Array:
        """The trace of each row's hat matrix, from the covariance of its predictors, (n, m, m)."""

    def deleted_residuals(
        self, residuals: Array, covariance: Array, mean: Array, power: float
    ) -> Array:
        """The residuals times `(I - H)^-power`; NaN where the leverage is 1."""
