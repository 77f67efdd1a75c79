"""The exact search on a bare quadratic, which needs no rows."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cholesky

from oddsmith.engine.data.arrays import EPS
from oddsmith.engine.native.subset_search import Lines, NativeSearch, Tolerances, UnitLayout
from oddsmith.selection.exact.tree_search import WORK_PER_CALL
from oddsmith.selection.search_space import Subset, subset_of

_COSTS_PER_UNIT = 64  # the tree's costs are whole numbers, so penalties are rounded down


class QuadraticSearch:
    """Scores a subset by its units' penalties plus the least `(b - estimate)' H (b - estimate)`
    over all b that are zero outside it. Set up once, it searches many estimates quickly.

    Args:
        hessian: H, positive definite.
        starts: Unit u has coefficients `starts[u]` to `starts[u + 1]`. Any before `starts[0]` are
            in every subset.
        requires: For each unit, the earlier ones that it needs, however indirectly.
        penalties: For each unit; none negative.
    """

    def __init__(
        self,
        hessian: np.ndarray,
        starts: np.ndarray,
        requires: Sequence[Subset],
        penalties: np.ndarray,
    ) -> None:
        self._root, self._penalties = cholesky(hessian), penalties
        self._columns = (self._root / np.sqrt(hessian.diagonal())).T
        self._cost_size = float(penalties.max(initial=0)) / _COSTS_PER_UNIT or 1.0
        costs, units = (penalties / self._cost_size).astype(int), range(len(requires))
        dependants = [[other for other in units if unit in requires[other]] for unit in units]
        self._layout = UnitLayout(starts, dependants, costs, costs, rank_cost=0)

    def best(
        self, estimate: np.ndarray, *, top: int = 1, within: float = np.inf, most_calls: int = 1_000
    ) -> tuple[list[tuple[float, Subset]], bool]:
        """The `top` lowest scores with their subsets, in order, and whether they are proven.

        Subsets more than `within` behind the best are left out. A call is a few milliseconds of
        work, or `top` subsets found.
        """
        target = self._root @ estimate
        tolerances = Tolerances(EPS, 1e-4 * float(target @ target))
        lines = Lines(self._columns, target[None])
        native = NativeSearch(self._layout, lines, tolerances, is_tree=True)
        penalties = self._cost_size * np.arange(self._layout.n_costs)
        marks, scores, cutoff = np.zeros((0, len(self._penalties)), bool), np.zeros(0), np.inf
        for _ in range(most_calls):
            found, (floors, _) = native.advance(cutoff - penalties, WORK_PER_CALL, min(top, 64))
            marks = np.vstack([marks, found])
            scores = np.concatenate([scores, floors + found @ self._penalties])
            order = np.argsort(scores, kind="stable")[:top]
            order = order[scores[order] <= scores[order[0]] + within]
            marks, scores = marks[order], scores[order]
            cutoff = scores[-1] if len(scores) == top else scores[0] + within
            pending = native.pending()
            if is_proven := pending is not None and len(pending[0]) == 0:
                break
        return list(zip(scores.tolist(), map(subset_of, marks), strict=True)), is_proven
