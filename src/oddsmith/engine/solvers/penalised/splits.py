"""Split a penalised problem into its training and held-out rows, without copying all rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import add
from typing import Any, TypeVar

import numpy as np

from oddsmith.engine.data.arrays import like, to_host
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.dealer import Dealer
from oddsmith.engine.data.sources import MemorySource, Source
from oddsmith.engine.solvers.penalised.problem import PenalisedProblem

T = TypeVar("T")


@dataclass(frozen=True)
class Folds:
    dealer: Dealer
    are_repeats: bool  # whether the weights count observations
    earlier: dict[tuple[int, int], np.ndarray]  # for each block, the count by class before it
    totals: np.ndarray

    def weights(self, block: Block, fold: int, is_held_out: bool) -> np.ndarray:
        """The weight that each row has inside the fold, or outside it."""
        if block.n_rows == 0:
            return np.zeros(0)
        classes, weights = _classes(block, self.dealer.n_classes), _weights(block)
        counts = weights.astype(np.int64) if self.are_repeats else np.ones(len(weights), np.int64)
        held = self.dealer.held_out(fold, classes, counts, self.earlier[block.start, block.n_rows])
        held[self.totals[classes] == 1] = 0  # the fit must see every class
        return (held if is_held_out else counts - held) * (weights / counts)

    def split(
        self, problem: PenalisedProblem, fold: int
    ) -> tuple[PenalisedProblem, PenalisedProblem]:
        """The problem without the fold, and the fold alone."""
        return self._part(problem, fold, False), self._part(problem, fold, True)

    def _part(self, problem: PenalisedProblem, fold: int, is_held_out: bool) -> PenalisedProblem:
        def reweighted(block: Block) -> Block:
            weights = self.weights(block, fold, is_held_out)
            block = replace(block, weights=like(block.y, weights))
            # Only the small part is copied; in the large one, rows left out have no weight.
            return block.rows(like(block.y, np.flatnonzero(weights))) if is_held_out else block

        source: Source = _Reweighted(problem.source, reweighted)
        if isinstance(problem.source, MemorySource):
            source = replace(problem.source, whole=reweighted(problem.source.whole))
        weight = source.map_reduce(lambda block: float(_weights(block).sum()))
        return replace(problem, source=source, weight=weight)


def deal(problem: PenalisedProblem, n_folds: int, weights_are_repeats: bool) -> Folds:
    n_classes = problem.n_classes

    def count(block: Block) -> list[tuple[Any, ...]]:
        classes, weights = _classes(block, n_classes), _weights(block)
        by_class = [np.bincount(classes, each, n_classes) for each in (None, weights)]
        return [((block.start, block.n_rows), (weights % 1 == 0).all(), *by_class)]

    source = problem.source
    found = count(source.whole) if isinstance(source, MemorySource) else source.map_reduce(count)
    keys, are_whole, rows, weights = zip(*found, strict=True)
    are_repeats = weights_are_repeats and all(are_whole) and problem.weight < 2**53
    counts = np.array(weights if are_repeats else rows, dtype=np.int64)
    earlier = dict(zip(keys, np.cumsum(counts, axis=0) - counts, strict=True))
    return Folds(Dealer(n_folds, n_classes), are_repeats, earlier, counts.sum(axis=0))


@dataclass(frozen=True)
class _Reweighted:
    """Unlike a view, this changes whole blocks, before anything cuts them."""

    parent: Source
    change: Callable[[Block], Block]

    @property
    def n_rows(self) -> int:
        return self.parent.n_rows

    def map_reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        change = self.change
        return self.parent.map_reduce(lambda block: function(change(block)), combine)

    def sample(self, n_rows: int) -> Block:
        """From all folds: it serves for preconditioners, which do not change the result."""
        return self.parent.sample(n_rows)


def _classes(block: Block, n_classes: int) -> np.ndarray:
    return to_host(block.y) if n_classes > 1 else np.zeros(block.n_rows, np.int8)


def _weights(block: Block) -> np.ndarray:
    return np.ones(block.n_rows) if block.weights is None else to_host(block.weights)
