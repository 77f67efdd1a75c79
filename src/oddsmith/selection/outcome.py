"""What a search found."""

from dataclasses import dataclass

from oddsmith.selection.problem import Model, Score


@dataclass(frozen=True)
class Outcome:
    best: list[Score]  # in order; empty if no model has a finite criterion
    proven: bool
    bound: float  # no model has a lower `Score.value`
    stopped_by: str | None = None  # "time limit" or "interrupt"
    path: tuple[tuple[Model, float], ...] = ()  # the models that a stepwise search went through
