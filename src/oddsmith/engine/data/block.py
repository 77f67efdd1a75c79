"""A block: some rows of the design, with everything else that is known about those rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from oddsmith.engine.data.arrays import Array, namespace
from oddsmith.engine.data.matrix import Matrix

_PER_ROW = ("y", "weights", "offset", "clusters", "allowed", "sets")


@dataclass(frozen=True, slots=True)
class Block:
    matrix: Matrix
    y: Array  # (n,): float values, or integer class codes with 0 for the baseline
    weights: Array | None = None
    offset: Array | None = None  # added to every linear predictor but the baseline's
    clusters: Array | None = None  # integer codes
    allowed: Array | None = None  # (K, n): under separation, the classes still possible
    start: int = 0  # the position of the first row in the whole data
    sets: np.ndarray | None = None  # rising codes of matched sets, which no cut may split

    @property
    def n_rows(self) -> int:
        return self.matrix.n_rows

    def predictor(self, coef: np.ndarray) -> Array:
        """The linear predictors, with the offset, of shape (m, n). Thresholds play no part."""
        eta = self.matrix.times(coef[:, : self.matrix.n_columns])
        if self.offset is not None:
            eta += self.offset
        return eta

    def weighted(self, values: Array) -> Array:
        """Multiply values of shape (..., n) by the weights of their rows."""
        return values if self.weights is None else values * self.weights

    def with_matrix(self, matrix: Matrix) -> "Block":
        rest = self.clusters, self.allowed, self.start, self.sets
        return Block(matrix, self.y, self.weights, self.offset, *rest)

    def rows(self, which: slice | Array) -> "Block":
        parts = (getattr(self, name) for name in _PER_ROW)
        y, weights, offset, clusters, allowed, sets = (
            p if p is None else p[..., which] for p in parts
        )
        start = self.start + ((which.start or 0) if isinstance(which, slice) else 0)
        return Block(self.matrix.rows(which), y, weights, offset, clusters, allowed, start, sets)

    def cut(self, most: int) -> Iterator["Block"]:
        """Into runs of about `most` rows."""
        starts = [rows.start for rows in row_slices(self.n_rows, most)]
        if self.sets is not None and self.n_rows:
            starts = np.unique(np.searchsorted(self.sets, self.sets[starts])).tolist()
        return (self.rows(slice(*ends)) for ends in pairwise([*starts, self.n_rows]))


def row_slices(n_rows: int, most: int) -> list[slice]:
    """Cut the rows into nearly equal runs of at most `most`; there is always one."""
    count = max(1, -(-n_rows // most))
    return [slice(i * n_rows // count, (i + 1) * n_rows // count) for i in range(count)]


def stack(blocks: Sequence[Block]) -> Block:
    first = blocks[0]
    join = namespace(first.y).concat
    joined = {
        name: join([getattr(block, name) for block in blocks], axis=-1)
        for name in _PER_ROW
        if getattr(first, name) is not None
    }
    matrix = first.matrix.stacked([block.matrix for block in blocks[1:]])
    return replace(first, matrix=matrix, **joined)
