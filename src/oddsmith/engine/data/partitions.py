"""Rows that lie in many parts, on disk or on other machines, where every pass is dear."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from operator import add
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from oddsmith.engine.data.block import Block, stack
from oddsmith.engine.data.sampling import class_counts, draw, sampling_rates
from oddsmith.engine.data.sources import MemorySource, Source, View, add_each
from oddsmith.engine.data.threads import tree_reduce
from oddsmith.errors import OddsmithError

T = TypeVar("T")

_MOST_RESERVE_ROWS = 100_000
_RARE_SHARE = 0.05  # a rarer class is worth the pass that draws it more often than the others


class RowsGoneError(OddsmithError):
    """The place that held the rows can no longer be reached."""


class Partitions(Protocol):
    """Values in row order that are never all in this process."""

    @property
    def n_rows(self) -> int:
        """The rows that the parts began with; a change may have left some out since."""

    @property
    def reserve_numbers(self) -> int:
        """How large a sample is worth keeping in this process."""

    def overhead(self, row_cost: int) -> float:
        """What a visit costs before any sum is taken, in gradients of that many columns."""

    def map_reduce(self, function: Callable[[Any], T], combine: Callable[[T, T], T]) -> T: ...

    def mapped(self, change: Callable[[Any], Any]) -> "Partitions":
        """The changed parts, for many visits. They may be kept, or changed at every visit."""

    def thinned(self, share: float) -> "Partitions | None":
        """Random rows of each part, at least half this share, if they cost far less than a pass."""


class Shape(NamedTuple):
    """Of all the blocks together, where each row of the parts became one of theirs."""

    n_rows: int
    n_columns: int
    n_classes: int  # 1 for a numeric response


@dataclass(frozen=True)
class PartitionedSource:
    """Partitions that are blocks, with a reserve of their rows from which samples are drawn."""

    blocks: Partitions
    shape: Shape | None = None  # if it is known, the reserve may need no pass

    @property
    def n_rows(self) -> int:
        return self._reserve[0]

    def map_reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        def in_part(part: Block) -> T:
            # A part is cut again at every visit, so into fewer pieces than rows in memory are.
            most = 4 * part.matrix.block_rows
            return tree_reduce(
                map(function, part.cut(most) if part.n_rows > most else [part]), combine
            )

        return self.blocks.map_reduce(in_part, combine)

    def sample(self, n_rows: int) -> Block:
        total, reserve = self._reserve
        if reserve.n_rows == total or n_rows < min(total, 1.1 * reserve.n_rows):
            return MemorySource(reserve).sample(n_rows)
        return self._draw(lambda block: n_rows / total)[1]

    @cached_property
    def _reserve(self) -> tuple[int, Block]:
        if self.shape and (ready := self._ready_reserve(*self.shape)):
            return self.shape.n_rows, ready
        total, numbers = max(self.blocks.n_rows, 1), self.blocks.reserve_numbers

        def share(block: Block) -> float:
            return min(numbers / block.matrix.row_cost, _MOST_RESERVE_ROWS) / total

        return self._draw(share)

    def _ready_reserve(self, total: int, n_columns: int, n_classes: int) -> Block | None:
        """Random rows that the partitions have at hand, if every class is common among them."""
        n_rows = min(self.blocks.reserve_numbers / n_columns, _MOST_RESERVE_ROWS)
        parts = self.blocks.thinned(n_rows / total)
        if parts is None:
            return None
        drawn = stack(parts.map_reduce(lambda block: [block], add))
        counts = class_counts(drawn) if drawn.n_rows else np.zeros(0)
        if len(counts) < n_classes or counts.min() < _RARE_SHARE * drawn.n_rows:
            return None
        return replace(drawn, weights=drawn.weighted(np.full(drawn.n_rows, total / drawn.n_rows)))

    def _draw(self, share: Callable[[Block], float]) -> tuple[int, Block]:
        """Count the rows, and sample each part by itself, which needs no pass to count classes."""

        def in_part(block: Block) -> tuple[int, list[Block]]:
            if share(block) >= 1:
                return block.n_rows, [block]
            rates = sampling_rates(class_counts(block), share(block) * block.n_rows)
            return block.n_rows, [draw(block, rates)]

        total, drawn = self.blocks.map_reduce(in_part, add_each)
        return total, stack(drawn)


def pass_overhead(source: Source, row_cost: int) -> float:
    """What a pass costs over and above its arithmetic, in gradients; 0 in memory."""
    root = source.parent if isinstance(source, View) else source
    return root.blocks.overhead(row_cost) if isinstance(root, PartitionedSource) else 0.0


def reserve_rows(source: Source) -> int:
    """How large a sample a source has at hand; 0 if it draws each one from the rows."""
    root = source.parent if isinstance(source, View) else source
    return root._reserve[1].n_rows if isinstance(root, PartitionedSource) else 0
