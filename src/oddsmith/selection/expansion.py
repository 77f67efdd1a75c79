"""One model's quadratic, as a way to estimate and bound many others in a pass or two."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oddsmith.selection import quadratic
from oddsmith.selection.problem import Model
from oddsmith.selection.quadratic import ABSENT, HELD, SOLVED
from oddsmith.selection.steps import pick
from oddsmith.selection.surfaces import Surface
from oddsmith.selection.walker import new_quadratics


class Guess(NamedTuple):
    """The minimum of the quadratic for another model."""

    value: float
    error: float  # infinite if rounding leaves the value meaningless
    coef: np.ndarray
    is_within: bool  # whether the model only drops columns


class Expansion:
    """`lowest` and `highest` bound the deviance of the model itself."""

    def __init__(
        self, surface: Surface, model: Model, start: Guess | None = None, *, is_rough: bool = False
    ) -> None:
        """A rough one takes a single pass, at the start, and can certify nothing."""
        self.surface, self.model, self.is_rough = surface, model, is_rough
        self._rows, self._q = surface.source_rows(), new_quadratics(surface, 2, 1)
        q, is_used = self._q, self._columns(model)
        q.role[0] = np.where(is_used, SOLVED, ABSENT)
        if start is None or start.error == np.inf:
            score = surface.geometry.problem.score(model)
            q.coef[0], q.value[0] = surface.start(score.coef, is_used), 2 * score.loss
        else:
            q.coef[0], q.value[0] = start.coef, start.value
        if is_rough:
            q.slot[0], q.origin[0], q.anchor_value[0] = 0, q.coef[0], -np.inf
            ceiling = self._rows.weigh_roughly(q.origin[0])
            quadratic.expand(q, self._rows, 0, ceiling)
        else:
            ceiling = quadratic.refit(q, self._rows, 0, 0, np.inf, -np.inf)
        if surface.is_exact:
            ceiling = 2 * q.value[0] - quadratic.sure_value(q, 0)
        self.value = float(q.value[0])
        self.lowest = float(surface.lowest_deviance(q.floor[0]))
        self.highest = float(surface.highest_deviance(np.asarray(ceiling)))

    def _columns(self, model: Model) -> np.ndarray:
        is_in = np.zeros(len(self.surface.geometry.problem.columns) + 1, dtype=bool)
        is_in[[-1, *model]] = True
        return is_in[self.surface.owners]

    def estimate(self, value: float) -> float:
        """The deviance at a value of the quadratic."""
        twice_loss = self.surface.scale.lowest(np.maximum(value, 0))
        return float(self.surface.geometry.problem.deviance(twice_loss))

    def guess(self, model: Model) -> Guess:
        q, is_used = self._q, self._columns(model)
        quadratic.inherit(q, 1)
        for role, drop in ((HELD, quadratic.release), (SOLVED, quadratic.eliminate)):
            for column in np.flatnonzero(~is_used & (q.role[0] == role)).tolist():
                drop(q, 1, column)
        is_new = is_used & (q.role[0] == ABSENT)
        q.role[1, is_new] = HELD
        q.n_held[1] += is_new.sum()
        quadratic.solve_held(q, 1)
        coef = np.empty(len(is_used))
        pick(coef, q.role[1], q.coef[1], q.origin[0], 0.0)
        return Guess(q.value[1], q.value[1] - quadratic.sure_value(q, 1), coef, not is_new.any())

    def floors(self, guesses: Sequence[Guess]) -> np.ndarray:
        """Certain lower bounds on the deviances of the models guessed at."""
        q = self._q
        values = np.array([guess.value - guess.error for guess in guesses])
        is_within = np.array([guess.is_within for guess in guesses], dtype=bool)
        if not self.surface.is_exact and q.anchor_value[0] == -np.inf:
            values[:] = 0
        elif not self.surface.is_exact and guesses:
            steps = np.array([guess.coef for guess in guesses]) - q.origin[0]
            shares, excesses = self._rows.certify(0, steps)
            values = quadratic.shortened(q.anchor_value[0], values, shares) - excesses
            # The anchor is feasible only for sub-models, so others need the whole step.
            values[~is_within & (shares < 1)] = 0
        return self.surface.lowest_deviance(np.fmax(values, is_within * q.floor[0]))
