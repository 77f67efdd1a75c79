"""Standardised coordinates. The rows stay as they are: coefficients and sums are converted."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.engine.data.arrays import EPS, Array, like, to_host, zeros
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import DesignMatrix, Matrix
from oddsmith.engine.data.sources import Source, add_each, view
from oddsmith.engine.solvers.cholesky import NonFiniteError

PROBE_ROWS = 128
_WIDE = 256  # columns
REMOTE = 30  # standard deviations from zero, beyond which a column is centred in the rows


@dataclass(frozen=True)
class StandardColumns:
    """The columns `(X - centre) * inverse`. The intercept, if any, is left alone."""

    centre: np.ndarray  # zeros without an intercept
    inverse: np.ndarray  # 0 for a column that can have no effect

    def to_original(self, coef: np.ndarray) -> np.ndarray:
        original = coef * self.inverse
        original[..., 0] -= original @ self.centre
        return original

    def sums(self, sums: Array) -> Array:
        """Convert `values @ X`."""
        converted = sums[..., :1] * like(sums, -self.centre)
        converted += sums
        converted *= like(sums, self.inverse)
        return converted

    def squares(self, squares: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Convert `values @ X**2`, given `values @ X`."""
        centred = squares - self.centre * (2 * sums - self.centre * sums[..., :1])
        return np.maximum(centred, 0) * self.inverse**2

    def grams(self, grams: Array) -> Array:
        """Convert Gram matrices of shape (..., p, p)."""
        return self.sums(self.sums(grams).swapaxes(-1, -2))

    def columns(self, which: np.ndarray) -> "StandardColumns":
        return replace(self, centre=self.centre[which], inverse=self.inverse[which])


@dataclass(frozen=True)
class Moments:
    weight: float
    means: np.ndarray
    spreads: np.ndarray  # standard deviations, dividing by the weight; exactly 0 if constant


def measure(source: Source, probe: Block | None = None) -> Moments:
    """Take the weighted means and standard deviations of the columns in one pass."""
    probe = source.sample(PROBE_ROWS) if probe is None else probe
    shift = _remote_medians(probe)

    def powers(block: Block) -> tuple[Any, ...]:
        matrix = block.matrix.shifted(shift) if shift.any() else block.matrix
        weights = block.weighted(zeros(block.y, (1, block.n_rows)) + 1)
        return float(weights.sum()), *(to_host(each)[0] for each in matrix.moments(weights))

    source = in_cache(source, len(shift)) if is_plain(probe.matrix) else source
    weight, sums, squares = source.map_reduce(powers, add_each)
    if not np.isfinite(squares).all():
        raise NonFiniteError("Some values are too large to square. Rescale those columns.")
    means, squares = sums / weight, squares / weight
    variances = squares - means**2
    spreads = np.sqrt(np.where(variances > 1e3 * EPS * squares, variances, 0))
    return Moments(float(weight), means + shift, spreads)


def is_plain(matrix: Matrix) -> bool:
    """Whether the matrix is one whole NumPy array, perhaps after an intercept."""
    return (
        isinstance(matrix, DesignMatrix)
        and isinstance(matrix.numeric, np.ndarray)
        and not matrix.coded
        and matrix.picked is None
        and matrix.shift is None
    )


def in_cache(source: Source, n_columns: int) -> Source:
    """Cut wide, dense blocks so that a float64 copy of one stays in the cache."""
    return view(source, width=24 * n_columns) if n_columns > _WIDE else source


def _remote_medians(probe: Block) -> np.ndarray:
    """A shift for the columns whose variance would cancel. It makes a constant one exactly zero."""
    shift, dense = np.zeros(probe.matrix.n_columns), probe.matrix.dense_columns
    if len(dense) and probe.n_rows:
        values = to_host(probe.matrix.columns(dense).dense())
        medians = np.quantile(values, 0.5, axis=0, method="lower")
        deviations = np.abs(values - medians).mean(axis=0)
        shift[dense] = np.where(np.abs(medians) > REMOTE * deviations, medians, 0)
    return shift


def usual_variances(probe: Block, inverse: np.ndarray) -> np.ndarray:
    """The share of each column's variance that it has without its few far rows, roughly."""
    shares, dense = np.ones(len(inverse)), probe.matrix.dense_columns
    if len(dense) and probe.n_rows:
        values = np.sort(to_host(probe.matrix.columns(dense).dense()), axis=0)
        cut = probe.n_rows // 32
        shares[dense] = (values[cut : probe.n_rows - cut] * inverse[dense]).var(axis=0)
    return shares.clip(max=1)
