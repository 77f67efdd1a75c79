"""Ridge and lasso penalties: what was asked, and what was used."""

from dataclasses import dataclass
from typing import Literal

Strength = float | Literal["cv", "aic", "bic"]


@dataclass(frozen=True)
class Penalty:
    ridge: Strength = 0.0
    lasso: Strength = 0.0
    standardize: bool = True


@dataclass(frozen=True)
class Penalised:
    ridge: float
    lasso: float
    degrees_of_freedom: float  # effective; without a linear model's variance

    def describe(self) -> str:
        """One or two sentences for the summary."""
        return f"Penalty: ridge {self.ridge:.4g}, lasso {self.lasso:.4g}."


def requested_penalty(
    ridge: Strength | None, lasso: Strength | None, standardize: bool
) -> Penalty | None:
    """No penalty, or one of zero, means maximum likelihood."""
    return Penalty(ridge or 0.0, lasso or 0.0, bool(standardize)) if ridge or lasso else None
