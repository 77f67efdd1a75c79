"""Ridge and lasso penalties: what was asked, and what was used."""

from dataclasses import dataclass
from math import inf
from numbers import Real
from typing import Literal

import numpy as np

from oddsmith.errors import OddsmithError

Criterion = Literal["cv", "aic", "bic", "validation"]
Strength = float | Criterion

_CHOSEN_BY = {
    "cv": "cross-validation",
    "aic": "AIC",
    "bic": "BIC",
    "validation": "a validation split",
}


@dataclass(frozen=True)
class Penalty:
    ridge: Strength = 0.0
    lasso: Strength = 0.0
    standardize: bool = True
    unit: float = 1.0  # without `standardize`, columns are penalised as if divided by this
    tolerance: float | None = None  # on the objective, relative; used if below the default

    @property
    def criterion(self) -> Criterion | None:
        """How a strength is to be chosen, if one is."""
        return next((s for s in (self.ridge, self.lasso) if isinstance(s, str)), None)


@dataclass(frozen=True)
class Path:
    """The fits among which a strength was chosen, from the strongest penalty down."""

    varied: Literal["ridge", "lasso"]
    criterion: Criterion
    score_name: str
    strengths: np.ndarray  # (L,)
    scores: np.ndarray  # (L,): lower is better
    score_errors: np.ndarray | None  # (L,): standard errors over the folds
    degrees_of_freedom: np.ndarray  # (L,): NaN where they were not needed and would be dear
    columns: np.ndarray  # (c,): the positions of the few columns with the largest effects
    coef: np.ndarray  # (L, m, c): against the baseline, on the data's scale
    spreads: np.ndarray  # (c,): the standard deviations of those columns
    chosen: int

    def __post_init__(self) -> None:
        length, width = self.strengths.shape, self.columns.shape
        curves = [self.scores, self.degrees_of_freedom, self.score_errors]
        if not (
            all(curve is None or curve.shape == length for curve in curves)
            and (self.coef.ndim, self.coef.shape[:1], self.coef.shape[2:]) == (3, length, width)
            and self.spreads.shape == width
            and 0 <= self.chosen < length[0]
        ):
            raise OddsmithError("The model's penalty path is damaged. Fit and save it again.")


@dataclass(frozen=True)
class Penalised:
    ridge: float
    lasso: float
    degrees_of_freedom: float  # effective; without a linear model's variance
    asked: Penalty
    tolerance: float  # the estimated distance of the objective from its minimum, relative
    iterations: int
    is_freedom_exact: bool = True
    baseline_coef: np.ndarray | None = None  # (p,): add it to every class for the symmetric form
    path: Path | None = None
    has_all_levels: bool = False  # whether each level of a factor was penalised, unscaled

    def describe(self) -> str:
        """A few sentences for the summary."""
        asked = self.asked
        parts = [
            f"{name} {used:.4g}" + (f" (chosen by {_CHOSEN_BY[how]})" if how in _CHOSEN_BY else "")
            for name, used, how in [
                ("ridge", self.ridge, str(asked.ridge)),
                ("lasso", self.lasso, str(asked.lasso)),
            ]
            if used or how in _CHOSEN_BY
        ]
        scale = "columns as given" if asked.unit == 1 else f"columns divided by {asked.unit:g}"
        if asked.standardize:
            scale = "columns at unit variance"
        if self.has_all_levels:
            scale = "numbers at unit variance and on every level of a factor alike"
        freedom = (
            f"{round(self.degrees_of_freedom, 2):,g}"
            if self.is_freedom_exact
            else f"about {self.degrees_of_freedom:,.0f}"
        )
        text = (
            f"Penalty: {' and '.join(parts)}, on {scale}. Effective degrees of freedom: {freedom}."
        )
        if self.tolerance > 1e-12:
            text += f" The objective is minimised to a relative {self.tolerance:.0e}."
        return text


def requested_penalty(
    ridge: Strength | None, lasso: Strength | None, standardize: bool
) -> Penalty | None:
    """No penalty, or one of zero, means maximum likelihood."""
    if not isinstance(standardize, bool | np.bool_):
        raise OddsmithError(f"standardize is {standardize!r}, but it must be True or False.")
    ridge, lasso = _strength("ridge", ridge), _strength("lasso", lasso)
    if isinstance(ridge, str) and isinstance(lasso, str) and ridge != lasso:
        raise OddsmithError(
            f"ridge is {ridge!r} and lasso is {lasso!r}, but one criterion must choose both. "
            "Make them the same, or give one as a number."
        )
    return Penalty(ridge, lasso, bool(standardize)) if ridge or lasso else None


def _strength(name: str, value: object) -> Strength:
    if value is None:
        return 0.0
    if isinstance(value, str) and value.lower() in _CHOSEN_BY:
        return value.lower()  # type: ignore[return-value]
    if isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < inf:
        return float(value)
    raise OddsmithError(
        f"{name} is {value!r}, but it must be a finite number that is not negative, "
        'or "cv", "aic" or "bic" to have it chosen.'
    )
