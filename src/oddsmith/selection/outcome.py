"""What a search found."""

from dataclasses import dataclass

from oddsmith.selection.problem import Score


@dataclass(frozen=True)
class Outcome:
    best: list[Score]  # in order; empty if no model has a finite criterion
    proven: bool
    bound: float  # no model has a lower `Score.value`
    stopped_by: str | None = None  # "time limit" or "interrupt"
