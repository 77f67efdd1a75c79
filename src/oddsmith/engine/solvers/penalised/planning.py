"""Choose a preconditioner by its estimated cost, and decide when a new one would pay.

| Kind     | Stands for                                             | Suits                    |
| exact    | the Hessian                                            | small or ill-conditioned |
| sampled  | the Hessian, from some rows                            | many rows                |
| by class | its block for each class, and for some groups of them  | a ridge on images        |
| shared   | one block for all classes                              | many classes             |
| diagonal | the diagonal                                           | a sparse ridge           |
| descent  | nothing: coordinate descent on the columns             | a sparse lasso           |

`benchmarks/preconditioners.py` times each one's job without it.

Waste is the cost of the steps that a perfect preconditioner would have saved, and about as much is
spent on preconditioners as is wasted. Costs are rough seconds on one AVX2 core. They come from
sizes alone, so that the same problem always takes the same steps.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import inf, log
from typing import Literal, get_args

from oddsmith.engine.solvers.penalised.hessians import WIDEST
from oddsmith.engine.solvers.penalised.problem import PenalisedProblem

_MOST_NUMBERS = 70_000_000  # in the matrices of all classes together
_PERFECT_RATE = 1e-4  # what a step does to the gap with a fresh, exact Hessian
_ROWS_PER_COLUMN = 7  # drawn for a preconditioner that is rough anyway
_ROWS_BY_LEVERAGE = 3  # do as well, if they are drawn by their leverage too
_CHEAP_PASSES = 10  # a preconditioner that costs fewer may be built for only a few steps
_PASSES = {"shared": 3, "diagonal": 12}  # that a renewal is charged beside its Grams, if not 1

PreconditionerKind = Literal["exact", "sampled", "by class", "shared", "diagonal", "descent"]
_KINDS: tuple[PreconditionerKind, ...] = get_args(PreconditionerKind)  # best first


@dataclass(frozen=True)
class Plan:
    kind: PreconditionerKind
    n_rows: int  # drawn for each Gram matrix
    in_float32: bool
    is_smooth: bool
    cost: float
    step_cost: float  # of finding a step with it
    may_be_damped: bool = False

    @property
    def is_whole(self) -> bool:
        """Whether it stands for every entry of the Hessian."""
        return self.kind in ("exact", "sampled", "descent")


def pass_cost(problem: PenalisedProblem) -> float:
    m = problem.shape[0]
    return 1e-4 + 1e-9 * problem.source.n_rows * (problem.row_cost * (0.5 + 0.05 * m) + 10 * m)


def exact_cost(problem: PenalisedProblem, width: int) -> float:
    return _plan(problem, "exact", width, 1, in_float32=False, is_smooth=True).cost


def _plan(
    problem: PenalisedProblem,
    kind: PreconditionerKind,
    width: int,
    effort: float,
    *,
    in_float32: bool,
    is_smooth: bool,
) -> Plan:
    """A preconditioner in `width` columns. `effort` multiplies the rows that are drawn."""
    n, m = problem.source.n_rows, problem.shape[0]
    pairs = max(1, m * (m - 1) // 2)
    rows, n_grams, side, n_factors = {
        "exact": (n, pairs, m * width, 1),
        "sampled": (40 * width / pairs**0.5, pairs, m * width, 1),
        "by class": (_ROWS_BY_LEVERAGE * width, m, width, m),
        "shared": (_ROWS_PER_COLUMN * width, 1, width, 1 if is_smooth else m),
    }.get(kind, (0, 0, 0, 0))
    rows = int(min(effort * max(rows, 1_000), n)) if problem.is_dense else n
    in_float32 = in_float32 and kind != "exact"
    stored = min(width, problem.row_cost)
    per_row = stored**2 * (1.2e-11 if in_float32 else 2.4e-11) + problem.row_cost * 2e-9
    factoring = n_factors * (side**2 * (side * 6e-12 + 1e-8) + 1e-4)
    cost = n_grams * rows * per_row + factoring + pass_cost(problem) * _PASSES.get(kind, 1)
    is_possible = side <= WIDEST and n_factors * side**2 <= _MOST_NUMBERS
    is_useful = {
        "sampled": rows < n / 3 or in_float32,
        "by class": m > 1 and is_smooth,
        "shared": m > 1 or rows < n / 3,
    }
    cost = cost if is_possible and is_useful.get(kind, True) else inf
    step_cost = m * width * (4e-8 + side * 1e-9) + (0 if is_smooth else 2 * factoring)
    if kind == "by class":  # every step reads all its factors, where a shared one stays in cache
        cost += 20 * step_cost
    may_be_damped = is_smooth and cost < _CHEAP_PASSES * pass_cost(problem)
    return Plan(kind, rows, in_float32, is_smooth, cost, step_cost, may_be_damped)


class Planner:
    def __init__(self, problem: PenalisedProblem) -> None:
        self.problem = problem
        self._plan = cache(partial(_plan, problem))
        self.pass_cost, self.hessian_cost = (
            pass_cost(problem),
            exact_cost(problem, problem.shape[1]),
        )
        self.is_large = self.pass_cost > 0.01
        self.is_wide = self.hessian_cost > max(40 * self.pass_cost, 0.3)
        self._waste = self._waste_at_renewal = self._waste_at_start = 0.0
        self._renewals, self._is_damped = 0.0, False

    def begin(self) -> None:
        """Note that the penalty has changed."""
        self._waste_at_start, self._renewals = self._waste, 0

    def best(self, width: int, n_free: int, is_smooth: bool) -> Plan:
        """The best that can be afforded. Renewals that did not suffice raise the care."""
        problem, effort = self.problem, 1.5 ** min(max(self._renewals - 3, 0), 30)
        is_constant = problem.family.is_quadratic and not self.is_wide
        in_float32 = self.is_large and problem.float32_shift is not None and self._renewals < 8
        waste = self._waste if problem.is_dense else (self._waste - self._waste_at_start) / 3
        least = 0.03 if problem.is_dense else 0.002
        budget = max(least, (40 if is_constant else 4) * self.pass_cost, 3 * waste)
        if self._is_damped:
            budget = max(budget, _CHEAP_PASSES * self.pass_cost)
        # With far more coefficients in play than rows, a Gram matrix is mostly redundant.
        is_crowded = not is_smooth and n_free > max(
            2 * problem.source.n_rows * problem.shape[0], 500
        )
        last: PreconditionerKind = "descent" if problem.by_column and not is_smooth else "diagonal"
        plans = []
        for kind in [*(() if is_crowded else _KINDS[:4]), last]:
            plans.append(
                self._plan(kind, width, effort, in_float32=in_float32, is_smooth=is_smooth)
            )
            is_outdone = last == "descent" and not plans[-1].is_whole
            if plans[-1].cost <= budget and kind != last and not is_outdone:
                return plans[-1]
        # Dense columns are seldom independent, so a diagonal is a last resort for them.
        limit = max(40 * self.pass_cost, 0.5) * (problem.is_dense and last == "diagonal")
        affordable = [plan for plan in plans[:-1] if plan.cost <= limit]
        return min(affordable or plans[-1:], key=lambda plan: plan.cost)

    def is_due(
        self, old: Plan, step_cost: float, new: Plan, gaps: Sequence[float], goal: float
    ) -> bool:
        """Account for the last step, and say whether to renew. `gaps` are this penalty's so far."""
        if len(gaps) < 2:
            return False
        step_cost += self.pass_cost
        rate = min(max(gaps[-1] / gaps[-2], _PERFECT_RATE), 1.0)
        self._waste += step_cost * (1 - log(rate) / log(_PERFECT_RATE))
        is_same = (old.kind, old.n_rows, old.in_float32) == (new.kind, new.n_rows, new.in_float32)
        if is_same and (self.problem.family.is_quadratic or old.kind == "descent"):
            return False
        is_far = _steps_left(gaps, goal) * step_cost > 2 * new.cost
        price = new.cost * (0.7 if is_far else 3 if new.is_whole else 20)
        if not new.is_whole and _KINDS.index(new.kind) >= _KINDS.index(old.kind):
            # The estimate moves less and less, and such a preconditioner is slow even when fresh.
            price = max(price, 0.45 * (self._waste - self._waste_at_start))
        return self._waste - self._waste_at_renewal >= price

    def renew(self, is_damped: bool) -> None:
        """Note a new preconditioner. To replace a damped one is less of a sign of trouble."""
        if self._waste > self._waste_at_renewal:
            self._renewals += 0.25 if self._is_damped else 1
        self._waste_at_renewal, self._is_damped = self._waste, is_damped


def _steps_left(gaps: Sequence[float], goal: float) -> float:
    span = min(len(gaps) - 1, 4)
    rate = min(max((gaps[-1] / gaps[-1 - span]) ** (1 / span), _PERFECT_RATE), 0.95)
    return log(max(goal / gaps[-1], 1e-300)) / log(rate)
