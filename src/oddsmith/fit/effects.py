"""The tables and tests that say what a fit's terms do."""

from collections.abc import Mapping
from typing import Any, Literal

import pandas as pd

from oddsmith.fit.holder import Holder
from oddsmith.inference.coefficients import odds_ratio_table, per_units
from oddsmith.inference.collinearity import vif_table
from oddsmith.inference.contrasts import contrast_table, wald_test
from oddsmith.inference.estimates import Estimates
from oddsmith.inference.hypotheses import read_hypotheses
from oddsmith.inference.importance import importance_table
from oddsmith.inference.margins import marginal_effects
from oddsmith.inference.profile import profile_table, require_likelihood
from oddsmith.inference.term_tests import needs_refits, term_tests
from oddsmith.model.options import require_choice

Method = Literal["wald", "profile"]


class Effects(Holder):
    """Estimates, intervals and tests. With over two classes, tables have a `class` column."""

    def table(
        self, level: float = 0.95, ci: Method = "wald", *, per: Mapping[str, float] | None = None
    ) -> pd.DataFrame:
        """The coefficients: `term, estimate, se, statistic, p, low, high`.

        Args:
            level: The confidence level of the intervals.
            ci: "profile" gives profile-likelihood intervals and likelihood-ratio p-values;
                `statistic` is then the signed root of the likelihood-ratio chi-square.
            per: Steps other than 1 unit, as in `{"age": 10}`.
        """
        model = self._model
        require_choice("ci", ci, ("wald", "profile"))
        wald = per_units(model, Estimates.of(model).table(level), per)
        if ci == "profile":
            require_likelihood(model)
        if ci == "wald" or model.classes is None:  # a linear model's t intervals are its profile's
            return wald
        with self._working("A profile interval") as rows:
            return per_units(model, profile_table(model, rows, level), per)

    def odds_ratios(
        self, level: float = 0.95, ci: Method = "wald", *, per: Mapping[str, float] | None = None
    ) -> pd.DataFrame:
        """`term, odds_ratio, low, high, p`; with over two classes, relative-risk ratios.

        The arguments are those of `table`.
        """
        return odds_ratio_table(self._model, self.table(level, ci, per=per))

    def term_tests(self) -> pd.DataFrame:
        """One type II test for each term, over all its columns and classes.

        The columns are `term, df, statistic, p`. The test is by likelihood ratio, F for a linear
        model, or Wald's if errors are robust or clustered; `attrs["test"]` says which.
        """
        if not needs_refits(self._model):
            return term_tests(self._model, None)
        with self._working("A test of terms") as rows:
            return term_tests(self._model, rows)

    def contrast(self, combinations: Any, level: float = 0.95) -> pd.DataFrame:
        """Estimate and test linear combinations of the coefficients, one by one.

        Args:
            combinations: A text such as `"thal[T.fixed] - thal[T.reversible]"` or
                `"2 * age = 0.1"`; a dict of weights by name; a row of weights in the order of
                `table()`; or a list of these. With over two classes, `"b: age"` is the
                coefficient of class b, and a combination with no class is made in each.
            level: The confidence level of the intervals.

        Returns:
            The columns of `table`; for a logistic model also `odds_ratio, odds_low, odds_high`.
        """
        return contrast_table(
            Estimates.of(self._model), read_hypotheses(self._model, combinations), level
        )

    def wald_test(self, hypotheses: Any) -> pd.Series:
        """Test several combinations at once, written as for `contrast`: `df, statistic, p`.

        The statistic is chi-square; or F, for a linear model or clustered errors.
        """
        return wald_test(Estimates.of(self._model), read_hypotheses(self._model, hypotheses))

    def marginal_effects(self, level: float = 0.95) -> pd.DataFrame:
        """The mean change in each probability, or in a linear model's value, for each variable.

        A number's effect is its slope through every term that holds it; a factor's is the change
        from its reference level. The columns are `term, estimate, se, p, low, high`.
        """
        with self._working("A marginal effect") as rows:
            return marginal_effects(self._model, rows, level)

    def importance(self) -> pd.DataFrame:
        """Rank the terms, free of their units: `term, importance, share`.

        Importance is the chi-square of `term_tests` less its degrees of freedom. For a penalised
        fit it is the standard deviation of the term's part in the linear predictor.
        """
        if self._model.penalised is None and not needs_refits(self._model):
            return importance_table(self._model, None)
        with self._working("Ranking the terms") as rows:
            return importance_table(self._model, rows)

    def vif(self) -> pd.DataFrame:
        """How collinearity inflates each term's variance: `term, df, gvif, se_inflation`.

        `se_inflation` is `gvif ** (1 / (2 df))`, which compares terms of any size.
        """
        return vif_table(self._model)
