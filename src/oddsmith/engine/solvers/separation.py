"""Decide whether classes are separated, and which estimates that makes infinite.

A stalled fit only names suspects: pairs of a row and a rival class that it all but rules out.
Any separating direction must leave the other pairs unmoved, so it lies in their null space,
which is usually tiny. The direction is then sought there and verified on every row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy.linalg import null_space

from oddsmith.engine.data.arrays import Array, like, to_host
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import Source, view
from oddsmith.engine.families.logit import margins
from oddsmith.engine.progress import report_progress
from oddsmith.engine.solution import Separation
from oddsmith.engine.solvers.basis import Basis, unshift
from oddsmith.engine.solvers.cholesky import invert_triangle
from oddsmith.engine.solvers.cone import (
    Widest,
    follows_from_binding,
    never_negative,
    widest_direction,
)
from oddsmith.engine.solvers.pairs import PairMatrix, pair_block
from oddsmith.engine.solvers.rank import (
    ROUNDING,
    Dependencies,
    find_dependencies,
    gram_of,
    triangle_of,
)
from oddsmith.errors import ConvergenceError

_SUSPECT_MARGIN = 9.0
_MOST_EXACT_SIGNS = 80  # directions; past that, a sign that is not plain is left open

Overlap = Callable[[Block], Array]  # (K, n): the pairs that are taken not to be separated


class UndecidedError(ConvergenceError):
    """Rounding kept the search from either finding a separating direction or ruling one out."""


def find_separation(
    source: Source, shift: np.ndarray | None, coef: np.ndarray, known: Separation | None
) -> Separation | None:
    """Look for more separation than is `known`, near the stalled coefficients of shape (m, p).

    The columns of the source must be linearly independent. The search works on `X - shift`.
    """
    report_progress("Checking for separation")
    n_classes, centring = len(coef) + 1, Basis.whole(coef.shape[1], shift)

    def overlap(block: Block) -> Array:
        is_close = margins(block.y, block.predictor(coef)) < _SUSPECT_MARGIN
        return is_close if known is None else is_close & known.allowed(block)

    def null_space_of(pairs_in: Overlap) -> Dependencies:
        def as_pairs(block: Block) -> Block:
            return pair_block(centring.change(block), n_classes, pairs_in(block))

        pairs = view(source, as_pairs, width=n_classes**2)
        return find_dependencies(pairs, gram_of(pairs), shift)

    null = null_space_of(overlap)
    while len(null.centred) > (0 if known is None else len(known.null)):
        space = _Directions.whitened(source, centring, n_classes, null.centred)
        space, widest = _narrow_until_separating(space, centring.from_original(coef).ravel())
        if widest is None or widest.direction is None:
            return None
        direction = unshift(widest.direction @ space.axes, shift).reshape(coef.shape)
        if len(space.axes) == len(null.centred):
            is_infinite = np.count_nonzero(null.original, axis=0) > 0
            limits = _limits(space, widest, unshift(space.axes, shift).T[is_infinite], is_infinite)
            return Separation(direction, null.original, limits.reshape(coef.shape))
        # Some suspects were innocent. Their return makes the null space exact again.
        wider, null = null, null_space_of(Separation(direction, null.original, coef).allowed)
        if len(null.centred) >= len(wider.centred):
            raise UndecidedError
    return None


@dataclass(frozen=True)
class _Directions:
    """A space of candidate directions, with axes whose margins are orthonormal."""

    pairs: Source
    axes: np.ndarray  # (q, m * p)
    noise: float  # a pair that the axes move by less than this does not move

    @classmethod
    def whitened(
        cls, source: Source, centring: Basis, n_classes: int, null: np.ndarray
    ) -> "_Directions":
        def all_pairs(block: Block) -> Block:
            return pair_block(centring.change(block), n_classes, block.weighted(1.0))

        pairs = view(source, all_pairs, width=n_classes * min(len(null) + 4, 200))
        triangle = triangle_of(pairs, lambda block: block.matrix.times(null).T, len(null))
        axes = invert_triangle(triangle).T @ null
        sizes = np.tile(to_host(abs(source.sample(256).matrix.dense())).max(axis=0), n_classes - 1)
        total = float(pairs.map_reduce(lambda block: block.weighted(1.0).sum()))
        noise = max(ROUNDING * np.linalg.norm(np.abs(axes) @ sizes), 1e-11 / np.sqrt(total))
        return cls(pairs, axes, float(noise))

    def lowest(self, direction: np.ndarray, level: float) -> np.ndarray:
        """Distinct moving pairs, in the space's coordinates, lowest below `level` first."""
        axes, noise, most = self.axes, self.noise, 200 + 2 * len(self.axes)
        # Two random mixtures of the axes tell which pairs move, and which of them are alike.
        mixtures = np.random.default_rng(0).standard_normal((2, len(axes))) @ axes
        directions = np.vstack([direction, mixtures])

        def best_of(table: np.ndarray) -> np.ndarray:
            table = table[np.unique(table[:, 1], return_index=True)[1]]
            return table[np.argsort(table[:, 0], kind="stable")[:most]]

        def in_block(block: Block) -> np.ndarray:
            margin, first, second = to_host(block.matrix.times(directions))
            (found,) = np.nonzero((margin < level) & (np.hypot(first, second) > noise))
            table = best_of(np.column_stack([margin[found], first[found], found]))
            rows = cast(PairMatrix, block.matrix).some_rows(like(block.y, table[:, 2].astype(int)))
            return np.column_stack([table[:, :2], to_host(rows) @ axes.T])

        return self.pairs.map_reduce(in_block, lambda a, b: best_of(np.vstack([a, b])))[:, 2:]

    def violators(self, coordinates: np.ndarray, level: float) -> np.ndarray:
        return self.lowest(
            coordinates @ self.axes, level - self.noise * np.hypot.reduce(coordinates)
        )


def _narrow_until_separating(
    space: _Directions, guess: np.ndarray
) -> tuple[_Directions, Widest | None]:
    """Shrink the space until one direction in it separates every pair that it moves."""
    while len(space.axes) and len(working := space.lowest(guess, np.inf)):
        widest = widest_direction(working, space.violators)
        if widest.direction is not None:
            return space, widest
        lengths = np.linalg.norm(widest.binding, axis=1, keepdims=True)
        blur = max(1e-9, space.noise / lengths.min(initial=np.inf))
        left = null_space(widest.binding / lengths, rcond=blur).T
        if len(left) == len(space.axes):
            raise UndecidedError
        noise = blur * lengths.max()
        space = _Directions(space.pairs, left @ space.axes, noise)
    return space, None


def _limits(
    space: _Directions, widest: Widest, targets: np.ndarray, is_infinite: np.ndarray
) -> np.ndarray:
    """Give each infinite estimate its sign, if every separating direction agrees on it.

    `targets` say how each of those estimates grows along the axes.
    """
    assert widest.direction is not None
    signs = np.where(targets @ widest.direction < 0, -1.0, 1.0)
    targets = targets * (signs / np.linalg.norm(targets, axis=1))[:, None]
    is_settled = follows_from_binding(widest.binding, targets)
    if len(space.axes) <= _MOST_EXACT_SIGNS:
        for j in np.flatnonzero(~is_settled):
            is_settled[j] = never_negative(targets[j], widest.working, space.violators)
    limits = np.zeros(len(is_infinite))
    limits[is_infinite] = np.where(is_settled, signs * np.inf, np.nan)
    return limits
