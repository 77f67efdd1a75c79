"""Products in float32, which are twice as fast. Sums over blocks are still taken in float64."""

from typing import NamedTuple

import numpy as np

from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import DesignMatrix, Matrix


def is_plain(matrix: Matrix) -> bool:
    """Whether the matrix is one NumPy array, perhaps after an intercept."""
    return (
        isinstance(matrix, DesignMatrix)
        and not matrix.coded
        and isinstance(matrix.numeric, np.ndarray)
    )


class Sums(NamedTuple):
    loss: float
    slopes: np.ndarray  # (m, p): the gradient, or the Hessian times a direction
    shares: np.ndarray  # (K, n): the probabilities


def softmax_sums(block: Block, coef: np.ndarray, direction: np.ndarray | None = None) -> Sums:
    """Visit a block with a plain matrix, for two classes or many."""
    from oddsmith.engine.solvers.penalised.compiled import CLASSES, visit

    matrix, n, m = block.matrix, block.n_rows, len(coef)
    assert isinstance(matrix, DesignMatrix)
    first, values = int(matrix.intercept), _used(matrix)
    values = values if matrix.shift is None else values - matrix.shift
    # Each type and layout of array would be compiled anew, so there are only three.
    is_known = values.dtype in (np.uint8, np.float64) and values.flags.c_contiguous
    values = (values if is_known else np.ascontiguousarray(values, np.float32)).view()
    values.flags.writeable = False
    stacked = coef if direction is None else np.vstack([coef, direction])
    slopes = np.zeros((len(stacked) + -len(stacked) % CLASSES, values.shape[1]), np.float32)
    slopes[: len(stacked)] = stacked[:, first:]
    slope_sums = np.zeros((m + -m % CLASSES, values.shape[1]), np.float32)
    shares, intercept_sums = np.empty((n, m + 1)), np.zeros(m)
    weights = block.weighted(np.ones(n))
    unit = weights.max(initial=0) or 1.0  # float32 has a narrow range
    loss = visit(
        values,
        block.y.astype(np.int64),
        weights / unit,
        np.zeros(n) + (0 if block.offset is None else block.offset),
        slopes,
        stacked[:, :first].sum(axis=1),
        shares,
        slope_sums,
        intercept_sums,
    )
    sums = np.column_stack([intercept_sums, slope_sums[:m]])[:, 1 - first :]
    return Sums(loss * unit, sums * unit, shares.T)


def centred_gram(matrix: Matrix, weights: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The weighted Gram matrix of `X - centre`, for a plain matrix."""
    assert isinstance(matrix, DesignMatrix)
    first, values = int(matrix.intercept), _used(matrix)
    shift = centre[first:] if matrix.shift is None else centre[first:] + matrix.shift
    if matrix.shift is None and values.dtype.itemsize <= 4:
        shift = shift.astype(np.float32)
    scaled = np.empty((matrix.n_rows, matrix.n_columns), np.float32)
    scaled[:, :first] = 1
    np.subtract(values, shift, out=scaled[:, first:], casting="unsafe")
    scaled *= np.sqrt(weights).astype(np.float32)[:, None]
    return scaled.T @ scaled


def _used(matrix: DesignMatrix) -> np.ndarray:
    return matrix.numeric if matrix.picked is None else matrix.numeric[:, matrix.picked]
