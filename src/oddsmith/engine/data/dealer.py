"""Deal observations to folds, as cards are dealt.

The observations of each class are numbered in order, and every run of `n_folds` of them gives one
to each fold. So each fold has its share of each class, and a row's folds follow from its numbers
alone, however the rows are cut into blocks. A row of whole weight counts as that many observations.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Dealer:
    n_folds: int
    n_classes: int = 1
    is_shuffled: bool = False  # if the rows are not, each run starts at a pseudo-random fold

    def held_out(
        self, fold: int, classes: np.ndarray, counts: np.ndarray, earlier: np.ndarray | int = 0
    ) -> np.ndarray:
        """How many of each row's observations go to the fold.

        `earlier` counts, by class, the observations that come before these rows.
        """
        order = np.argsort(classes, kind="stable")
        by_class = np.bincount(classes, counts, self.n_classes).astype(np.int64)
        first = earlier - (np.cumsum(by_class) - by_class)
        ends = np.empty_like(counts)
        ends[order] = np.cumsum(counts[order]) + first[classes[order]]
        return self._dealt(ends, classes, fold) - self._dealt(ends - counts, classes, fold)

    def _dealt(self, count: np.ndarray, classes: np.ndarray, fold: int) -> np.ndarray:
        """How many of a class's first `count` observations go to the fold."""
        runs, rest = np.divmod(count, self.n_folds)
        if self.is_shuffled:
            return runs + (fold < rest)
        mixed = (runs * self.n_classes + classes + 1).astype(np.uint64)
        for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
            mixed *= np.uint64(multiplier)
            mixed ^= mixed >> np.uint64(31)
        start = (mixed % np.uint64(self.n_folds)).astype(np.int64)
        return runs + ((fold - start) % self.n_folds < rest)
