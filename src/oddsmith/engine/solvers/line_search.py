"""The one line search: halve a step until the loss is low enough."""

from collections.abc import Callable
from typing import Protocol, TypeVar

_MOST_HALVINGS = 50


class HasLoss(Protocol):
    @property
    def loss(self) -> float: ...


Point = TypeVar("Point", bound=HasLoss)


def backtrack(
    point_at: Callable[[float], Point], ceiling: float, fall: float = 0.0
) -> tuple[float, Point] | None:
    """The first of the lengths 1, 1/2, 1/4, ... with `loss <= ceiling - length * fall`, if any."""
    length = 1.0
    for _ in range(_MOST_HALVINGS):
        point = point_at(length)
        if point.loss <= ceiling - length * fall:
            return length, point
        length /= 2
    return None
