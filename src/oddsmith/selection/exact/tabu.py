"""Find good subsets fast, by tabu search on a quadratic. Nothing here bears on a proof."""

import heapq

import numpy as np

from oddsmith.selection.expansion import Expansion

_MOST_MOVES = 150


def tabu_search(
    centre: Expansion, count: int, n_random: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Make some random moves from the centre, then the best move that undoes no recent one.

    Returns the marks of the `count` best subsets met, and estimates of their scores.
    """
    spans, space = centre.loss.spans, centre.loss.spans.space
    units, here = np.array(centre.loss.region.units), centre.marks
    flips = units[:, None] == np.arange(len(here))
    free_at, best = np.zeros(len(units)), np.inf
    seen: dict[bytes, float] = {}
    tenures = rng.integers(2, 4 + len(units) // 5, n_random + min(_MOST_MOVES, 2 * len(units)))
    for move, tenure in enumerate(tenures):
        marks = here ^ flips
        # Aliased columns are charged for, which keeps the search away from copies.
        scores = centre.estimate(marks, via=here).deviances
        scores += spans.penalties(marks, space.intercept + marks @ space.widths)
        scores[~space.movable(here)[units] | np.isnan(scores)] = np.inf
        if move < n_random:
            at = int((rng.random(len(units)) * (scores < np.inf)).argmax())
        else:
            at = int((scores + 1e12 * ((free_at > move) & (scores >= best))).argmin())
        if scores[at] == np.inf:
            break
        here, free_at[at], best = marks[at], move + tenure, min(best, scores[at] - 1e-6)
        seen[here.tobytes()] = scores[at]
    found = heapq.nsmallest(count, seen, key=seen.__getitem__)
    marks = np.frombuffer(b"".join(found), dtype=bool).reshape(-1, len(here))
    return marks, np.array([seen[key] for key in found])
