"""What a model remembers of the search that chose it."""

from dataclasses import dataclass

from oddsmith.design.formula import Formula

CRITERIA = {"aic": "AIC", "bic": "BIC", "aicc": "AICc"}
METHODS = {
    "exact": "exact search",
    "backward": "backward stepwise search",
    "forward": "forward stepwise search",
    "both": "stepwise search in both directions",
}


@dataclass(frozen=True)
class Request:
    criterion: str
    method: str
    top: int
    keep: tuple[str, ...]
    time_limit: float


@dataclass(frozen=True)
class Contender:
    """One of the models that the search ranked."""

    terms: tuple[str, ...]
    k: int
    loglik: float
    misfit: float  # the deviance, or a linear model's RSS
    criterion: float
    delta: float
    weight: float  # among the contenders
    separated: bool


@dataclass(frozen=True)
class Selected:
    request: Request
    scope: Formula  # the full model
    contenders: tuple[Contender, ...]  # best first
    proven: bool
    bound: float  # no model in the scope scores lower
    stopped_by: str | None = None  # "time limit" or "interrupt"
    best_finite: Contender | None = None  # if the winner is separated
    recoverable_rows: int = 0  # dropped only for gaps in variables that the winner does not use
    is_refitted: bool = False  # whether those rows have been brought back

    @property
    def label(self) -> str:
        return CRITERIA[self.request.criterion]

    @property
    def gap(self) -> float:
        """How far below the winner's criterion another model's could still be."""
        best = self.contenders[0].criterion
        return 0.0 if best == self.bound else best - self.bound

    def describe(self) -> str:
        """One or two sentences for the summary."""
        how = "proven best" if self.proven else "not proven best"
        refitted = " They were then refitted with all the rows that they can use."
        return (
            f"These terms were chosen by {self.label} ({METHODS[self.request.method]}; {how}), so "
            f"p-values and intervals are optimistic.{refitted * self.is_refitted}"
        )
