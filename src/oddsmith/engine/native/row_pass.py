"""The passes of `row_pass.h`, for NumPy arrays. Every shape is checked here."""

import ctypes
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from oddsmith.engine.native.library import address, checked, kernel

GAUSSIAN, LOGIT = 0, 1
NUMERIC_TYPES = (np.dtype(np.float64), np.dtype(np.float32))

_MOST_KEPT_SCRATCH = 2_000_000  # doubles; keeping it spares each block the page faults


class _Scratch(threading.local):
    array = np.empty(0)
    arguments: tuple[int | None, int] = None, 0


_scratch = _Scratch()


def run_with_scratch(name: str, signature: str, *arguments: Any) -> None:
    function = kernel(name, signature + "pi:i")
    if size := function(*arguments, *_scratch.arguments):
        array = np.empty(size)
        if size <= _MOST_KEPT_SCRATCH:
            _scratch.array, _scratch.arguments = array, (address(array), size)
        function(*arguments, address(array), size)


def structure_of(values: Sequence[int | None]) -> ctypes.Array[ctypes.c_int64]:
    """A C structure whose fields are all 64-bit integers and pointers."""
    return (ctypes.c_int64 * len(values))(*[value or 0 for value in values])


class NativeDesign:
    """A `Design` structure, and the arrays that it points to. They are those of a DesignMatrix."""

    def __init__(
        self,
        numeric: np.ndarray,
        numeric_at: np.ndarray,
        n_columns: int,
        intercept: bool,
        coded: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray | None]],
        picked: np.ndarray | None,
        shift: np.ndarray | None,
    ) -> None:
        (n, stored), d = numeric.shape, len(numeric_at)
        self.n_rows, self.n_columns = n, n_columns
        self.can_draw = not coded and numeric.strides[1] == numeric.itemsize
        numeric_at, picked = checked(numeric_at, np.int64, (d,)), checked(picked, np.int64, (d,))
        shift = checked(shift, float, (d,))
        parts = [
            (checked(codes, np.int64, (n,)), np.array(at, np.int64), checked(values, float, (n,)))
            for codes, at, values in coded
        ]
        is_sound = (
            numeric.dtype in NUMERIC_TYPES
            and _are_within(numeric_at, 0, n_columns)
            and (stored == d if picked is None else _are_within(picked, 0, stored))
            and all(len(at) and _are_within(at, -1, n_columns) for _, at, _ in parts)
            and n_columns >= intercept
        )
        if not is_sound:
            raise ValueError("The parts of a design matrix do not agree.")
        table = structure_of(
            [word for part in parts for word in (len(part[1]), *map(address, part))]
        )
        arrays = numeric, picked, numeric_at, shift
        sizes = n, n_columns, d, len(parts), intercept, numeric.itemsize == 4, *numeric.strides
        self._structure = structure_of([*sizes, *map(address, arrays), ctypes.addressof(table)])
        self._kept_alive = arrays, parts, table

    def times(self, coef: np.ndarray) -> np.ndarray:
        m = len(coef)
        coef, product = checked(coef, float, (m, self.n_columns)), np.empty((m, self.n_rows))
        run_with_scratch("times", "pipp", self._structure, m, address(coef), address(product))
        return product

    def transposed_times(self, values: np.ndarray) -> np.ndarray:
        m = len(values)
        values, product = checked(values, float, (m, self.n_rows)), np.zeros((m, self.n_columns))
        run_with_scratch(
            "transposed_times", "pipp", self._structure, m, address(values), address(product)
        )
        return product

    def grams(self, weights: np.ndarray | None, drawn: np.ndarray | None = None) -> np.ndarray:
        """Given `drawn`, of those rows alone, which saves copying them."""
        q, p, n = 1 if weights is None else len(weights), self.n_columns, self.n_rows
        if drawn is not None:
            if not self.can_draw or ((drawn < 0) | (drawn >= n)).any():
                raise ValueError("A kernel was given rows that it cannot draw.")
            drawn, n = checked(drawn, np.int64, (len(drawn),)), len(drawn)
        weights, grams = checked(weights, float, (q, n)), np.zeros((q, p, p))
        arguments = n, address(drawn), q, address(weights), address(grams)
        run_with_scratch("weighted_grams", "pipipp", self._structure, *arguments)
        return grams

    def largest_change(self, coef_then_step: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        m, largest = len(coef_then_step) // 2, np.empty(3)
        both = checked(coef_then_step, float, (2 * m, self.n_columns))
        offset = checked(offset, float, (self.n_rows,))
        pointers = address(offset), address(both), address(largest)
        run_with_scratch("largest_change", "pippp", self._structure, m, *pointers)
        return largest

    def row_sums(
        self,
        family: int,
        coef: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None,
        offset: np.ndarray | None,
        order: int,
        wants_curvature: bool,
    ) -> tuple[Any, Any, Any, Any, Any]:
        """The loss, gradient, grams, extents and curvature; each None unless it was asked for."""
        sets, n, p = coef.shape[:-2], self.n_rows, self.n_columns
        count, m = sets[0] if sets else 1, coef.shape[-2] if family == LOGIT else 1
        q, end = m * (m + 1) // 2, count * (1 + m * p)
        y, weights, offset = per_row(self.n_rows, family, y, weights, offset)
        coef = checked(coef, float, (*sets[:1], m, p))
        has_grams = order == 2 and not wants_curvature
        sums = np.zeros(end + has_grams * (p + count * q * p * p))
        curvature = np.empty((*sets, q, n)) if order == 2 and wants_curvature else None
        arrays = map(address, (y, weights, offset, coef, sums, curvature))
        run_with_scratch(
            "row_sums", "piiiipppppp", self._structure, family, order, count, m, *arrays
        )
        loss = sums[:count] if sets else sums.item(0)
        gradient = sums[count:end].reshape(coef.shape) if order else None
        if not has_grams:
            return loss, gradient, None, None, curvature
        return loss, gradient, sums[end + p :].reshape(*sets, q, p, p), sums[end : end + p], None

    def full_steps(
        self,
        family: int,
        coef: np.ndarray,
        rows: tuple[np.ndarray, np.ndarray | None, np.ndarray | None],
        limits: tuple[float, float, float],
    ) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        """The loss, the flat coefficients, the Hessian and its upper Cholesky factor."""
        m = len(coef) if family == LOGIT else 1
        count, rows = m * self.n_columns, per_row(self.n_rows, family, *rows)
        state = np.zeros(1 + count + 2 * count * count)
        state[1 : 1 + count] = coef.reshape(count)
        arguments = family, m, *map(address, rows), *limits, address(state)
        run_with_scratch("full_steps", "piipppdddp", self._structure, *arguments)
        hessian, lower = state[1 + count :].reshape(2, count, count)
        return state.item(0), state[1 : 1 + count], hessian, lower.T


def per_row(n_rows: int, family: int, y: Any, weights: Any, offset: Any) -> tuple[Any, Any, Any]:
    """The response, weights and offset, as the passes take them."""
    shape, kind = (n_rows,), np.int16 if family == LOGIT else float
    return checked(y, kind, shape), checked(weights, float, shape), checked(offset, float, shape)


def _are_within(positions: np.ndarray, low: int, high: int) -> bool:
    listed = positions.tolist()  # quicker than NumPy's reductions, for the usual few columns
    return not listed or (low <= min(listed) and max(listed) < high)
