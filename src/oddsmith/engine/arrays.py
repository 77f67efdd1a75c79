"""The few array operations that differ between back ends.

Code that runs on a block takes its functions from `namespace(array)`. Everything that is
summed over blocks comes back to the host as NumPy.
"""

from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy array, or one on the device of its block

EPS = float(np.finfo(float).eps)


def namespace(array: Array) -> ModuleType:
    """Return the array API module that operates on `array`."""
    return np


def like(reference: Array, values: Array) -> Array:
    """Put host values where `reference` lives."""
    return values


def to_host(array: Array) -> np.ndarray:
    return np.asarray(array)


def to_float(array: Array) -> Array:
    """Convert to float64, without a copy if it is that already."""
    return array.astype(float, copy=False)


def zeros(reference: Array, shape: tuple[int, ...]) -> Array:
    """Make float64 zeros where `reference` lives."""
    return np.zeros(shape)


def scatter_sum(codes: Array, values: Array, size: int) -> Array:
    """Sum the rows of `values`, of shape (n,) or (n, k), that share a code."""
    if values.ndim == 1:
        return np.bincount(codes, values, size)
    from scipy.sparse import csc_array

    n = len(codes)
    return csc_array((np.ones(n), codes, np.arange(n + 1)), shape=(size, n)) @ values


def upper_triangle(matrix: Array) -> np.ndarray:
    """Return R of the Householder QR decomposition, on the host."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))
