"""Find the aliased columns, and a basis that is well enough conditioned to solve in.

Column j is aliased when its residual on the earlier columns is below
`100 eps (|x_j| + sum |c_k| |x_k|)`, where c are that regression's coefficients and the norms
are uncentred: that is the most that rounding the data to float64 can explain.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular

from oddsmith.engine.arrays import EPS, Array, namespace, to_host, upper_triangle
from oddsmith.engine.basis import Basis, condition_limit, is_small, unshift
from oddsmith.engine.block import Block
from oddsmith.engine.cholesky import Factor, factorise, invert_triangle, unit_diagonal
from oddsmith.engine.sources import Source, view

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
        squares = squares + shift * (2 * gram[0] + shift * gram[0, 0])
    return np.sqrt(np.abs(squares))


def is_plainly_full_rank(gram: np.ndarray, shift: np.ndarray | None, n_rows: int) -> bool:
    factor = factorise(gram)
    is_noise = factor.scale < 1e-8 * uncentred_norms(gram, shift)
    return factor.condition < condition_limit(n_rows, len(gram)) and not is_noise.any()


def find_basis(source: Source, gram: np.ndarray, shift: np.ndarray | None = None) -> Basis:
    """Analyse the columns of a source, given the weighted Gram matrix of `X - shift`."""
    whole = Basis.whole(len(gram), shift)
    if is_plainly_full_rank(gram, shift, source.n_rows):
        return whole
    centred = whole.view(source)
    if not is_small(source.n_rows, len(gram)) and (basis := _by_cholesky(centred, gram, shift)):
        return basis
    triangle = triangle_of(centred, lambda block: block.matrix.dense(), len(gram))
    return _by_householder(triangle, shift)


def _by_householder(triangle: np.ndarray, shift: np.ndarray | None) -> Basis:
    """Triangularise R again, column by column, passing over the aliased ones."""
    p = len(triangle)
    uncentred = triangle if shift is None else triangle + np.outer(triangle[:, 0], shift)
    norms = np.hypot.reduce(uncentred, axis=0)
    work, kept, null = triangle.copy(), list[int](), []
    for j in range(p):
        rank, combination = len(kept), np.zeros(p)
        combination[j] = 1
        if rank and work[:rank, j].any():
            combination[kept] = -solve_triangular(work[:rank].take(kept, axis=1), work[:rank, j])
        combination = unshift(combination, shift)
        residual = work[rank : j + 1, j]
        length = np.hypot.reduce(residual)
        if length <= ROUNDING * (np.abs(combination) @ norms):
            null.append(combination)
            continue
        if rank < j:
            mirror = residual / length
            mirror[0] += np.copysign(1, mirror[0])
            rest = work[rank : j + 1, j:]
            rest -= np.outer(mirror / abs(mirror[0]), mirror @ rest)
        kept.append(j)
    upper = np.triu(work[: len(kept), kept])
    cleaned = _without_noise(np.reshape(null, (-1, p)), kept, invert_triangle(upper), shift, norms)
    return Basis(np.array(kept, dtype=int), cleaned, shift, upper)


def _by_cholesky(centred: Source, gram: np.ndarray, shift: np.ndarray | None) -> Basis | None:
    """Spare large data the QR where columns are either plainly aliased or plainly not.

    The Gram matrix only names suspects; their residuals are then measured on the rows.
    """
    p, norms = len(gram), uncentred_norms(gram, shift)
    is_kept = _has_pivot(gram) & (np.sqrt(gram.diagonal()) > 1e-8 * norms)
    kept, suspects = np.flatnonzero(is_kept), np.flatnonzero(~is_kept)
    factor = factorise(gram[np.ix_(kept, kept)])
    if factor.condition > condition_limit(centred.n_rows, p):
        return None
    null = np.eye(p)[suspects]
    null[:, kept] = -factor.solve(gram[np.ix_(suspects, kept)])
    not_zero = gram[suspects, suspects] > 0
    if not_zero.any():
        null[not_zero], lengths = _refine(centred, null[not_zero], kept, factor)
        if (lengths > ROUNDING * (np.abs(unshift(null[not_zero], shift)) @ norms)).any():
            return None
    cleaned = _without_noise(unshift(null, shift), kept, factor.inverse_root(), shift, norms)
    return Basis(kept, cleaned, shift)


def _has_pivot(gram: np.ndarray) -> np.ndarray:
    """Run Cholesky in column order, passing over the columns with next to nothing left."""
    unit, _ = unit_diagonal(gram)
    lower, has_pivot = np.zeros_like(unit), np.zeros(len(unit), bool)
    for j in range(len(unit)):
        column = unit[j, j:] - lower[j:, :j] @ lower[j, :j]
        has_pivot[j] = column[0] > _SUSPECT_PIVOT
        if has_pivot[j]:
            lower[j:, j] = column / np.sqrt(column[0])
    return has_pivot


def _refine(
    source: Source, null: np.ndarray, kept: np.ndarray, factor: Factor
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
    null: np.ndarray,
    kept: np.ndarray | list[int],
    inverse_root: np.ndarray,
    shift: np.ndarray | None,
    norms: np.ndarray,
) -> np.ndarray:
    """Zero the coefficients that a dependency could do without, to within rounding."""
    if len(null) == 0 or len(kept) == 0:
        return null
    root = unshift(inverse_root.T, None if shift is None else shift[kept])
    noise = np.outer(ROUNDING * (np.abs(null) @ norms), np.hypot.reduce(root, axis=0))
    null[:, kept] = np.where(np.abs(null[:, kept]) > noise, null[:, kept], 0)
    return null
