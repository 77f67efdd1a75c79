"""Tables: where frames come from. Whatever is learned from data is a sum over its frames."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol, TypeVar

from oddsmith.design.frame import Frame
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.device import DeviceSource, move_block
from oddsmith.engine.data.partitions import PartitionedSource, Partitions, Shape
from oddsmith.engine.data.sources import MemorySource, Source
from oddsmith.errors import OddsmithError

T = TypeVar("T")


@dataclass(frozen=True)
class Origin:
    """Where a table's rows came from."""

    paths: tuple[Path, ...] = ()  # absolute; no output may replace one
    notes: tuple[str, ...] = ()  # what was assumed in reading, and what '.' left out
    variable_labels: Mapping[str, str] = field(default_factory=dict)  # of SPSS, Stata and SAS


class Table(Protocol):
    @property
    def origin(self) -> Origin: ...

    def map_reduce(self, function: Callable[[Frame], T], combine: Callable[[T, T], T]) -> T:
        """As `Source.map_reduce`, over frames. A frame may have no rows."""

    def changed(self, change: Callable[[Frame], Frame]) -> "Table":
        """The table of the changed frames, for example with some rows left out."""

    def own_columns(self) -> frozenset[str]:
        """The names of the separate columns; any others lie in one array."""

    def source(self, encode: Callable[[Frame], Block], shape: Shape | None = None) -> Source:
        """The blocks of the frames, ready for many passes."""

    def in_memory(self, purpose: str) -> Frame:
        """All rows at once. A table that is not in memory refuses, naming the purpose."""


def with_origin(table: Table, origin: Origin) -> Table:
    return replace(table, origin=origin)  # type: ignore[type-var]


@dataclass(frozen=True)
class MemoryTable:
    frame: Frame
    threads: int = 1
    origin: Origin = Origin()

    def map_reduce(self, function: Callable[[Frame], T], combine: Callable[[T, T], T]) -> T:
        return function(self.frame)

    def changed(self, change: Callable[[Frame], Frame]) -> "MemoryTable":
        return replace(self, frame=change(self.frame))

    def own_columns(self) -> frozenset[str]:
        return frozenset(self.frame.columns)

    def source(self, encode: Callable[[Frame], Block], shape: Shape | None = None) -> Source:
        return MemorySource(encode(self.frame), self.threads)

    def in_memory(self, purpose: str) -> Frame:
        return self.frame


@dataclass(frozen=True)
class DeviceTable:
    """Levels and transforms are learned on the host; the design goes to the device once."""

    frame: Frame
    device: Any
    origin: Origin = Origin()

    def map_reduce(self, function: Callable[[Frame], T], combine: Callable[[T, T], T]) -> T:
        return function(self.frame)

    def changed(self, change: Callable[[Frame], Frame]) -> "DeviceTable":
        return replace(self, frame=change(self.frame))

    def own_columns(self) -> frozenset[str]:
        return frozenset(self.frame.columns)

    def source(self, encode: Callable[[Frame], Block], shape: Shape | None = None) -> Source:
        return DeviceSource(move_block(encode(self.frame), self.device))

    def in_memory(self, purpose: str) -> Frame:
        return self.frame


@dataclass(frozen=True)
class PartitionedTable:
    """Frames on disk or on a cluster."""

    frames: Partitions
    whereabouts: str  # completes "the rows are ...", and says what to do instead
    change: Callable[[Frame], Frame] = lambda frame: frame  # made at every visit, never kept
    origin: Origin = Origin()
    names: frozenset[str] | None = None  # of its own columns, if they are known without a pass

    def map_reduce(self, function: Callable[[Frame], T], combine: Callable[[T, T], T]) -> T:
        return self.frames.map_reduce(self._after_change(function), combine)

    def changed(self, change: Callable[[Frame], Frame]) -> "PartitionedTable":
        return replace(self, change=self._after_change(change), names=None)

    def own_columns(self) -> frozenset[str]:
        return self.names or self.map_reduce(lambda frame: frozenset(frame.columns), max)

    def source(self, encode: Callable[[Frame], Block], shape: Shape | None = None) -> Source:
        as_part = self._after_change(lambda frame: encode(replace(frame, is_part=True)))
        return PartitionedSource(self.frames.mapped(as_part), shape)

    def in_memory(self, purpose: str) -> Frame:
        raise OddsmithError(f"{purpose} needs all rows in memory, but they are {self.whereabouts}.")

    def _after_change(self, function: Callable[[Frame], T]) -> Callable[[Frame], T]:
        change = self.change  # `self` must not travel to a worker
        return lambda frame: function(change(frame))
