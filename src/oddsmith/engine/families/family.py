"""What a family offers. Nothing outside this package asks which family it has."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from oddsmith.engine.data.arrays import Array
from oddsmith.engine.data.block import Block


@dataclass(frozen=True, slots=True)
class RowLoss:
    """A block's loss and its derivatives in the linear predictors, times the rows' weights."""

    total: Array  # a scalar
    slope: Array  # (m, n): fitted minus observed
    curvature: Callable[[], Array | None]  # (pairs of classes, n); None stands for ones


class Family(Protocol):
    @property
    def n_predictors(self) -> int:
        """m, the number of linear predictors in each row."""

    def loss(self, block: Block, eta: Array) -> RowLoss: ...
