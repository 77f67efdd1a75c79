"""Well-conditioned coordinates for further work on a model that has been solved."""

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.engine.data.sources import MemorySource, Source
from oddsmith.engine.leverage import by_class
from oddsmith.engine.objective import PROBE_ROWS
from oddsmith.engine.solution import Solution
from oddsmith.engine.solvers.basis import Basis, choose_shift
from oddsmith.engine.solvers.rank import gram_of, is_plainly_full_rank, triangle_of


@dataclass(frozen=True)
class Workspace:
    basis: Basis
    coef: np.ndarray  # (m, rank + t)
    root: np.ndarray  # (m * rank + t, r)

    @classmethod
    def of(cls, source: Source, solution: Solution, *, intercept: bool) -> "Workspace":
        assert solution.root is not None
        (m, p), n_rows = solution.coef.shape, source.n_rows
        sample = source.sample(max(PROBE_ROWS, 40 * p))
        shift = choose_shift(sample, n_rows) if intercept else None
        kept = np.delete(np.arange(p), solution.aliased)
        basis = Basis(kept, solution.dependencies, shift)
        # Columns that are well apart on a sample are so on all rows.
        grams = (gram_of(basis.view(rows)) for rows in (MemorySource(sample), source))
        kept_shift = None if shift is None else shift[kept]
        if len(kept) and not any(is_plainly_full_rank(gram, kept_shift, n_rows) for gram in grams):
            triangle = triangle_of(basis.view(source), lambda b: b.matrix.dense(), len(kept))
            basis = replace(basis, triangle=triangle)
        axes = basis.from_original(by_class(solution.root, m))
        coef = basis.from_original(solution.by_predictor)
        return cls(basis, coef, axes.reshape(len(axes), coef.size).T)
