"""Linear regression: one pass where that is accurate, refinement on the rows where it is not."""

import numpy as np

from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import Source
from oddsmith.engine.families.family import Family
from oddsmith.engine.objective import Likelihood
from oddsmith.engine.solution import Solution, root_to_original
from oddsmith.engine.solvers.basis import Basis, choose_shift, is_small
from oddsmith.engine.solvers.cholesky import factorise_in_any_order
from oddsmith.engine.solvers.rank import ROUNDING, find_basis, uncentred_norms


def solve_least_squares(
    source: Source, family: Family, probe: Block, *, intercept: bool
) -> Solution:
    """The covariance is for unit variance. An exact fit has a loss of exactly 0."""
    p = probe.matrix.n_columns
    shift = choose_shift(probe, source.n_rows) if intercept else None
    start = np.zeros(p)
    if intercept:
        start[:1] = family.start(probe)

    def objective_in(basis: Basis) -> Likelihood:
        return Likelihood(basis.view(source), family, basis.change(probe))

    objective = objective_in(Basis.whole(p, shift))
    here = objective(start, 1.0)
    assert here.hessian is not None
    norms = uncentred_norms(here.hessian, shift)
    response_norm = np.sqrt(2 * here.loss) + np.abs(start) @ norms
    basis = find_basis(source, here.hessian, shift)
    coef = basis.from_original(start)
    if basis.triangle is not None or len(basis.null):
        objective = objective_in(basis)
        here = objective(coef, 1.0)

    assert here.hessian is not None
    factor = factorise_in_any_order(here.hessian)
    for refinements in range(4):
        step = -factor.solve(here.gradient)
        coef, loss = coef + step, here.loss + float(here.gradient @ step) / 2
        # The loss is a difference, so it keeps its digits only if the step removed little.
        allowed_fall = 2 if is_small(source.n_rows, p) else 1e3 if factor.condition < 1e5 else 2
        must_refine = refinements == 0 and allowed_fall == 2
        if not must_refine and here.loss <= allowed_fall * loss:
            break
        here = objective(coef, 0.0)

    original = basis.to_original(coef[None])
    rounding = ROUNDING * (response_norm + _offset_norm(probe) + np.abs(original[0]) @ norms)
    loss = 0.0 if 2 * loss <= rounding**2 else loss
    root = root_to_original(basis, factor.inverse_root(), 1)
    return Solution(original, loss, root, basis.aliased, basis.null)


def _offset_norm(probe: Block) -> float:
    if probe.offset is None:
        return 0.0
    return float(probe.weighted(probe.offset**2).sum()) ** 0.5
