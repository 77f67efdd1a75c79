"""Akaike weights: each model's share of `exp(-criterion / 2)`, and predictions averaged by them.

A selected model stores its contenders' shares among themselves. Their shares among all models take
a further search, which adds up every model within a window of the best. The window widens until its
outermost band adds next to nothing, or a fixed budget of work is spent.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from oddsmith.engine.data.arrays import Array
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.engine.families.logit import Logit
from oddsmith.model.model import Model
from oddsmith.model.prediction import Prediction
from oddsmith.model.rows import Rows
from oddsmith.selection.exact.leaderboard import TIGHT
from oddsmith.selection.exact.many_rows import MANY_ROWS, indispensable, wald_squares
from oddsmith.selection.exact.tree_search import WORK_PER_CALL, TreeSearch
from oddsmith.selection.expansion import expand
from oddsmith.selection.paths import search_again
from oddsmith.selection.region_loss import AboveFullFit, RegionLoss
from oddsmith.selection.search_space import SearchSpace, Subset, subset_of
from oddsmith.selection.spans import ColumnSpans

_MOST_CALLS = 300  # of the native tree, or as much other work: about a second
_FIRST_WINDOW, _LEAST_BAND, _WIDEST_WINDOW = 10.0, 4.0, 100.0
_NEXT_TO_NOTHING = 0.005  # of the total
_WALD_SLACK = 1.0  # the most that a Wald statistic can be off, where it stands in for a fit


def weighed_among_all(model: Model, rows: Rows | None) -> Model:
    """A search's winner whose contenders have their weights among all models; NaN if unknown."""
    selected, share = model.selected, np.nan
    assert selected is not None
    contenders = selected.contenders
    if contenders[0].criterion == -np.inf:  # an exact fit leaves the others nothing
        share = 1.0
    elif rows is not None and not selected.is_refitted:
        size = model.family.n_predictors * max(len(selected.scope.terms), model.schema.n_columns)
        if _calls_per_pass(rows.source.n_rows, size) < _MOST_CALLS:
            with steady_arithmetic():
                scope, space, *_ = search_again(model, rows)
                share = _share(space, [scope.model_of(other.terms) for other in contenders])
    contenders = tuple(replace(other, weight=other.weight * share) for other in contenders)
    return replace(model, selected=replace(selected, contenders=contenders))


def _calls_per_pass(n_rows: int, size: int) -> float:
    return 1 + n_rows * size**2 / 2 / WORK_PER_CALL


def _share(space: SearchSpace, listed: list[Subset]) -> float:
    """The share of some subsets, of which the first is the best, among all."""
    if space.forced == space.everything:
        return 1.0
    spans, best = ColumnSpans(space), space.fit(listed[0])
    loss = RegionLoss.whole(spans)
    # A band is at least as wide as the cost of one more term, so that none is empty by chance.
    costs = space.penalty(best.k + np.array([0, space.family.n_predictors]) - 1)
    band = float(np.clip(costs[1] - costs[0], _LEAST_BAND, 30))
    if loss.squares is None and space.source.n_rows >= MANY_ROWS:
        cutoff = best.score + _FIRST_WINDOW + 2 * band
        forced = indispensable(expand(loss, space.everything), cutoff)
        region, lowest = spans.region(forced, space.everything), space.fit(space.everything).loss
        squares = wald_squares(spans, region, 2 * (best.loss - lowest) + band, _WALD_SLACK)
        squares = squares and replace(squares, scale=AboveFullFit(2 * lowest, 0, 0))
        loss = RegionLoss(spans, region, squares)
    tally = _Tally(replace(loss, skips_copies=False), listed, best.score)
    for window in np.arange(_FIRST_WINDOW + band, _WIDEST_WINDOW, band):
        if not tally.add_up(window):
            break
        behind, is_listed = np.concatenate(tally.scores) - tally.best, np.concatenate(tally.listed)
        likelihoods = np.exp(-behind / 2)
        if likelihoods[behind > window - band].sum() < _NEXT_TO_NOTHING * likelihoods.sum():
            return float(likelihoods[is_listed].sum() / likelihoods.sum())
    return np.nan


class _Tally:
    """Collects the scores of all subsets within a window of the best."""

    capacity = 1_000

    def __init__(self, loss: RegionLoss, listed: list[Subset], best: float) -> None:
        self._loss, self._space, self.best = loss, loss.spans.space, best
        self._keys = {row.tobytes() for row in self._space.marks(listed)}
        self._pass = _calls_per_pass(self._space.source.n_rows, int(loss.layout.starts[-1]))
        self._calls, self.cutoff = 0.0, np.inf

    def add_up(self, window: float) -> bool:
        """Returns whether the budget sufficed."""
        self.scores: list[np.ndarray] = []
        self.listed: list[np.ndarray] = []
        self._window, self.cutoff = window, self.best + window
        tree = TreeSearch(self._loss, self)
        tree.work(self._is_spent)
        return tree.is_finished and self._calls <= _MOST_CALLS

    def _is_spent(self) -> bool:
        self._calls += self._pass if self._loss.lines is None else 1
        return self._calls > _MOST_CALLS

    def offer(self, marks: np.ndarray, deviances: np.ndarray) -> None:
        spans = self._loss.spans
        self._calls += len(marks) / 50 * spans.is_aliased  # their ranks are found one by one
        scores, highest = deviances + spans.penalties(marks)
        for at in np.flatnonzero(~(highest - scores < TIGHT) & (scores <= self.cutoff)):
            self._calls += self._pass
            if self._calls <= _MOST_CALLS:
                scores[at] = self._space.fit(subset_of(marks[at])).score
        self.scores.append(scores)
        self.listed.append(np.array([row.tobytes() in self._keys for row in marks]))
        self.best = min(self.best, scores.min())
        self.cutoff = self.best + self._window


def averaged(predictions: Sequence[Prediction], weights: np.ndarray) -> Prediction:
    """Weigh values, or probabilities, on the rows that every model can predict."""
    first = predictions[0]
    usable = reduce(np.intersect1d, (prediction.usable for prediction in predictions))
    mean: Array = sum(
        weight * one.spread(one.mean())[:, usable]
        for one, weight in zip(predictions, weights / weights.sum(), strict=True)
    )
    first = replace(first, usable=usable, matrix=first.matrix.rows(np.isin(first.usable, usable)))
    if first.family.is_quadratic:
        return replace(first, eta=mean, allowed=None)
    is_ruled_out = np.equal(mean, 0)
    logs = np.log(np.where(is_ruled_out, 1, mean))
    # A mean of ordinal models is no ordinal model, but a logit can hold any probabilities.
    return replace(first, family=Logit(len(mean)), eta=logs[1:] - logs[0], allowed=~is_ruled_out)
