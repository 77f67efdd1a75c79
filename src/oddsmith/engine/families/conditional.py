"""The conditional logit: in each matched set, which rows are the cases, given how many there are.

Let row i be a case, z_i = 1, with probability `q_i = expit(eta_i + c)`, independently. A set's
likelihood is the probability of its cases given that the count is k. That does not depend on c,
which is chosen to make k likely, so that nothing underflows. Two recursions over the rows give

    before_i[j] = P(j cases among the rows before i)
    after_i[j]  = P(the count is k | j cases among the rows up to i)

and from them `share_i = P(z_i = 1 | k)`. The Hessian is the covariance of `sum z_i x_i` given k:

    sum share_i x_i x_i' + sum (x_i a_i' + a_i x_i') - mu mu',

where `mu = sum share_i x_i`, and `a_i = E[z_i sum over l < i of z_l x_l | k]` comes from a third
recursion like the first. All sets of about one size go through them together.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from scipy.special import expit, log_expit

from oddsmith.engine.data.block import Block, row_slices
from oddsmith.engine.data.matrix import DesignMatrix
from oddsmith.engine.data.sources import Source
from oddsmith.engine.families.classes import ClassFamily
from oddsmith.engine.families.family import RowLoss
from oddsmith.errors import OddsmithError

_BATCH_NUMBERS = 2_000_000  # in the recursions of the sets that are taken together
_SAFE_SIZE = 512  # with c at the k-th row, the count is k with a probability over 2^-size

NO_RISK = (
    "A conditional logit predicts no absolute risk: matching fixed the number of cases in each "
    "set, so the data say nothing of how common the outcome is. Use its odds ratios."
)


@dataclass(frozen=True, slots=True)
class ConditionalLogit(ClassFamily):
    """Its blocks hold whole sets, and a set's weight is that of its first row."""

    n_classes: int = 2

    n_predictors = 1
    n_thresholds = 0

    def loss(self, block: Block, eta: np.ndarray) -> RowLoss:
        batches = list(_batches(block, eta[0]))
        shares = np.zeros(block.n_rows + 1)  # padding lands in the spare last place
        for batch in batches:
            shares[batch.rows] = batch.shares
        shares = (
            shares[:-1]
            if block.allowed is None
            else np.where(_is_open(block), shares[:-1], block.y)
        )

        def coupling() -> np.ndarray:
            X = np.vstack([block.matrix.dense(), np.zeros(block.matrix.n_columns)])
            half = sum((batch.half_coupling(X) for batch in batches), np.zeros((X.shape[1],) * 2))
            return half + half.T

        is_open = 1 if block.allowed is None else _is_open(block)
        return RowLoss(
            np.float64(sum(batch.loss for batch in batches)),
            block.weighted(shares - block.y)[None],
            lambda: block.weighted(shares * is_open)[None],
            coupling=coupling,
        )

    def null_loss(self, source: Source, intercept: bool, totals: Sequence[float]) -> None:
        return None

    def pairs(self, block: Block) -> Block:
        """Each case lies above each control of its set."""
        assert block.sets is not None
        (cases,), (controls,) = np.nonzero(block.y), np.nonzero(block.y == 0)
        first, last = (
            np.searchsorted(block.sets[controls], block.sets[cases], side)
            for side in ("left", "right")
        )
        counts = last - first
        within = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        high = block.rows(np.repeat(cases, counts))
        low = block.rows(controls[np.repeat(first, counts) + within])
        matrix = DesignMatrix.of(high.matrix.dense() - low.matrix.dense())
        offset = None if high.offset is None else high.offset - low.offset
        return Block(matrix, np.zeros(len(within)), high.weights, offset)

    def allowed(self, block: Block, direction: np.ndarray) -> np.ndarray:
        """A row stays in doubt if the direction leaves it level with one of the other class."""
        (scores,), (starts, sizes), is_case = (
            block.matrix.times(direction),
            _extents(block),
            block.y > 0,
        )
        lowest_case = np.minimum.reduceat(np.where(is_case, scores, np.inf), starts).repeat(sizes)
        highest_control = np.maximum.reduceat(np.where(is_case, -np.inf, scores), starts).repeat(
            sizes
        )
        is_open = np.where(is_case, scores - highest_control, lowest_case - scores) < 0.5
        return np.stack([is_open | ~is_case, is_open | is_case])

    def mean(self, *arguments: Any) -> NoReturn:
        raise OddsmithError(NO_RISK)

    scores = link = possible = mean_derivative = mean_curvature = mean
    residuals = leverage = deleted_residuals = mean


def _is_open(block: Block) -> np.ndarray:
    assert block.allowed is not None
    return np.asarray(block.allowed.all(axis=0))


def _extents(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Where each set starts, and its size."""
    assert block.sets is not None
    starts = np.flatnonzero(np.diff(block.sets, prepend=-1))
    return starts, np.diff(starts, append=block.n_rows)


def _batches(block: Block, eta: np.ndarray) -> Iterator["_Batch"]:
    """Sets whose sizes are within a factor of 1.5, padded with rows that cannot be cases."""
    starts, sizes = _extents(block)
    is_open = np.ones(block.n_rows, bool) if block.allowed is None else _is_open(block)
    eta, is_case = (
        np.append(np.where(is_open, eta, -np.inf), -np.inf),
        np.append(is_open & (block.y > 0), False),
    )
    weights = np.ones(len(starts)) if block.weights is None else block.weights[starts]
    counts = np.add.reduceat(is_case[:-1], starts, dtype=int) if block.n_rows else sizes
    bands = np.where(counts > 0, (np.log(sizes) / np.log(1.5)).astype(int), -1)
    for band in np.unique(bands[bands >= 0]):
        (sets,) = np.nonzero(bands == band)
        size, most = sizes[sets].max(), counts[sets].max()
        numbers = (size + block.matrix.n_columns) * (most + 1) + size * block.matrix.n_columns
        for some in row_slices(len(sets), max(1, _BATCH_NUMBERS // numbers)):
            own, places = sets[some], np.arange(size)[:, None]
            rows = np.where(places < sizes[own], starts[own] + places, -1)
            yield _Batch(rows, eta[rows], is_case[rows], counts[own], weights[own])


@dataclass(frozen=True)
class _Batch:
    """The last axis of each array is for the sets."""

    rows: np.ndarray  # (size, sets): positions in the block; -1 for padding
    eta: np.ndarray
    is_case: np.ndarray
    counts: np.ndarray
    weights: np.ndarray

    @cached_property
    def _log_odds(self) -> np.ndarray:
        ranked, each = -np.sort(-self.eta, axis=0), np.arange(len(self.counts))
        eta = self.eta - (ranked[self.counts - 1, each] + ranked[self.counts, each]) / 2
        for _ in range(20 if len(eta) > _SAFE_SIZE else 0):
            eta += np.log(self.counts / expit(eta).sum(axis=0))
        return eta

    @cached_property
    def _chances(self) -> tuple[np.ndarray, np.ndarray]:
        return expit(self._log_odds), expit(-self._log_odds)

    @cached_property
    def _after(self) -> np.ndarray:
        """(size + 1, most + 1, sets). Entry i is for j cases among the first i rows."""
        (yes, no), most = self._chances, self.counts.max()
        after = np.empty((len(yes) + 1, most + 1, len(self.counts)))
        after[-1] = np.arange(most + 1)[:, None] == self.counts
        for i in reversed(range(len(yes))):
            after[i] = no[i] * after[i + 1]
            after[i, :-1] += yes[i] * after[i + 1, 1:]
        return after

    @cached_property
    def _before(self) -> np.ndarray:
        """(size, most, sets). No row can be a case once all the cases are used."""
        yes, no = self._chances
        before = np.zeros((len(yes), self.counts.max(), len(self.counts)))
        before[0, 0] = 1
        for i in range(len(yes) - 1):
            before[i + 1] = no[i] * before[i]
            before[i + 1, 1:] += yes[i] * before[i, :-1]
        return before

    @cached_property
    def _as_case(self) -> np.ndarray:
        """For row i after j cases: P(z_i = 1 and the count is k), over P(the count is k)."""
        return self._after[1:, 1:] * (self._chances[0] / self._after[0, 0])[:, None]

    @property
    def loss(self) -> float:
        own = log_expit(np.where(self.is_case, self._log_odds, -self._log_odds)).sum(axis=0)
        return float(self.weights @ (np.log(self._after[0, 0]) - own))

    @cached_property
    def shares(self) -> np.ndarray:
        return (self._before * self._as_case).sum(axis=1)

    def half_coupling(self, X: np.ndarray) -> np.ndarray:
        """`sum x_i a_i' - mu mu' / 2`, over the sets with their weights."""
        (yes, no), x, p = self._chances, X[self.rows], X.shape[1]
        mu = np.einsum("is,isp->sp", self.shares, x)
        half = (mu.T * self.weights) @ mu / -2
        # Entry j - 1 is E[sum of z_l x_l over the earlier rows; j cases among them].
        earlier = np.zeros((self.counts.max() - 1, len(mu), p))
        for i in range(len(x) if len(earlier) else 0):
            pull = np.einsum("js,jsp->sp", self._as_case[i, 1:] * self.weights, earlier)
            half += x[i].T @ pull
            added = self._before[i, :-1, :, None] * x[i]
            added[1:] += earlier[:-1]
            earlier = no[i, :, None] * earlier + yes[i, :, None] * added
        return half
