"""Sources: where blocks come from. A solver reaches rows only through a source."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import add
from typing import Any, Protocol, TypeVar

import numpy as np

from oddsmith.engine.data.arrays import is_on_device
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import DesignMatrix, Matrix
from oddsmith.engine.data.sampling import class_counts, draw, sampling_rates
from oddsmith.engine.data.threads import parallel_reduce, tree_reduce

T = TypeVar("T")

_TILE_NUMBERS = 4_000_000  # the most that a function should hold for one block
_DEVICE_TILES = 16  # how many times as much on a GPU


class Source(Protocol):
    @property
    def n_rows(self) -> int: ...

    def map_reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        """Apply `function` to every block and combine neighbouring results, in row order.

        Both may run on other threads or machines, so they change nothing that they close over.
        """

    def sample(self, n_rows: int) -> Block:
        """About `n_rows` rows spread over the data, weighted to stand for all of it.

        Rare classes are drawn more often. Data with no more rows than that comes back whole.
        """


@dataclass(frozen=True)
class MemorySource:
    whole: Block
    threads: int = 1

    @property
    def n_rows(self) -> int:
        return self.whole.n_rows

    @cached_property
    def _blocks(self) -> list[Block]:
        """Kept from pass to pass: they share the memory of the whole."""
        most = self.whole.matrix.block_rows
        return [self.whole] if self.n_rows <= most else list(self.whole.cut(most))

    def map_reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        if len(self._blocks) == 1:
            return function(self.whole)
        return parallel_reduce(function, self._blocks, combine, self.threads)

    def sample(self, n_rows: int) -> Block:
        if self.n_rows <= n_rows:
            return self.whole
        return draw(self.whole, sampling_rates(class_counts(self.whole), n_rows))


@dataclass(frozen=True)
class View:
    """A source whose blocks are changed as they are visited."""

    parent: Source
    change: Callable[[Block], Block]
    tile_rows: int | None

    @property
    def n_rows(self) -> int:
        return self.parent.n_rows

    def map_reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        change, tile_rows = self.change, self.tile_rows  # `self` must not travel to a worker

        def visit(block: Block) -> T:
            most = tile_rows and tile_rows * (_DEVICE_TILES if is_on_device(block.y) else 1)
            if most is None or block.n_rows <= most:
                return function(change(block))
            return tree_reduce((function(change(tile)) for tile in block.cut(most)), combine)

        return self.parent.map_reduce(visit, combine)

    def sample(self, n_rows: int) -> Block:
        return self.change(self.parent.sample(n_rows))


def _unchanged(block: Block) -> Block:
    return block


def view(
    source: Source, change: Callable[[Block], Block] = _unchanged, *, width: int = 0
) -> Source:
    """Change each block of a source lazily.

    `width` is how many numbers per row the change, or what follows it, will hold at once;
    blocks are cut smaller where that would take too much memory.
    """
    tile_rows = max(64, _TILE_NUMBERS // width) if width else None
    if isinstance(source, View):
        # Cutting comes before every change, since a changed block may not be one to cut.
        earlier = source.change
        tile_rows = min(filter(None, [tile_rows, source.tile_rows]), default=None)
        return View(source.parent, lambda block: change(earlier(block)), tile_rows)
    if isinstance(source, MemorySource):
        block_rows = min(source.n_rows, source.whole.matrix.block_rows)
        if change is _unchanged and block_rows <= (tile_rows or block_rows):
            return source
        if source.n_rows == block_rows <= (tile_rows or block_rows):
            changed = change(source.whole)
            if changed.n_rows == source.n_rows <= changed.matrix.block_rows:
                return MemorySource(changed, source.threads)
    return View(source, change, tile_rows)


def with_matrices(source: Source, change: Callable[[Matrix], Matrix]) -> Source:
    """Pick or shift the columns. A design in memory only notes that, so it is done once."""
    if isinstance(source, MemorySource) and isinstance(source.whole.matrix, DesignMatrix):
        return MemorySource(source.whole.with_matrix(change(source.whole.matrix)), source.threads)
    return view(source, lambda block: block.with_matrix(change(block.matrix)))


def with_columns(source: Source, columns: np.ndarray) -> Source:
    """The same rows with only these columns, at increasing positions."""
    return with_matrices(source, lambda matrix: matrix.columns(columns))


def add_each(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    """A `combine` for functions that return several sums."""
    return tuple(map(add, first, second))
