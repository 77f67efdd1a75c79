"""A stack of quadratic models of twice the loss, from which columns are dropped by pivoting.

A *slot* holds the expansion around one point. A *level* is one model: a slot, and the pivots
applied to it so far (Goodnight's sweep, formed a column at a time). A column is solved for,
absent, or held: in the model, but with nothing to add to the solved ones, as when it is aliased
or separates. For a held or absent column `coef` is the gradient and `variance` minus the
curvature that is left.

For a logit, the quadratic's minimum less the *excess* of `rows.py` is a lower bound by duality.
This file runs both as it stands and compiled, so it keeps to the Python that numba knows.
"""

from typing import Any, NamedTuple

import numpy as np

from oddsmith.selection.steps import (
    assign,
    certify,
    differentiate,
    pick,
    set_anchor,
    subtract_pivots,
    subtract_scaled,
    subtract_squares,
    sum_of_squares,
    sweep_at_once,
    weigh,
)

ABSENT, HELD, SOLVED = 0, 1, 2

_SMALLEST_PIVOT = 400.0  # in units of the Hessian's rounding
_NO_SLOPE = 5e-7  # likewise, for a squared gradient
_WORST_ERROR = 0.02
_MOST_ITERATIONS = 30
_ROUGH, _CONVERGED = 0.5, 1e-3  # what a further Newton step may still gain


class Quadratics(NamedTuple):
    is_exact: bool  # least squares: the quadratic is the loss itself
    rounding: float  # the relative error of a Hessian
    magnitude: float  # a loss whose gradient has as much rounding as any here
    # By level:
    role: np.ndarray
    coef: np.ndarray
    variance: np.ndarray
    value: np.ndarray
    moved: np.ndarray  # the sum of the changes to `value` since its slot was expanded
    error: np.ndarray  # the share of those changes that rounding may have spoilt
    floor: np.ndarray  # a certain lower bound
    slot: np.ndarray
    n_pivots: np.ndarray
    n_present: np.ndarray
    n_held: np.ndarray
    # By slot:
    matrix: np.ndarray
    pivots: np.ndarray
    pivot_weights: np.ndarray
    origin: np.ndarray
    scale: np.ndarray
    anchor_value: np.ndarray  # -inf if the slot can certify nothing
    # Scratch:
    step: np.ndarray
    trial: np.ndarray


def inherit(q: Quadratics, level: int) -> None:
    """Make a level a copy of the one above."""
    above = level - 1
    assign(q.role[level], q.role[above])
    assign(q.coef[level], q.coef[above])
    assign(q.variance[level], q.variance[above])
    q.value[level], q.moved[level] = q.value[above], q.moved[above]
    q.error[level], q.floor[level] = q.error[above], q.floor[above]
    q.slot[level], q.n_pivots[level] = q.slot[above], q.n_pivots[above]
    q.n_present[level], q.n_held[level] = q.n_present[above], q.n_held[above]


def _fetch(q: Quadratics, level: int, column: int) -> None:
    """Form a column of the swept matrix in the next free place among the pivots."""
    slot, count = q.slot[level], q.n_pivots[level]
    vector = q.pivots[slot, count]
    assign(vector, q.matrix[slot, column])
    subtract_pivots(vector, q.pivots[slot], q.pivot_weights[slot], count, column)
    vector[column] = q.variance[level, column]


def _pivot(q: Quadratics, level: int, column: int) -> None:
    """Sweep on the column just fetched."""
    slot, count = q.slot[level], q.n_pivots[level]
    vector, weight = q.pivots[slot, count], 1 / q.variance[level, column]
    step = q.coef[level, column] * weight
    change = q.coef[level, column] * step
    vector[column] -= 1  # makes the one update right for the pivot's own row too
    subtract_scaled(q.coef[level], vector, step)
    subtract_squares(q.variance[level], vector, weight)
    q.coef[level, column], q.variance[level, column] = step, -weight
    q.value[level] += change
    q.moved[level] += abs(change)
    q.pivot_weights[slot, count] = weight
    q.n_pivots[level] += 1


def release(q: Quadratics, level: int, column: int) -> None:
    """Drop a held column: the solved ones take over its part of the predictor."""
    shift = q.origin[q.slot[level], column]
    if shift != 0:
        _fetch(q, level, column)
        change = -shift * (2 * q.coef[level, column] + shift * q.variance[level, column])
        subtract_scaled(q.coef[level], q.pivots[q.slot[level], q.n_pivots[level]], -shift)
        q.value[level] += change
        q.moved[level] += abs(change)
    q.role[level, column] = ABSENT
    q.n_present[level] -= 1
    q.n_held[level] -= 1


def eliminate(q: Quadratics, level: int, column: int) -> None:
    """Drop a solved column."""
    if q.variance[level, column] > 0:
        _fetch(q, level, column)
        _pivot(q, level, column)
    else:
        q.error[level] = np.inf
    q.role[level, column] = ABSENT
    q.n_present[level] -= 1


def solve_held(q: Quadratics, level: int) -> None:
    """Solve for each held column that has something of its own to add."""
    if q.n_held[level] == 0:
        return
    slot, size = q.slot[level], q.role.shape[1]
    noise = q.rounding * q.scale[slot]
    for column in range(size):
        left = -q.variance[level, column]
        if q.role[level, column] != HELD or not left > _SMALLEST_PIVOT * noise:
            continue
        _fetch(q, level, column)
        spread = noise * (1 + sum_of_squares(q.pivots[slot, q.n_pivots[level]])) / left
        if _SMALLEST_PIVOT * spread < 1:
            _pivot(q, level, column)
            q.coef[level, column] += q.origin[slot, column]
            q.error[level] += 4 * size * spread
            q.role[level, column] = SOLVED
            q.n_held[level] -= 1


def is_sound(q: Quadratics, level: int) -> bool:
    """Whether a level is at the minimum of its quadratic: held columns must have no slope."""
    if not q.error[level] < _WORST_ERROR:
        return False
    if q.n_held[level] > 0:
        size = q.magnitude + abs(q.value[level])
        flat = _NO_SLOPE * q.rounding * q.scale[q.slot[level]] * size
        for column in range(q.role.shape[1]):
            if q.role[level, column] == HELD and not q.coef[level, column] ** 2 <= flat:
                return False
    return True


def sure_value(q: Quadratics, level: int) -> float:
    """The minimum of a level's quadratic, less what rounding may have added."""
    if not is_sound(q, level):
        return -np.inf
    return q.value[level] - q.error[level] * q.moved[level]


def _write_step(q: Quadratics, level: int) -> None:
    pick(q.step, q.role[level], q.coef[level], q.origin[q.slot[level]], 1.0)


def shortened(anchor: float, value: Any, share: Any) -> Any:
    """The dual's quadratic part, this share of the way from the anchor to a minimum."""
    return anchor + (value - anchor) * share * (2 - share)


def certain_value(q: Quadratics, rows: Any, level: int) -> float:
    """A lower bound on a level's minimum, from the weights that its slot has."""
    slot, value = q.slot[level], sure_value(q, level)
    if q.is_exact or value == -np.inf:
        return value
    if q.anchor_value[slot] == -np.inf:
        return -np.inf
    _write_step(q, level)
    share, excess = certify(rows, slot, q.step)
    return shortened(q.anchor_value[slot], value, share) - excess


def raise_floor(q: Quadratics, level: int, bound: float) -> None:
    if bound > q.floor[level]:  # false for NaN
        q.floor[level] = bound


def expand(q: Quadratics, rows: Any, level: int, value: float) -> None:
    """Form the quadratic where the level's slot was last weighed, and minimise it."""
    slot, size = q.slot[level], q.role.shape[1]
    differentiate(rows, slot, q.role[level], q.coef[level], q.matrix[slot])
    scale = 1e-200
    for column in range(size):
        scale = max(scale, -q.matrix[slot, column, column])
    noise, role = q.rounding * scale, q.role[level]
    trace, fall = sweep_at_once(q.matrix[slot], q.coef[level], role, 1 / (_SMALLEST_PIVOT * noise))
    is_swept = trace < np.inf
    q.value[level], q.moved[level] = value - fall, fall
    q.error[level] = 4 * size * noise * trace if is_swept else 0.0
    q.scale[slot], q.n_pivots[level], q.n_held[level] = scale, 0, 0
    for column in range(size):
        q.variance[level, column] = q.matrix[slot, column, column]
        if role[column] != ABSENT and is_swept:
            role[column] = SOLVED
            q.coef[level, column] += q.origin[slot, column]
        elif role[column] != ABSENT:
            role[column] = HELD
            q.n_held[level] += 1
    solve_held(q, level)


def fold_pivots(q: Quadratics, level: int) -> None:
    """Move a least-squares level to the next slot with its pivots applied, to fetch faster."""
    old = q.slot[level]
    for column in range(q.role.shape[1]):
        if q.role[level, column] != ABSENT:
            row = q.matrix[old + 1, column]
            assign(row, q.matrix[old, column])
            subtract_pivots(row, q.pivots[old], q.pivot_weights[old], q.n_pivots[level], column)
    assign(q.origin[old + 1], q.origin[old])
    q.scale[old + 1], q.slot[level], q.n_pivots[level] = q.scale[old], old + 1, 0


def _descend(q: Quadratics, rows: Any, slot: int, loss: float) -> tuple[float, float]:
    """Move a slot along the step, halving it until the loss falls; else leave the slot be."""
    origin, length = q.origin[slot], 1.0
    while True:
        assign(q.trial, origin)
        subtract_scaled(q.trial, q.step, -length)
        value, new_loss = weigh(rows, slot, q.trial)
        if new_loss < loss or length == 0:
            assign(origin, q.trial)
            return value, new_loss
        length = length / 2 if length > 1e-9 else 0.0


def refit(q: Quadratics, rows: Any, level: int, slot: int, enough: float, close: float) -> float:
    """Take Newton steps in a fresh slot, and return an upper bound on the level's minimum.

    They stop once the floor passes `enough`, and go to convergence while it is under `close`.
    """
    origin = q.origin[slot]
    pick(origin, q.role[level], q.coef[level], q.origin[q.slot[level]], 0.0)
    q.slot[level] = slot
    value, loss = weigh(rows, slot, origin)
    # Dropping a column from a separated model leaves large coefficients that no longer cancel.
    while not q.is_exact and loss > 2 * q.value[level] + 10:
        subtract_scaled(origin, origin, 0.5)
        earlier = loss
        value, loss = weigh(rows, slot, origin)
        if not loss < earlier:
            break
    for iteration in range(_MOST_ITERATIONS):
        expand(q, rows, level, value)
        _write_step(q, level)
        gain, sure = value - q.value[level], sure_value(q, level)
        excess = 0.0 if q.is_exact or sure == -np.inf else set_anchor(rows, slot, q.step)
        q.anchor_value[slot] = sure if excess < np.inf else -np.inf
        raise_floor(q, level, sure - excess)
        if q.is_exact:
            is_done = iteration > 0
        elif q.floor[level] <= close:
            is_done = gain < (_CONVERGED if q.anchor_value[slot] > -np.inf else 1e-9)
        elif q.anchor_value[slot] > -np.inf:
            is_done = gain < _ROUGH
        else:
            is_done = gain < 1e-9 or loss < 1  # all but separated: there is no bound to be had
        if is_done or q.floor[level] > enough or iteration == _MOST_ITERATIONS - 1:
            break
        earlier = np.inf if q.is_exact else loss
        value, loss = _descend(q, rows, slot, earlier)
        if not loss < earlier:
            break
    return loss
