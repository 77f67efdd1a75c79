"""The one line search: cut a step until the loss is low enough."""

from collections.abc import Callable
from typing import Protocol, TypeVar

_MOST_CUTS = 50


class HasLoss(Protocol):
    @property
    def loss(self) -> float: ...


Point = TypeVar("Point", bound=HasLoss)


def backtrack(
    point_at: Callable[[float], Point], ceiling: float, fall: float = 0.0
) -> tuple[float, Point] | None:
    """The first of some lengths from 1 down whose loss is enough below the ceiling, if any.

    `fall` is the rate at which the loss falls at first. If it is known, a parabola gives the next
    length, between a half and a quarter of the last.
    """
    length = 1.0
    for _ in range(_MOST_CUTS):
        point = point_at(length)
        if point.loss <= ceiling - 1e-4 * length * fall:
            return length, point
        share = length * fall / (2 * (point.loss - ceiling + length * fall))
        length *= min(max(share, 0.25), 0.5) if share > 0 else 0.5
    return None
