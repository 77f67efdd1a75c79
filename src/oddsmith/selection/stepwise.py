"""Searches that move one unit at a time.

Stepwise search makes the moves of R's `stepAIC`, but fits only those that bounds cannot tell apart.
On large data it plans a run of clear moves on one quadratic, and checks the run with one pass.
"""

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oddsmith.engine.progress import report_progress
from oddsmith.model.selected import CRITERIA
from oddsmith.selection.expansion import EngineExpansion, Expansion, Minima, Start, expand
from oddsmith.selection.region_loss import RegionLoss
from oddsmith.selection.search_space import (
    SearchResult,
    SearchSpace,
    Subset,
    SubsetFit,
    ranked,
    subset_of,
    tie_width,
)
from oddsmith.selection.spans import ColumnSpans

_LARGE_WORK = 1e9  # rows times coefficients squared
# On large data a move is clear if its gain is this share of all that the run has changed the
# deviance by; and, where the Hessian is a sample's, at least this much.
_CLEAR_SHARE, _CLEAR_GAIN = 0.02, 30.0
_DOUBT = 1.5  # a move is passed over if it would lose with an effect this many times better
_SECONDS_FOR_FINITE = 5.0


def search_stepwise(
    space: SearchSpace, *, method: str, top: int, time_limit: float
) -> SearchResult:
    """Move "backward", "forward" or "both" ways until no move lowers the criterion."""
    deadline, spans = time.perf_counter() + time_limit, ColumnSpans(space)
    path, stopped_by = StepwisePath(RegionLoss.whole(spans), method, top), None
    try:
        while time.perf_counter() <= deadline:
            if not path.advance():
                break
            report_progress(f"Stepwise: {CRITERIA[space.criterion]} {path.met[path.subset]:,.2f}")
        else:
            stopped_by = "time limit"
    except KeyboardInterrupt:
        stopped_by = "interrupt"

    others = sorted(path.met.keys() - {path.subset}, key=path.met.__getitem__)[: top - 1]
    if isinstance(path.here, EngineExpansion):
        path.here.fit_nearby(space.marks([path.subset, *others]))
    last = space.fit(path.subset)
    # A path that was cut short, or that goes one way only, may have seen better than its end.
    rest = [
        fit for fit in ranked(map(space.fit, others)) if last.score - 1e-7 <= fit.score < np.inf
    ]
    best = [last, *rest] if last.score < np.inf else []
    bound = spans.lowest_score(space.forced, space.everything)
    return SearchResult(best, False, min(bound, last.score), stopped_by)


class _Moves(NamedTuple):
    """Staying comes first, so it wins ties; then the moves, in R's order."""

    marks: np.ndarray
    minima: Minima
    penalties: np.ndarray
    forced: int | None  # a move to make whatever it scores

    @property
    def estimates(self) -> np.ndarray:
        return np.fmin(self.minima.deviances + self.penalties, np.inf)


class StepwisePath:
    def __init__(self, loss: RegionLoss, method: str, top: int = 1) -> None:
        self._spans, self._space, self._method, self._top = (
            loss.spans,
            loss.spans.space,
            method,
            top,
        )
        work = self._space.source.n_rows * int(loss.layout.starts[-1]) ** 2
        self._is_large = loss.squares is None and work > _LARGE_WORK
        self._loss = replace(loss, may_copy_rows=False) if self._is_large else loss
        self.subset = self._space.forced if method == "forward" else self._space.everything
        self.met: dict[Subset, float] = {}  # estimates of the scores of the best subsets seen
        self.here: Expansion | None = None  # the last exact one
        self._start: Start | None = None
        self._rough: EngineExpansion | None = None

    def advance(self) -> bool:
        """Make one or more moves, if any lowers the criterion."""
        if self._rough is not None and self._run_from(self._rough):
            return True
        here = self.here = expand(self._loss, self.subset, self._start)
        self._rough = None
        may_run = self._is_large and not self._space.family.n_thresholds  # a run cannot move those
        if may_run and isinstance(here, EngineExpansion) and self._run_from(here):
            return True
        moves = self._moves(here, self.subset)
        self._note(moves)
        chosen = self._best(here, moves) if moves.forced is None else moves.forced
        self.subset, self._start = subset_of(moves.marks[chosen]), moves.minima.start(chosen)
        self.met.setdefault(self.subset, moves.estimates[chosen])
        return chosen > 0

    def _moves(self, here: Expansion, subset: Subset) -> _Moves:
        space, method = self._space, self._method
        others = space.neighbours(subset, removing=method != "forward", adding=method != "backward")
        marks = np.vstack([space.marks([subset]), others])
        ranks = self._spans.ranks(marks)
        penalties = self._spans.penalties(marks, ranks)
        # As in R, the last unit that adds no rank goes first, and such a unit is never added.
        is_removal = marks.sum(axis=1) < len(subset)
        idle = np.flatnonzero(is_removal & (ranks == ranks[0]))
        penalties[1:][(ranks == ranks[0])[1:] & ~is_removal[1:]] = np.inf
        minima, forced = here.estimate(marks, via=marks[0]), None
        if len(idle):
            forced = int(idle[-1])
        elif penalties.min() == np.inf:  # too many parameters for AICc, so shed the least useful
            forced = int(np.where(is_removal, minima.deviances, np.inf).argmin())
        return _Moves(marks, minima, penalties, forced)

    def _note(self, moves: _Moves) -> None:
        estimates = moves.estimates
        for at in np.argsort(estimates)[: self._top + 1]:
            self.met[subset_of(moves.marks[at])] = estimates[at]

    def _best(self, here: Expansion, moves: _Moves) -> int:
        """The first of the moves with the lowest criterion."""
        marks, minima, penalties, _ = moves
        is_first = np.isin(np.arange(len(marks)), [0, int(moves.estimates.argmin())])
        floors, ceiling = np.full(len(marks), np.inf), np.inf
        for is_asked in (is_first, ~is_first):
            is_asked = is_asked & (penalties < np.inf)
            if self._is_large:
                change = minima.deviances - minima.deviances[0]
                hopes = minima.deviances[0] + np.minimum(change * _DOUBT, change / _DOUBT)
                is_asked &= (hopes + penalties <= ceiling) | np.isinf(minima.errors)
            asked = penalties[is_asked]
            floors[is_asked], ceilings = here.bounds(marks[is_asked], ceiling - asked) + asked
            ceiling = ceilings.min(initial=ceiling)
        contenders = [at for at in np.argsort(floors).tolist() if floors[at] <= ceiling + 1e-7]
        if len(contenders) == 1:
            return contenders[0]
        scores = np.full(len(marks), np.inf)
        for at in contenders:
            if floors[at] <= scores.min() + 1e-7 and penalties[at] < np.inf:
                scores[at] = self._space.fit(subset_of(marks[at])).score
        return int((scores <= scores.min() + tie_width(scores.min())).argmax())

    def _run_from(self, here: EngineExpansion) -> bool:
        """Make the clear moves that one quadratic shows, or as many as a pass confirms."""
        run: list[tuple[_Moves, int, float]] = []  # with the choice, and the error allowed there
        subset, changed, least_gain = self.subset, 0.0, np.inf
        while (moves := self._moves(here, subset)).forced != 0:
            chosen = moves.forced or int(moves.estimates.argmin())
            if moves.forced is None:
                gain = moves.estimates[0] - moves.estimates[chosen]
                changed += abs(moves.minima.deviances[chosen] - moves.minima.deviances[0])
                if not gain > max(_CLEAR_SHARE * changed, _CLEAR_GAIN * here.is_rough):
                    break
                least_gain = min(least_gain, gain)
            if not moves.minima.errors[chosen] < 1:
                break
            run.append((moves, chosen, min(least_gain, changed + 1) / 2 + changed / 10))
            subset = subset_of(moves.marks[chosen])
        while run:
            moves, chosen, allowed = run[-1]
            subset, start = subset_of(moves.marks[chosen]), moves.minima.start(chosen)
            assert start is not None
            there = EngineExpansion(self._loss, subset, start, self._spans.source, is_rough=True)
            if abs(there.value - start.value) < allowed:
                for moves, _, _ in run:
                    self._note(moves)
                self._start = there.estimate(there.marks[None]).start(0)
                self.subset, self._rough = subset, there
                self.met[subset] = there.value + self._spans.penalty(subset)
                return True
            del run[len(run) // 2 :]
        return False


def best_finite(space: SearchSpace, winner: SubsetFit) -> SubsetFit | None:
    """Drop units from a separated winner until it is finite, then make moves that keep it so."""
    deadline, here = time.perf_counter() + _SECONDS_FOR_FINITE, winner
    while True:
        report_progress("Looking for a model that is not separated")
        moves = space.neighbours(here.subset, removing=True, adding=not here.separated)
        fits = [space.fit(subset_of(move)) for move in moves if time.perf_counter() < deadline]
        finite = ranked(fit for fit in space.fits() if not fit.separated)
        if here.separated and fits and all(fit.separated for fit in fits):
            # Shed first the units that carry infinite estimates, then those that matter least.
            here = min(fits, key=lambda fit: (_n_infinite(fit), fit.score))
        elif finite and finite[0] is not here:
            here = finite[0]
        else:
            return finite[0] if finite else None


def _n_infinite(fit: SubsetFit) -> int:
    return 0 if fit.separation is None else max(int(np.count_nonzero(fit.separation.limits)), 1)
