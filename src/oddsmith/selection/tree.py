"""The branch-and-bound tree.

A node is a model whose units are *fixed* or *free*; its subtree is every model between the fixed
units and the whole. With the free units in order of strength, child j drops unit j and fixes the
stronger ones. No model below a node fits better than the node, and none has fewer parameters
than its fixed units, so `limits[k]`, the most loss at which a model of rank k still matters,
decides what can be skipped. Weak children go first, since good models lie there.

Most children are never made. Weak units are gathered into disjoint groups, each too costly to
drop whole: a model that matters then takes a unit from every group, and pays for them all.

This file runs both as it stands and compiled, so it keeps to the Python that numba knows.
"""

from typing import Any, NamedTuple

import numpy as np

from oddsmith.selection.quadratic import (
    HELD,
    SOLVED,
    Quadratics,
    certain_value,
    eliminate,
    fold_pivots,
    inherit,
    raise_floor,
    refit,
    release,
    solve_held,
    sure_value,
)
from oddsmith.selection.steps import wald_by_unit

FINISHED, PAUSED, FOUND = 0, 1, 2

_DRIFT = 10.0  # how far a logit's quadratic is followed before the weights are renewed
_SLACK = 0.5  # and how far its value may lie above its floor
_MARGIN = 0.15  # a logit's groups aim this much too high, since certificates fall short


class Tree(NamedTuple):
    starts: np.ndarray  # unit u has columns starts[u] to starts[u + 1]; those before are forced
    falls_with: np.ndarray  # falls[falls_with[u]:falls_with[u + 1]] is u and all that need it
    falls: np.ndarray
    charge: np.ndarray  # the least rank that each unit adds to a model that has any use for it
    nullity: int
    depth: np.ndarray  # one number; -1 before the root is visited
    ceiling: np.ndarray  # one number: an upper bound on the loss of the model found
    # By level:
    n_free: np.ndarray
    order: np.ndarray  # the free units, strongest first
    rank: np.ndarray  # for each child, the charges of its fixed units
    first: np.ndarray  # children first to pending - 1 are still to be visited
    pending: np.ndarray
    # Scratch, by unit:
    wald: np.ndarray
    strength: np.ndarray
    spare: np.ndarray


def _drop(tree: Tree, q: Quadratics, level: int, unit: int) -> None:
    """Take from a level a unit and all that need it."""
    for role in range(HELD if q.n_held[level] > 0 else SOLVED, SOLVED + 1):
        for at in range(tree.falls_with[unit], tree.falls_with[unit + 1]):
            falling = tree.falls[at]
            for column in range(tree.starts[falling], tree.starts[falling + 1]):
                if q.role[level, column] == role == HELD:
                    release(q, level, column)
                elif q.role[level, column] == role:
                    eliminate(q, level, column)
    solve_held(q, level)


def _sort(tree: Tree, q: Quadratics, level: int) -> None:
    """Order by the Wald statistics of all that falls with a unit, so it precedes its dependants."""
    order, strength = tree.order[level], tree.strength
    wald_by_unit(tree.wald, tree.starts, q.role[level], q.coef[level], q.variance[level])
    for place in range(tree.n_free[level]):
        unit, total = order[place], 0.0
        for at in range(tree.falls_with[unit], tree.falls_with[unit + 1]):
            total += tree.wald[tree.falls[at]]
        strength[unit] = total
        while place > 0 and (total, -unit) > (strength[order[place - 1]], -order[place - 1]):
            order[place] = order[place - 1]
            place -= 1
        order[place] = unit


def _next_in_group(tree: Tree, q: Quadratics, level: int, n_spare: int, need: float) -> int:
    """The weakest spare unit that completes the group, else the one that adds most to it."""
    wald_by_unit(tree.wald, tree.starts, q.role[level], q.coef[level], q.variance[level])
    best, most = 0, -1.0
    for place in range(n_spare):
        wald = tree.wald[tree.spare[place]]
        if wald > need:
            return place
        if wald > most:
            best, most = place, wald
    return best


def _count_children(
    tree: Tree, q: Quadratics, rows: Any, limits: np.ndarray, level: int, rank: int
) -> int:
    """How many of the strongest units must be branched on, for groups to settle the rest.

    Group i must be too costly to drop for a model that has a unit from each of i others.
    """
    order, n_free, least = tree.order[level], tree.n_free[level], 0
    # Units that will hardly be dropped are best left as children, where their whole rank counts.
    while least < n_free and q.floor[level] <= limits[rank]:
        if not q.value[level] + tree.strength[order[least]] > limits[rank]:
            break
        rank += tree.charge[order[least]]
        least += 1
    charge, count = len(limits), least
    for place in range(least, n_free):
        charge = min(charge, tree.charge[order[place]])
    while q.floor[level] <= limits[rank + (count - least) * charge]:
        if count == n_free:
            return n_free
        count += 1
    if not q.is_exact and q.anchor_value[q.slot[level]] == -np.inf:
        return count
    n_spare, n_ungrouped = 0, n_free
    while count > least:
        while n_ungrouped >= count:
            n_ungrouped -= 1
            tree.spare[n_spare] = order[n_ungrouped]
            n_spare += 1
        inherit(q, level + 1)
        limit = limits[rank + (count - least - 1) * charge]
        aim = limit + (0 if q.is_exact else _MARGIN * (limit - q.value[level]))
        while q.floor[level + 1] <= limit:
            if n_spare == 0:
                return count
            place = _next_in_group(tree, q, level + 1, n_spare, aim - q.value[level + 1])
            _drop(tree, q, level + 1, tree.spare[place])
            n_spare -= 1
            for later in range(place, n_spare):
                tree.spare[later] = tree.spare[later + 1]
            if q.value[level + 1] > aim or (n_spare == 0 and q.value[level + 1] > limit):
                raise_floor(q, level + 1, certain_value(q, rows, level + 1))
                aim = q.value[level + 1] + limit - q.floor[level + 1]
        count -= 1
    return least


def _own_rank(tree: Tree, q: Quadratics, level: int) -> int:
    """A lower bound on the rank of a level's own model, beyond that of the forced columns."""
    rank = q.n_present[level] - tree.starts[0]
    solved = rank - q.n_held[level] if q.error[level] < 1e-3 else 0
    return max(rank - tree.nullity, solved, 0)


def _bound(tree: Tree, q: Quadratics, rows: Any, level: int, enough: float, close: float) -> None:
    """Raise a new level's floor, as cheaply as will do, and set the ceiling."""
    slot, value = q.slot[level], q.value[level]
    is_stale = level == 0 or sure_value(q, level) == -np.inf
    if not is_stale and not q.is_exact:
        is_stale = q.anchor_value[slot] == -np.inf or q.moved[level] > _DRIFT
    if level > 0 and (value > enough or not is_stale):
        raise_floor(q, level, certain_value(q, rows, level))
    if not q.is_exact:
        is_stale |= q.floor[level] < value - _SLACK or q.floor[level] <= close
    tree.ceiling[0] = np.inf
    if is_stale and q.floor[level] <= enough and slot + 1 < len(q.scale):
        tree.ceiling[0] = refit(q, rows, level, slot + 1, enough, close)
    if q.is_exact:
        tree.ceiling[0] = 2 * q.value[level] - sure_value(q, level)


def _enter(tree: Tree, q: Quadratics, level: int, child: int) -> None:
    """Set up the level below as one child of this one."""
    inherit(q, level + 1)
    _drop(tree, q, level + 1, tree.order[level, child])
    count = 0
    for place in range(child + 1, tree.n_free[level]):
        unit = tree.order[level + 1, count] = tree.order[level, place]
        count += q.role[level + 1, tree.starts[unit]] != 0
    tree.n_free[level + 1] = count


def advance(tree: Tree, q: Quadratics, rows: Any, limits: np.ndarray, budget: int) -> int:
    """Visit up to `budget` nodes. On FOUND, the model at the current depth may matter."""
    while budget > 0:
        level, rank = tree.depth[0], 0
        if level >= 0:
            if tree.pending[level] == tree.first[level]:
                if level == 0:
                    return FINISHED
                tree.depth[0] -= 1
                continue
            tree.pending[level] -= 1
            rank = tree.rank[level, tree.pending[level]]
            if q.floor[level] > limits[rank]:
                continue
            _enter(tree, q, level, tree.pending[level])
        level += 1
        budget -= 1
        tree.depth[0], tree.first[level], tree.pending[level] = level, 0, 0
        _bound(tree, q, rows, level, limits[rank], limits[_own_rank(tree, q, level)])
        if q.floor[level] <= limits[rank]:
            if q.is_exact and q.n_pivots[level] > 3 and q.slot[level] + 3 < len(q.scale):
                fold_pivots(q, level)
            _sort(tree, q, level)
            tree.pending[level] = _count_children(tree, q, rows, limits, level, rank)
            for child in range(tree.pending[level]):
                tree.rank[level, child] = rank
                rank += tree.charge[tree.order[level, child]]
            if q.floor[level] <= limits[_own_rank(tree, q, level)]:
                return FOUND
    return PAUSED
