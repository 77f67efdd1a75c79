"""The sweep of `coordinate_descent.c`. Every shape is checked here."""

import numpy as np

from oddsmith.engine.native.library import address, checked, kernel
from oddsmith.engine.native.row_pass import structure_of
from oddsmith.engine.native.wide_products import NativeSparse


class CompressedColumns:
    """A sparse matrix copied by columns, each times its `scale`, without the intercept."""

    def __init__(self, X: NativeSparse, scale: np.ndarray) -> None:
        self.n_rows, self.n_columns = X.n_rows, X.n_columns - X.intercept
        self.arrays = np.zeros(self.n_columns + 2, np.int64), np.empty(X.n_stored, "i4, f4")
        arrays = checked(scale, float, (self.n_columns,)), *self.arrays
        kernel("compress_columns", "pppp:v")(X.structure, *map(address, arrays))
        self.lengths = np.diff(self.arrays[0][:-1])


class NativeDescent:
    """A `Descent` structure. `coef`, `change` and `coupling` may be written between sweeps."""

    def __init__(
        self,
        X: CompressedColumns,
        columns: np.ndarray,
        variances: np.ndarray,
        by_coordinate: np.ndarray,
        *,
        intercept: bool,
        is_coupled: bool,
    ) -> None:
        """`by_coordinate` is the gradient, ridge, lasso and coef, the intercept's first."""
        size = 1 + len(columns)
        if size > 1 and not 0 <= columns.min() <= columns.max() < X.n_columns:
            raise ValueError("Coordinate descent was given a column that the matrix lacks.")
        cells, table = np.zeros((X.n_rows, 2)), np.full((6, size), np.nan)
        cells[:, 0], table[:4] = variances, by_coordinate
        self.change, self.coef = cells[:, 1], table[3]
        self.coupling = np.zeros(X.n_rows) if is_coupled else None
        at = np.append(0, columns).astype(np.int64)
        self._kept_alive = *X.arrays, cells, self.coupling, at, *table
        self._structure = structure_of([X.n_rows, intercept, *map(address, self._kept_alive)])
        self._lengths = X.lengths[at] if size > 1 else at
        self.choose(only_used=False)

    def choose(self, *, only_used: bool) -> None:
        """Set which coordinates are swept: all, or those that are not zero."""
        self._order = np.flatnonzero((self.coef[1:] != 0) | (not only_used)).astype(np.int64) + 1
        self.work = int(self._lengths[self._order].sum()) + 8 * len(self._order) + len(self.change)

    def sweep(self, rng: np.random.Generator | None = None) -> float:
        """Returns how far the objective fell. Given a generator, the order is random."""
        if rng is not None:
            rng.shuffle(self._order)
        function = kernel("sweep_coordinates", "ppi:d")
        return float(function(self._structure, address(self._order), len(self._order)))
