"""Run the exact search against the clock: what to try when, and what is known when it stops."""

import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np

from oddsmith.engine.progress import report_progress
from oddsmith.engine.solvers.basis import is_small
from oddsmith.model.selected import CRITERIA
from oddsmith.selection.descent import Descent, Terrain
from oddsmith.selection.expansion import Expansion
from oddsmith.selection.geometry import Geometry
from oddsmith.selection.leaderboard import Leaderboard
from oddsmith.selection.outcome import Outcome
from oddsmith.selection.problem import Model, Problem
from oddsmith.selection.surfaces import linear_bowl, logit_bowl
from oddsmith.selection.tabu import Tabu
from oddsmith.selection.walker import Kernel, Walker

_SLICE_SECONDS = 0.1
_SECONDS_BEFORE_LOADING = 0.6  # about what importing the compiler and its cache takes
_SECONDS_BEFORE_COMPILING = 3.0
_COMPILING_SECONDS = 20.0  # with less time left than this, the compiler is not started
_SCOUTING_SHARE = 0.15
_STREAMED_SHARE = 0.8
_MANY_ROWS = 10_000


class _OutOfTime(Exception):
    pass


def search_exactly(problem: Problem, *, top: int, time_limit: float, threads: int) -> Outcome:
    """Find the `top` best models, or the best met by the time limit or a keyboard interrupt."""
    search, stopped_by = _Search(problem, top, time_limit, threads), None
    try:
        search.prove()
    except _OutOfTime:
        stopped_by = "time limit"
    except KeyboardInterrupt:
        stopped_by = "interrupt"
    best = search.board.final()
    lowest = best[0].value if best else np.inf
    if stopped_by is None:
        return Outcome(best, proven=True, bound=lowest)
    return Outcome(best, proven=False, bound=min(search.bound, lowest), stopped_by=stopped_by)


def _loaded_kernel() -> Kernel | None:
    compiled = sys.modules.get("oddsmith.selection.compiled")
    return compiled.advance if compiled and compiled.is_at_hand() else None


def _indispensable(full: Expansion, cutoff: float) -> Model:
    """The units that every model within the cutoff has. Each one found raises the penalty."""
    geometry = full.surface.geometry
    problem, units = geometry.problem, full.surface.space.units
    guesses = [full.guess(problem.everything - {unit} - problem.dependants[unit]) for unit in units]
    floors, forced = full.floors(guesses), problem.forced
    for at in np.argsort(-floors):
        if not floors[at] + geometry.penalty(forced) > cutoff:
            break
        wider = forced | {units[at]} | problem.requires[units[at]]
        forced = forced if wider == problem.everything else wider  # a tree needs a free unit
    return forced


class _Search:
    def __init__(self, problem: Problem, top: int, time_limit: float, threads: int) -> None:
        self._began = time.perf_counter()
        self._problem, self._time_limit, self._threads = problem, time_limit, threads
        self._geometry = geometry = Geometry(problem)
        bowl = linear_bowl(geometry) if problem.is_linear else None
        self._terrain = Terrain(geometry, geometry.whole, bowl)
        self._kernel, self._rng = _loaded_kernel(), np.random.default_rng(0)
        self._tabu: tuple[Model, Tabu] | None = None
        self._scouting_seconds = 0.0
        self.bound = self._terrain.root.floor
        self.board = Leaderboard(geometry, top)
        self.board.fit(problem.everything)
        self.board.fit(problem.forced)

    @property
    def _elapsed(self) -> float:
        return time.perf_counter() - self._began

    def prove(self) -> None:
        """Return when every model is accounted for."""
        problem = self._problem
        if not problem.is_linear and problem.source.n_rows >= _MANY_ROWS:
            self._spare_the_rows()
        proof = self._descent()
        if not self._terrain.whole.fits_in_memory:  # each node is dear, so none is visited twice
            if self._run(proof, _STREAMED_SHARE * (self._time_limit - self._elapsed)):
                return
        elif self._run(proof, _SECONDS_BEFORE_LOADING):
            return
        elif self._kernel is None:
            from oddsmith.selection import compiled

            is_at_hand = compiled.is_at_hand()
            if not is_at_hand and self._run(proof, _SECONDS_BEFORE_COMPILING):
                return
            if is_at_hand or self._time_limit - self._elapsed > _COMPILING_SECONDS:
                self._load(compiled.advance, "Loading" if is_at_hand else "Compiling (once)")
                proof = self._descent()
                if self._run(proof, _SECONDS_BEFORE_LOADING):
                    return
        self._deepen()
        self._run(proof, np.inf)

    def _load(self, kernel: Kernel, activity: str) -> None:
        """Make the first call on another thread, so that progress and Ctrl-C still work."""
        pool = ThreadPoolExecutor(1)
        first_call = pool.submit(Walker(self._terrain.whole, 0, kernel).walk, -np.inf)
        pool.shutdown(wait=False)
        while not wait([first_call], _SLICE_SECONDS).done:
            self._check_in(f"{activity} the fast search")
        first_call.result()
        self._kernel = kernel

    def _descent(self, target: float = np.inf) -> Descent:
        return Descent(self._terrain, self.board, self._kernel, target)

    def _check_in(self, activity: str = "Searching") -> None:
        best, label = self.board.lowest, CRITERIA[self._problem.criterion]
        gap = max(best - self.bound, 0)
        done = self._elapsed / self._time_limit if 0 < self._time_limit < np.inf else None
        if self._elapsed >= self._time_limit:
            raise _OutOfTime
        report_progress(f"{activity}: best {label} {best:,.2f}, gap {gap:,.2f}", done)

    def _run(self, descent: Descent, seconds: float) -> bool:
        """Run for a while, and say whether the descent finished."""
        until = descent.seconds + seconds
        while not descent.is_finished and descent.seconds < until:
            self._check_in()
            # Threads are not worth waking for a search that may be over at once.
            is_shared = self._kernel is not None and descent.seconds > 0
            left = max(self._time_limit - self._elapsed, 1e-3)
            share = _SLICE_SECONDS if is_shared else _SLICE_SECONDS / 5
            descent.run(min(share, left), self._threads if is_shared else 1)
            self.bound = max(self.bound, descent.bound())
        return descent.is_finished

    def _scout(self, seconds: float) -> None:
        """Look for better models. The fewer that beat the leader, the smaller the tree."""
        began, board, is_improving = time.perf_counter(), self.board, True
        is_cheap = is_small(self._problem.source.n_rows, self._problem.n_columns)
        doubt = 3.0 if is_cheap and not self._terrain.whole.is_exact else 0.0  # in an estimate
        while is_improving or time.perf_counter() < began + seconds:
            self._check_in()
            centre, cutoff = board.leader, board.cutoff
            is_new = self._tabu is None or self._tabu[0] != centre
            if self._tabu is None or is_new:
                self._tabu = centre, Tabu(self._terrain.whole, centre, self._rng)
            n_kicks = 0 if is_new else int(self._rng.integers(len(self._problem.columns) // 2 + 1))
            for estimate, model in self._tabu[1].run(board.top + 2, n_kicks):
                if estimate < board.cutoff + doubt:
                    self._check_in()
                    board.fit(model)
            is_improving = board.cutoff < cutoff
        self._scouting_seconds += time.perf_counter() - began

    def _spare_the_rows(self) -> None:
        """Settle the strong units in one pass; then, if the rows are so many that the logit is
        nearly a sum of squares in the rest, search it as one."""
        problem, geometry, board = self._problem, self._geometry, self.board
        self._scout(0)
        full = Expansion(self._terrain.whole, problem.everything)
        space = geometry.space(_indispensable(full, board.cutoff), problem.everything)
        self._terrain, self._tabu = Terrain(geometry, space, None), None
        self.bound = max(self.bound, min(self._terrain.root.floor, board.cutoff))
        self._check_in()
        rise = 2 * (problem.score(board.leader).loss - problem.score(problem.everything).loss)
        per_parameter = float(np.diff(problem.penalty(np.arange(2)))[0])
        # The larger the tree, the more it pays to screen extra candidates in place of nodes.
        slack = per_parameter * max(2, len(space.units) / 10)
        bowl = logit_bowl(geometry, space, max(rise, 0) + per_parameter, slack)

        def screen(models: Sequence[Model]) -> np.ndarray:
            return full.floors([full.guess(model) for model in models])

        if bowl is not None:
            self._terrain, board.screen = Terrain(geometry, space, bowl), screen

    def _deepen(self) -> None:
        """Raise the bound in passes of growing cost, until the proof itself is within reach.

        A depth-first proof says little until its very end, which may never come.
        """
        target, step, seconds = self.bound, (self.board.cutoff - self.bound) / 20, np.inf
        while target + step < self.board.cutoff:
            self._scout(_SCOUTING_SHARE * self._elapsed - self._scouting_seconds)
            target += step
            trial = self._descent(target)
            self._run(trial, np.inf)
            left, distance = self._time_limit - self._elapsed, self.board.cutoff - target
            growth = np.log(max(trial.seconds / seconds, 1.2)) / step
            is_measured, seconds = seconds > 0.01 and seconds < np.inf, trial.seconds
            forecast = seconds * np.exp(growth * distance)
            if is_measured and forecast < min(max(60 * seconds, 3), 2 * left):
                return
            factor = min(3, 0.7 * left / seconds)
            if factor < 1.1:
                self._scout(left / 2)
                return
            step = min(np.log(factor) / growth, 1.5 * step)
