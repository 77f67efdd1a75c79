"""The branch-and-bound tree.

A node is a model whose units are *fixed* or *free*; its subtree is every model between the fixed
units and the whole. With the free units in order of strength, child j drops unit j and fixes the
stronger ones. No model below a node fits better than the node, and none has fewer parameters
than its fixed units, so `limits[k]`, the most loss at which a model of rank k still matters,
decides what can be skipped. Weak children go first, since good models lie there.

This file runs both as it stands and compiled, so it keeps to the Python that numba knows.
"""

from typing import Any, NamedTuple

import numpy as np

from oddsmith.selection.fixed import Fixed, fix_column, least_rank
from oddsmith.selection.quadratic import (
    HELD,
    SOLVED,
    Quadratics,
    certified,
    certify_level,
    eliminate,
    inherit,
    raise_floor,
    refit,
    release,
    solve_held,
    sure_value,
    write_step,
)
from oddsmith.selection.steps import certify

FINISHED, PAUSED, FOUND = 0, 1, 2

_DRIFT = 6.0  # how far a logit's quadratic is followed before the weights are renewed
_SLACK = 0.5  # and how far its value may lie above its floor


class Tree(NamedTuple):
    starts: np.ndarray  # unit u has columns starts[u] to starts[u + 1]; those before are forced
    falls_with: np.ndarray  # falls[falls_with[u]:falls_with[u + 1]] is u and all that need it
    falls: np.ndarray
    depth: np.ndarray  # one number; -1 before the root is visited
    ceiling: np.ndarray  # one number: an upper bound on the loss of the model found
    # By level:
    n_present: np.ndarray  # columns
    n_free: np.ndarray
    first: np.ndarray  # children first to pending - 1 are still to be visited
    pending: np.ndarray
    # By level and child:
    order: np.ndarray
    child_floor: np.ndarray
    child_fixed: np.ndarray  # a position in `Fixed`
    child_rank: np.ndarray  # the least rank of a model that may matter
    # Scratch, by unit:
    strength: np.ndarray
    total: np.ndarray
    queued: np.ndarray
    is_free: np.ndarray


def _drop(tree: Tree, q: Quadratics, level: int, unit: int) -> None:
    """Make `level` the one above it without a unit and all that need it."""
    inherit(q, level)
    tree.n_present[level] = tree.n_present[level - 1]
    for role in (HELD, SOLVED):
        for at in range(tree.falls_with[unit], tree.falls_with[unit + 1]):
            falling = tree.falls[at]
            for column in range(tree.starts[falling], tree.starts[falling + 1]):
                if q.role[level, column] == role:
                    tree.n_present[level] -= 1
                    if role == HELD:
                        release(q, level, column)
                    else:
                        eliminate(q, level, column)
    solve_held(q, level)


def _measure_strengths(tree: Tree, q: Quadratics, level: int) -> None:
    """Add up Wald statistics over all that falls with a unit, so it outranks its dependants."""
    for place in range(tree.n_free[level]):
        unit, strength = tree.order[level, place], 0.0
        for column in range(tree.starts[unit], tree.starts[unit + 1]):
            wald = q.coef[level, column] ** 2 / q.variance[level, column]
            if q.role[level, column] == SOLVED and wald > 0:
                strength += wald
        tree.strength[unit] = strength
    for place in range(tree.n_free[level]):
        unit, total = tree.order[level, place], 0.0
        for at in range(tree.falls_with[unit], tree.falls_with[unit + 1]):
            if q.role[level, tree.starts[tree.falls[at]]] != 0:
                total += tree.strength[tree.falls[at]]
        tree.total[unit] = total


def _bring_forward(tree: Tree, level: int, child: int) -> int:
    """Swap the strongest remaining unit into place; of equals, the earliest."""
    order, best = tree.order[level], child
    for place in range(child + 1, tree.n_free[level]):
        this, other = tree.total[order[place]], tree.total[order[best]]
        if this > other or (this == other and order[place] < order[best]):
            best = place
    order[child], order[best] = order[best], order[child]
    return order[child]


def _branch(
    tree: Tree, q: Quadratics, fixed: Fixed, rows: Any, limits: np.ndarray, level: int, at: int
) -> None:
    """List the children that the penalty alone cannot rule out, and bound each one."""
    _measure_strengths(tree, q, level)
    slot, count, n_queued = q.slot[level], 0, 0
    while count < tree.n_free[level]:
        rank = least_rank(fixed, at) + fixed.surcharge[at]
        if q.floor[level] > limits[rank]:
            break
        unit = _bring_forward(tree, level, count)
        tree.child_fixed[level, count], tree.child_rank[level, count] = at, rank
        tree.child_floor[level, count] = q.floor[level]
        is_alone = tree.falls_with[unit + 1] - tree.falls_with[unit] == 1
        is_simple = is_alone and tree.starts[unit + 1] - tree.starts[unit] == 1
        if q.is_exact and is_simple and q.n_held[level] == 0:
            gain = tree.total[unit] * (1 - q.error[level])
            tree.child_floor[level, count] = max(q.floor[level], sure_value(q, level) + gain)
        elif not q.is_exact and q.anchor_value[slot] > -np.inf:
            _drop(tree, q, level + 1, unit)
            value = sure_value(q, level + 1)
            if value > limits[rank]:
                write_step(q, level + 1, n_queued)
                tree.queued[n_queued], tree.strength[n_queued] = count, value
                n_queued += 1
        count += 1
        adds_nothing = True
        for column in range(tree.starts[unit], tree.starts[unit + 1]):
            adds_nothing &= fix_column(fixed, limits, at, column)
            at += 1
        if adds_nothing and is_alone:
            break  # each model with this unit is a copy of one without it
    if n_queued > 0:
        certify(rows, slot, q.steps, n_queued, q.shares, q.excesses)
    for place in range(n_queued):
        bound = certified(q, slot, place, tree.strength[place])
        if bound > q.floor[level]:
            tree.child_floor[level, tree.queued[place]] = bound
    tree.pending[level] = count


def own_rank(tree: Tree, q: Quadratics, fixed: Fixed, level: int) -> int:
    """A lower bound on the rank of a level's own model, beyond that of the forced columns."""
    rank = tree.n_present[level] - tree.starts[0]
    solved = rank - q.n_held[level] if q.error[level] < 1e-3 else 0
    return max(rank - fixed.nullity, solved, 0)


def _bound(
    tree: Tree, q: Quadratics, fixed: Fixed, rows: Any, limits: np.ndarray, level: int, rank: int
) -> None:
    """Raise a new level's floor, as cheaply as will do, and set the ceiling."""
    enough, close = limits[rank], limits[own_rank(tree, q, fixed, level)]
    value, slot = sure_value(q, level), q.slot[level]
    tree.ceiling[0] = np.inf
    if level == 0:
        is_stale = True
    elif q.is_exact:
        raise_floor(q, level, value)
        is_stale = value == -np.inf
    else:
        is_stale = value == -np.inf or q.anchor_value[slot] == -np.inf or q.moved[level] > _DRIFT
        if not is_stale and q.floor[level] < value - _SLACK:
            certify_level(q, rows, level)
        is_stale |= q.floor[level] < value - _SLACK or q.floor[level] <= close
    if is_stale and q.floor[level] <= enough and slot + 1 < len(q.scale):
        tree.ceiling[0] = refit(q, rows, level, slot + 1, enough, close)
    if q.is_exact and sure_value(q, level) > -np.inf:
        tree.ceiling[0] = q.value[level] + q.error[level] * q.moved[level]


def _enter(tree: Tree, q: Quadratics, level: int, child: int) -> None:
    """Set up the level below as one child of this one."""
    unit = tree.order[level, child]
    _drop(tree, q, level + 1, unit)
    raise_floor(q, level + 1, tree.child_floor[level, child])
    for at in range(tree.falls_with[unit], tree.falls_with[unit + 1]):
        tree.is_free[tree.falls[at]] = False
    count = 0
    for place in range(child + 1, tree.n_free[level]):
        tree.order[level + 1, count] = tree.order[level, place]
        count += tree.is_free[tree.order[level, place]]
    for at in range(tree.falls_with[unit], tree.falls_with[unit + 1]):
        tree.is_free[tree.falls[at]] = True
    tree.n_free[level + 1] = count


def advance(
    tree: Tree, q: Quadratics, fixed: Fixed, rows: Any, limits: np.ndarray, budget: int
) -> int:
    """Visit up to `budget` nodes. On FOUND, the model at the current depth may matter."""
    while budget > 0:
        level, at, rank = tree.depth[0], 0, 0
        if level >= 0:
            if tree.pending[level] == tree.first[level]:
                if level == 0:
                    return FINISHED
                tree.depth[0] -= 1
                continue
            tree.pending[level] -= 1
            child = tree.pending[level]
            at, rank = tree.child_fixed[level, child], tree.child_rank[level, child]
            if tree.child_floor[level, child] > limits[rank]:
                continue
            _enter(tree, q, level, child)
        level += 1
        budget -= 1
        tree.depth[0], tree.first[level], tree.pending[level] = level, 0, 0
        _bound(tree, q, fixed, rows, limits, level, rank)
        if q.floor[level] <= limits[rank]:
            _branch(tree, q, fixed, rows, limits, level, at)
            if q.floor[level] <= limits[own_rank(tree, q, fixed, level)]:
                return FOUND
    return PAUSED
