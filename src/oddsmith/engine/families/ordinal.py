"""Proportional odds: `P(Y > j) = expit(eta - cut_j)`, for ordered classes 0 to K - 1.

The intercept in eta stands for the first cut, which is 0. The other K - 2 cuts are the family's
thresholds. So centring the columns moves the intercept alone, and two classes give the logit.

A row of class y lies `above = eta - cut_(y-1)` over its lower cut and `below = cut_y - eta` under
its upper one. With `gap = above + below`, its probability is a product with no cancellation:

    expit(above) expit(below) (1 - exp(-gap)).

A cut that does not exist, or that separation has carried off, is infinitely far away.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from oddsmith.engine.data.arrays import Array, like, namespace, scatter_sum, to_float, zeros
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import DesignMatrix
from oddsmith.engine.families.classes import ClassFamily, is_own_class
from oddsmith.engine.families.family import RowLoss
from oddsmith.errors import OddsmithError


@dataclass(frozen=True, slots=True)
class ProportionalOdds(ClassFamily):
    thresholds: tuple[float, ...] = ()

    n_predictors = 1

    @property
    def n_thresholds(self) -> int:
        return self.n_classes - 2

    def at(self, thresholds: Sequence[float] | np.ndarray) -> "ProportionalOdds":
        return ProportionalOdds(self.n_classes, tuple(thresholds))

    @property
    def _edges(self) -> np.ndarray:
        """Class k lies between edges k and k + 1."""
        assert len(self.thresholds) == self.n_thresholds
        return np.array([-np.inf, 0.0, *self.thresholds, np.inf])

    def loss(self, block: Block, eta: Array) -> RowLoss:
        xp, size, eta = namespace(eta), self.n_classes, eta[0]
        y, edges = xp.astype(block.y, xp.int64), like(eta, self._edges)
        lower, upper = xp.take(edges, y), xp.take(edges[1:], y)
        if block.allowed is not None:
            rows = like(y, np.arange(block.n_rows))
            lower = xp.where(block.allowed[y - 1, rows], lower, -np.inf)
            upper = xp.where(block.allowed[(y + 1) % size, rows], upper, np.inf)
        losses, (fall, rise), (low_bend, high_bend) = _tails(xp.stack([eta - lower, upper - eta]))
        # Thresholds out of order give NaN, which no line search accepts.
        squeeze = 1 / xp.expm1(upper - lower)
        is_ordered = bool((squeeze >= 0).all())
        total = block.weighted(losses.sum(axis=0) + xp.log1p(squeeze)).sum()

        def by_class(values: Array) -> Array:
            return scatter_sum(y, block.weighted(values), size)

        def border() -> Array:
            """A threshold is the upper cut of one class, and the lower cut of the next."""
            is_own, p = is_own_class(y, size), block.matrix.n_columns
            mixed = is_own[1:-1] * high_bend + is_own[2:] * low_bend
            shared = by_class(squeeze * (1 + squeeze))
            own = (by_class(high_bend) + shared)[1:-1] + (by_class(low_bend) + shared)[2:]
            matrix, at = zeros(eta, (p + size - 2, p + size - 2)), np.arange(p, p + size - 2)
            matrix[p:, :p] = -block.matrix.transposed_times(block.weighted(mixed))
            matrix[at[1:], at[:-1]] = -shared[2:-1]
            matrix = matrix + matrix.T
            matrix[at, at] = own
            return matrix

        return RowLoss(
            total if is_ordered else total + np.nan,
            block.weighted(rise - fall)[None],
            lambda: block.weighted(low_bend + high_bend)[None],
            by_class(fall + squeeze)[2:] - by_class(rise + squeeze)[1:-1],
            border,
        )

    def start(self, sample: Block) -> np.ndarray:
        totals, offset = self.totals_and_offset(sample)
        cuts = np.log(totals.cumsum()[:-1] / totals[::-1].cumsum()[-2::-1])
        return np.append(-cuts[0] - offset, cuts[1:] - cuts[0])

    def pairs(self, block: Block) -> Block:
        """Each row lies above its lower cut, and below its upper one."""
        xp, y = namespace(block.y), block.y
        (above,), (below,) = xp.nonzero(y > 0), xp.nonzero(y < self.n_classes - 1)
        both = block.rows(xp.concat([above, below]))
        signs = like(y, np.repeat([1.0, -1.0], [len(above), len(below)]))
        is_cut = is_own_class(xp.concat([y[above] - 1, y[below]]), self.n_classes - 1)
        rows = xp.concat([both.matrix.dense(), -to_float(is_cut[1:].T)], axis=1)
        offset = None if both.offset is None else both.offset * signs
        return Block(DesignMatrix.of(rows * signs[:, None]), 0 * signs, both.weights, offset)

    def possible(self, along: Array, direction: np.ndarray, tie: float) -> Array:
        edges = like(along, self.at(direction[0, direction.shape[1] - self.n_thresholds :])._edges)[
            :, None
        ]
        return (along >= edges[:-1] - tie) & (along <= edges[1:] + tie)

    def allowed(self, block: Block, direction: np.ndarray) -> Array:
        scores = block.matrix.times(direction[:, : block.matrix.n_columns])
        return self.possible(scores, direction, 0.5)

    def scores(self, eta: Array, allowed: Array | None = None) -> Array:
        xp, edges = namespace(eta), like(eta, self._edges)[:, None]
        lower, upper = edges[:-1], edges[1:]
        if allowed is not None:
            lower = xp.where(xp.roll(allowed, 1, axis=0), lower, -np.inf)
            upper = xp.where(xp.roll(allowed, -1, axis=0), upper, np.inf)
        logs = xp.log(-xp.expm1(lower - upper)) - _tails(eta - lower)[0] - _tails(upper - eta)[0]
        return logs if allowed is None else xp.where(allowed, logs, -np.inf)

    def mean(self, eta: Array, allowed: Array | None = None) -> Array:
        return namespace(eta).exp(self.scores(eta, allowed))

    def mean_derivative(self, mean: Array) -> Array:
        at_most, above = _cumulative(mean)
        return self._through_cuts(at_most * above)

    def mean_curvature(self, mean: Array, slopes: Array) -> Array:
        at_most, above = _cumulative(mean)
        return self._through_cuts(at_most * above * (at_most - above) * slopes)

    def _through_cuts(self, rates: Array) -> Array:
        """From the rate of each `P(Y > j)` in `eta - cut_j` to each class's, in each component."""
        size = self.n_classes
        differences = np.eye(size, size - 1, -1) - np.eye(size, size - 1)
        components = np.vstack([np.ones(size - 1), -np.eye(size - 1)[1:]])
        weights = (differences[:, None] * components).reshape(-1, size - 1)
        return (like(rates, weights) @ rates).reshape(size, size - 1, rates.shape[1])

    def link(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logs = self.scores(eta)
        mean = np.exp(logs)
        others = (1 - np.eye(self.n_classes)) @ mean
        gradient = self.mean_derivative(mean) / (mean * others)[:, None]
        return logs - np.log(others), gradient.transpose(2, 0, 1)

    def residuals(self, y: Array, mean: Array) -> Array:
        is_own = is_own_class(y, self.n_classes)
        rates = (self.mean_derivative(mean) * is_own[:, None]).sum(axis=0)
        return rates / (mean * is_own).sum(axis=0)

    def leverage(self, covariance: Array, mean: Array) -> NoReturn:
        raise _no_leverage()

    def deleted_residuals(
        self, residuals: Array, covariance: Array, mean: Array, power: float
    ) -> NoReturn:
        raise _no_leverage()


def _no_leverage() -> OddsmithError:
    return OddsmithError(
        "Leverage is not defined for an ordinal model, so it has no table of influence and no "
        'HC2 or HC3 errors. Use residuals(), and cov="hc1".'
    )


def _tails(margins: Array) -> tuple[Array, Array, Array]:
    """`-log(expit(margins))`, and its first derivative's size, and its second derivative."""
    xp = namespace(margins)
    odds = xp.exp(-xp.abs(margins))
    larger = 1 / (1 + odds)
    lesser, is_wrong = odds * larger, margins < 0
    losses = xp.log1p(odds) - xp.where(is_wrong, margins, 0.0)
    return losses, xp.where(is_wrong, larger, lesser), larger * lesser


def _cumulative(mean: Array) -> tuple[Array, Array]:
    """`P(Y <= j)` and `P(Y > j)` at each cut, each summed by itself to keep its digits."""
    is_at_most = np.tri(len(mean) - 1, len(mean))
    return like(mean, is_at_most) @ mean, like(mean, 1 - is_at_most) @ mean
