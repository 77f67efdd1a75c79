"""One thread's place in the tree: its arrays, and what they mean for the search."""

import copy
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from oddsmith.selection import tree as nodes
from oddsmith.selection.problem import Model
from oddsmith.selection.quadratic import SOLVED, Quadratics
from oddsmith.selection.surfaces import Surface

Kernel = Callable[..., int]
Arrays = TypeVar("Arrays", Quadratics, nodes.Tree)

_SLOT_NUMBERS = 30_000_000  # the most that all slots together may hold
_STRIDE_SECONDS = 0.004  # how long the tree is left alone before the clock is read


class Candidate(NamedTuple):
    model: Model
    lowest: float  # bounds on its deviance
    highest: float


def new_quadratics(surface: Surface, n_levels: int, n_slots: int) -> Quadratics:
    """Empty levels, of which the first has every column and awaits `refit` in slot 0."""
    size = surface.size
    q = Quadratics(
        is_exact=surface.is_exact,
        rounding=float(surface.rounding),
        magnitude=1e-4 * float(surface.target @ surface.target) if surface.is_exact else 1.0,
        role=np.full((n_levels, size), SOLVED, dtype=np.int8),
        coef=np.zeros((n_levels, size)),
        variance=np.zeros((n_levels, size)),
        value=np.zeros(n_levels),
        moved=np.zeros(n_levels),
        error=np.zeros(n_levels),
        floor=np.zeros(n_levels),
        slot=np.full(n_levels, -1),
        n_pivots=np.zeros(n_levels, dtype=int),
        n_present=np.full(n_levels, size),
        n_held=np.zeros(n_levels, dtype=int),
        matrix=np.zeros((n_slots, size, size)),
        pivots=np.zeros((n_slots, 2 * size + 1, size)),  # a column enters once and leaves once
        pivot_weights=np.zeros((n_slots, 2 * size + 1)),
        origin=np.zeros((n_slots, size)),
        scale=np.zeros(n_slots),
        anchor_value=np.zeros(n_slots),
        step=np.zeros(size),
        trial=np.zeros(size),
    )
    problem = surface.geometry.problem
    q.value[0] = 2 * problem.score(problem.everything).loss
    return q


def _new_tree(surface: Surface) -> nodes.Tree:
    units, dependants = surface.space.units, surface.geometry.problem.dependants
    n_units, n_levels = len(units), len(units) + 2
    place = {unit: at for at, unit in enumerate(units)}
    falls = [sorted(place[u] for u in {unit} | dependants[unit] if u in place) for unit in units]
    return nodes.Tree(
        starts=surface.starts,
        falls_with=np.cumsum([0, *map(len, falls)]),
        falls=np.array([at for group in falls for at in group], dtype=int),
        charge=surface.charges,
        nullity=int(surface.nullity),
        depth=np.full(1, -1),
        ceiling=np.zeros(1),
        n_free=np.full(n_levels, n_units),
        order=np.tile(np.arange(n_units), (n_levels, 1)),
        rank=np.zeros((n_levels, n_units), dtype=int),
        first=np.zeros(n_levels, dtype=int),
        pending=np.zeros(n_levels, dtype=int),
        wald=np.zeros(n_units),
        strength=np.zeros(n_units),
        spare=np.zeros(n_units, dtype=int),
    )


def _copied(arrays: Arrays) -> Arrays:
    fields: list[Any] = [copy.copy(field) for field in arrays]
    return type(arrays)(*fields)


class Walker:
    """Walks one surface's tree, with the compiled kernel if one is given."""

    def __init__(self, surface: Surface, floor: float, kernel: Kernel | None) -> None:
        problem, n_units = surface.geometry.problem, len(surface.space.units)
        self.surface, self._root_floor = surface, floor
        self.is_compiled = kernel is not None and surface.fits_in_memory
        self._advance = kernel if kernel and self.is_compiled else nodes.advance
        per_slot = 3 * surface.size**2 + 1
        if self.is_compiled and not surface.is_exact:
            per_slot += 2 * problem.source.n_rows * (problem.family.n_predictors + 1)
        n_slots = int(np.clip(_SLOT_NUMBERS // per_slot, 3, n_units + 6))
        self._q = new_quadratics(surface, n_units + 2, n_slots)
        self._q.coef[0] = surface.start(problem.score(problem.everything).coef)
        self._tree = _new_tree(surface)
        self._rows: Any = surface.dense_rows(n_slots) if self.is_compiled else surface.source_rows()
        self._cutoff, self._limits, self._stride = np.nan, np.zeros(0), 1
        self.is_finished = False

    def walk(self, cutoff: float) -> Candidate | None:
        """Go on for a moment, skipping all that is certain to score above the cutoff."""
        if cutoff != self._cutoff:
            self._cutoff, self._limits = cutoff, self.surface.limits(cutoff)
        began = time.perf_counter()
        status = self._advance(self._tree, self._q, self._rows, self._limits, self._stride)
        if status == nodes.PAUSED:
            pace = _STRIDE_SECONDS / max(time.perf_counter() - began, _STRIDE_SECONDS / 8)
            self._stride = max(1, int(self._stride * pace))
        self.is_finished = status == nodes.FINISHED
        return self._candidate() if status == nodes.FOUND else None

    def _candidate(self) -> Candidate:
        surface, depth = self.surface, self._tree.depth[0]
        is_present = self._q.role[depth, surface.starts[:-1]] != 0
        free = np.array(surface.space.units, dtype=int)[is_present]
        return Candidate(
            surface.space.forced | set(free.tolist()),
            float(surface.lowest_deviance(self._q.floor[depth])),
            float(surface.highest_deviance(self._tree.ceiling[0])),
        )

    def open_bound(self) -> float:
        """A criterion that no model still to be visited is below, if it is within the cutoff."""
        tree, surface = self._tree, self.surface
        if tree.depth[0] < 0:
            return self._root_floor
        levels = np.flatnonzero((tree.first < tree.pending)[: tree.depth[0] + 1])
        ranks = surface.n_forced + tree.rank[levels, tree.first[levels]]
        bounds = surface.lowest_deviance(self._q.floor[levels])
        bounds += surface.geometry.problem.penalty(ranks)
        return max(float(bounds.min(initial=np.inf)), self._root_floor)

    def split(self) -> "Walker | None":
        """Hand half of the children nearest the root to a new walker, if there are any."""
        tree, levels = self._tree, slice(self._tree.depth[0] + 1)
        waiting = np.flatnonzero(tree.pending[levels] > tree.first[levels])
        if not self.is_compiled or len(waiting) < 2:
            return None
        level, other = waiting[0], copy.copy(self)
        other._tree, other._q = _copied(tree), _copied(self._q)
        other._rows = self.surface.dense_rows(len(self._rows.p))
        used = slice(self._q.slot[level] + 1)
        other._rows.p[used], other._rows.anchor[used] = self._rows.p[used], self._rows.anchor[used]
        middle = (tree.first[level] + tree.pending[level]) // 2
        other._tree.depth[0], other._tree.first[level] = level, middle
        tree.pending[level] = middle
        return other
