"""What a model remembers of the search that chose it."""

from dataclasses import dataclass, field

import numpy as np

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
    weight: float  # as stored, among the contenders; it is shown among all models
    separated: bool


@dataclass(frozen=True)
class SearchQuadratic:
    """The full model's deviance about the chosen one, on which the search needs no rows.

    It is over the q coefficients of the units that the search was free to take or leave, in any
    basis within each unit. The other parameters are profiled out.
    """

    hessian: np.ndarray  # (q, q): of half the deviance
    position: np.ndarray  # (q,): a chosen unit's coefficients; another's score, at zero
    starts: np.ndarray  # unit u has coefficients starts[u] to starts[u + 1]
    requires: tuple[tuple[int, ...], ...]  # of each unit: those that it needs, however indirectly
    is_chosen: np.ndarray  # of each unit
    penalties: np.ndarray  # (q + 1,): the criterion's, by the number of these coefficients
    embedding: np.ndarray  # takes the chosen model's flat parameters to the chosen coefficients
    owners: np.ndarray  # the unit of each of those parameters; -1 if it is in every model
    n_residuals: float = np.inf  # finite if the deviance is this times the log of the quadratic
    # Of each unit: by real fits, how near the chosen model's criterion any model without it comes.
    margins: np.ndarray | None = None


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
    quadratic: SearchQuadratic | None = field(default=None, compare=False)  # set when it is saved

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
            f"These terms were chosen by {self.label} ({METHODS[self.request.method]}; {how})."
            f"{refitted * self.is_refitted}"
        )
