"""Hessians of the mean loss in some of the columns: exact, or from rows drawn by importance."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from oddsmith.engine.data.arrays import Array, is_on_device, like, namespace, to_host
from oddsmith.engine.data.block import Block, row_slices
from oddsmith.engine.data.sampling import draw_by_importance
from oddsmith.engine.data.sources import MemorySource, view
from oddsmith.engine.data.threads import in_order
from oddsmith.engine.families.logit import (
    class_pairs,
)
from oddsmith.engine.solvers.penalised.float32 import centred_gram, is_plain
from oddsmith.engine.solvers.penalised.mean_loss import class_variances
from oddsmith.engine.solvers.penalised.problem import PenalisedProblem

WIDEST = 4_200  # the side of the largest matrix that is factorised
RANK = 300
_POOL_NUMBERS = 10_000_000
_CHUNK_ROWS = 4_096


def exact_hessian(
    problem: PenalisedProblem, coef: np.ndarray, columns: np.ndarray, single: bool = False
) -> np.ndarray:
    """The Hessian in the flattened `coef[:, columns]`, from all rows."""
    family, own, scaling = problem.family, problem.for_rows(coef), problem.scaling.columns(columns)
    m, centre = family.n_predictors, scaling.centre
    single = single and m == 1

    def grams(block: Block) -> Array:
        curvature = family.loss(block, block.predictor(own)).curvature()
        matrix = block.matrix.columns(columns)
        if not single:
            return matrix.grams(curvature)
        return centred_gram(matrix, curvature[0], centre)[None]

    source = problem.source if m == 1 else view(problem.source, width=m * (m + 1) // 2)
    scaling = replace(scaling, centre=0 * centre) if single else scaling
    return _assembled(problem, scaling.grams(to_host(source.map_reduce(grams))) / problem.weight)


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


class Sketcher:
    """Draws rows for each Gram matrix in proportion to the weights that they have in it."""

    def __init__(self, problem: PenalisedProblem) -> None:
        self.problem = problem

    @cached_property
    def _pool(self) -> MemorySource:
        source, (m, p) = self.problem.source, self.problem.shape
        if isinstance(source, MemorySource) and source.n_rows * m <= _POOL_NUMBERS:
            return source
        size = max(_POOL_NUMBERS // (self.problem.row_cost + m), 6 * p if p <= WIDEST else 2_000)
        return MemorySource(source.sample(size))

    def whole(self, coef: np.ndarray, columns: np.ndarray, n_rows: int, single: bool) -> np.ndarray:
        if not self.problem.is_symmetric:
            return to_host(self._gram(self.variances(coef)[0], columns, n_rows, single))
        own, whole = self.problem.for_rows(coef), self._pool.whole
        shares = self._per_row(lambda block: self.problem.family.mean(block.predictor(own)))
        pairs = list(zip(*class_pairs(len(shares)), strict=True))

        def gram(pair: tuple[int, int]) -> np.ndarray:
            weights = whole.weighted(shares[pair[0]] * shares[pair[1]])
            return to_host(self._gram(weights, columns, n_rows, single))

        return _assembled(self.problem, np.stack(list(in_order(gram, pairs, self._pool.threads))))

    def variances(self, coef: np.ndarray) -> Array:
        """The rows' weights in the blocks on the Hessian's diagonal."""
        family, own = self.problem.family, self.problem.for_rows(coef)
        return self._per_row(lambda block: class_variances(family, block, own))

    def grams(self, weights: Array, columns: np.ndarray, n_rows: int, single: bool) -> list[Array]:
        """One for each row of weights, left where the rows live."""
        threads = min(self._pool.threads, len(weights))
        return list(in_order(lambda w: self._gram(w, columns, n_rows, single), weights, threads))

    def _per_row(self, function: Callable[[Block], Array]) -> Array:
        parts = self._pool.map_reduce(lambda block: [function(block)])
        return namespace(parts[0]).concat(parts, axis=1)

    def low_rank(
        self, weights: Array, columns: np.ndarray, n_rows: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """A root of the Gram matrix's largest part, and the diagonal of the rest; on the host."""
        drawn, weights = self._draw(weights, n_rows)
        whole, scaling = self._pool.whole, self.problem.scaling.columns(columns)
        root = to_host(whole.matrix.rows(drawn).columns(columns).dense()) - scaling.centre
        root *= scaling.inverse
        root *= np.sqrt(to_host(weights))[:, None]
        if len(root) <= RANK:
            return root, np.zeros(len(columns))
        # One step of the randomised range finder of Halko, Martinsson and Tropp.
        mixes = np.random.default_rng(0).standard_normal((RANK, len(root)))
        largest = np.linalg.qr(root @ (mixes @ root).T)[0].T @ root
        total, kept = (np.einsum("ij,ij->j", each, each) for each in (root, largest))
        return largest, np.maximum(total - kept, 0)

    def _draw(self, weights: Array, n_rows: int) -> tuple[Array, Array]:
        """Some rows, and weights that make a sum over them stand for the mean over all."""
        whole = self._pool.whole
        weights = weights / (whole.n_rows if whole.weights is None else whole.weights.sum())
        if n_rows >= whole.n_rows:
            return like(weights, np.arange(whole.n_rows)), weights
        drawn, factors = draw_by_importance(weights, n_rows / whole.n_rows)
        return drawn, weights[drawn] * factors

    def _gram(self, weights: Array, columns: np.ndarray, n_rows: int, single: bool) -> Array:
        whole, scaling = self._pool.whole, self.problem.scaling.columns(columns)
        single = single and is_plain(whole.matrix)
        drawn, weights = self._draw(weights, n_rows)

        def part(rows: slice) -> Array:
            matrix = whole.matrix.rows(drawn[rows]).columns(columns)
            if single:
                return centred_gram(matrix, weights[rows], scaling.centre)
            return matrix.gram(weights[rows])

        chunk = len(drawn) + 1 if is_on_device(weights) else _CHUNK_ROWS
        first, *others = row_slices(len(drawn), chunk)
        gram = part(first)
        for rows in others:
            gram += part(rows)
        if not single:
            return scaling.grams(gram)
        inverse = scaling.inverse.astype(np.float32)
        gram *= inverse
        gram *= inverse[:, None]
        return gram
