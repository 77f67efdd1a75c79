"""Where a search would still choose some terms, as the estimates move along a line.

On a `SearchQuadratic`, sweep the Hessian on the chosen coefficients to get M, and let g be its
position. The model that differs from the chosen one in the coefficients D, whether it adds them or
drops them, has a deviance that is higher by

    -g_D' inv(M_DD) g_D.

Moving the estimates by s times a direction moves g to g + s e. So each model's criterion, less the
chosen one's, is a parabola in s, and the best model is the one whose parabola is lowest.

The quadratic flatters models that drop strong terms, by as much as 20 on the heart data. So no
model is taken to start nearer than real fits have shown possible without the terms that it drops.

A small search is repeated in full. In a large one, each line tries every subset of the units that
bear most on its terms, and leaves the other units as they were chosen.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from oddsmith.inference.truncated import Truncation
from oddsmith.model.selected import SearchQuadratic

_MOST_UNITS_IN_FULL = 14  # each one more doubles the time, which is about 10 ms here
_NEAR_UNITS = 9
_N_RIVALS = 8  # fitted for each chosen unit
_FAR = 40.0  # a model so far behind wins nowhere near the estimates
_HARMLESS = 0.3  # an error in a criterion
_MOST_NUMBERS = 2_000_000  # in any one array
_LEAST_SHARE = 0.05  # of an effect's variance: choosing a unit with less biases it by under 0.6 se
_RIDGE = 1e-9  # relative; it keeps aliased and separated columns from making pivots of zero
_TIE = 1e-4  # a model without the terms must win by this much, so that a copy of one does not
_STEP = 1e-6  # past each crossing


class LineSearch:
    """Repeats a search along lines. It serves as `Estimates.search`."""

    def __init__(self, quadratic: SearchQuadratic) -> None:
        self._quadratic, self.was_chosen = quadratic, quadratic.owners >= 0
        self._widths = np.diff(quadratic.starts)
        self._is_in = np.repeat(quadratic.is_chosen, self._widths)
        self._needs = np.zeros((len(self._widths),) * 2, bool)
        for needs, units in zip(self._needs, quadratic.requires, strict=True):
            needs[list(units)] = True

    def truncation(
        self, directions: np.ndarray, concerns: np.ndarray, signs: np.ndarray
    ) -> Truncation:
        """The steps along each direction at which the best model holds the terms concerned.

        Args:
            directions: (k, parameters): how the chosen model's estimates move in one step.
            concerns: (k, parameters): marks some parameters of each of those terms.
            signs: (k,): the side on which an effect grows. All steps to that side count.
        """
        moves = np.zeros((len(self._is_in), len(directions)))
        moves[self._is_in] = self._quadratic.embedding @ directions.T
        owns = list(map(self._units_behind, concerns, moves.T))
        lines_of, tried = defaultdict(list), {own: self._tried(own) for own in set(owns)}
        for line, own in enumerate(owns):
            lines_of[tried[own]].append(line)
        found = {}
        for units, lines in lines_of.items():
            marks, parabolas = self._models(np.array(units, int), moves[:, lines] * signs[lines])
            for line, each in zip(lines, parabolas, strict=True):
                ends = _stretches(each, np.asarray(marks[:, sorted(owns[line])].all(axis=1)))
                found[line] = ends if signs[line] > 0 else -ends[::-1]
        return Truncation.of([found[line] for line in range(len(owns))], self._n_rivals)

    def doubtful_rivals(self, deviance: float) -> Iterator[tuple[int, np.ndarray]]:
        """Chosen units, each with the marks of the best few models without it; but only where
        those may be near the chosen model, and the quadratic may have misjudged them.

        Wald's statistic W for dropping terms falls short of the rise in a logit's deviance, by
        about `W^1.5 / sqrt(4 deviance)`.
        """
        quadratic, units_of = self._quadratic, defaultdict(list)
        wald = np.zeros(len(self._widths))
        for unit in np.flatnonzero(quadratic.is_chosen).tolist():
            wald[unit] = self._chi_square(unit, quadratic.position)
            units_of[self._tried(frozenset([unit]))].append(unit)
        for tried, units in units_of.items():
            marks, (parabolas,) = self._models(np.array(tried), 0 * quadratic.position[:, None])
            errors = np.abs(~marks @ wald) ** 1.5 / np.sqrt(4 * max(deviance, 1))
            order = np.argsort(parabolas[0] + errors)
            for unit in units:
                near = order[~marks[order, unit] & (parabolas[0, order] < _FAR)][:_N_RIVALS]
                if errors[near].max(initial=0) > _HARMLESS:
                    yield unit, marks[near]

    def _chi_square(self, unit: int, coef: np.ndarray) -> float:
        at = self._coefficients(np.array([unit]))
        return float(-coef[at] @ np.linalg.solve(self._swept[np.ix_(at, at)], coef[at]))

    def _units_behind(self, concerns: np.ndarray, move: np.ndarray) -> frozenset[int]:
        """The units concerned, less any that the effect hardly depends on.

        Else a near-tie over an interaction would cast doubt on a variable's clear mean effect.
        """
        units = sorted(set(self._quadratic.owners[concerns].tolist()) - {-1})
        if len(units) == 1:
            return frozenset(units)
        shares = [self._chi_square(unit, move) for unit in units]
        least = min(_LEAST_SHARE, max(shares))
        return frozenset(unit for unit, share in zip(units, shares, strict=True) if share >= least)

    @property
    def _n_rivals(self) -> float:
        """Each coefficient, alone or beside one other: that gives about the bound over all models.

        There are also enough that a noise term, once chosen, seldom passes the bound.
        """
        size, penalties = len(self._is_in), self._quadratic.penalties
        return max(size * (size + 1) / 2, 1 / chdtrc(1, min(penalties[1] - penalties[0], 50)))

    @cached_property
    def _swept(self) -> np.ndarray:
        is_in, hessian = self._is_in, self._quadratic.hessian
        hessian = hessian + _RIDGE * (hessian.diagonal().max() or 1) * np.eye(len(hessian))
        inverse = np.linalg.inv(hessian[np.ix_(is_in, is_in)])
        slopes = inverse @ hessian[is_in]
        swept = hessian - hessian[:, is_in] @ slopes
        swept[is_in], swept[:, is_in] = slopes, slopes.T
        swept[np.ix_(is_in, is_in)] = -inverse
        return swept

    def _coefficients(self, units: np.ndarray) -> np.ndarray:
        starts = self._quadratic.starts
        return np.array([at for u in units for at in range(starts[u], starts[u + 1])], int)

    def _affordable(self, units: np.ndarray, most: int) -> np.ndarray:
        """The first of these units, as far as the arrays of `_toggled` stay small."""
        for count in range(min(most, len(units)), 1, -1):
            left = np.sort(self._widths[units[:count]]).cumsum()[::-1]
            if (2 ** np.arange(count) * left**2)[1:].max() <= _MOST_NUMBERS:
                return units[:count]
        return units[:1]

    def _tried(self, own: frozenset[int]) -> tuple[int, ...]:
        """All the units; or these, those that need them, and those that they affect most."""
        everything = np.arange(len(self._widths))
        if len(self._affordable(everything, _MOST_UNITS_IN_FULL)) == len(everything):
            return tuple(everything.tolist())
        quadratic, swept, mine = self._quadratic, self._swept, np.array(sorted(own), int)
        at, is_chosen = self._coefficients(mine), quadratic.is_chosen
        slopes = np.linalg.solve(swept[np.ix_(at, at)], swept[at])
        positions = quadratic.position - [0 * slopes[0], quadratic.position[at] @ slopes]
        pivots = np.abs(swept.diagonal() - [0 * slopes[0], (swept[at] * slopes).sum(axis=0)])
        # With and without them: each unit's chi-square, as if its coefficients were uncorrelated.
        squares = positions**2 / np.maximum(pivots, np.finfo(float).eps * pivots[0])
        worth = np.add.reduceat(squares, quadratic.starts[:-1], axis=1)
        cost = (quadratic.penalties[1] - quadratic.penalties[0]) * self._widths
        margins = np.where(is_chosen, worth - cost, cost - worth)
        bearing = np.abs(worth[1] - worth[0]) / (1 + np.maximum(margins.min(axis=0), 0))
        bearing[self._needs @ ~is_chosen] = 0
        comes_first = is_chosen & self._needs[:, mine].any(axis=1)
        comes_first[mine] = True
        order = np.lexsort([np.where(comes_first, margins[0], -bearing), ~comes_first])
        return tuple(sorted(self._affordable(order, _NEAR_UNITS).tolist()))

    def _models(self, units: np.ndarray, moves: np.ndarray) -> tuple[np.ndarray, Iterator]:
        """The models that differ from the chosen one in these units only: their marks; and for
        each move, their parabolas as (3, models), the constant first."""
        quadratic = self._quadratic
        units = units[np.argsort(-self._widths[units], kind="stable")]
        marks = np.tile(quadratic.is_chosen, (2 ** len(units), 1))
        marks[:, units] ^= (np.arange(len(marks))[:, None] >> np.arange(len(units))) % 2 == 1
        penalties = quadratic.penalties[marks @ self._widths]
        is_allowed = np.isfinite(penalties)
        for unit, needed in zip(*np.nonzero(self._needs), strict=True):
            is_allowed &= marks[:, unit] <= marks[:, needed]
        extra, n = penalties[is_allowed] - penalties[0], quadratic.n_residuals
        # n log(1 + rise / n) + extra has the order of (n + rise) exp(extra / n), a parabola again.
        factors, extra = np.exp(extra / n), extra if np.isinf(n) else n * np.expm1(extra / n)
        floors = np.zeros(len(factors))
        if quadratic.margins is not None:
            floors = (~marks[is_allowed] * quadratic.margins).max(axis=1)
        at = self._coefficients(units)
        swept, batch = self._swept[np.ix_(at, at)], max(_MOST_NUMBERS // (3 * len(marks)), 1)

        def parabolas() -> Iterator[np.ndarray]:
            for start in range(0, moves.shape[1], batch):
                sides = np.column_stack([quadratic.position[at], moves[at, start : start + batch]])
                squares, products = _toggled(swept, self._widths[units], sides)[:, is_allowed]
                # The search did not choose a model that is ahead here, since it never met it, or
                # the quadratic is off. Such a model is put as far behind.
                constants = np.maximum(np.abs(factors * squares[:, 0] + extra), floors)
                for slope, curve in zip(products.T[1:], squares.T[1:], strict=True):
                    yield np.stack([constants, 2 * factors * slope, factors * curve])

        return marks[is_allowed], parabolas()


def _toggled(swept: np.ndarray, widths: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """For every set D of units and column v of `sides`: `-v_D' inv(M_DD) v_D`, and the same between
    v and the first column. Bit u of a set's number says whether it has unit u."""
    rest, forms = np.hstack([swept, sides])[None], np.zeros((2, 1, sides.shape[1]))
    for width in widths.tolist():
        size, head = rest.shape[1], rest[:, :width, width:]
        solved = np.linalg.solve(rest[:, :width, :width], head)
        own, scaled = head[:, :, size - width :], solved[:, :, size - width :]
        change = np.stack([(own * scaled).sum(axis=1), (own[:, :, :1] * scaled).sum(axis=1)])
        forms = np.concatenate([forms, forms - change], axis=1)
        kept = rest[:, width:, width:]
        rest = np.concatenate([kept, kept - rest[:, width:, :width] @ solved])
    return forms


def _stretches(parabolas: np.ndarray, holds: np.ndarray) -> np.ndarray:
    """Where a model that `holds` is lowest, and all s > 0; as lower and upper ends, (2, count).

    The first parabola is the chosen model's, which is 0 everywhere.
    """
    constants, slopes, curves = parabolas
    constants = constants + _TIE * ~holds
    can_win = (slopes > 0) & (slopes**2 > 4 * constants * curves) & (curves > 0)
    can_win[0] = True
    # From here, t = -s.
    parabolas, holds = np.stack([constants, -slopes, curves])[:, can_win], holds[can_win]
    edges, t = [-np.inf], 0.0
    while t < np.inf:
        past = t + _STEP * (1 + t)
        best = np.argmin(np.array([1, past, past**2]) @ parabolas)
        if holds[best] != len(edges) % 2:
            edges.append(t)
        c, b, a = parabolas - parabolas[:, best, None]
        with np.errstate(invalid="ignore", divide="ignore"):
            q = -(b + np.copysign(np.sqrt(b**2 - 4 * a * c), b)) / 2
            roots = np.concatenate([q / a, c / q])
        t = roots[roots > past].min(initial=np.inf)
    edges += [np.inf] * (len(edges) % 2)
    return -np.reshape(edges, (-1, 2)).T[::-1]
