"""The best subsets met so far. Bounds rank them for as long as they can; fits settle the rest."""

import heapq
from collections.abc import Callable

import numpy as np

from oddsmith.selection.search_space import Subset, SubsetFit, ranked, subset_of, tie_width
from oddsmith.selection.spans import ColumnSpans

TIGHT = 0.1  # bounds this close together serve until the end
_BATCH = 32


class Leaderboard:
    capacity = 1  # each subset that the tree finds may lower the cutoff

    def __init__(self, spans: ColumnSpans, top: int) -> None:
        self._spans, self._space, self.top = spans, spans.space, top
        self._bounds: dict[Subset, tuple[float, float]] = {}
        self._unscreened: list[Subset] = []
        self.screen: Callable[[np.ndarray], np.ndarray] | None = None  # from marks to floors
        self.cutoff = np.inf  # no subset above this can be among the best

    @property
    def lowest(self) -> float:
        return min((highest for _, highest in self._bounds.values()), default=np.inf)

    @property
    def leader(self) -> Subset:
        return min(self._bounds, key=lambda s: self._bounds[s][1], default=self._space.forced)

    def offer(self, marks: np.ndarray, deviances: np.ndarray) -> None:
        """Consider subsets, given floors and ceilings on their deviances."""
        scores = (deviances + self._spans.penalties(marks)).tolist()
        for subset, lowest, highest in zip(map(subset_of, marks), *scores, strict=True):
            if subset in self._bounds or not lowest <= self.cutoff or lowest == np.inf:
                continue
            if highest - lowest < TIGHT:
                self._enter(subset, lowest, highest)
            elif self.screen is None:
                self.fit(subset)
            else:
                self._unscreened.append(subset)
        if len(self._unscreened) >= _BATCH:
            self._screen()

    def fit(self, subset: Subset) -> None:
        score = self._space.fit(subset).score
        if score < np.inf:
            self._enter(subset, score, score)

    def _enter(self, subset: Subset, lowest: float, highest: float) -> None:
        self._bounds[subset] = lowest, highest
        if len(self._bounds) >= self.top:
            last = heapq.nsmallest(self.top, (high for _, high in self._bounds.values()))[-1]
            self.cutoff = min(self.cutoff, last + 2 * tie_width(last))
            self._bounds = {s: pair for s, pair in self._bounds.items() if pair[0] <= self.cutoff}
        if len(self._bounds) > self.top + _BATCH:  # ties, which only fits can break
            self._bounds = {fit.subset: (fit.score, fit.score) for fit in self._best()}

    def _screen(self) -> None:
        if self.screen is None or not self._unscreened:
            return
        marks = self._space.marks(self._unscreened)
        floors = self.screen(marks) + self._spans.penalties(marks)
        for at in np.argsort(floors):
            if floors[at] <= self.cutoff:
                self.fit(self._unscreened[at])
        self._unscreened = []

    def _best(self) -> list[SubsetFit]:
        return ranked(map(self._space.fit, self._bounds))[: self.top]

    def final(self) -> list[SubsetFit]:
        """Fit the finalists. The search skips copies that add an aliased unit: put those back."""
        self._screen()
        best, spans, space = self._best(), self._spans, self._space
        for at in range(self.top - 1 if spans.is_aliased else 0):
            if at < len(best):
                larger = space.neighbours(best[at].subset, removing=False, adding=True)
                copies = larger[spans.ranks(larger) == spans.rank(best[at].subset)][: self.top]
                subsets = {*map(subset_of, copies), *(fit.subset for fit in best)}
                best = ranked(map(space.fit, subsets))[: self.top]
        return best
