"""The mean loss of a problem and its derivatives, each one pass over the rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oddsmith.engine.data.arrays import Array, namespace, to_host, zeros
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import Source, add_each, view
from oddsmith.engine.families.family import Family
from oddsmith.engine.families.logit import Logit, probabilities
from oddsmith.engine.solvers.penalised.problem import Problem
from oddsmith.engine.solvers.penalised.scaling import in_cache
from oddsmith.engine.solvers.penalised.single import softmax_sums


def loss_and_gradient(
    problem: Problem, coef: np.ndarray, compiled: bool
) -> tuple[float, np.ndarray]:
    family, own = problem.family, problem.for_rows(coef)

    def sums(block: Block) -> tuple[Any, ...]:
        if compiled:
            return softmax_sums(block, own)[:2]
        rows = family.loss(block, block.predictor(own))
        return rows.total, block.matrix.transposed_times(rows.slope)

    total, gradient = _tiled(problem, 1).map_reduce(sums, add_each)
    return float(total) / problem.weight, _from_rows(problem, to_host(gradient))


def mean_losses(problem: Problem, coefs: Sequence[np.ndarray]) -> np.ndarray:
    """The loss of each of several estimates, in float64."""
    family, count = problem.family, len(coefs)
    stacked = np.concatenate([problem.for_rows(coef) for coef in coefs])

    def totals(block: Block) -> np.ndarray:
        etas = block.predictor(stacked).reshape(count, len(stacked) // count, block.n_rows)
        return np.array([float(family.loss(block, eta).total) for eta in etas])

    source = _tiled(problem, count)
    source = in_cache(source, problem.row_cost) if problem.suits_single else source
    return source.map_reduce(totals) / problem.weight


def hessian_times(
    problem: Problem, coef: np.ndarray, directions: np.ndarray, compiled: bool
) -> np.ndarray:
    """Multiply directions of shape (k, *coef.shape) by the Hessian."""
    family, m = problem.family, problem.family.n_predictors
    stacked = np.concatenate([problem.for_rows(each) for each in (coef, *directions)])

    def product(block: Block) -> Array:
        if compiled:
            own, *others = np.split(stacked, len(stacked) // m)
            return np.vstack([softmax_sums(block, own, each).slopes for each in others])
        matrix = block.matrix
        both = matrix.times(stacked)
        change = both[m:].reshape(len(stacked) // m - 1, m, block.n_rows)
        if isinstance(family, Logit):
            eta = both[:m] if block.offset is None else both[:m] + block.offset
            shares = probabilities(eta)[1:]
            change = shares * (change - (shares * change).sum(axis=1)[:, None])
        return matrix.transposed_times(block.weighted(change).reshape(len(both) - m, block.n_rows))

    sums = to_host(_tiled(problem, len(directions) + 1).map_reduce(product))
    return np.stack([_from_rows(problem, part) for part in np.split(sums, len(directions))])


def hessian_diagonal(problem: Problem, coef: np.ndarray) -> np.ndarray:
    family, own = problem.family, problem.for_rows(coef)

    def sums(block: Block) -> tuple[Any, ...]:
        matrix, variances = block.matrix, class_variances(family, block, own)
        return matrix.squared().transposed_times(variances), matrix.transposed_times(variances)

    squares, plain = map(to_host, _tiled(problem, 1).map_reduce(sums, add_each))
    return problem.scaling.squares(squares, plain) / problem.weight


def class_variances(
    family: Family, block: Block, coef: np.ndarray, compiled: bool = False
) -> Array:
    """Each row's weight times its variance, for each row of a problem's coefficients."""
    if not isinstance(family, Logit):
        return block.weighted(zeros(block.y, (1, block.n_rows)) + 1)
    shares = softmax_sums(block, coef).shares if compiled else probabilities(block.predictor(coef))
    if family.n_classes == 2:
        return block.weighted(shares[:1] * shares[1:])
    return block.weighted(shares * namespace(shares).abs(1 - shares))


def _tiled(problem: Problem, n_sets: int) -> Source:
    width = 4 * n_sets * problem.shape[0]
    return view(problem.source, width=width) if width > 100 else problem.source


def _from_rows(problem: Problem, sums: np.ndarray) -> np.ndarray:
    if problem.is_symmetric:
        sums = np.vstack([-sums.sum(axis=0), sums])
    return problem.scaling.sums(sums) / problem.weight
