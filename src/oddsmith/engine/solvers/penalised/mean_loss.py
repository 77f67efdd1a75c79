"""The mean loss of a problem and its derivatives, each one pass over the rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oddsmith.engine.data.arrays import Array, namespace, to_host, zeros
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import Source, add_each, view
from oddsmith.engine.families.family import Family
from oddsmith.engine.row_sums import row_sums
from oddsmith.engine.solvers.penalised.problem import PenalisedProblem


def loss_and_gradient(problem: PenalisedProblem, coef: np.ndarray) -> tuple[float, np.ndarray]:
    family, own = problem.family, problem.for_rows(coef)
    sums = _tiled(problem, 1).map_reduce(lambda block: row_sums(block, family, own, 1))
    return float(sums.loss) / problem.weight, _from_rows(problem, to_host(sums.gradient))


def mean_losses(problem: PenalisedProblem, coefs: Sequence[np.ndarray]) -> np.ndarray:
    """The loss of each of several estimates, in float64."""
    family, stacked = problem.family, np.stack([problem.for_rows(coef) for coef in coefs])
    sums = _tiled(problem, len(coefs)).map_reduce(lambda block: row_sums(block, family, stacked, 0))
    return to_host(sums.loss) / problem.weight


def hessian_diagonal(problem: PenalisedProblem, coef: np.ndarray) -> np.ndarray:
    family, own = problem.family, problem.for_rows(coef)

    def sums(block: Block) -> tuple[Any, ...]:
        matrix, variances = block.matrix, class_variances(family, block, own)
        return matrix.squared().transposed_times(variances), matrix.transposed_times(variances)

    squares, plain = map(to_host, _tiled(problem, 1).map_reduce(sums, add_each))
    return problem.scaling.squares(squares, plain) / problem.weight


def class_variances(family: Family, block: Block, coef: np.ndarray) -> Array:
    """Each row's weight times its variance, for each row of a problem's coefficients."""
    if family.is_quadratic:
        return block.weighted(zeros(block.y, (1, block.n_rows)) + 1)
    shares = family.mean(block.predictor(coef))
    if len(shares) == 2:
        return block.weighted(shares[:1] * shares[1:])
    return block.weighted(shares * namespace(shares).abs(1 - shares))


def _tiled(problem: PenalisedProblem, n_sets: int) -> Source:
    width = 4 * n_sets * problem.shape[0]
    return view(problem.source, width=width) if width > 100 else problem.source


def _from_rows(problem: PenalisedProblem, sums: np.ndarray) -> np.ndarray:
    if problem.is_symmetric:
        sums = np.vstack([-sums.sum(axis=0), sums])
    return problem.scaling.sums(sums) / problem.weight
