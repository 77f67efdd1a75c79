"""Find few groups of columns that separate all that the whole design does.

Under complete separation every estimate is infinite, those of noise included, so that list does not
show the cause. Some groups are enough if a direction with zeros in all other columns gives each
separated pair a positive margin, and leaves the other pairs unmoved. The latter directions are the
separation's null space, so the test is a least-distance problem there (see `cone`).

To find the fewest is NP-hard. Single groups are tried first; then groups are left out, the weakest
first, while the rest are enough; then all smaller sets are tried, if there are few.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import combinations
from math import comb

import numpy as np
from scipy.linalg import null_space

from oddsmith.engine.data.arrays import like, to_host
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import Source, view
from oddsmith.engine.families.family import Family
from oddsmith.engine.solution import Separation
from oddsmith.engine.solvers.cone import widest_direction

_MOST_TRIALS = 150
_MOST_PRODUCTS = 3e9  # multiplications in all trials; a second or so
_MOST_ROUNDS = 12  # passes that add violated pairs to one trial


def smallest_separating(
    source: Source, family: Family, separation: Separation, groups: Sequence[np.ndarray]
) -> list[int]:
    """The positions of the groups found. Columns in no group, as an intercept, are always free."""
    is_infinite = (separation.limits != 0).any(axis=0)
    suspects = [at for at, columns in enumerate(groups) if is_infinite[columns].any()]
    if len(suspects) < 2:
        return suspects
    trials = _Trials(source, family, separation, groups)
    suspects.sort(key=trials.strength, reverse=True)
    for at in suspects[: trials.left // 3 + 1]:
        if trials.are_enough([at]):
            return [at]
    sizes = range(2, len(suspects))
    kept = suspects[: 2 + bisect_left(sizes, True, key=lambda n: trials.are_enough(suspects[:n]))]
    for at in kept[::-1]:
        fewer = [other for other in kept if other != at]
        kept = fewer if fewer and trials.are_enough(fewer) else kept
    for size in range(2, len(kept)):
        if comb(len(suspects), size) > trials.left:
            break
        if found := next(filter(trials.are_enough, combinations(suspects, size)), None):
            return sorted(found)
    return sorted(kept)


class _Trials:
    """Tests of sets of groups. They share a working set of separated pairs, and a budget."""

    def __init__(
        self, source: Source, family: Family, separation: Separation, groups: Sequence[np.ndarray]
    ) -> None:
        m, width = separation.direction.shape
        self.groups = [(width * np.arange(m)[:, None] + columns).ravel() for columns in groups]
        self.direction, self.most = separation.direction.ravel(), 600 + 2 * m * width
        self.pairs = view(source, family.pairs, width=4 * (m + 1) + width)
        sample = to_host(source.sample(1_000).matrix.dense())
        self.spreads = np.tile(np.pad(sample.std(axis=0), (0, family.n_thresholds)), m)
        # A random mixture of the columns tells which pairs are alike.
        noise = np.random.default_rng(0).standard_normal(m * width)
        self.mixture = noise / np.where(self.spreads > 0, self.spreads, 1)
        self.working = self._lowest(self.direction, np.inf)
        self.has_all = len(self.working) < self.most
        self.sizes = np.sqrt((self.working**2).mean(axis=0))
        self.sizes[self.sizes == 0] = 1
        self.null = np.linalg.qr((separation.null * self.sizes).T).Q
        passes = 0 if self.has_all else 10 * source.n_rows * m * width
        cost = passes + 4 * len(self.working) * len(self.direction) * len(separation.null)
        self.left = int(np.clip(_MOST_PRODUCTS / cost, 3, _MOST_TRIALS))

    def strength(self, group: int) -> float:
        return float(np.linalg.norm((self.direction * self.spreads)[self.groups[group]]))

    def are_enough(self, chosen: Sequence[int]) -> bool:
        """False also if the budget is spent, so that a set that is named is always enough."""
        if self.left == 0:
            return False
        self.left -= 1
        zeros = np.concatenate([at for group, at in enumerate(self.groups) if group not in chosen])
        # The added row sets the scale below which a column of the null space is rounding.
        bordered = np.pad(self.null[zeros], (0, 1))
        bordered[-1, -1] = 1
        axes = self.null @ null_space(bordered, rcond=1e-9)[:-1] / self.sizes[:, None]
        for _ in range(_MOST_ROUNDS):
            direction = self._widest(axes)
            if direction is None or self.has_all:
                return direction is not None
            if len(violated := self._lowest(direction, 1e-3)) == 0:
                return True
            self.working = np.vstack([self.working, violated])
        return False

    def _widest(self, axes: np.ndarray) -> np.ndarray | None:
        margins = self.working @ axes
        lengths = np.linalg.norm(margins, axis=1)
        if not lengths.min() > 1e-9 * np.linalg.norm(self.working / self.sizes, axis=1).min():
            return None
        whitened, spreads, turns = np.linalg.svd(margins, full_matrices=False)
        is_real = spreads > 1e-12 * spreads[0]
        found = widest_direction(whitened[:, is_real], lambda *_: np.zeros(0)).direction
        return None if found is None else axes @ (found / spreads[is_real] @ turns[is_real])

    def _lowest(self, direction: np.ndarray, level: float) -> np.ndarray:
        """Some of the separated pairs whose margins along a direction are lowest, below `level`."""
        directions, most = np.stack([direction, self.mixture, self.direction]), self.most

        def lowest_of(*tables: np.ndarray) -> np.ndarray:
            table = np.vstack(tables)
            table = table[np.unique(table[:, 1], return_index=True)[1]]
            return table[np.argsort(table[:, 0], kind="stable")[:most]]

        def in_block(block: Block) -> np.ndarray:
            margins, marks, known = to_host(block.matrix.times(directions))
            (found,) = np.nonzero((known >= 0.5) & (margins < level))
            table = lowest_of(np.column_stack([margins[found], marks[found], found]))
            rows = block.matrix.rows(like(block.y, table[:, 2].astype(int))).dense()
            return np.column_stack([table[:, :2], to_host(rows)])

        return self.pairs.map_reduce(in_block, lowest_of)[:, 2:]
