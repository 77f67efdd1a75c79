"""Rows that lie in many parts, on disk or on other machines, where every pass is dear."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import add
from typing import Any, Protocol, TypeVar

from oddsmith.engine.data.block import Block, stack
from oddsmith.engine.data.sampling import class_counts, draw, sampling_rates
from oddsmith.engine.data.sources import MemorySource, Source, View
from oddsmith.errors import OddsmithError

T = TypeVar("T")

_RESERVE_NUMBERS = 4_000_000  # 32 MB
_MOST_RESERVE_ROWS = 100_000


class RowsGoneError(OddsmithError):
    """The place that held the rows can no longer be reached."""


class Partitions(Protocol):
    """Values in row order that are never all in this process."""

    @property
    def n_rows(self) -> int:
        """The rows that the parts began with; a change may have left some out since."""

    def overhead(self, row_cost: int) -> float:
        """What a visit costs before any sum is taken, in gradients of that many columns."""

    def map_reduce(self, function: Callable[[Any], T], combine: Callable[[T, T], T]) -> T: ...

    def mapped(self, change: Callable[[Any], Any]) -> "Partitions":
        """The changed parts, for many visits. They may be kept, or changed at every visit."""


@dataclass(frozen=True)
class PartitionedSource:
    """Partitions that are blocks. One pass counts their rows and draws a reserve for samples."""

    blocks: Partitions

    @property
    def n_rows(self) -> int:
        return self._reserve[0]

    def map_reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        return self.blocks.map_reduce(
            lambda block: MemorySource(block).map_reduce(function, combine), combine
        )

    def sample(self, n_rows: int) -> Block:
        total, reserve = self._reserve
        if reserve.n_rows == total or n_rows < min(total, 1.1 * reserve.n_rows):
            return MemorySource(reserve).sample(n_rows)
        return self._draw(lambda block: n_rows / total)[1]

    @cached_property
    def _reserve(self) -> tuple[int, Block]:
        total = max(self.blocks.n_rows, 1)

        def share(block: Block) -> float:
            return min(_RESERVE_NUMBERS / block.matrix.row_cost, _MOST_RESERVE_ROWS) / total

        return self._draw(share)

    def _draw(self, share: Callable[[Block], float]) -> tuple[int, Block]:
        """Count the rows, and sample each part by itself, which needs no pass to count classes."""

        def in_part(block: Block) -> tuple[int, Block]:
            if share(block) >= 1:
                return block.n_rows, block
            rates = sampling_rates(class_counts(block), share(block) * block.n_rows)
            return block.n_rows, draw(block, rates)

        return self.blocks.map_reduce(in_part, lambda a, b: (a[0] + b[0], stack([a[1], b[1]])))


def pass_overhead(source: Source, row_cost: int) -> float:
    """What a pass costs over and above its arithmetic, in gradients; 0 in memory."""
    root = source.parent if isinstance(source, View) else source
    return root.blocks.overhead(row_cost) if isinstance(root, PartitionedSource) else 0.0


def reserve_rows(source: Source) -> int:
    """How large a sample a source has at hand; 0 if it draws each one from the rows."""
    root = source.parent if isinstance(source, View) else source
    return root._reserve[1].n_rows if isinstance(root, PartitionedSource) else 0
