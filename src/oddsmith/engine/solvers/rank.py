"""Find the aliased columns, and a basis that is well enough conditioned to solve in.

Column j is aliased when its residual on the earlier columns is below
`100 eps (|x_j| + sum |c_k| |x_k|)`, where c are that regression's coefficients and the norms
are uncentred: that is the most that rounding the data to float64 can explain.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from oddsmith.engine.data.arrays import EPS, Array, namespace, to_host, upper_triangle
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import Source, view
from oddsmith.engine.solvers.basis import Basis, condition_limit, is_small, unshift
from oddsmith.engine.solvers.cholesky import CholeskyFactor, Factor, factorise, invert_triangle

ROUNDING = 100 * EPS
_SUSPECT_PIVOT = 1e-9  # of a Gram matrix at unit diagonal


def gram_of(source: Source) -> np.ndarray:
    return to_host(source.map_reduce(lambda block: block.matrix.gram(block.weights)))


def triangle_of(source: Source, columns: Callable[[Block], Array], width: int) -> np.ndarray:
    """R of the QR decomposition of weighted columns, as a reduction over blocks (TSQR)."""

    def triangle(block: Block) -> np.ndarray:
        values = columns(block)
        if block.weights is not None:
            values = values * namespace(values).sqrt(block.weights)[:, None]
        return upper_triangle(values)

    def merge(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return upper_triangle(np.vstack([first, second]))

    upper = view(source, width=min(width, 1_000)).map_reduce(triangle, merge)
    return np.vstack([upper, np.zeros((width - len(upper), width))])


def uncentred_norms(gram: np.ndarray, shift: np.ndarray | None) -> np.ndarray:
    """The norms of the columns of X, from the Gram matrix of `X - shift`."""
    squares = gram.diagonal()
    if shift is not None:
        intercepts, shifts = _by_column(shift, len(gram))
        sums = gram[intercepts, np.arange(len(gram))]
        squares = squares + shifts * (2 * sums + shifts * squares[intercepts])
    return np.sqrt(np.abs(squares))


def _by_column(shift: np.ndarray, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Each column's intercept and shift. The columns may be those of several classes in turn."""
    columns = np.arange(n_columns)
    return columns - columns % len(shift), shift[columns % len(shift)]


def is_plainly_full_rank(gram: np.ndarray, shift: np.ndarray | None, n_rows: int) -> bool:
    return is_well_apart(factorise(gram), shift, n_rows)


def is_well_apart(factor: Factor, shift: np.ndarray | None, n_rows: int) -> bool:
    """Whether a Gram matrix of `X - shift`, under any weights, shows independent columns."""
    squares = factor.matrix.diagonal()
    if not factor.condition < condition_limit(n_rows, len(squares)):
        return False
    if shift is None:
        return True
    # A column that is constant but for its last digits centres to noise.
    return bool((squares[: len(shift)] > (1e-16 * squares[0]) * shift * shift).all())


@dataclass(frozen=True)
class _Sizes:
    """The norms of the columns, which say how much rounding a combination of them can hold."""

    shift: np.ndarray | None
    centred: np.ndarray
    uncentred: np.ndarray

    def rounding(self, combinations: np.ndarray) -> np.ndarray:
        """Of the data as stored, or of the arithmetic on `X - shift`, whichever is larger."""
        stored = np.abs(unshift(combinations, self.shift)) @ self.uncentred
        return ROUNDING * np.maximum(stored, np.abs(combinations) @ self.centred)


@dataclass(frozen=True)
class Dependencies:
    kept: np.ndarray
    centred: np.ndarray  # (q, p): combinations of `X - shift` that add up to nothing
    original: np.ndarray  # the same, of X, with exact zeros for the columns that play no part
    triangle: np.ndarray | None = None  # of the kept columns, if they are badly conditioned


def find_basis(source: Source, gram: np.ndarray, shift: np.ndarray | None = None) -> Basis:
    """Analyse the columns of a source, given the weighted Gram matrix of `X - shift`."""
    whole = Basis.whole(len(gram), shift)
    if is_plainly_full_rank(gram, shift, source.n_rows):
        return whole
    found = find_dependencies(whole.view(source), gram, shift)
    return Basis(found.kept, found.original, shift, found.triangle)


def find_dependencies(centred: Source, gram: np.ndarray, shift: np.ndarray | None) -> Dependencies:
    """The source holds `X - shift`, and `gram` is its weighted Gram matrix."""
    if not is_small(centred.n_rows, len(gram)) and (found := _by_cholesky(centred, gram, shift)):
        return found
    triangle = triangle_of(centred, lambda block: block.matrix.dense(), len(gram))
    return _by_householder(triangle, shift)


def _by_householder(triangle: np.ndarray, shift: np.ndarray | None) -> Dependencies:
    """Triangularise R again, column by column, passing over the aliased ones."""
    p, uncentred = len(triangle), triangle
    if shift is not None:
        intercepts, shifts = _by_column(shift, p)
        uncentred = triangle + triangle[:, intercepts] * shifts
    sizes = _Sizes(shift, np.hypot.reduce(triangle, axis=0), np.hypot.reduce(uncentred, axis=0))
    work, kept, null = triangle.copy(), list[int](), []
    for j in range(p):
        rank, combination = len(kept), np.zeros(p)
        combination[j] = 1
        if rank and work[:rank, j].any():
            combination[kept] = -solve_triangular(work[:rank].take(kept, axis=1), work[:rank, j])
        residual = work[rank : j + 1, j]
        length = np.hypot.reduce(residual)
        if length <= sizes.rounding(combination):
            null.append(combination)
            continue
        if rank < j:
            mirror = residual / length
            mirror[0] += np.copysign(1, mirror[0])
            rest = work[rank : j + 1, j:]
            rest -= np.outer(mirror / abs(mirror[0]), mirror @ rest)
        kept.append(j)
    columns = np.array(kept, dtype=int)
    upper = np.triu(work[: len(kept), columns])
    return replace(_without_noise(np.reshape(null, (-1, p)), columns, upper, sizes), triangle=upper)


def _by_cholesky(
    centred: Source, gram: np.ndarray, shift: np.ndarray | None
) -> Dependencies | None:
    """Spare large data the QR where columns are either plainly aliased or plainly not.

    The Gram matrix only names suspects; their residuals are then measured on the rows.
    """
    p, sizes = len(gram), _Sizes(shift, np.sqrt(gram.diagonal()), uncentred_norms(gram, shift))
    is_kept = _has_pivot(gram) & (sizes.centred > 1e-8 * sizes.uncentred)
    kept, suspects = np.flatnonzero(is_kept), np.flatnonzero(~is_kept)
    factor = factorise(gram[np.ix_(kept, kept)])
    if factor.condition > condition_limit(centred.n_rows, p):
        return None
    null = np.eye(p)[suspects]
    null[:, kept] = -factor.solve(gram[np.ix_(suspects, kept)])
    not_zero = gram[suspects, suspects] > 0
    if not_zero.any():
        null[not_zero], lengths = _refine(centred, null[not_zero], kept, factor)
        if (lengths > sizes.rounding(null[not_zero])).any():
            return None
    return _without_noise(null, kept, factor.triangle, sizes)


def _has_pivot(gram: np.ndarray) -> np.ndarray:
    """Run Cholesky in column order, passing over the columns with next to nothing left."""
    scale = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    unit = gram / scale / scale[:, None]
    lower, has_pivot = np.zeros_like(unit), np.zeros(len(unit), bool)
    for j in range(len(unit)):
        column = unit[j, j:] - lower[j:, :j] @ lower[j, :j]
        has_pivot[j] = column[0] > _SUSPECT_PIVOT
        if has_pivot[j]:
            lower[j:, j] = column / np.sqrt(column[0])
    return has_pivot


def _refine(
    source: Source, null: np.ndarray, kept: np.ndarray, factor: CholeskyFactor
) -> tuple[np.ndarray, np.ndarray]:
    """Take one step of iterative refinement; also return the residuals' norms after it."""
    source = view(source, width=len(null))
    slopes = source.map_reduce(
        lambda block: block.matrix.transposed_times(block.weighted(block.matrix.times(null)))
    )
    refined = null.copy()
    refined[:, kept] -= factor.solve(to_host(slopes)[:, kept])
    squares = source.map_reduce(
        lambda block: block.weighted(block.matrix.times(refined) ** 2).sum(axis=1)
    )
    return refined, np.sqrt(to_host(squares))


def _without_noise(
    null: np.ndarray, kept: np.ndarray, upper: np.ndarray, sizes: _Sizes
) -> Dependencies:
    """Take out of each dependency the columns that only fit rounding.

    `upper` is the triangular factor of the kept columns.
    """
    roundings = sizes.rounding(null)
    spreads = np.hypot.reduce(invert_triangle(upper), axis=1, initial=0) if len(null) else 0
    for combination, rounding in zip(null, roundings, strict=True):
        coef = combination[kept]
        (needed,) = np.nonzero(np.abs(coef) > rounding * spreads)
        if len(needed) < np.count_nonzero(coef):
            # Correlated columns cancel each other's noise, so those that stay are fitted again.
            combination[kept] = 0
            if len(needed):
                q, r = np.linalg.qr(upper[:, needed])
                combination[kept[needed]] = solve_triangular(r, q.T @ (upper @ coef))
    original = unshift(null, sizes.shift)
    if sizes.shift is not None:
        # An intercept is now a difference, which should often be zero.
        at = slice(None, None, len(sizes.shift))
        parts = np.abs(null).reshape(len(null), null.shape[1] // len(sizes.shift), len(sizes.shift))
        original[:, at] *= np.abs(original[:, at]) > 1e3 * ROUNDING * (parts @ np.abs(sizes.shift))
    return Dependencies(kept, null, original)
