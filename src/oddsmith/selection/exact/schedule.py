"""Run the exact search against the clock, and say what is known when it stops.

Most searches end at once. A longer one first looks for good subsets, since the lower the cutoff,
the smaller the tree. One that may not end raises its bound in passes of growing cost, because a
depth-first proof says little until its very end. A pass lowers its target if the time is nearly
out, which keeps all that it has ruled out so far.
"""

import time

import numpy as np

from oddsmith.engine.progress import report_progress
from oddsmith.model.selected import CRITERIA
from oddsmith.selection.exact.leaderboard import Leaderboard
from oddsmith.selection.exact.many_rows import MANY_ROWS, indispensable, wald_squares
from oddsmith.selection.exact.tabu import tabu_search
from oddsmith.selection.exact.tree_search import TreeSearch
from oddsmith.selection.expansion import Expansion, expand
from oddsmith.selection.region_loss import RegionLoss
from oddsmith.selection.search_space import SearchResult, SearchSpace
from oddsmith.selection.spans import ColumnSpans
from oddsmith.selection.stepwise import StepwisePath

_SLICE_SECONDS = 0.1  # between reports of progress
_SECONDS_BEFORE_HEURISTICS = 0.04  # about twice what they take
_SECONDS_BEFORE_PASSES = 0.6
_MEASURABLE_SECONDS = 0.05  # a shorter pass is mostly setting up, and forecasts nothing
_HEURISTIC_SHARE = 0.05  # of a long search's time
_STREAMED_SHARE = 0.8  # of the time, for the proof itself, where each node costs a pass
# A forecast's error grows with its reach, and a pass that does not end proves nothing.
_CAUTION = 0.55  # so a leap is this power of what would fit
_LAST_LEAP = 15  # the last pass may take this many times as long as the one before
_LAST_SHARES = 0.08, 0.04, 0.02, 0.01  # of a pass's time: with each left, its work is halved
_DOUBT = 3.0  # how much too high an estimated score may be


class _OutOfTime(Exception):
    pass


def search_exactly(
    space: SearchSpace, *, top: int, time_limit: float, threads: int
) -> SearchResult:
    """Find the `top` best subsets, or the best met by the time limit or a keyboard interrupt."""
    search = _ExactSearch(space, top, time_limit, threads)
    try:
        search.prove()
    except (_OutOfTime, KeyboardInterrupt) as stop:
        return search.unproven("time limit" if isinstance(stop, _OutOfTime) else "interrupt")
    best = search.board.final()
    return SearchResult(best, proven=True, bound=best[0].score if best else np.inf)


class _ExactSearch:
    def __init__(self, space: SearchSpace, top: int, time_limit: float, threads: int) -> None:
        self._began = time.perf_counter()
        self._space, self._time_limit, self._threads = space, time_limit, threads
        self._spans = ColumnSpans(space)
        self._whole = self._loss = RegionLoss.whole(self._spans)
        self._centre: Expansion | None = None
        self._heuristic_seconds, self._n_tabu_runs, self._bound = 0.0, 0, -np.inf
        self.board = Leaderboard(self._spans, top)
        for fit in space.fits():
            self.board.fit(fit.subset)

    @property
    def _elapsed(self) -> float:
        return time.perf_counter() - self._began

    @property
    def _left(self) -> float:
        return self._time_limit - self._elapsed

    def prove(self) -> None:
        """Return when every subset is accounted for."""
        if self._whole.squares is None and self._space.source.n_rows >= MANY_ROWS:
            self._spare_the_rows()
        proof = TreeSearch(self._loss, self.board)
        if self._loss.lines is None:
            self._improve(0)
            if self._run(proof, _STREAMED_SHARE * self._left):
                return
        # Threads are not worth waking for a search that may be over at once.
        elif self._run(proof, min(_SECONDS_BEFORE_HEURISTICS, self._left / 4), is_shared=False):
            return
        if self._loss is not self._whole and self._run(proof, _SECONDS_BEFORE_PASSES):
            return
        self._go_forward()
        self._improve(0)
        if not self._run(proof, _SECONDS_BEFORE_PASSES):
            self._raise_the_bound(proof)

    def unproven(self, stopped_by: str) -> SearchResult:
        space, bound = self._space, max(self._bound, self._lowest_score())
        for fit in [space.fit(space.forced), *space.fits()]:
            self.board.fit(fit.subset)
        best = self.board.final()
        return SearchResult(best, False, min([bound, *(fit.score for fit in best)]), stopped_by)

    def _lowest_score(self) -> float:
        space = self._space
        return self._spans.lowest_score(space.forced, space.everything) - self._whole.margin

    def _check_in(self) -> None:
        if self._left <= 0:
            raise _OutOfTime
        if self._elapsed >= _SLICE_SECONDS:
            best, label = self.board.lowest, CRITERIA[self._space.criterion]
            gap = max(best - max(self._bound, self._lowest_score()), 0)
            done = self._elapsed / self._time_limit if self._time_limit < np.inf else None
            report_progress(f"Searching: best {label} {best:,.2f}, gap {gap:,.2f}", done)

    def _run(self, tree: TreeSearch, seconds: float, *, is_shared: bool = True) -> bool:
        """Run for a while, and say whether the tree is finished."""
        until = tree.seconds + seconds
        threads = self._threads if is_shared and self._loss.lines is not None else 1
        while not tree.is_finished and tree.seconds < until:
            self._check_in()
            tree.run(max(min(_SLICE_SECONDS, until - tree.seconds, self._left), 1e-3), threads)
            self._bound = max(self._bound, tree.bound())
        return tree.is_finished

    def _go_forward(self) -> None:
        """Forward selection needs no full fit, so it does well even where that is separated."""
        path = StepwisePath(self._whole, "forward")
        try:
            while path.advance():
                self._check_in()
        finally:
            self.board.fit(path.subset)

    def _improve(self, seconds: float) -> None:
        """Run tabu searches for this long, and then for as long as they lower the cutoff."""
        began, board, is_improving = time.perf_counter(), self.board, True
        while is_improving or time.perf_counter() < began + seconds:
            self._check_in()
            cutoff, rng = board.cutoff, np.random.default_rng(self._n_tabu_runs)
            n_random = int(rng.integers(len(self._space.columns) // 2 + 1))
            if self._centre is None or self._centre.subset != board.leader:
                self._centre, n_random = expand(self._whole, board.leader), 0
            marks, estimates = tabu_search(self._centre, board.top + 2, n_random, rng)
            doubt = _DOUBT if self._whole.lines is not None else 0
            for row, estimate in zip(marks[:, None], estimates, strict=True):
                if estimate < board.cutoff + doubt:
                    self._check_in()
                    enough = board.cutoff - self._spans.penalties(row)
                    board.offer(row, self._centre.bounds(row, enough))
            is_improving, self._n_tabu_runs = board.cutoff < cutoff, self._n_tabu_runs + 1
        self._heuristic_seconds += time.perf_counter() - began

    def _spare_the_rows(self) -> None:
        space, spans, board = self._space, self._spans, self.board
        board.fit(space.everything)
        full = self._centre = expand(self._whole, space.everything)
        self._improve(0)
        region = spans.region(indispensable(full, board.cutoff), space.everything)
        self._check_in()
        rise = 2 * (space.fit(board.leader).loss - space.fit(space.everything).loss)
        per_parameter = float(np.diff(space.penalty(np.arange(2)))[0])
        # The larger the tree, the more it pays to screen extra candidates in place of nodes.
        slack = per_parameter * max(2, len(region.units) / 10)
        squares = wald_squares(spans, region, max(rise, 0) + per_parameter, slack)
        self._loss = RegionLoss(spans, region, squares)
        board.screen = None if squares is None else full.floors

    def _raise_the_bound(self, proof: TreeSearch) -> None:
        """Search up to ever higher targets, until one is the cutoff or the time runs out."""
        target, board = max(self._bound, self._lowest_score()), self.board
        step, seconds = (board.cutoff - target) / 20, np.inf
        growth = 0.5  # of the logarithm of a pass's time, for each unit of its target
        while True:
            self._improve(_HEURISTIC_SHARE * self._elapsed - self._heuristic_seconds)
            target += step
            tree = TreeSearch(self._loss, board, target) if target < board.cutoff else proof
            self._finish(tree, growth)
            if tree.target >= board.cutoff:
                return
            growth = np.log(max(tree.seconds / seconds, 1.2)) / step
            is_measured, seconds = _MEASURABLE_SECONDS < seconds < np.inf, tree.seconds
            room = (max(self._left, 0) / seconds) ** _CAUTION  # times as long, for the next pass
            if room < 1.1 or tree.target < target or tree is proof:
                self._improve(np.inf)
            elif is_measured and growth * (board.cutoff - target) < np.log(min(room, _LAST_LEAP)):
                step = np.inf
            elif room < _LAST_LEAP:
                step = min(np.log(room) / growth, 3 * step)
            else:
                step = min(np.log(3) / growth, 1.5 * step)

    def _finish(self, tree: TreeSearch, growth: float) -> None:
        """Run a pass to its end, with a lower target if the time is nearly out."""
        allowed = self._left
        for share in _LAST_SHARES if allowed < np.inf else ():
            if not self._run(tree, self._left - share * allowed):
                tree.target = min(tree.target, self.board.cutoff) - np.log(2) / max(growth, 0.1)
        self._run(tree, np.inf)
