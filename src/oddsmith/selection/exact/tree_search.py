"""One pass of the native tree (`search_tree.c`) over a region, which can be paused and shared."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from oddsmith.engine.data.threads import in_order
from oddsmith.engine.native.subset_search import NativeSearch
from oddsmith.selection.expansion import EngineExpansion
from oddsmith.selection.region_loss import RegionLoss
from oddsmith.selection.search_space import Subset, subset_of

WORK_PER_CALL = 20_000_000  # a few milliseconds, after which the clock is read
_SHORTFALL = 0.5  # a floor this far below its estimate is worth a fit


class Collector(Protocol):
    """Takes the subsets that may score within its cutoff."""

    capacity: int  # how many it takes at once
    cutoff: float

    def offer(self, marks: np.ndarray, deviances: np.ndarray) -> None: ...


class Subtree:
    """A part of one region's tree, for one thread."""

    def __init__(self, loss: RegionLoss, native: NativeSearch | None = None) -> None:
        self.loss, self.native = loss, native or _open_tree(loss)
        self._cutoff, self._limits = np.nan, np.zeros(0)

    def advance(self, cutoff: float, capacity: int, work: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the marks of subsets that may be within the cutoff, and their deviances."""
        if cutoff != self._cutoff:
            self._cutoff, self._limits = cutoff, self.loss.limits(cutoff)
        free, bounds = self.native.advance(self._limits, work, capacity)
        if len(free) == 0:
            return free, bounds
        return self.loss.marks(free), self.loss.deviance_bounds(*bounds)

    @property
    def is_finished(self) -> bool:
        pending = self.native.pending()
        return pending is not None and len(pending[0]) == 0

    def bound(self) -> float:
        """A score that no subset still to be visited is below, if it is within the cutoff."""
        loss, pending = self.loss, self.native.pending()
        if pending is None:
            return -np.inf
        scores = loss.deviance(pending[0]) - loss.margin + loss.penalties[pending[1]]
        return float(scores.min(initial=np.inf))

    def split(self) -> "Subtree | None":
        if self.loss.lines is None:  # the engine's passes have threads of their own
            return None
        other = self.loss.open(is_tree=True)
        return Subtree(self.loss, other) if self.native.give_half(other) else None


def _open_tree(loss: RegionLoss) -> NativeSearch:
    """Where the engine visits the rows, the tree runs on the quadratic of its root, and asks for
    floors: by the family's dual bound if it has one that is close enough, or else by a fit."""
    if loss.lines is not None:
        return loss.open(is_tree=True)
    space = loss.spans.space
    root = EngineExpansion.at_fit(loss, space.fit(loss.region.allowed))

    def ask_floor(free: np.ndarray, estimate: float, enough: float) -> float:
        marks = loss.marks(free[None])
        floor = float(space.twice_loss(root.floors(marks))[0])
        if floor > enough or floor > estimate - _SHORTFALL:
            return floor
        return 2 * space.fit(subset_of(marks[0])).loss

    native = loss.open(is_tree=True, ask_floor=ask_floor)
    root.load_into(native)
    return native


class _Between(NamedTuple):
    forced: Subset
    allowed: Subset
    floor: float  # on their scores


class TreeSearch:
    """Offers a collector every subset of a region that may be within its cutoff and `target`."""

    def __init__(self, loss: RegionLoss, collector: Collector, target: float = np.inf) -> None:
        self._loss, self._collector, self.target = loss, collector, target
        self._root = _Between(loss.region.forced, loss.region.allowed, -np.inf)
        self._unopened = [self._root]
        self._resting: list[Subtree] = []
        self._turn = threading.Condition()
        self._n_busy = self._n_waiting = 0
        self.seconds = 0.0

    @property
    def is_finished(self) -> bool:
        return not self._unopened and not self._resting

    @property
    def _cutoff(self) -> float:
        return min(self.target, self._collector.cutoff)

    def bound(self) -> float:
        """No subset that has not been offered scores below this."""
        floors = [part.floor for part in self._unopened]
        return min([self._cutoff, *floors, *(subtree.bound() for subtree in self._resting)])

    def run(self, seconds: float, threads: int) -> None:
        began = time.perf_counter()
        jobs = [lambda: time.perf_counter() > began + seconds] * threads
        for _ in in_order(self.work, jobs, threads):
            pass
        self.seconds += time.perf_counter() - began

    def work(self, should_stop: Callable[[], bool]) -> None:
        """One thread's part. It asks whether to stop after each call of the native tree."""
        subtree = self._take(lambda: False)  # a thread that starts late still makes progress
        while subtree:
            is_finished = False
            try:
                is_finished = self._explore(subtree, should_stop)
            finally:
                with self._turn:
                    self._n_busy -= 1
                    if not is_finished:
                        self._resting.append(subtree)
                    self._turn.notify_all()
            subtree = self._take(should_stop)

    def _take(self, should_stop: Callable[[], bool]) -> Subtree | None:
        with self._turn:
            while not should_stop():
                if self._resting:
                    self._n_busy += 1
                    return self._resting.pop()
                if self._unopened:
                    self._open(self._unopened.pop())
                elif self._n_busy == 0:
                    break
                else:
                    self._n_waiting += 1
                    self._turn.wait()
                    self._n_waiting -= 1
        return None

    def _open(self, part: _Between) -> None:
        """A region whose columns are all but dependent is halved first. Once such columns are
        dropped, or forced and so made orthonormal, they do no harm."""
        loss, spans, space = self._loss, self._loss.spans, self._loss.spans.space
        forced, allowed, floor = part
        if floor > self._cutoff:
            return
        if forced == allowed:
            deviance = space.deviance(2 * space.fit(forced).loss)
            self._collector.offer(space.marks([forced]), np.full((2, 1), deviance))
            return
        if part is not self._root:
            loss = replace(loss, region=spans.region(forced, allowed))
        unit = loss.region.nearly_dependent_unit()
        if unit is None:
            self._resting.append(Subtree(loss))
            return
        with_it = forced | {unit} | space.requires[unit], allowed
        for half in (with_it, (forced, allowed - {unit} - space.dependants[unit])):
            self._unopened.append(_Between(*half, spans.lowest_score(*half) - loss.margin))

    def _explore(self, subtree: Subtree, should_stop: Callable[[], bool]) -> bool:
        """Returns whether the subtree is finished."""
        while True:
            marks, deviances = subtree.advance(
                self._cutoff, self._collector.capacity, WORK_PER_CALL
            )
            with self._turn:
                if len(marks):
                    self._collector.offer(marks, deviances)
                if (is_finished := subtree.is_finished) or should_stop():
                    return is_finished
                if self._n_waiting > len(self._resting) and (other := subtree.split()):
                    self._resting.append(other)
                    self._turn.notify()
