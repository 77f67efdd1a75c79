"""The Hessian of the mean loss in some of the columns: exact, or from rows drawn by importance.

With one predictor it is the Gram matrix X' diag(w v) X, for weights w and variances v. A softmax's
is the sum over pairs of classes (a, b) of (e_a - e_b)(e_a - e_b)' ⊗ X' diag(w p_a p_b) X, and its
block for class a has the variances p_a (1 - p_a).
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, reduce
from itertools import combinations
from operator import iadd

import numpy as np

from oddsmith.engine.data.arrays import Array, like, namespace, to_host, zeros
from oddsmith.engine.data.block import Block, row_slices
from oddsmith.engine.data.matrix import DesignMatrix
from oddsmith.engine.data.sampling import draw_by_importance
from oddsmith.engine.data.sources import MemorySource, view
from oddsmith.engine.data.threads import in_order
from oddsmith.engine.native.wide_products import is_contiguous, scaled_rows
from oddsmith.engine.row_sums import row_sums
from oddsmith.engine.solvers.penalised.mean_loss import class_variances, rough_predictors
from oddsmith.engine.solvers.penalised.preconditioners import DenseBlock
from oddsmith.engine.solvers.penalised.problem import PenalisedProblem

WIDEST = 4_200  # the side of the largest matrix that is factorised
_POOL_NUMBERS = 10_000_000  # the most that is held of rows to draw from
_CHUNK_ROWS = 4_096
_LEVERAGE_PROBES = 9
_CROSSING_SHARE = 0.4  # of its links, at most, for a group of classes to get a block


def exact_hessian(problem: PenalisedProblem, coef: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The Hessian in the flattened `coef[:, columns]`, which are all that are not zero."""
    family, m = problem.family, problem.family.n_predictors
    own = problem.for_rows(coef)[:, columns]

    def grams(block: Block) -> Array:
        return row_sums(block.with_matrix(block.matrix.columns(columns)), family, own, 2).grams

    found = to_host(view(problem.source, width=m * (m + 1) // 2).map_reduce(grams))
    return _assembled(problem, problem.scaling.columns(columns).grams(found) / problem.weight)


def _assembled(problem: PenalisedProblem, grams: np.ndarray) -> np.ndarray:
    """Join the Gram matrices of the pairs of classes, giving the baseline its own rows too."""
    m, width = problem.family.n_predictors, grams.shape[-1]
    hessian = problem.family.hessian(grams)
    if m == 1:
        return hessian
    full = np.zeros((m + 1, width, m + 1, width))
    full[1:, :, 1:] = hessian.reshape(m, width, m, width)
    full[0, :, 0] = grams[:m].sum(axis=0)
    full[1:, :, 0] = -grams[:m]
    full[0, :, 1:] = -grams[:m].swapaxes(0, 1)
    if problem.intercept:
        # No gradient ever moves all intercepts together, so that direction may have any curvature.
        full[:, 0, :, 0] += full[:, 0, :, 0].trace() / (m + 1) ** 2
    return full.reshape((m + 1) * width, -1)


def close_groups(confusion: np.ndarray) -> list[np.ndarray]:
    """Masks of the groups whose classes are confused with each other, and seldom with the rest.

    `confusion[a, b]` sums p_a p_b over the rows. Groups grow by joining the two most closely
    linked. One counts if few of the links that leave its parts also leave it; from then on it is
    one part itself.
    """
    links, members = confusion - np.diag(confusion.diagonal()), np.eye(len(confusion))
    leaving_parts, groups = links.sum(axis=1), list[np.ndarray]()
    while len(links) > 3:
        scale = (links.sum(axis=1) + 1e-300) ** -0.5
        closeness = links * scale * scale[:, None] - np.eye(len(links))
        first, second = np.unravel_index(closeness.argmax(), links.shape)
        links[:, first] += links[:, second]
        for by_group in (links, members, leaving_parts):
            by_group[first] += by_group[second]
        rest, at = np.arange(len(links)) != second, first - (second < first)
        links, members, leaving_parts = links[rest][:, rest], members[rest], leaving_parts[rest]
        np.fill_diagonal(links, 0)
        leaving, inside = links[at].sum(), leaving_parts[at]
        if leaving < _CROSSING_SHARE * min(inside, leaving_parts.sum() - inside):
            within = [k for k, group in enumerate(groups) if group @ members[at]]
            if len(within) == 1:  # it has only grown by single classes, which have their blocks
                del groups[within[0]]
            groups.append(members[at])
            leaving_parts[at] = leaving
    return groups


def _levelled(importance: Array, n_rows: int) -> Array:
    """No row can be drawn twice, so what a few would take beyond that goes to the rest."""
    for _ in range(5):
        importance = importance.clip(max=importance.sum() / n_rows)
    return importance


class Sketcher:
    """Draws rows for each Gram matrix in proportion to the weights that they have in it."""

    def __init__(self, problem: PenalisedProblem) -> None:
        self.problem = problem
        self.leverages: Array | None = None  # if set, rows are drawn in proportion to these too

    @cached_property
    def _pool(self) -> MemorySource:
        source, (m, p) = self.problem.source, self.problem.shape
        if isinstance(source, MemorySource) and source.n_rows * m <= _POOL_NUMBERS:
            return source
        size = max(_POOL_NUMBERS // (self.problem.row_cost + m), 6 * p if p <= WIDEST else 2_000)
        return MemorySource(source.sample(size))

    def hessian(self, eta: Array, columns: np.ndarray, n_rows: int, in_float32: bool) -> np.ndarray:
        weights: Iterable[Array]
        if self.problem.is_symmetric:
            pairs = combinations(self.problem.family.mean(eta), 2)
            weights = (self._pool.whole.weighted(first * second) for first, second in pairs)
        else:
            weights = self.variances(eta)
        grams = self.grams(weights, columns, n_rows, in_float32)
        return _assembled(self.problem, np.stack([to_host(gram) for gram in grams]))

    def variances(self, eta: Array) -> Array:
        """The rows' weights in the blocks on the Hessian's diagonal."""
        return class_variances(self.problem.family, self._pool.whole, eta)

    @property
    def has_offset(self) -> bool:
        return self._pool.whole.offset is not None

    def null_variances(self, coef: np.ndarray) -> Array:
        """Their mean over classes, where the rows differ in nothing but their weights."""
        first = replace(self._pool.whole.rows(slice(1)), weights=None)
        eta = first.predictor(self.problem.for_rows(coef))
        variance = class_variances(self.problem.family, first, eta).mean()
        return self._pool.whole.weighted(zeros(eta, (1, self._pool.n_rows)) + variance)

    def group_variances(self, eta: Array) -> tuple[np.ndarray, Array]:
        """Masks of each class and of each group of them, and the rows' weights in their blocks."""
        whole, shares = self._pool.whole, self.problem.family.mean(eta)
        confusion = to_host(whole.weighted(shares) @ shares.T)
        groups = np.vstack([np.eye(len(shares)), *close_groups(confusion)])
        inside, outside = (like(shares, masks) @ shares for masks in (groups, 1 - groups))
        return groups, whole.weighted(inside * outside)

    def leverages_under(self, block: DenseBlock, columns: np.ndarray) -> Array:
        """Estimate x' inverse(block) x for each row, by its products with random vectors."""
        probes = np.zeros((_LEVERAGE_PROBES + 1, self.problem.shape[1]))
        noise = np.random.default_rng(0).standard_normal((_LEVERAGE_PROBES, len(columns)))
        probes[1:, columns] = block.inverse_root_times(noise)
        return (self.predictors(probes, has_offset=False) ** 2).mean(axis=0)

    def centres(self, weights: Array, n_rows: int) -> np.ndarray:
        """The mean of the columns under each row of weights, less that under their sum."""
        if not self.problem.intercept:
            return np.zeros(self.problem.shape)
        matrix, total = self._pool.whole.matrix, weights.sum(axis=0)
        drawn, factors = draw_by_importance(total, min(n_rows / len(total), 1))
        parts = (
            matrix.rows(drawn[at]).transposed_times(weights[:, drawn[at]] * factors[at])
            for at in row_slices(len(drawn), _CHUNK_ROWS)
        )
        sums = self.problem.scaling.sums(to_host(sum(parts)))
        centres = sums / (sums[:, :1] + 1e-300) - sums.sum(axis=0) / (sums[:, 0].sum() + 1e-300)
        centres[:, 0] = 0
        return centres

    def grams(
        self, weights: Iterable[Array], columns: np.ndarray, n_rows: int, in_float32: bool
    ) -> list[Array]:
        """One for each row of weights, left where the rows live."""
        gram = self._float32_gram if in_float32 else self._gram
        threads = self._pool.threads
        return list(in_order(lambda w: gram(*self._draw(w, n_rows), columns), weights, threads))

    def predictors(self, coef: np.ndarray, *, has_offset: bool = True) -> Array:
        """Of the rows to draw from."""

        def in_block(block: Block) -> list[Array]:
            rows = block if has_offset else replace(block, offset=None)
            return [rough_predictors(self.problem, rows, coef)]

        parts = self._pool.map_reduce(in_block)
        return namespace(parts[0]).concat(parts, axis=1)

    def _draw(self, weights: Array, n_rows: int) -> tuple[Array, Array]:
        """Some rows, and weights that make a sum over them stand for the mean over all."""
        whole = self._pool.whole
        weights = weights / (whole.n_rows if whole.weights is None else whole.weights.sum())
        if n_rows >= whole.n_rows:
            return like(weights, np.arange(whole.n_rows)), weights
        importance = weights
        if self.leverages is not None:
            importance = _levelled(weights * self.leverages, n_rows)
        drawn, factors = draw_by_importance(importance, n_rows / whole.n_rows)
        return drawn, weights[drawn] * factors

    def _gram(self, drawn: Array, weights: Array, columns: np.ndarray) -> Array:
        matrix = self._pool.whole.matrix
        chunks = row_slices(len(drawn), max(matrix.block_rows, _CHUNK_ROWS))
        gram = sum(matrix.rows(drawn[at]).columns(columns).gram(weights[at]) for at in chunks)
        return self.problem.scaling.columns(columns).grams(gram)

    def _float32_gram(self, drawn: Array, weights: Array, columns: np.ndarray) -> np.ndarray:
        matrix, shift = self._pool.whole.matrix, self.problem.float32_shift
        assert isinstance(matrix, DesignMatrix) and shift is not None
        roots, at = np.sqrt(weights), columns[1:]
        by_column = at - 1, shift[at], self.problem.scaling.inverse[at]

        def gram_of(some: slice) -> np.ndarray:
            X, rows = matrix.numeric, drawn[some]
            if not is_contiguous(X):
                X, rows = np.ascontiguousarray(X[rows], float), np.arange(len(rows))
            scaled = scaled_rows(X, rows, roots[some], *by_column)
            return scaled.T @ scaled

        return reduce(iadd, map(gram_of, row_slices(len(drawn), _CHUNK_ROWS)))
