"""Tables: where frames come from. Whatever is learned from data is a sum over its frames."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

from oddsmith.design.frame import Frame
from oddsmith.engine.block import Block
from oddsmith.engine.sources import MemorySource, Source

T = TypeVar("T")


class Table(Protocol):
    def map_reduce(self, function: Callable[[Frame], T], combine: Callable[[T, T], T]) -> T:
        """As `Source.map_reduce`, over frames. A frame may have no rows."""

    def changed(self, change: Callable[[Frame], Frame]) -> "Table":
        """The table of the changed frames, for example with some rows left out."""

    def source(self, encode: Callable[[Frame], Block]) -> Source:
        """The blocks of the frames, ready for many passes."""

    def in_memory(self, purpose: str) -> Frame:
        """All rows at once. A table that is not in memory refuses, naming the purpose."""


@dataclass(frozen=True)
class MemoryTable:
    frame: Frame
    threads: int = 1

    def map_reduce(self, function: Callable[[Frame], T], combine: Callable[[T, T], T]) -> T:
        return function(self.frame)

    def changed(self, change: Callable[[Frame], Frame]) -> "MemoryTable":
        return replace(self, frame=change(self.frame))

    def source(self, encode: Callable[[Frame], Block]) -> Source:
        return MemorySource(encode(self.frame), self.threads)

    def in_memory(self, purpose: str) -> Frame:
        return self.frame
