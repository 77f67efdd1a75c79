"""Choose a preconditioner by the size of the problem, and decide when a new one would pay.

Spend about as much on preconditioners as on the steps that a perfect one would have
saved. Costs are rough seconds on one core, worked out from sizes alone, so that the same
problem always takes the same steps.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, log
from typing import Literal, get_args

import numpy as np

from oddsmith.engine.solvers.penalised.hessians import RANK, WIDEST, Sketcher, exact_hessian
from oddsmith.engine.solvers.penalised.mean_loss import hessian_diagonal
from oddsmith.engine.solvers.penalised.preconditioners import (
    ByClass,
    DenseBlock,
    Diagonal,
    LowRank,
    Preconditioner,
)
from oddsmith.engine.solvers.penalised.problem import PenalisedProblem

_MOST_NUMBERS = 70_000_000  # in the matrices of all classes together
_PERFECT_RATE = 1e-4  # what a step does to the gap with a fresh, exact Hessian
_STALE_DISTANCE = 0.3
_ROWS_PER_COLUMN = 7  # drawn for a preconditioner that is rough anyway

Kind = Literal["exact", "sampled", "by class", "shared", "low rank", "diagonal"]
_KINDS: tuple[Kind, ...] = get_args(Kind)  # best first


@dataclass(frozen=True)
class Plan:
    kind: Kind
    n_rows: int  # drawn for each Gram matrix
    single: bool  # whether those are formed in float32
    is_smooth: bool
    cost: float
    step_cost: float  # of finding a step with it

    @property
    def is_whole(self) -> bool:
        """Whether the preconditioner stands for every entry of the Hessian."""
        return self.kind in ("exact", "sampled")


def pass_cost(problem: PenalisedProblem) -> float:
    m = problem.shape[0]
    return 1e-4 + 1e-9 * problem.source.n_rows * (problem.row_cost * (0.6 + 0.06 * m) + 20 * m)


def exact_cost(problem: PenalisedProblem, width: int) -> float:
    return _plan(problem, "exact", width, 1, single=False, is_smooth=True).cost


def _plan(
    problem: PenalisedProblem,
    kind: Kind,
    width: int,
    effort: float,
    *,
    single: bool,
    is_smooth: bool,
) -> Plan:
    """A preconditioner in `width` columns. `effort` multiplies the rows that are drawn."""
    n, m = problem.source.n_rows, problem.shape[0]
    if kind == "low rank":
        rows, rank = min(n, max(20_000_000 // width, RANK), 2_000), min(n, RANK)
        cost = pass_cost(problem) + rows * width * (2e-8 + (rank < rows) * rank * 1.5e-10)
        step_cost = m * width * rank * (2e-9 + (not is_smooth) * rank * 5e-11)
        is_possible = rows * width <= _MOST_NUMBERS and width > 2 * rank
        is_possible = is_possible and (problem.is_dense or n <= RANK)
        return Plan(kind, rows, False, is_smooth, cost if is_possible else inf, step_cost)
    pairs = max(1, m * (m - 1) // 2)
    rows, n_grams, side, n_factors = {
        "exact": (n, pairs, m * width, 1),
        "sampled": (40 * width / pairs**0.5, pairs, m * width, 1),
        "by class": (_ROWS_PER_COLUMN * width, m, width, m),
        "shared": (_ROWS_PER_COLUMN * width, 1, width, 1 if is_smooth else m),
        "diagonal": (0, 0, 0, 0),
    }[kind]
    rows = int(min(effort * max(rows, 1_000), n)) if problem.is_dense else n
    single = single and (kind != "exact" or m == 1)
    stored = min(width, problem.row_cost)
    per_row = stored**2 * (1.2e-11 if single else 2.4e-11) + stored * 2e-9
    factoring = n_factors * (side**2 * (side * 6e-12 + 5e-9) + 1e-4)
    cost = n_grams * rows * per_row + factoring + pass_cost(problem) * (0.5 if n_grams else 1.5)
    is_possible = side <= WIDEST and n_factors * side**2 <= _MOST_NUMBERS
    is_useful = {"sampled": rows < n / 3, "by class": m > 1, "shared": m > 1 or rows < n / 3}
    cost = cost if is_possible and is_useful.get(kind, True) else inf
    step_cost = m * width * (1e-7 + side * 1e-9) + (0 if is_smooth else 2 * factoring)
    return Plan(kind, rows, single, is_smooth, cost, step_cost)


class Planner:
    """Counts waste: the cost of the steps that a perfect preconditioner would have saved."""

    def __init__(self, problem: PenalisedProblem) -> None:
        self.problem, self._sketcher = problem, Sketcher(problem)
        self._pass_cost = pass_cost(problem)
        self.is_large = self._pass_cost > 0.01
        self.is_wide = exact_cost(problem, problem.shape[1]) > max(40 * self._pass_cost, 0.3)
        self._waste = self._waste_at_renewal = self._waste_at_start = 0.0
        self._renewals = 0
        self._last_diagonal: tuple[np.ndarray, np.ndarray] | None = None

    def begin(self) -> None:
        """Note that the penalty has changed."""
        self._waste_at_start, self._renewals = self._waste, 0

    def best(self, width: int, n_free: int, is_smooth: bool) -> Plan:
        """The best that can be afforded. Renewals that did not suffice raise the care."""
        problem, effort = self.problem, 1.5 ** min(max(self._renewals - 3, 0), 30)
        is_constant = problem.family.is_quadratic and not self.is_wide
        single = self.is_large and problem.suits_single and self._renewals < 8 and not is_constant
        budget = max(0.03, (40 if is_constant else 4) * self._pass_cost, 3 * self._waste)
        # With far more coefficients in play than rows, a Gram matrix is mostly redundant.
        n, m = problem.source.n_rows, problem.shape[0]
        is_crowded = n <= RANK and n_free > max(2 * n * m, 500)
        plans = []
        for kind in _KINDS[-2:] if is_crowded else _KINDS:
            plans.append(_plan(problem, kind, width, effort, single=single, is_smooth=is_smooth))
            if plans[-1].cost <= budget and kind != "diagonal":
                return plans[-1]
        # Dense columns are seldom independent, so a diagonal is a last resort for them.
        limit = max(40 * self._pass_cost, 0.5) * (problem.is_dense or is_crowded)
        affordable = [plan for plan in plans[:-1] if plan.cost <= limit]
        grams = [plan for plan in affordable if plan.kind != "low rank"]
        return min(grams or affordable or plans[-1:], key=lambda plan: plan.cost)

    def is_due(self, old: Plan, new: Plan, gaps: Sequence[float], goal: float) -> bool:
        """Account for the last step, and say whether to renew. `gaps` are this penalty's so far."""
        if len(gaps) < 2:
            return False
        step_cost = self._pass_cost + old.step_cost
        rate = min(max(gaps[-1] / gaps[-2], _PERFECT_RATE), 1.0)
        self._waste += step_cost * (1 - log(rate) / log(_PERFECT_RATE))
        is_same = (old.kind, old.n_rows, old.single) == (new.kind, new.n_rows, new.single)
        if is_same and self.problem.family.is_quadratic:
            return False
        is_far = _steps_left(gaps, goal) * step_cost > 2 * new.cost
        price = new.cost * (0.7 if is_far else 3 if new.is_whole else 20)
        if _KINDS.index(new.kind) < _KINDS.index(old.kind):
            price *= 0.3
        elif not new.is_whole:
            # The estimate moves less and less, and such a preconditioner is slow even when fresh.
            price = max(price, 0.45 * (self._waste - self._waste_at_start))
        return self._waste - self._waste_at_renewal >= price

    def build(self, plan: Plan, coef: np.ndarray, columns: np.ndarray) -> Preconditioner:
        self._renewals += self._waste > self._waste_at_renewal
        self._waste_at_renewal = self._waste
        problem, sketcher = self.problem, self._sketcher
        if plan.kind == "diagonal":
            return Diagonal(self._diagonal(coef)[:, columns])
        if plan.kind == "exact":
            return DenseBlock(exact_hessian(problem, coef, columns, plan.single))
        if plan.kind == "sampled":
            return DenseBlock(
                sketcher.whole(coef, columns, plan.n_rows, plan.single), is_rough=True
            )
        variances = sketcher.variances(coef)
        if plan.kind == "shared" or (plan.kind == "low rank" and plan.n_rows > RANK):
            variances = variances.mean(axis=0)[None]
        # Under a lasso each class has its own zeros, and so needs a factor of its own.
        copies = 1 if plan.is_smooth else len(coef) // len(variances)
        if plan.kind == "low rank":
            parts = [sketcher.low_rank(each, columns, plan.n_rows) for each in variances]
            return ByClass([LowRank(*part) for part in parts * copies], len(columns))
        grams = sketcher.grams(variances, columns, plan.n_rows, plan.single)
        return ByClass([DenseBlock(gram, is_rough=True) for gram in grams * copies], len(columns))

    def _diagonal(self, coef: np.ndarray) -> np.ndarray:
        """This serves until the estimate has moved a good way, or progress is slow."""
        if self._last_diagonal is not None and self._renewals < 5:
            then, diagonal = self._last_diagonal
            if np.linalg.norm(coef - then) < _STALE_DISTANCE * np.linalg.norm(coef):
                return diagonal
        self._last_diagonal = coef, hessian_diagonal(self.problem, coef)
        return self._last_diagonal[1]


def _steps_left(gaps: Sequence[float], goal: float) -> float:
    span = min(len(gaps) - 1, 4)
    rate = min(max((gaps[-1] / gaps[-1 - span]) ** (1 / span), _PERFECT_RATE), 0.95)
    return log(max(goal / gaps[-1], 1e-300)) / log(rate)
