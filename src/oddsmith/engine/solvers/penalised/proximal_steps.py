"""Find a step d: the minimum of G . d + d' M d / 2 plus the penalty, for a model M of the Hessian.

M is a scaled preconditioner with a BFGS correction for each secant: a step s, and the change y that
it made to the gradient. The ridge is part of G, M and y here.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtrs

from oddsmith.engine.solvers.penalised.preconditioners import ForLasso
from oddsmith.engine.solvers.penalised.strengths import SLACK


class ProximalStep(NamedTuple):
    change: np.ndarray
    promise: float  # the fall of the model
    gap: float  # the fall to the model's minimum, or a bound on it if the step stops short


class Secants:
    """The latest secants, a row each. `order` lists the rows in use, oldest first."""

    def __init__(self, size: int, length: int) -> None:
        self._steps, self._changes = np.empty((2, length, size))
        self._products, self._ridge = np.zeros((length, length)), np.zeros(size)
        self.order: list[int] = []

    @property
    def steps(self) -> np.ndarray:
        return self._steps[: len(self.order)]

    @property
    def changes(self) -> np.ndarray:
        return self._changes[: len(self.order)]

    def add(self, step: np.ndarray, loss_change: np.ndarray) -> None:
        """`loss_change` is that of the gradient of the loss alone."""
        change = self._ridge * step
        change += loss_change
        if step @ change > 0:
            row = self.order.pop(0) if len(self.order) == len(self._steps) else len(self.order)
            self.order.append(row)
            self._steps[row], self._changes[row] = step, change
            self._products[: len(self.order), row] = self.steps @ change

    def set_ridge(self, ridge: np.ndarray) -> None:
        count, changes = len(self.order), self.changes
        changes += self.steps * (ridge - self._ridge)
        self._ridge, self._products[:count, :count] = ridge, self.steps @ changes.T
        if not (self._products.diagonal()[:count] > 0).all():
            self.order.clear()

    def solve(
        self, precondition: Callable[[np.ndarray], np.ndarray], slope: np.ndarray
    ) -> np.ndarray:
        """L-BFGS, with the two loops of the recursion written as triangular solves."""
        if not self.order:
            return precondition(slope)
        order, spread = np.array(self.order), np.empty(len(self.order))
        upper = self._products[order][:, order]  # s_i . y_j for i <= j; the rest is not read
        spread[order] = shares = dtrtrs(upper, (self.steps @ slope)[order])[0]
        solved = precondition(slope - spread @ self.changes)
        rest = shares * upper.diagonal() - (self.changes @ solved)[order]
        spread[order] = dtrtrs(upper, rest, trans=1)[0]
        solved += spread @ self.steps
        return solved


class CorrectedPreconditioner:
    """A scaled preconditioner with BFGS corrections, in the form of Byrd, Nocedal and Schnabel.

    The matrix is `scale * preconditioner - sides.T @ inverse(middle) @ sides`.
    """

    def __init__(self, preconditioner: ForLasso, scale: float, past: Secants) -> None:
        self.preconditioner, self.scale = preconditioner, scale
        steps, changes = past.steps[past.order], past.changes[past.order]
        roots = np.sqrt(np.einsum("ij,ij->i", steps, changes))[:, None]
        steps, changes = steps / roots, changes / roots
        moved = scale * preconditioner.times(steps)
        below = np.tril(steps @ changes.T, -1)
        self.sides = np.vstack([moved, changes])
        self.middle = np.block([[steps @ moved.T, below], [below.T, -np.eye(len(below))]])

    def times(self, vector: np.ndarray) -> np.ndarray:
        product = self.scale * self.preconditioner.times(vector[None])[0]
        if len(self.sides):
            product -= np.linalg.solve(self.middle, self.sides @ vector) @ self.sides
        return product

    def solve(self, vector: np.ndarray, free: np.ndarray) -> np.ndarray:
        solved = self.preconditioner.solve(np.vstack([vector, self.sides]), free) / self.scale
        if len(self.sides) == 0:
            return solved[0]
        products = self.sides @ solved.T
        shares = np.linalg.solve(self.middle - products[:, 1:], products[:, 0])
        return solved[0] + shares @ solved[1:]


def lasso_step(
    model: CorrectedPreconditioner,
    slope: np.ndarray,
    coef: np.ndarray,
    lasso: np.ndarray,
    *,
    rounds: int,
    is_wary: bool,
    n_tied: int,
) -> ProximalStep:
    """Minimise the model plus `lasso @ abs(coef)` by an active-set method.

    Each round solves for the coefficients that are not zero, with their signs held, and cuts
    off those that would cross zero. `is_wary` admits new ones a few at a time, which matters
    where columns may be dependent. If `n_tied` is above 1, the model is level when that many
    classes move alike.
    """
    here, is_penalised, promise, hoped, is_settled = coef, lasso > 0, 0.0, 0.0, False
    for done in range(rounds):
        is_held = (here == 0) & is_penalised
        excess = np.where(is_held, np.abs(slope) - lasso * SLACK, 0)
        entering = (excess > 0) & (is_settled or done == 0 or not is_wary)
        if n_tied > 1:
            is_held = is_held | (is_pinned := _pinned(here, excess, is_held, is_penalised, n_tied))
            entering &= ~is_pinned
        if is_settled and not entering.any():
            return ProximalStep(here - coef, promise, promise)
        most = max(10, int(np.count_nonzero(here)) // 2)
        if is_wary and np.count_nonzero(entering) > most:
            entering &= excess >= np.partition(excess, -most)[-most]
        signs = np.where(entering, -np.sign(slope), np.sign(here)) * is_penalised
        pull, free = slope + lasso * signs, ~is_held | entering
        step = -model.solve(pull, free)
        while (is_wrong := entering & (step * signs < 0)).any():
            free = free & ~is_wrong
            step = -model.solve(pull, free)
        hoped = -float(pull @ step) / 2
        if not hoped > 0:
            break
        is_settled = not ((here + step) * signs < 0).any()
        there = here + step if is_settled else _cut_off(model, here, step, signs, pull)
        change = model.times(there - here)
        promise -= float((pull + change / 2) @ (there - here))
        here, slope = there, slope + change
    return ProximalStep(here - coef, promise, promise + abs(hoped))


def _pinned(
    here: np.ndarray, excess: np.ndarray, is_held: np.ndarray, is_penalised: np.ndarray, count: int
) -> np.ndarray:
    """In each column where all `count` classes would move, the one that is nearest to staying zero.

    The others can make any change without it. With it, the step would run off along the level
    direction, and each such column would cost a round to cut off.
    """
    would_move = (is_penalised & (~is_held | (excess > 0))).reshape(count, -1)
    nearness = np.where(is_held, -1 / excess, np.abs(here)).reshape(count, -1)
    is_nearest = np.arange(count)[:, None] == nearness.argmin(axis=0)
    return (is_nearest & would_move.all(axis=0)).ravel()


def _cut_off(
    model: CorrectedPreconditioner,
    here: np.ndarray,
    step: np.ndarray,
    signs: np.ndarray,
    pull: np.ndarray,
) -> np.ndarray:
    """Go past the first zero, stopping each coefficient at its own, if that gains more."""
    reach = np.where(step * signs < 0, -here / step, np.inf)
    first = float(reach.min())
    to_beat = (first - first**2 / 2) * float(pull @ step)
    for length in (1, 0.5, 0.2, 0.05, first**0.5, 4 * first):
        if first < length <= 1:
            there = np.where(reach <= length, 0, here + length * step)
            if (pull + model.times(there - here) / 2) @ (there - here) < to_beat:
                return there
    return np.where(reach <= first, 0, here + first * step)
