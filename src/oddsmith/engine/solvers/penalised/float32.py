"""Products in float32, which are twice as fast. Sums over blocks are still taken in float64."""

import numpy as np

from oddsmith.engine.data.matrix import DesignMatrix, Matrix


def is_plain(matrix: Matrix) -> bool:
    """Whether the matrix is one NumPy array, perhaps after an intercept."""
    return (
        isinstance(matrix, DesignMatrix)
        and not matrix.coded
        and isinstance(matrix.numeric, np.ndarray)
    )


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
