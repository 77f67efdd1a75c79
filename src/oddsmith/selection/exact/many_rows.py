"""On many rows, prove most of a logit's search without them.

One pass settles the units that every good subset has. In the rest the loss is so nearly quadratic
that it can be searched as a sum of squares, with a margin that holds for every row. Let a step from
the full fit have length s by the Hessian, and let `reach` be the most that a step of length 1 can
change any x of `dual_bound.py`. With r = reach * s below 1, the step's excess is at most
`s² (r + 2 r²) / 3`.
"""

from dataclasses import dataclass

import numpy as np

from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import MemorySource, view
from oddsmith.engine.objective import PROBE_ROWS, Likelihood
from oddsmith.engine.solvers.cholesky import factorise
from oddsmith.selection.expansion import Expansion
from oddsmith.selection.region_loss import SumOfSquares, by_class
from oddsmith.selection.search_space import Subset
from oddsmith.selection.spans import ColumnSpans, Region

MANY_ROWS = 10_000


def indispensable(full: Expansion, cutoff: float) -> Subset:
    """The units that every subset within the cutoff has. Each one found raises the penalty."""
    spans, space, units = full.loss.spans, full.loss.spans.space, full.loss.region.units
    floors = full.floors(~space.marks([space.dependants[unit] | {unit} for unit in units]))
    forced = space.forced
    for at in np.argsort(-floors):
        if not floors[at] + spans.penalty(forced) > cutoff:
            break
        wider = forced | {units[at]} | space.requires[units[at]]
        forced = forced if wider == space.everything else wider  # a tree needs a free unit
    return forced


@dataclass(frozen=True)
class NearlyQuadratic:
    """Values are Wald statistics against the full fit, whose deviance this is."""

    deviance: float
    reach: float

    def _cost(self, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        length = np.clip(np.sqrt(np.abs(size)), 1e-9, 0.9 / self.reach)
        r = self.reach * length
        return length, length**2 * (1 + (r + 2 * r * r) / 3)

    def lowest(self, value: np.ndarray) -> np.ndarray:
        length, cost = self._cost(value)
        return self.deviance + np.maximum(2 * length * np.sqrt(np.maximum(value, 0)) - cost, 0)

    def highest(self, value: np.ndarray) -> np.ndarray:
        return np.full_like(value, np.inf)

    def limit(self, twice_loss: np.ndarray) -> np.ndarray:
        gap = twice_loss - self.deviance
        length, cost = self._cost(gap)
        return np.where(gap < 0, -np.inf, ((gap + cost) / (2 * length)) ** 2)


def wald_squares(
    spans: ColumnSpans, region: Region, rise: float, slack: float
) -> SumOfSquares | None:
    """The quadratic at the full fit, if it is within `slack` of a deviance that is `rise` above."""
    space, m, cells = spans.space, spans.space.family.n_predictors, spans.space.family.dual_cells
    full = space.fit(space.everything)
    if full.separated or cells is None:
        return None
    coef = spans.basis.from_original(full.coef)
    here = Likelihood(spans.source, space.family)(coef.ravel(), 1.0)
    assert here.hessian is not None
    factor = factorise(here.hessian)
    if factor.condition > 1e8:
        return None
    root = factor.triangle
    from_vectors = root @ np.kron(np.eye(m), spans.to_source)
    # Dropping free columns moves the fit only at right angles to the forced ones.
    forced = from_vectors @ by_class(region.base, m)
    directions = np.linalg.qr(forced, mode="complete")[0][:, forced.shape[1] :]
    steps = (factor.inverse_root() @ directions).T.reshape(-1, coef.shape[1])

    def reach(block: Block) -> float:
        if block.n_rows == 0:
            return 0.0
        changes = block.matrix.times(steps).reshape(-1, m, block.n_rows)
        x = cells(block, block.predictor(coef), changes)[1]
        return float((x * x).sum(axis=0).max()) ** 0.5

    for source in (MemorySource(spans.source.sample(PROBE_ROWS)), spans.source):
        furthest = view(source, width=3 * (m + 1) * coef.size).map_reduce(reach, max)
        scale = NearlyQuadratic(2 * full.loss, 1.001 * furthest + 1e-100)
        if scale.limit(np.array(scale.deviance + rise)) > rise + slack:
            return None
    return SumOfSquares(from_vectors, root @ (coef.ravel() - factor.solve(here.gradient)), scale)
