"""Products in float32, which are twice as fast. Sums over blocks are still taken in float64."""

import numpy as np

from oddsmith.engine.matrix import DesignMatrix, Matrix


def is_plain(matrix: Matrix) -> bool:
    """Whether the matrix is one NumPy array, perhaps after an intercept."""
    return (
        isinstance(matrix, DesignMatrix)
        and not matrix.coded
        and isinstance(matrix.numeric, np.ndarray)
    )


class SingleRows:
    """The two products of a plain matrix."""

    def __init__(self, matrix: Matrix) -> None:
        assert isinstance(matrix, DesignMatrix)
        self.first = int(matrix.intercept)
        self.values = _used(matrix)
        if matrix.shift is not None:
            self.values = self.values - matrix.shift
        self.values = self.values.astype(np.float32, copy=False)

    def times(self, coef: np.ndarray) -> np.ndarray:
        slopes = coef[:, self.first :].astype(np.float32)
        product = (self.values @ slopes.T).T.astype(float, order="C")
        return product + coef[:, :1] if self.first else product

    def transposed_times(self, values: np.ndarray) -> np.ndarray:
        product = (self.values.T @ values.T.astype(np.float32, order="C")).T
        return np.column_stack([values.sum(axis=1)] * self.first + [product.astype(float)])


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
