"""The functions of `search.h`, for NumPy arrays. Every shape is checked here."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from oddsmith.engine.native.library import address, checked, kernel

AskFloor = Callable[[np.ndarray, float, float], float]  # (units present, estimate, enough)

_MOST_BYTES = 240_000_000  # of one search's expansions; only the part in use is ever touched
_MOST_CACHED = 1_000_000  # singles at each point; more would not stay in any cache
_CALLBACK = ctypes.CFUNCTYPE(
    None, ctypes.c_void_p, ctypes.c_double, ctypes.c_double, ctypes.POINTER(ctypes.c_double)
)


class _TaskStructure(ctypes.Structure):
    _fields_ = (
        ("sizes", ctypes.c_int64 * 9),
        ("tolerances", ctypes.c_double * 4),
        ("pointers", ctypes.c_void_p * 11),
    )


@dataclass(frozen=True)
class UnitLayout:
    starts: np.ndarray  # unit u has coefficients starts[u] to starts[u + 1]; those before are in
    dependants: Sequence[Sequence[int]]  # of each unit: the later ones that need it
    charges: np.ndarray  # the least that each adds to the cost of a subset
    surcharges: np.ndarray  # the part of that which is not for rank
    rank_cost: int = 1
    nullity: int = 0

    @property
    def n_costs(self) -> int:
        """How many limits a search needs: no subset costs as much as this."""
        by_rank = self.rank_cost * int(self.starts[-1]) + int(self.surcharges.sum())
        return max(by_rank, int(self.charges.sum())) + 1

    @cached_property
    def arrays(self) -> list[np.ndarray]:
        n_units, starts = len(self.dependants), self.starts.tolist()
        falls = [sorted({unit, *others}) for unit, others in enumerate(self.dependants)]
        is_sound = (
            starts[0] >= 0
            and starts == sorted(set(starts))
            and all(group[0] >= 0 and group[-1] < n_units for group in falls)
            and min(self.charges.min(initial=0), self.surcharges.min(initial=0)) >= 0
            and min(self.rank_cost, self.nullity) >= 0
        )
        if not is_sound:
            raise ValueError("The units of a search do not agree.")
        return [
            checked(self.starts, np.int64, (n_units + 1,)),
            np.cumsum([0, *map(len, falls)], dtype=np.int64),
            np.array([unit for group in falls for unit in group], np.int64),
            checked(self.charges, np.int64, (n_units,)),
            checked(self.surcharges, np.int64, (n_units,)),
        ]


class Lines:
    """Rows as the search holds them: one padded line for each column, class, weight and offset."""

    def __init__(
        self, columns: np.ndarray, counts: np.ndarray, weights: Any = 1.0, offset: Any = 0.0
    ) -> None:
        """`counts` has each row's weight under its class, (K, n); or is the response, (1, n)."""
        (self.n_columns, self.n_rows), self.n_classes = columns.shape, len(counts)
        # An odd number of cache lines, so that the columns fall into different sets.
        self.stride = (self.n_rows + 31) // 32 * 32 + 8
        lines = _aligned_zeros(self.n_columns + self.n_classes + 2, self.stride, float)
        self.parts = np.split(lines, np.cumsum([self.n_columns, self.n_classes, 1]))
        for part, values in zip(self.parts, (columns, counts, weights, offset), strict=True):
            part[:, : self.n_rows] = values

    @cached_property
    def in_singles(self) -> tuple[np.ndarray, float]:
        """The columns as float32, and the length of their longest row."""
        columns = self.parts[0]
        singles = _aligned_zeros(self.n_columns, self.stride, np.float32)
        singles[:] = np.where(abs(columns) > 1e-20, columns, 0)  # subnormal numbers are slow
        return singles, float(np.einsum("ji,ji->i", columns, columns).max()) ** 0.5


def _aligned_zeros(n_lines: int, stride: int, dtype: type) -> np.ndarray:
    memory: np.ndarray = np.zeros(n_lines * stride + 16, dtype)
    first = -memory.ctypes.data % 64 // memory.itemsize
    return memory[first : first + n_lines * stride].reshape(n_lines, stride)


class Tolerances(NamedTuple):
    rounding: float
    magnitude: float = 1.0
    negligible: float = 0.0


class NativeSearch:
    """One thread's search. Values are twice the loss, and subsets are rows of booleans by unit.

    Without `lines`, its quadratic must be loaded, and a tree takes its floors from `ask_floor`.
    """

    def __init__(
        self,
        layout: UnitLayout,
        lines: Lines | None,
        tolerances: Tolerances,
        *,
        is_tree: bool,
        ask_floor: AskFloor | None = None,
    ) -> None:
        self._layout, self._lines, self._has_quadratic = layout, lines, False
        self._n_units, self._size = n_units, size = len(layout.dependants), int(layout.starts[-1])
        n_points, n_cached, shape, longest_row = 1, 0, (0, 0, 0), 0.0
        parts: list[Any] = [None] * 5
        if lines is not None:
            m = max(lines.n_classes - 1, 1)
            if lines.n_columns * m != size or (layout.starts % m).any():
                raise ValueError("The rows of a search do not match its units.")
            n_cached = size * (lines.n_classes > 1 and size * m * lines.stride <= _MOST_CACHED)
            per_point = 72 * size**2 + 4 * lines.stride * (4 * lines.n_classes + m * n_cached)
            n_points = min(max(_MOST_BYTES // (per_point + 1), 2), n_units + 2) if is_tree else 2
            shape, parts[:4] = (lines.n_classes, lines.n_rows, lines.stride), lines.parts
            if n_cached:
                parts[4], longest_row = lines.in_singles
        self._errors: list[BaseException] = []
        self._callback: Any = None
        if ask_floor is not None:
            self._callback = _CALLBACK(_relay(ask_floor, n_units, self._errors))
        task = _TaskStructure(
            (n_units, size, n_points, n_cached, *shape, layout.nullity, layout.rank_cost),
            (*tolerances, longest_row),
            (*map(address, [*layout.arrays, *parts]), ctypes.cast(self._callback, ctypes.c_void_p)),
        )
        open_search = kernel("search_open", "ppi:i")
        self._memory = np.empty(open_search(ctypes.byref(task), None, 0), np.uint8)
        self._at = address(self._memory)
        open_search(ctypes.byref(task), self._at, len(self._memory))

    def load(
        self,
        subset: np.ndarray,
        origin: np.ndarray,
        value: float,
        gradient: np.ndarray,
        hessian: np.ndarray,
    ) -> None:
        subset, hessian = self._marks(subset), checked(hessian, float, (self._size, self._size))
        origin, gradient = self._vector(origin), self._vector(gradient)
        kernel("search_load", "pppdpp:v")(
            self._at, address(subset), address(origin), value, address(gradient), address(hessian)
        )
        self._has_quadratic = True

    def fit(self, subset: np.ndarray, start: np.ndarray, expected: float) -> None:
        assert self._lines is not None
        subset, start = self._marks(subset), self._vector(start)
        kernel("search_fit", "pppd:v")(self._at, address(subset), address(start), expected)
        self._has_quadratic = True

    def estimate(
        self, via: np.ndarray, subsets: np.ndarray, enough: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Values, their errors, floors and ceilings, as (4, count); and the coefficients."""
        assert self._has_quadratic and (enough is None or self._lines is not None)
        count, via = len(subsets), self._marks(via)
        subsets = checked(subsets, bool, (count, self._n_units))
        enough = checked(enough, float, (count,))
        figures, coefs = np.empty((count, 4)), np.empty((count, self._size))
        arrays = address(enough), address(figures), address(coefs)
        kernel("search_estimate", "pppippp:v")(
            self._at, address(via), address(subsets), count, *arrays
        )
        return figures.T, coefs

    def advance(
        self, limits: np.ndarray, budget: int, capacity: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The subsets that may matter; and their floors and ceilings, as (2, count)."""
        assert self._lines is not None or (self._has_quadratic and self._callback)
        limits = checked(limits, float, (self._layout.n_costs,))
        subsets, bounds = np.empty((capacity, self._n_units), bool), np.empty((capacity, 2))
        count = kernel("search_advance", "ppiipp:i")(
            self._at, address(limits), budget, capacity, address(subsets), address(bounds)
        )
        if self._errors:
            raise self._errors.pop()
        return subsets[:count], bounds[:count].T

    def pending(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Floors and least costs that cover all that is still to be visited; None at the start."""
        floors, costs = np.empty(self._n_units + 1), np.empty(self._n_units + 1, np.int64)
        count = kernel("search_pending", "ppp:i")(self._at, address(floors), address(costs))
        return None if count < 0 else (floors[:count], costs[:count])

    def give_half(self, other: "NativeSearch") -> bool:
        assert other._layout is self._layout and other._lines is self._lines
        return bool(kernel("search_split", "pp:i")(self._at, other._at))

    def node(self) -> tuple[np.ndarray, float]:
        """The subset at which the tree stands, and its floor."""
        assert self.pending() is not None
        subset = np.empty(self._n_units, bool)
        return subset, kernel("search_node", "pp:d")(self._at, address(subset))

    def _marks(self, subset: np.ndarray) -> np.ndarray:
        return checked(subset, bool, (self._n_units,))

    def _vector(self, values: np.ndarray) -> np.ndarray:
        return checked(values, float, (self._size,))


def _relay(ask_floor: AskFloor, n_units: int, errors: list[BaseException]) -> Callable[..., None]:
    def relay(marks: int, estimate: float, enough: float, floor: Any) -> None:
        try:
            if not errors:
                subset = np.frombuffer(ctypes.string_at(marks, n_units), bool)
                floor[0] = ask_floor(subset, estimate, enough)
        except BaseException as error:  # it cannot pass through C, so `advance` raises it
            errors.append(error)

    return relay
