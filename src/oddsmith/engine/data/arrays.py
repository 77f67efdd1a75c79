"""The few array operations that differ between NumPy and torch.

Code that runs on a block takes its functions from `namespace(array)`. Sums over blocks stay
where the blocks are until `to_host` fetches them.
"""

from importlib import import_module
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy array, or one on the device of its block

EPS = float(np.finfo(float).eps)


def is_on_device(array: Array) -> bool:
    """Whether this is a torch tensor, which only torch may compute with."""
    return hasattr(array, "is_cuda")


def namespace(array: Array) -> ModuleType:
    """Return the array API module that operates on `array`."""
    return import_module("array_api_compat.torch") if is_on_device(array) else np


def to_device(values: Array, device: Any) -> Array:
    """Copy values to a torch device, unless they are there."""
    import torch

    if is_on_device(values):
        return values.to(device)
    values = np.asarray(values)
    if min(values.strides, default=0) < 0:
        values = values.copy()
    return torch.tensor(values, device=device)


def like(reference: Array, values: Array) -> Array:
    """Put host values where `reference` lives."""
    return to_device(values, reference.device) if is_on_device(reference) else values


def to_host(array: Array) -> np.ndarray:
    return array.numpy(force=True) if is_on_device(array) else np.asarray(array)


def to_float(array: Array) -> Array:
    """Convert to float64, without a copy if it is that already."""
    if is_on_device(array):
        return array.double()
    # An array that came over a network may start at an odd address, which shuts out BLAS.
    return array.astype(float, copy=not array.flags.aligned)


def zeros(reference: Array, shape: tuple[int, ...]) -> Array:
    """Make float64 zeros where `reference` lives."""
    if is_on_device(reference):
        return reference.new_zeros(shape, dtype=namespace(reference).float64)
    return np.zeros(shape)


def take_rows(array: Array, which: slice | Array) -> Array:
    """`array[which]`. `take` is twice as fast, but would first copy all of a strided array."""
    is_contiguous = isinstance(array, np.ndarray) and array.flags.c_contiguous
    if is_contiguous and isinstance(which, np.ndarray) and which.dtype.kind == "i":
        return array.take(which, axis=0)
    return array[which]


def count_codes(codes: Array) -> np.ndarray:
    """How often each code from 0 up occurs, on the host."""
    if is_on_device(codes):
        return to_host(codes.bincount())
    if codes.max(initial=0) == 1:  # twenty times as fast
        ones = np.count_nonzero(codes)
        return np.array([len(codes) - ones, ones])
    return np.bincount(codes)


def scatter_sum(codes: Array, values: Array, size: int) -> Array:
    """Sum the rows of `values`, of shape (n,) or (n, k), that share a code."""
    if is_on_device(codes):
        return zeros(values, (size, *values.shape[1:])).index_add_(0, codes, to_float(values))
    if values.ndim == 1:
        return np.bincount(codes, values, size)
    from scipy.sparse import csc_array

    n = len(codes)
    return csc_array((np.ones(n), codes, np.arange(n + 1)), shape=(size, n)) @ values


def upper_triangle(matrix: Array) -> np.ndarray:
    """Return R of the Householder QR decomposition, on the host."""
    if is_on_device(matrix):
        return to_host(namespace(matrix).linalg.qr(matrix, mode="r")[1])
    return np.asarray(np.linalg.qr(matrix, mode="r"))
