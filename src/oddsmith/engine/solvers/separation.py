"""Decide whether classes are separated, and which estimates that makes infinite.

A family's *pairs* are the margins that its likelihood wants high, such as that of a row's own
class over a rival. A stalled fit only names suspects: the pairs whose margins are already wide.
Any separating direction must leave the other pairs unmoved, so it lies in their null space,
which is usually tiny. The direction is then sought there and verified on every row.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space

from oddsmith.engine.data.arrays import Array, like, to_float, to_host, upper_triangle
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import Source, view
from oddsmith.engine.families.family import Family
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
from oddsmith.engine.solvers.rank import (
    ROUNDING,
    Dependencies,
    find_dependencies,
    gram_of,
    triangle_of,
)
from oddsmith.errors import ConvergenceError

_SUSPECT_MARGIN = 9.0
_INTERCEPT_SCALE = 1e-3  # a ridge leaves intercepts free; this much keeps its norm a norm
_MOST_EXACT_SIGNS = 80  # directions; past that, a sign that is not plain is left open


class UndecidedError(ConvergenceError):
    """Rounding kept the search from either finding a separating direction or ruling one out."""


def find_separation(
    source: Source,
    family: Family,
    shift: np.ndarray | None,
    coef: np.ndarray,
    known: Separation | None,
) -> Separation | None:
    """Look for more separation than is `known`, near the stalled parameters, (m, p + t).

    The columns of the source must be linearly independent. The search works on `X - shift`.
    """
    report_progress("Checking for separation")
    (m, width), t = coef.shape, family.n_thresholds
    centring = Basis.whole(width - t, shift)
    centred, shift = centring.view(source), None if shift is None else np.pad(shift, (0, t))
    stalled = centring.from_original(coef).reshape(1, -1)
    earlier = (
        0 * stalled if known is None else centring.from_original(known.direction).reshape(1, -1)
    )

    def null_space_of(is_overlap: Callable[[Block], Array]) -> Dependencies:
        """Of the pairs that are taken not to be separated."""

        def marked(block: Block) -> Block:
            pairs = family.pairs(block)
            return replace(pairs, weights=to_float(is_overlap(pairs)[0]))

        pairs = view(centred, marked, width=(m + 1) ** 2 + width)
        return find_dependencies(pairs, gram_of(pairs), shift)

    null = null_space_of(
        lambda pairs: (
            (pairs.predictor(stalled) < _SUSPECT_MARGIN) & (pairs.matrix.times(earlier) < 0.5)
        )
    )
    while len(null.centred) > (0 if known is None else len(known.null)):
        space = _Directions.whitened(centred, source.sample(256), family, null.centred)
        space, widest = _narrow_until_separating(space, stalled[0])
        if widest is None or widest.direction is None:
            return None
        if len(space.axes) == len(null.centred):
            is_infinite = np.count_nonzero(null.original, axis=0) > 0
            limits = _limits(space, widest, unshift(space.axes, shift).T[is_infinite], is_infinite)
            direction = _ridge_direction(space, widest, _ridge_root(centred, coef.shape, shift))
            direction = unshift(direction, shift).reshape(coef.shape)
            return Separation(direction, null.original, limits.reshape(coef.shape))
        # Some suspects were innocent. Their return makes the null space exact again.
        wider, along = null, (widest.direction @ space.axes)[None]
        null = null_space_of(lambda pairs, along=along: pairs.matrix.times(along) < 0.5)  # type: ignore[misc]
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
        cls, centred: Source, sample: Block, family: Family, null: np.ndarray
    ) -> "_Directions":
        m = family.n_predictors
        pairs = view(
            centred, family.pairs, width=(m + 1) * min(len(null) + 4, 200) + null.shape[1] // m
        )
        triangle = triangle_of(pairs, lambda block: block.matrix.times(null).T, len(null))
        axes = invert_triangle(triangle).T @ null
        sizes = np.tile(to_host(abs(sample.matrix.dense())).max(axis=0), m)
        sizes = np.append(sizes, np.ones(family.n_thresholds))
        total = float(pairs.map_reduce(lambda block: block.weighted(block.y + 1).sum()))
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
            rows = block.matrix.rows(like(block.y, table[:, 2].astype(int))).dense()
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


def _ridge_root(
    centred: Source, shape: tuple[int, ...], shift: np.ndarray | None
) -> Callable[[np.ndarray], np.ndarray]:
    """Maps directions to vectors whose squared length is their ridge penalty.

    That is the penalty on standardised columns, and symmetric over the classes.
    """
    gram, (m, width) = gram_of(centred), shape
    means = np.zeros(len(gram)) if shift is None else gram[0] / gram[0, 0]
    spreads = np.sqrt(np.abs(gram.diagonal() / gram[0, 0] - means**2))
    scales = np.pad(spreads, (0, width - len(gram)), constant_values=_INTERCEPT_SCALE)

    def root(directions: np.ndarray) -> np.ndarray:
        by_class = directions.reshape(len(directions), m, width)
        scaled = by_class * scales
        if shift is not None:
            scaled[..., 0] = _INTERCEPT_SCALE * (by_class[..., : len(gram)] @ means)
        scaled = np.pad(scaled, ((0, 0), (1, 0), (0, 0)))
        return (scaled - scaled.mean(axis=1, keepdims=True)).reshape(len(directions), -1)

    return root


def _ridge_direction(
    space: _Directions, widest: Widest, root: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The separating direction that a vanishing ridge tends to: the one of least penalty."""
    assert widest.direction is not None
    turn = invert_triangle(upper_triangle(root(space.axes).T))

    def violators(coordinates: np.ndarray, level: float) -> np.ndarray:
        return space.violators(turn @ coordinates, level) @ turn

    found = widest_direction(widest.working @ turn, violators).direction
    # These axes are not whitened, so badly conditioned columns may defeat the search.
    return (widest.direction if found is None else turn @ found) @ space.axes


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
