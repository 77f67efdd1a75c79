"""The best models met so far. Bounds rank them for as long as they can; fits settle the rest."""

import heapq
from collections.abc import Callable, Sequence

import numpy as np

from oddsmith.selection.geometry import Geometry
from oddsmith.selection.problem import Model, Score, ranked, tie_width

Screen = Callable[[Sequence[Model]], np.ndarray]  # lower bounds on the deviances of models

_TIGHT = 0.1  # bounds this close together serve until the end
_BATCH = 32


class Leaderboard:
    def __init__(self, geometry: Geometry, top: int) -> None:
        self._geometry, self._problem, self.top = geometry, geometry.problem, top
        self._bounds: dict[Model, tuple[float, float]] = {}
        self._unscreened: list[Model] = []
        self.screen: Screen | None = None
        self.cutoff = np.inf  # no model above this can be among the best

    @property
    def lowest(self) -> float:
        return min((highest for _, highest in self._bounds.values()), default=np.inf)

    @property
    def leader(self) -> Model:
        return min(self._bounds, key=lambda m: self._bounds[m][1], default=self._problem.forced)

    def offer(self, model: Model, lowest: float, highest: float) -> None:
        """Consider a model whose deviance is between these bounds."""
        penalty = self._geometry.penalty(model)
        if model in self._bounds or not lowest + penalty <= self.cutoff or penalty == np.inf:
            return
        if highest - lowest < _TIGHT:
            self._enter(model, lowest + penalty, highest + penalty)
        elif self.screen is None:
            self.fit(model)
        else:
            self._unscreened.append(model)
            if len(self._unscreened) >= _BATCH:
                self._screen()

    def fit(self, model: Model) -> None:
        value = self._problem.score(model).value
        if value < np.inf:
            self._enter(model, value, value)

    def _enter(self, model: Model, lowest: float, highest: float) -> None:
        self._bounds[model] = lowest, highest
        if len(self._bounds) >= self.top:
            last = heapq.nsmallest(self.top, (high for _, high in self._bounds.values()))[-1]
            self.cutoff = min(self.cutoff, last + 2 * tie_width(last))
            self._bounds = {m: pair for m, pair in self._bounds.items() if pair[0] <= self.cutoff}
        if len(self._bounds) > self.top + _BATCH:  # ties, which only fits can break
            self._bounds = {score.model: (score.value, score.value) for score in self._best()}

    def _screen(self) -> None:
        if self.screen is None or not self._unscreened:
            return
        models = self._unscreened
        floors = self.screen(models) + [self._geometry.penalty(model) for model in models]
        for at in np.argsort(floors):
            if floors[at] <= self.cutoff:
                self.fit(models[at])
        self._unscreened = []

    def _best(self) -> list[Score]:
        return ranked(map(self._problem.score, self._bounds))[: self.top]

    def final(self) -> list[Score]:
        """Fit the finalists. The search skips copies that add an aliased unit: put those back."""
        self._screen()
        best, rank = self._best(), self._geometry.rank
        for at in range(self.top - 1 if self._geometry.is_aliased else 0):
            if at < len(best):
                model = best[at].model
                copies = [
                    more for more in self._problem.additions(model) if rank(more) == rank(model)
                ]
                models = {*copies[: self.top], *(score.model for score in best)}
                best = ranked(map(self._problem.score, models))[: self.top]
        return best
