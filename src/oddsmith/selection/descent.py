"""One pass over all models, which can be paused and shared among threads."""

import threading
import time
from typing import NamedTuple

import numpy as np

from oddsmith.engine.data.threads import in_order
from oddsmith.selection.geometry import Geometry, Space
from oddsmith.selection.leaderboard import Leaderboard
from oddsmith.selection.problem import Model
from oddsmith.selection.surfaces import Bowl, Surface
from oddsmith.selection.walker import Kernel, Walker


class Region(NamedTuple):
    """The models from `forced` up to `allowed`, none of which scores below `floor`."""

    forced: Model
    allowed: Model
    floor: float


class Terrain:
    """Makes the surfaces of the models that hold the forced units of `space`."""

    def __init__(self, geometry: Geometry, space: Space, bowl: Bowl | None) -> None:
        self.geometry, self._bowl = geometry, bowl
        self.whole = Surface(geometry, space, bowl)
        self.root = self._region(space.forced, geometry.problem.everything)

    def _region(self, forced: Model, allowed: Model) -> Region:
        problem = self.geometry.problem
        deviance = float(problem.deviance(2 * problem.score(allowed).loss))
        return Region(forced, allowed, deviance + self.geometry.penalty(forced) - self.whole.margin)

    def survey(self, region: Region) -> Surface | list[Region]:
        """A region's surface; or its two halves, if it has columns that are all but dependent.

        Once such columns are dropped, or forced and so made orthonormal, they do no harm.
        """
        problem, is_root = self.geometry.problem, region is self.root
        space = self.whole.space if is_root else self.geometry.space(region.forced, region.allowed)
        unit = space.troublemaker()
        if unit is None:
            return self.whole if is_root else Surface(self.geometry, space, self._bowl)
        return [
            self._region(region.forced | {unit} | problem.requires[unit], region.allowed),
            self._region(region.forced, region.allowed - {unit} - problem.dependants[unit]),
        ]


class Descent:
    """Offers the leaderboard every model that may be on it and is not above `target`."""

    def __init__(
        self, terrain: Terrain, board: Leaderboard, kernel: Kernel | None, target: float = np.inf
    ) -> None:
        self._terrain, self._board, self._kernel, self._target = terrain, board, kernel, target
        self._regions = [terrain.root]
        self._resting: list[Walker] = []
        self._turn = threading.Condition()
        self._n_busy = self._n_waiting = 0
        self.seconds = 0.0

    @property
    def is_finished(self) -> bool:
        return not self._regions and not self._resting

    @property
    def _cutoff(self) -> float:
        return min(self._target, self._board.cutoff)

    def bound(self) -> float:
        """No model that has not been offered scores below this."""
        floors = [region.floor for region in self._regions]
        return min([self._cutoff, *floors, *(walker.open_bound() for walker in self._resting)])

    def run(self, seconds: float, threads: int) -> None:
        began = time.perf_counter()
        for _ in in_order(self._work, [began + seconds] * threads, threads):
            pass
        self.seconds += time.perf_counter() - began

    def _work(self, until: float) -> None:
        while walker := self._take(until):
            try:
                self._walk(walker, until)
            finally:
                with self._turn:
                    self._n_busy -= 1
                    if not walker.is_finished:
                        self._resting.append(walker)
                    self._turn.notify_all()

    def _take(self, until: float) -> Walker | None:
        with self._turn:
            while (left := until - time.perf_counter()) > 0:
                if self._resting:
                    self._n_busy += 1
                    return self._resting.pop()
                if self._regions:
                    self._open(self._regions.pop())
                elif self._n_busy == 0:
                    break
                else:
                    self._n_waiting += 1
                    self._turn.wait(left)
                    self._n_waiting -= 1
        return None

    def _open(self, region: Region) -> None:
        if region.floor > self._cutoff:
            return
        if region.forced == region.allowed:
            self._board.fit(region.forced)
        elif isinstance(found := self._terrain.survey(region), Surface):
            self._resting.append(Walker(found, region.floor, self._kernel))
        else:
            self._regions += found

    def _walk(self, walker: Walker, until: float) -> None:
        while True:
            candidate = walker.walk(self._cutoff)
            with self._turn:
                if candidate is not None:
                    self._board.offer(*candidate)
                if walker.is_finished or time.perf_counter() > until:
                    return
                if self._n_waiting > len(self._resting) and (other := walker.split()):
                    self._resting.append(other)
                    self._turn.notify()
