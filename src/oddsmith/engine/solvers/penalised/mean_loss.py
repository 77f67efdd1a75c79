"""The mean loss of a problem and its derivatives, each one pass over the rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oddsmith.engine.data.arrays import Array, namespace, to_host, zeros
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import DesignMatrix
from oddsmith.engine.data.sources import Source, add_each, view
from oddsmith.engine.families.family import Family
from oddsmith.engine.native.wide_products import (
    float32_predictors,
    float32_sums,
    is_contiguous,
)
from oddsmith.engine.row_sums import RowSums, row_sums
from oddsmith.engine.solvers.penalised.problem import PenalisedProblem
from oddsmith.engine.solvers.penalised.scaling import StandardColumns, in_cache


def loss_and_gradient(
    problem: PenalisedProblem, coef: np.ndarray, in_float32: bool = False
) -> tuple[Any, np.ndarray]:
    """At one estimate; or at each of a stack of them, for little more than the price of one."""
    family, shift = problem.family, problem.float32_shift if in_float32 else None
    scaling = problem.scaling if shift is None else _after_shift(problem, shift)
    own, mean_weight = problem.for_rows(coef, scaling), problem.weight / problem.source.n_rows
    sets = own.reshape(-1, *own.shape[-2:])

    def sums(block: Block) -> RowSums:
        if shift is None:
            return row_sums(block, family, own, 1)
        if not _suits_float32(X := _numbers(block), own):
            return row_sums(block.with_matrix(_shifted(block, shift)), family, own, 1)
        weights = None if block.weights is None else block.weights / mean_weight
        losses, gradients = float32_sums(X, shift[1:], sets, block.y, weights, block.offset)
        factor = 1 if weights is None else mean_weight
        return RowSums(losses * factor, gradients * factor)

    found = (_tiled(problem, len(sets)) if shift is None else problem.source).map_reduce(sums)
    losses, gradient = to_host(found.loss) / problem.weight, to_host(found.gradient)
    if problem.is_symmetric:
        gradient = np.concatenate([-gradient.sum(axis=-2, keepdims=True), gradient], axis=-2)
    scaling = StandardColumns(scaling.centre, scaling.inverse / problem.weight)
    return losses if coef.ndim == 3 else losses.item(), scaling.sums(gradient).reshape(coef.shape)


def mean_losses(problem: PenalisedProblem, coefs: Sequence[np.ndarray]) -> np.ndarray:
    """The loss of each of several estimates, in float64."""
    family, stacked = problem.family, np.stack([problem.for_rows(coef) for coef in coefs])
    sums = _tiled(problem, len(coefs)).map_reduce(lambda block: row_sums(block, family, stacked, 0))
    return to_host(sums.loss) / problem.weight


def hessian_diagonal(problem: PenalisedProblem, coef: np.ndarray) -> np.ndarray:
    family, own = problem.family, problem.for_rows(coef)

    def sums(block: Block) -> tuple[Any, ...]:
        return block.matrix.moments(class_variances(family, block, block.predictor(own)))

    source = _tiled(problem, 1)
    source = in_cache(source, problem.row_cost) if problem.is_dense else source
    plain, squares = map(to_host, source.map_reduce(sums, add_each))
    return problem.scaling.squares(squares, plain) / problem.weight


def rough_predictors(problem: PenalisedProblem, block: Block, coef: np.ndarray) -> Array:
    """A block's linear predictors, as accurate as a preconditioner needs them."""
    shift = problem.float32_shift
    if shift is None or not _suits_float32(X := _numbers(block), coef):
        return block.predictor(problem.for_rows(coef))
    eta = float32_predictors(X, shift[1:], problem.for_rows(coef, _after_shift(problem, shift)))
    return eta if block.offset is None else eta + block.offset


def class_variances(family: Family, block: Block, eta: Array) -> Array:
    """Each row's weight times its variance, for each row of a problem's coefficients."""
    if family.is_quadratic:
        return block.weighted(zeros(eta, eta.shape) + 1)
    shares = family.mean(eta)
    if len(shares) == 2:
        return block.weighted(shares[:1] * shares[1:])
    return block.weighted(shares * namespace(shares).abs(1 - shares))


def _suits_float32(X: Array, coef: np.ndarray) -> bool:
    """One predictor of floats waits for memory, so it is no slower in float64."""
    return is_contiguous(X) and (coef.size > coef.shape[-1] or X.dtype == np.uint8)


def _numbers(block: Block) -> Array:
    assert isinstance(block.matrix, DesignMatrix)
    return block.matrix.numeric


def _shifted(block: Block, shift: np.ndarray) -> DesignMatrix:
    """The block's plain array less this shift, in place of any that it has."""
    assert isinstance(block.matrix, DesignMatrix)
    return replace(block.matrix, shift=shift[1:])


def _after_shift(problem: PenalisedProblem, shift: np.ndarray) -> StandardColumns:
    return StandardColumns(problem.scaling.centre + problem.shift - shift, problem.scaling.inverse)


def _tiled(problem: PenalisedProblem, n_sets: int) -> Source:
    return view(problem.source, width=4 * n_sets * problem.shape[0])
