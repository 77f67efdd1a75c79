"""Choose a metric by the size of the problem, and decide when a better one would pay.

The rule is to spend about as much on metrics as on the passes that a perfect metric would have
saved. Costs are rough seconds on one core, worked out from sizes alone, so that the same
problem always takes the same steps.
"""

from dataclasses import dataclass
from math import inf
from typing import Literal

import numpy as np

from oddsmith.engine.penalised.hessians import Sketcher, exact_hessian
from oddsmith.engine.penalised.loss import hessian_diagonal
from oddsmith.engine.penalised.metrics import ByClass, Diagonal, Metric, Square
from oddsmith.engine.penalised.problem import Problem

WIDEST = 4_200  # the side of the largest matrix that is factorised
_MOST_NUMBERS = 100_000_000  # in the matrices of all classes together

Kind = Literal["exact", "sampled", "by class", "shared", "diagonal"]
KINDS: tuple[Kind, ...] = ("exact", "sampled", "by class", "shared", "diagonal")  # best first


@dataclass(frozen=True)
class Plan:
    kind: Kind
    cost: float
    n_rows: int  # drawn for each Gram matrix
    single: bool

    @property
    def is_whole(self) -> bool:
        """Whether the metric stands for every entry of the Hessian."""
        return self.kind in ("exact", "sampled")


def pass_cost(problem: Problem) -> float:
    m = problem.shape[0]
    return 1e-4 + 1e-9 * problem.source.n_rows * (problem.row_cost * (0.6 + 0.06 * m) + 20 * m)


def plan_of(problem: Problem, kind: Kind, width: int, effort: float, single: bool) -> Plan:
    """What a metric in `width` columns costs. `effort` multiplies the rows that are drawn."""
    n, m = problem.source.n_rows, problem.shape[0]
    pairs = max(1, m * (m - 1) // 2)
    rows, n_grams, side, n_factors = {
        "exact": (n, pairs, m * width, 1),
        "sampled": (effort * max(40 * width / pairs**0.5, 1_000), pairs, m * width, 1),
        "by class": (effort * max(8 * width, 1_000), m, width, m),
        "shared": (effort * max(8 * width, 1_000), 1, width, 1),
        "diagonal": (0, 0, 0, 0),
    }[kind]
    rows = int(min(rows, n) if problem.is_dense or kind == "diagonal" else n)
    single = single and (kind != "exact" or m == 1)
    stored = min(width, problem.row_cost)
    per_row = stored**2 * (1.2e-11 if single else 2.4e-11) + stored * 2e-9
    cost = n_grams * rows * per_row + n_factors * side**2 * (side * 6e-12 + 5e-9)
    is_possible = side <= WIDEST and n_factors * side**2 <= _MOST_NUMBERS
    is_useful = {"sampled": rows < n / 3, "by class": m > 1, "shared": m > 1 or rows < n / 3}
    cost += pass_cost(problem) * (1 if kind == "diagonal" else 0.5)
    return Plan(kind, cost if is_possible and is_useful.get(kind, True) else inf, rows, single)


def best_plan(problem: Problem, width: int, budget: float, effort: float, single: bool) -> Plan:
    plans = [plan_of(problem, kind, width, effort, single) for kind in KINDS]
    return next((plan for plan in plans if plan.cost <= budget), plans[-1])


def build_metric(
    sketcher: Sketcher, plan: Plan, coef: np.ndarray, columns: np.ndarray, is_smooth: bool
) -> Metric:
    problem = sketcher.problem
    if plan.kind == "diagonal":
        return Diagonal(hessian_diagonal(problem, coef)[:, columns])
    if plan.kind == "exact":
        return Square(exact_hessian(problem, coef, columns, plan.single))
    if plan.kind == "sampled":
        return Square(sketcher.whole(coef, columns, plan.n_rows, plan.single))
    is_shared = plan.kind == "shared"
    grams = sketcher.by_class(coef, columns, plan.n_rows, plan.single, is_shared)
    # Under a lasso each class has its own zeros, and so its own factor.
    return ByClass([*grams] * len(coef) if is_shared and not is_smooth else grams)
