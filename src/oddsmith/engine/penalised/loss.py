"""The mean loss of a problem and its derivatives, each one pass over the rows."""

from typing import Any

import numpy as np

from oddsmith.engine.arrays import Array, namespace, to_host, zeros
from oddsmith.engine.block import Block
from oddsmith.engine.families import Family, Logit, probabilities
from oddsmith.engine.penalised.problem import Problem
from oddsmith.engine.penalised.single import SingleRows, is_plain
from oddsmith.engine.sources import Source, add_each, view


def loss_and_gradient(problem: Problem, coef: np.ndarray, single: bool) -> tuple[float, np.ndarray]:
    family, own = problem.family, problem.for_rows(coef)

    def sums(block: Block) -> tuple[Any, ...]:
        matrix = SingleRows(block.matrix) if single and is_plain(block.matrix) else block.matrix
        eta = matrix.times(own)
        rows = family.loss(block, eta if block.offset is None else eta + block.offset)
        return rows.total, matrix.transposed_times(rows.slope)

    total, gradient = _tiled(problem, 1).map_reduce(sums, add_each)
    return float(total) / problem.weight, _from_rows(problem, to_host(gradient))


def total_loss(source: Source, family: Family, coef: np.ndarray) -> float:
    """The summed loss of coefficients that the source's blocks take as they are."""
    return float(source.map_reduce(lambda block: family.loss(block, block.predictor(coef)).total))


def hessian_times(
    problem: Problem, coef: np.ndarray, directions: np.ndarray, single: bool
) -> np.ndarray:
    """Multiply directions of shape (k, *coef.shape) by the Hessian."""
    family, m = problem.family, problem.family.n_predictors
    stacked = np.concatenate([problem.for_rows(each) for each in (coef, *directions)])

    def product(block: Block) -> Array:
        matrix = SingleRows(block.matrix) if single and is_plain(block.matrix) else block.matrix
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


def class_variances(family: Family, block: Block, coef: np.ndarray) -> Array:
    """Each row's weight times its variance, for each row of a problem's coefficients."""
    if not isinstance(family, Logit):
        return block.weighted(zeros(block.y, (1, block.n_rows)) + 1)
    shares = probabilities(block.predictor(coef))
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
