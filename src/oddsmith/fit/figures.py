"""The plain values of a fit."""

import numpy as np
import pandas as pd

from oddsmith.design.columns import Level
from oddsmith.fit.holder import Holder
from oddsmith.inference.coefficients import affine_map, by_column, covariance_table
from oddsmith.inference.estimates import Estimates
from oddsmith.inference.shrinkage import path_table, penalty_strengths
from oddsmith.model.model import Model
from oddsmith.model.response import Classes


class Figures(Holder):
    """What can be read off a model without its rows. `Fit` has all of these."""

    @property
    def coef(self) -> pd.Series | pd.DataFrame:
        """Estimates by column, and by class if there are over two. NaN if aliased."""
        return by_column(estimates := Estimates.of(self._model), estimates.values)

    @property
    def se(self) -> pd.Series | pd.DataFrame:
        """Standard errors, shaped as `coef`."""
        return by_column(estimates := Estimates.of(self._model), estimates.errors)

    @property
    def cov(self) -> pd.DataFrame:
        """The covariance of the estimates, by column; or by (class, column)."""
        return covariance_table(Estimates.of(self._model))

    @property
    def formula(self) -> str:
        """The formula, with `.` and products written out."""
        return str(self._model.schema.formula)

    @property
    def n(self) -> float:
        """The number of observations: rows, or the total of frequency weights and trials."""
        n = self._model.census.n
        return int(n) if n.is_integer() else n

    @property
    def k(self) -> float:
        """The number of estimated parameters, with a linear model's variance."""
        return self._model.k

    @property
    def loglik(self) -> float:
        """The log-likelihood; under separation, its limit."""
        return self._model.loglik

    @property
    def null_loglik(self) -> float:
        """The log-likelihood of the intercept and the offset alone."""
        return self._model.null_loglik

    @property
    def aic(self) -> float:
        """`2 k - 2 loglik`, as in R. NaN for clustered, sampling-weighted and Firth fits."""
        return self._model.aic

    @property
    def bic(self) -> float:
        """`k log(n) - 2 loglik`, as in R. NaN where `aic` is."""
        return self._model.bic

    @property
    def r_squared(self) -> float:
        """R squared for a linear model, and McFadden's for a logistic one."""
        return self._model.r_squared

    @property
    def adj_r_squared(self) -> float:
        """A linear model's adjusted R squared."""
        return self._linear("adj_r_squared").adj_r_squared

    @property
    def sigma(self) -> float:
        """A linear model's residual standard deviation."""
        return self._linear("sigma").sigma

    @property
    def rss(self) -> float:
        """A linear model's residual sum of squares."""
        return 2 * self._linear("rss").solution.loss

    @property
    def classes(self) -> list[Level]:
        """The classes, in the order of the columns of `predict_proba`."""
        return list(self._classes("classes").labels)

    @property
    def baseline(self) -> Level:
        """The class that the others are compared with."""
        return self._classes("baseline").coded[0]

    @property
    def aliased(self) -> list[str]:
        """The columns that earlier ones explain exactly."""
        return self._model.aliased

    @property
    def infinite(self) -> list[str]:
        """The columns that separation leaves without a finite estimate."""
        return self._model.infinite

    @property
    def dropped_rows(self) -> int:
        """How many rows were left out for missing values."""
        return self._model.census.dropped_rows

    @property
    def penalty(self) -> dict[str, float]:
        """The strengths that were used, as `{"ridge": …, "lasso": …}`; zeros without a penalty."""
        return penalty_strengths(self._model)

    def penalty_path(self) -> pd.DataFrame:
        """The strengths that were tried: `ridge` or `lasso`, then `df, score, se, chosen`."""
        return path_table(self._model)

    def affine(self) -> tuple[np.ndarray, np.ndarray]:
        """Return `(A, b)` such that `softmax(A x + b)` is `predict_proba`, leaving out any offset.

        A has a row for each of `classes` (one for a linear model, which has no softmax), and
        a column for each column of the design but the intercept.
        """
        return affine_map(self._model)

    def _linear(self, name: str) -> Model:
        if self._model.classes is not None:
            raise AttributeError(f"Only a linear model has {name}.")
        return self._model

    def _classes(self, name: str) -> Classes:
        if self._model.classes is None:
            raise AttributeError(f"Only a logistic model has {name}.")
        return self._model.classes
