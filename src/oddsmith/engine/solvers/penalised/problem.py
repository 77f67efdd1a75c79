"""Pose a penalised fit: its rows, its coordinates, and the map back to the original columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.linalg import qr
from scipy.sparse import csr_array

from oddsmith.engine.data.arrays import is_on_device, to_host, zeros
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import DesignMatrix
from oddsmith.engine.data.sources import MemorySource, Source, view
from oddsmith.engine.families.family import Family
from oddsmith.engine.native.coordinate_descent import CompressedColumns
from oddsmith.engine.native.row_pass import GAUSSIAN, LOGIT
from oddsmith.engine.native.wide_products import NativeSparse
from oddsmith.engine.solvers.basis import unshift
from oddsmith.engine.solvers.penalised.scaling import (
    PROBE_ROWS,
    REMOTE,
    Moments,
    StandardColumns,
    is_plain,
    measure,
    usual_variances,
)

_SMALL_NUMBERS = 200_000  # up to here the rows are copied into one dense, centred array
_COPIED_NUMBERS = 30_000_000  # the most of a wide matrix that is worth copying into a better form


@dataclass(frozen=True)
class PenalisedProblem:
    source: Source
    family: Family
    intercept: bool
    scaling: StandardColumns  # of the columns of `source`
    factors: np.ndarray  # the penalty is on `factors * coef`; 0 for the intercept
    weight: float  # of all rows
    row_cost: int
    is_dense: bool
    moments: Moments  # of the caller's columns
    usual_variances: Callable[[], np.ndarray]  # of the scaled columns, without their far rows
    shift: np.ndarray  # taken off the caller's columns to give those of `source`
    # If the rows are one plain array that float32 can square: what to take off it before rounding.
    float32_shift: np.ndarray | None = None
    by_column: Callable[[], CompressedColumns] | None = None  # a scaled copy, if one is affordable
    rotation: np.ndarray | None = None  # (p of `source`, p of the caller), applied after the shift

    @property
    def shape(self) -> tuple[int, int]:
        """That of the coefficients."""
        m = self.family.n_predictors
        return m + (m > 1), len(self.factors)

    @property
    def is_symmetric(self) -> bool:
        """Whether adding the same to every class's coefficients leaves the loss as it is."""
        return self.family.n_predictors > 1

    @property
    def n_classes(self) -> int:
        """A numeric response is one class."""
        return 1 if self.family.is_quadratic else self.family.n_predictors + 1

    def for_rows(self, coef: np.ndarray, scaling: StandardColumns | None = None) -> np.ndarray:
        """The coefficients that a block of `source` takes."""
        coef = coef[..., 1:, :] - coef[..., :1, :] if self.is_symmetric else coef
        return (scaling or self.scaling).to_original(coef)

    def for_caller(self, coef: np.ndarray) -> np.ndarray:
        """The coefficients of the caller's columns, a row for each row."""
        coef = self.scaling.to_original(coef)
        return unshift(coef if self.rotation is None else coef @ self.rotation, self.shift)


def takes_penalty(family: Family) -> bool:
    """Whether the loss is one that this package knows: a sum of squares, or a softmax."""
    return family.kernel in (GAUSSIAN, LOGIT)


def pose(
    source: Source,
    family: Family,
    *,
    intercept: bool,
    unit: float | None,
    is_smooth: bool,
    level_sets: Sequence[np.ndarray] = (),
) -> PenalisedProblem:
    """Measure the columns, and choose the cheapest equivalent form of the problem.

    Args:
        unit: Columns are penalised as if divided by this; if None, by their standard deviations.
        is_smooth: Whether there will be no lasso, so that the columns may be rotated.
        level_sets: Sets of columns that split one column, perhaps of ones, by the levels of a
            factor. Each takes that column's standard deviation.
    """
    probe = source.sample(PROBE_ROWS)
    moments, matrix = measure(source, probe), probe.matrix
    n, p = source.n_rows, matrix.n_columns
    centre = moments.means * intercept
    sizes = np.hypot(moments.spreads, moments.means - centre)
    if intercept:
        centre[0], sizes[0] = 0, 1
    inverse = np.divide(1, sizes, out=np.zeros(p), where=sizes > 0)
    units = _standard_units(moments, level_sets) if unit is None else unit
    factors = np.where(sizes > 0, units * inverse, 1.0)
    factors[: int(intercept)] = 0

    is_dense = len(matrix.dense_columns) == p - intercept
    is_wide = is_smooth and p > 1.5 * n and n * p <= _COPIED_NUMBERS
    is_wide = is_wide and (is_dense or n <= 500)
    shift, float32_shift = np.zeros(p), None
    if n * p <= _SMALL_NUMBERS or is_wide:
        shift, is_dense = centre, True
        source = MemorySource(_copied(source.sample(n), shift, intercept))
    else:
        dense = matrix.dense_columns
        shift[dense] = np.where(np.abs(centre) > REMOTE * sizes, centre, 0)[dense]
        if shift.any():
            source = changed(source, lambda block: block.with_matrix(block.matrix.shifted(shift)))
        is_in_range = (sizes + np.abs(centre) < 1e12) & ((sizes == 0) | (sizes > 1e-12))
        if intercept and is_plain(matrix) and is_in_range.all() and not family.is_quadratic:
            assert isinstance(matrix, DesignMatrix)
            is_double = matrix.numeric.dtype == np.float64
            float32_shift = centre if is_double else centre.astype(np.float32).astype(float)
    problem = PenalisedProblem(
        source,
        family,
        intercept,
        StandardColumns(centre - shift, inverse),
        factors,
        moments.weight,
        p if is_dense else matrix.row_cost,
        is_dense,
        moments,
        cache(partial(usual_variances, probe, inverse)),
        shift,
        float32_shift,
        _column_copier(source, intercept, inverse),
    )
    return _in_row_space(problem) if is_wide else problem


def _standard_units(moments: Moments, level_sets: Sequence[np.ndarray]) -> np.ndarray:
    """A constant column has no variance to be divided by, so it is divided by its size."""
    squares = moments.spreads**2 + moments.means**2
    units = np.where(moments.spreads > 0, moments.spreads, np.abs(moments.means))
    for columns in level_sets:
        square = squares[columns].sum()
        variance = square - moments.means[columns].sum() ** 2
        units[columns] = np.sqrt(variance if variance > 1e-12 * square else square)
    return units


def _column_copier(
    source: Source, intercept: bool, inverse: np.ndarray
) -> Callable[[], CompressedColumns] | None:
    if not isinstance(source, MemorySource) or is_on_device(source.whole.y):
        return None
    matrix, first = source.whole.matrix, int(intercept)
    if (
        not matrix.sparse
        and not matrix.n_rows < matrix.n_columns <= _COPIED_NUMBERS / matrix.n_rows
    ):
        return None

    def copy() -> CompressedColumns:
        rows = matrix.sparse or NativeSparse(csr_array(matrix.dense()[:, first:]), intercept)
        return CompressedColumns(rows, inverse[rows.intercept :])

    return cache(copy)


def changed(source: Source, change: Callable[[Block], Block]) -> Source:
    """Like `view`, for a change that is cheap enough to make to all rows in memory at once."""
    if isinstance(source, MemorySource):
        return replace(source, whole=change(source.whole))
    return view(source, change)


def _copied(block: Block, shift: np.ndarray, intercept: bool) -> Block:
    values = (to_host(block.matrix.dense()) - shift)[:, int(intercept) :]
    y, weights, offset = (
        part if part is None else to_host(part) for part in (block.y, block.weights, block.offset)
    )
    matrix = DesignMatrix.of(np.ascontiguousarray(values), intercept=intercept)
    return Block(matrix, y, weights, offset)


def _in_row_space(problem: PenalisedProblem) -> PenalisedProblem:
    """A ridge estimate is a combination of the rows, so n columns can stand for any number."""
    whole, first = problem.source.sample(problem.source.n_rows), int(problem.intercept)
    to_even = problem.scaling.inverse[first:] / problem.factors[first:]
    # Householder's method keeps the digits of small columns if the large ones come first.
    order = np.argsort(problem.factors[first:], kind="stable")
    even = whole.matrix.dense()[:, first + order] * to_even[order]
    basis, triangle = qr(even.T, mode="economic", overwrite_a=True, check_finite=False)
    rotation = np.zeros((first + len(triangle), len(problem.factors)))
    rotation[:first, :first] = 1
    rotation[first:, first + order] = basis.T * to_even[order]
    matrix = DesignMatrix.of(triangle.T, intercept=problem.intercept)
    source = MemorySource(whole.with_matrix(matrix))
    moments = measure(source)
    sizes = np.hypot(moments.spreads, moments.means)
    inverse = np.divide(1, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
    factors = np.where(sizes > 0, inverse, 1.0)
    factors[:first] = 0
    return replace(
        problem,
        source=source,
        scaling=StandardColumns(np.zeros(len(sizes)), inverse),
        factors=factors,
        row_cost=len(sizes),
        usual_variances=partial(np.ones, len(sizes)),
        by_column=None,
        rotation=rotation,
    )


def null_start(problem: PenalisedProblem) -> tuple[np.ndarray, float]:
    """Coefficients near those of the intercept alone, and the size of loss that rounding is of."""
    family, n_classes = problem.family, problem.n_classes

    def totals(block: Block) -> Any:
        weights = to_host(block.weighted(zeros(block.y, (block.n_rows,)) + 1))
        y, offset = to_host(block.y), 0.0 if block.offset is None else to_host(block.offset)
        if not family.is_quadratic:
            return np.append(np.bincount(y, weights, n_classes), np.sum(weights * offset))
        return np.array([weights @ (y - offset), weights @ (y**2 + offset**2)])

    *means, last = problem.source.map_reduce(totals) / problem.weight
    coef = np.zeros(problem.shape)
    if family.is_quadratic:
        coef[:, : int(problem.intercept)] = means
        return coef, float(last)
    if problem.intercept:
        logits = np.log(means) - np.log(means[0])
        logits[1:] -= last
        coef[:, 0] = logits - logits.mean() if problem.is_symmetric else logits[1]
    return coef, 0.0
