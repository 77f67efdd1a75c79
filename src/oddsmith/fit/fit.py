"""The fit that `logistic` and `linear` return. Each method hands its work to a lower layer."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from oddsmith.design.columns import Level
from oddsmith.fit.performance import Evaluation
from oddsmith.fit.predicting import contributions_for, intervals_for, prediction_for, tabulated
from oddsmith.fit.storing import storable
from oddsmith.inference.baseline import recoded, with_baseline
from oddsmith.inference.coefficients import (
    affine_map,
    by_column,
    covariance_table,
    thresholds_of,
)
from oddsmith.inference.collinearity import vif_table
from oddsmith.inference.contrasts import wald_test
from oddsmith.inference.estimates import Estimates
from oddsmith.inference.hypotheses import read_hypotheses
from oddsmith.inference.importance import importance_table
from oddsmith.inference.influence import influence_table, residual_table
from oddsmith.inference.missing_information import missing_information_table
from oddsmith.inference.prediction_intervals import IntervalKind
from oddsmith.inference.shrinkage import path_table, penalty_strengths
from oddsmith.inference.term_tests import term_tests
from oddsmith.inference.unit_steps import Per, numeric_steps
from oddsmith.io.training_files import protect
from oddsmith.model.cautions import warn_of_faults
from oddsmith.model.model import Model
from oddsmith.model.prediction import (
    Unseen,
    filled_table,
    predicted_values,
    probability_table,
)
from oddsmith.model.response import Classes
from oddsmith.model.rows import Rows
from oddsmith.model.trained import Trained
from oddsmith.report.analysis import Analysis, AnalysisOptions
from oddsmith.report.document import as_html, as_text
from oddsmith.report.handover.equation import equation
from oddsmith.report.handover.sql import sql_query
from oddsmith.report.interval_methods import IntervalName
from oddsmith.report.progress_line import showing_progress
from oddsmith.report.tables import effect_tables, threshold_tables, variable_tables
from oddsmith.report.tables.paper_table import PaperTable
from oddsmith.report.tables.publication import publication_table
from oddsmith.report.text.summary import summary
from oddsmith.selection.choosing import refit
from oddsmith.validation.assessment import Assessment
from oddsmith.validation.cross_validation import cross_validate, repeated_metrics
from oddsmith.validation.decisions import ThresholdRule
from oddsmith.validation.new_data import (
    assess,
    warn_of_unscored,
)
from oddsmith.validation.optimism import optimism_table
from oddsmith.validation.recalibration import recalibrated, shrunk

if TYPE_CHECKING:
    from oddsmith.fit.plots import FitPlots


class Fit:
    """A fitted model. Print it for a summary.

    It refers to its training rows without copying them. A loaded or unpickled fit has none.
    With over two classes, its tables have a `class` column.
    """

    def __init__(self, model: Model, rows: Rows | None = None) -> None:
        self.model, self.trained = model, Trained(model, rows)
        if rows is not None and rows.given.origin.paths:
            protect(rows.given.origin.paths)

    def analysis(self, **options: Unpack[AnalysisOptions]) -> Analysis:
        """What the summary, the plots and the report show with these options."""
        asked: dict[str, Any] = dict(options)
        if isinstance(asked.get("test"), Evaluation):
            asked["test"] = asked["test"].assessment
        if asked.get("threshold") is None:
            is_made = isinstance(asked.get("test"), Assessment)
            asked["threshold"] = asked["test"].threshold if is_made else self.model.threshold(None)
        asked["per"] = numeric_steps(self.trained, asked.get("per"))
        return Analysis(self.trained, **asked)

    # Plain values

    @property
    def coef(self) -> pd.Series | pd.DataFrame:
        """Estimates by column, and by class if there are over two. NaN if aliased."""
        estimates = Estimates.of(self.model)
        return by_column(estimates, estimates.values)

    @property
    def se(self) -> pd.Series | pd.DataFrame:
        """Standard errors, shaped as `coef`."""
        estimates = Estimates.of(self.model)
        return by_column(estimates, estimates.errors)

    @property
    def thresholds(self) -> pd.Series:
        """An ordinal model's cuts, in `P(Y <= j) = expit(threshold_j - x'b)`."""
        if not self.model.response.threshold_names:
            raise AttributeError("Only an ordinal model has thresholds.")
        return thresholds_of(Estimates.of(self.model))

    @property
    def cov(self) -> pd.DataFrame:
        """The covariance of the estimates, by column; or by (class, column)."""
        return covariance_table(Estimates.of(self.model))

    @property
    def formula(self) -> str:
        """The formula, with `.` and products written out."""
        return str(self.model.schema.formula)

    @property
    def n(self) -> float:
        """The number of observations: rows, or the total of frequency weights and trials."""
        n = self.model.census.n
        return int(n) if n.is_integer() else n

    @property
    def k(self) -> float:
        """The number of estimated parameters, with a linear model's variance."""
        return self.model.k

    @property
    def loglik(self) -> float:
        """The log-likelihood; under separation, its limit."""
        return self.model.loglik

    @property
    def null_loglik(self) -> float:
        """The log-likelihood of the intercept and the offset alone."""
        return self.model.null_loglik

    @property
    def aic(self) -> float:
        """`2 k - 2 loglik`, as in R. NaN if clustered, sampling-weighted, Firth or pooled."""
        return self.model.aic

    @property
    def bic(self) -> float:
        """`k log(n) - 2 loglik`, as in R. NaN where `aic` is."""
        return self.model.bic

    @property
    def deviance(self) -> float:
        """The residual deviance, as in R: with `trials`, against a risk for each row."""
        return self.model.residual_deviance[0]

    @property
    def df_residual(self) -> float:
        """The degrees of freedom of `deviance`."""
        return self.model.residual_deviance[1]

    @property
    def r_squared(self) -> float:
        """R squared for a linear model, and McFadden's for a logistic one."""
        return self.model.r_squared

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
        return self.model.aliased

    @property
    def infinite(self) -> list[str]:
        """The columns that separation leaves without a finite estimate."""
        return self.model.infinite

    @property
    def dropped_rows(self) -> int:
        """How many rows were left out for missing values."""
        return self.model.census.dropped_rows

    @property
    def threshold(self) -> float:
        """The event is predicted above this probability: 0.5, or that of `with_threshold`."""
        if not self.model.response.has_event:
            raise AttributeError("Only a model of two classes has a threshold.")
        return self.model.decision_threshold

    @property
    def penalty(self) -> dict[str, float]:
        """The strengths that were used, as `{"ridge": …, "lasso": …}`; zeros without a penalty."""
        return penalty_strengths(self.model)

    def penalty_path(self) -> pd.DataFrame:
        """The strengths that were tried: `ridge` or `lasso`, then `df, score, se, chosen`."""
        return path_table(self.model)

    def affine(self) -> tuple[np.ndarray, np.ndarray]:
        """Return `(A, b)` such that `softmax(A x + b)` is `predict_proba`, leaving out any offset.

        A has a row for each of `classes` (one for a linear model, which has no softmax), and
        a column for each column of the design but the intercept.
        """
        return affine_map(self.model)

    # Estimates, intervals and tests

    def table(
        self,
        level: float = 0.95,
        ci: IntervalName | None = None,
        *,
        per: Per = None,
    ) -> pd.DataFrame:
        """The coefficients: `term, estimate, se, statistic, p, low, high`.

        Args:
            level: The confidence level of the intervals.
            ci: By default "wald"; "profile" for Firth; or after a search "selective", which allows
                for it. "profile" gives profile-likelihood intervals and likelihood-ratio p-values;
                `statistic` is then the signed root of the chi-square.
            per: Steps other than 1 unit, as in `{"age": 10}`. A step may be negative, or "iqr" for
                the interquartile range; `per="iqr"` gives that to every numeric term.
        """
        return self.analysis(level=level, ci=ci, per=per).table

    def odds_ratios(
        self,
        level: float = 0.95,
        ci: IntervalName | None = None,
        *,
        per: Per = None,
    ) -> pd.DataFrame:
        """`term, odds_ratio, low, high, p`; with over two classes, of each against the baseline.

        The arguments are those of `table`. A polynomial or a spline has its effects between stated
        values in place of its columns.
        """
        return effect_tables.odds_ratios(self.analysis(level=level, ci=ci, per=per))

    def publication_table(
        self,
        level: float = 0.95,
        ci: IntervalName | None = None,
        *,
        per: Per = None,
        labels: Mapping[str, str] | None = None,
        crude: bool = True,
    ) -> PaperTable:
        """A paper's table: counts, crude beside adjusted effects, and a p-value for each variable.

        Args:
            level: As for `table`, as are `ci` and `per`.
            labels: What to call variables. SPSS, Stata and SAS files bring their own.
            crude: Whether to fit each variable alone too, on the same rows.
        """
        with showing_progress():
            analysis = self.analysis(level=level, ci=ci, per=per, labels=labels)
            return publication_table(analysis, crude)

    def effect(
        self,
        variable: str | int,
        value: Any = None,
        versus: Any = None,
        at: Mapping[str, Any] | None = None,
        *,
        level: float = 0.95,
        ci: IntervalName | None = None,
    ) -> pd.DataFrame:
        """One value of a variable against another, through every term that holds it.

        Args:
            variable: Its name, or the position of an array's column.
            value: One or several. By default every level, or a number's lowish to highish values.
            versus: By default the reference level, or a round number near the mean.
            at: Values of the variables that it interacts with. A factor that is not given gets a
                row for each level, and a number is held near its mean.
            level: The confidence level, as in `table`.
            ci: The kind of interval, as in `table`.

        Returns:
            `term, value, versus, at, estimate, se, p, low, high`; for a logistic model also
            `odds_ratio, odds_low, odds_high`.
        """
        analysis = self.analysis(level=level, ci=ci)
        table = variable_tables.effect(analysis, variable, value, versus, at)
        return self.model.response.labelled(table)

    def risks(
        self,
        variable: str | int,
        by: str | int | None = None,
        values: Any = None,
        *,
        level: float = 0.95,
        ci: IntervalName | None = None,
    ) -> pd.DataFrame:
        """The mean risk, were every row given the same value of a variable.

        There is a row for each level, or for each of `values`; with `by`, within each of its
        groups. It has `risk`, and the `difference` and `ratio` against the first, each with
        `_low` and `_high`, and the difference's `p`. A linear model has `mean`, and no ratio.
        """
        with showing_progress():
            table = variable_tables.risks(self.analysis(level=level, ci=ci), variable, by, values)
        return self.model.response.labelled(table)

    def subgroups(
        self,
        variable: str | int,
        by: str | int | Sequence[str | int],
        value: Any = None,
        versus: Any = None,
        at: Mapping[str, Any] | None = None,
        *,
        level: float = 0.95,
        ci: IntervalName | None = None,
    ) -> pd.DataFrame:
        """`effect` in the groups of each variable of `by`, with `n, events, interaction_p`.

        Where the model lacks an interaction, it is fitted again with that one added.
        """
        analysis = self.analysis(level=level, ci=ci)
        with showing_progress():
            table = variable_tables.subgroups(analysis, variable, by, value, versus, at)
        return self.model.response.labelled(table)

    def term_tests(self, ci: IntervalName | None = None) -> pd.DataFrame:
        """One type II test for each term, over all its columns and classes.

        The columns are `term, df, statistic, p`. The test is by likelihood ratio, F for a linear
        model, or Wald's if errors are robust or clustered; `attrs["test"]` says which. After a
        search, `p` allows for it, unless `ci` is "wald".
        """
        with showing_progress():
            return term_tests(self.trained, self.analysis(ci=ci).estimates)

    def contrast(
        self, combinations: Any, level: float = 0.95, ci: IntervalName | None = None
    ) -> pd.DataFrame:
        """Estimate and test linear combinations of the coefficients, one by one.

        Args:
            combinations: A text such as `"thal[T.fixed] - thal[T.reversible]"` or
                `"2 * age = 0.1"`; a dict of weights by name; a row of weights in the order of
                `table()`; or a list of these. With over two classes, `"b: age"` is the
                coefficient of class b, and a combination with no class is made in each.
            level: The confidence level of the intervals.
            ci: After a search, "wald" ignores it.

        Returns:
            The columns of `table`; for a logistic model also `odds_ratio, odds_low, odds_high`.
        """
        return effect_tables.contrasts(self.analysis(level=level, ci=ci, contrasts=combinations))

    def wald_test(self, hypotheses: Any, ci: IntervalName | None = None) -> pd.Series:
        """Test several combinations at once, written as for `contrast`: `df, statistic, p`.

        The statistic is chi-square; or F, for a linear model or clustered errors. After a search,
        `p` allows for it, unless `ci` is "wald".
        """
        return wald_test(self.analysis(ci=ci).estimates, read_hypotheses(self.model, hypotheses))

    def marginal_effects(self, level: float = 0.95, ci: IntervalName | None = None) -> pd.DataFrame:
        """The mean change in each probability, or in a linear model's value, for each variable.

        A number's effect is its slope through every term that holds it; a factor's is the change
        from its reference level. The columns are `term, estimate, se, p, low, high`, and `kind`,
        which is "slope" or "change". After a search, `p`, `low` and `high` allow for it, unless
        `ci` is "wald".
        """
        return self.analysis(level=level, ci=ci).once(effect_tables.margins)

    def importance(self) -> pd.DataFrame:
        """Rank the terms, free of their units: `term, importance, share`.

        Importance is the chi-square of `term_tests` less its degrees of freedom. For a penalised
        fit it is the standard deviation of the term's part in the linear predictor.
        """
        with showing_progress():
            return importance_table(self.trained, self.analysis().estimates)

    def proportional_odds(self) -> pd.DataFrame:
        """Brant's test of an ordinal model, overall and for each term: `term, df, statistic, p`."""
        return self.analysis().once(threshold_tables.proportional_odds)

    def missing_information(self) -> pd.DataFrame:
        """Of a pooled fit: `term, missing_information, df, monte_carlo_error`.

        They are the share of a coefficient's information that the gaps cost, its degrees of
        freedom, and how far another seed would typically move it.
        """
        return missing_information_table(self.model)

    def vif(self) -> pd.DataFrame:
        """How collinearity inflates each term's variance: `term, df, gvif, se_inflation`.

        `se_inflation` is `gvif ** (1 / (2 df))`, which compares terms of any size.
        """
        return vif_table(self.model)

    # Predictions: one row out for each row in, with its index

    def predict(
        self,
        data: Any = None,
        *,
        threshold: float | None = None,
        offset: Any = None,
        unseen: Unseen = "error",
    ) -> pd.Series:
        """Predict a class, or a linear model's value, for each row.

        Args:
            data: A path, a table, an array, a dict, a list of dicts, or one row of a data frame.
                By default, the training rows. Dask data gives a lazy Dask result.
            threshold: Of two classes, the event is predicted above it; by default the fit's own.
            offset: The new rows' offsets, if the fit's were an array.
            unseen: "nan" leaves a row with a new label unpredicted, in place of an error.
                "average" scores the label as the mean of the known ones, and "pool" as the rare
                ones that `min_count` pooled, if its column has any.
        """
        tabulate = partial(predicted_values, self.model, threshold=threshold)
        return tabulated(self.trained, data, offset, unseen, tabulate)

    def predict_proba(
        self, data: Any = None, *, offset: Any = None, unseen: Unseen = "error"
    ) -> pd.DataFrame:
        """Predict the probability of every class. The arguments are those of `predict`."""
        return tabulated(self.trained, data, offset, unseen, partial(probability_table, self.model))

    def filled(
        self, data: Any = None, *, offset: Any = None, unseen: Unseen = "error"
    ) -> pd.DataFrame:
        """The values that `predict` puts in place of missing or unseen ones; blank elsewhere."""
        return filled_table(prediction_for(self.trained, data, offset, unseen))

    def predict_interval(
        self,
        data: Any = None,
        level: float = 0.95,
        kind: IntervalKind = "confidence",
        *,
        offset: Any = None,
        weights: Any = None,
        unseen: Unseen = "error",
    ) -> pd.DataFrame:
        """`estimate, low, high`: of the event's probability, or of a linear model's value.

        With over two classes, these columns stand under each class. After a search, these
        intervals take the chosen terms as given, and so are too narrow; the full fit's are not.

        Args:
            data: As for `predict`, as are `offset` and `unseen`.
            level: The confidence level.
            kind: "confidence" bounds the mean; "prediction" bounds a linear model's new value.
            weights: The rows' precisions, or the name of their column, for prediction intervals
                under precision weights.
        """
        return intervals_for(self.trained, data, level, kind, offset, weights, unseen)

    def explain(
        self,
        data: Any = None,
        *,
        at: Mapping[str, Any] | None = None,
        offset: Any = None,
        unseen: Unseen = "error",
    ) -> pd.DataFrame:
        """What each variable adds to a row's log-odds, or to a linear model's value.

        The column `(typical)` holds those of a typical row, and a row's columns add up to its own.
        `attrs["typical"]` describes that row, and `at` changes it. With over two classes, these
        columns stand under each class. The other arguments are those of `predict`.
        """
        return contributions_for(self.trained, data, at, offset, unseen)

    # Performance and diagnostics

    def evaluate(
        self,
        data: Any = None,
        y: Any = None,
        *,
        threshold: float | None = None,
        offset: Any = None,
        weights: Any = None,
    ) -> Evaluation:
        """Compare predictions with outcomes, for metrics, a confusion matrix and curves.

        Args:
            data: New rows, with the response. By default the training rows, which flatter.
            y: The new rows' response, if `data` lacks it.
            threshold: Of two classes, the event is predicted above it; by default the fit's own.
            offset: The new rows' offsets, if the fit's were an array.
            weights: The new rows' weights. By default, their column of the fit's weights, if any.
        """
        with showing_progress():
            found = assess(self.trained, data, y, threshold, offset=offset, weights=weights)
        return Evaluation(found)

    def metrics(
        self,
        data: Any = None,
        y: Any = None,
        *,
        threshold: float | None = None,
        level: float = 0.95,
        offset: Any = None,
        weights: Any = None,
    ) -> pd.Series:
        """AUC, calibration, Brier score, log loss, accuracy and more; or `rmse, mae, r_squared`.

        The arguments are those of `evaluate`. The series is named for the rows that it describes.
        """
        found = self.evaluate(data, y, threshold=threshold, offset=offset, weights=weights)
        return found.metrics(level)

    def confusion_matrix(
        self, data: Any = None, y: Any = None, *, threshold: float | None = None
    ) -> pd.DataFrame:
        """Observations by observed class (rows) and predicted class (columns)."""
        return self.evaluate(data, y, threshold=threshold).confusion_matrix()

    def out_of_fold(
        self,
        folds: int = 10,
        *,
        seed: int = 0,
        threshold: float | None = None,
        time_limit: float | None = None,
    ) -> Evaluation:
        """Evaluate each row's prediction by a fit that has not seen it.

        Each fold learns its own transforms, and repeats any choice of terms or of a penalty.

        Args:
            folds: How many parts to deal the rows into, stratified by class, with clusters whole.
            seed: The same seed deals the same folds.
            threshold: Of two classes, the event is predicted above it; by default the fit's own.
            time_limit: Seconds for each fold's search; by default, those of the original one.
        """
        with showing_progress():
            rows = self.trained.rows_for("Cross-validation")
            found = cross_validate(
                self.model,
                rows,
                folds=folds,
                seed=seed,
                threshold=threshold,
                time_limit=time_limit,
            )
        warn_of_unscored(found.assessment)
        return Evaluation(found.assessment)

    def cross_validate(
        self,
        folds: int = 10,
        *,
        repeats: int = 1,
        seed: int = 0,
        threshold: float | None = None,
        level: float = 0.95,
        time_limit: float | None = None,
    ) -> pd.Series:
        """The `metrics` of the pooled predictions of `out_of_fold`, whose arguments it takes.

        With `repeats`, they are means over that many consecutive seeds, and the chief ones also
        have their spread, as `auc_sd, auc_min, auc_max`.
        """
        once = partial(self.out_of_fold, folds, threshold=threshold, time_limit=time_limit)
        with showing_progress():
            found = repeated_metrics(lambda seed: once(seed=seed).assessment, repeats, seed, level)
        return self.model.response.labelled(found)

    def holdout(
        self, share: float = 0.2, *, seed: int = 0, threshold: float | None = None
    ) -> Evaluation:
        """Evaluate a share of the rows by repeating the whole fit without them, as a fold does."""
        analysis = self.analysis(holdout=share, seed=seed, threshold=threshold)
        return Evaluation(analysis.fairest)

    def validate(
        self, samples: int = 200, seed: int = 0, *, time_limit: float | None = None
    ) -> pd.DataFrame:
        """Correct the performance on the training rows for its optimism, by the bootstrap.

        Each sample repeats any imputation, transforms, choice of a penalty and search.

        Args:
            samples: How many to draw.
            seed: The same seed gives the same result, on any number of threads.
            time_limit: Seconds for each sample's search; by default, those of the original one.

        Returns:
            A row for each metric: `apparent, optimism, corrected`, and the Monte Carlo `error`.
            `attrs` has the number of `separated` samples, and `notes`.
        """
        with showing_progress():
            rows = self.trained.rows_for("The bootstrap")
            found = optimism_table(
                self.model, rows, samples=samples, seed=seed, time_limit=time_limit
            )
        return self.model.response.labelled(found)

    def best_threshold(
        self, by: ThresholdRule | None = None, *, cost_ratio: float | None = None
    ) -> float:
        """`Evaluation.best_threshold` on the training rows."""
        return self.evaluate().best_threshold(by, cost_ratio=cost_ratio)

    def residuals(self) -> pd.DataFrame:
        """`observed, fitted, residual, pearson, deviance` for each row used, with its index."""
        with showing_progress():
            rows = self.trained.rows_for("A table of residuals")
            return residual_table(self.model, rows)

    def influence(self) -> pd.DataFrame:
        """The residuals, with each row's `hat`, `cooks` distance and `standardized` residual."""
        with showing_progress():
            rows = self.trained.rows_for("A table of influence")
            return influence_table(self.model, rows)

    # Other fits

    def with_baseline(self, baseline: Level) -> "Fit":
        """The same model, with every class compared with this one. Nothing is fitted again."""
        model = with_baseline(self.model, baseline)
        rows = self.trained.rows and self.trained.rows_for("Changing the baseline")
        return Fit(model, rows and recoded(model, rows))

    def with_threshold(self, threshold: float) -> "Fit":
        """The same model, predicting the event above this probability, also once it is saved."""
        model = replace(self.model, decision_threshold=float(self.model.threshold(threshold)))
        return Fit(model, self.trained.rows and self.trained.rows_for("Setting a threshold"))

    def shrink(self, factor: float | None = None, *, samples: int = 200, seed: int = 0) -> "Fit":
        """Multiply the slopes by a factor, and estimate the intercept again.

        By default the factor is the corrected calibration slope of `validate(samples, seed)`.
        The result predicts and saves, but has no standard errors and no training rows.
        """
        with showing_progress():
            return Fit(shrunk(self.trained, factor, samples, seed))

    def recalibrate(
        self,
        data: Any,
        y: Any = None,
        *,
        slope: bool = True,
        offset: Any = None,
        weights: Any = None,
    ) -> "Fit":
        """Fit a new intercept, and one factor for all the slopes, to new rows.

        Without `slope`, only the intercept changes. The other arguments are those of `evaluate`.
        The result is like that of `shrink`.
        """
        with showing_progress():
            return Fit(recalibrated(self.trained, data, y, offset, weights, fits_slope=slope))

    def refit(self) -> "Fit":
        """Fit the same formula to every row that has values for it.

        After `select`, that brings back the rows that were dropped only for rejected variables.
        """
        if self.model.options.impute or self.model.pooled:  # it has every such row already
            return self
        with showing_progress():
            fit = Fit(*refit(self.model, self.trained.rows_for("Refitting").given))
        warn_of_faults(fit.trained)
        return fit

    # Outputs

    def summary(
        self,
        level: float = 0.95,
        ci: IntervalName | None = None,
        *,
        per: Per = None,
    ) -> str:
        """The text that printing the fit shows. The arguments are those of `table`."""
        return as_text(summary(self.analysis(level=level, ci=ci, per=per)))

    @property
    def plot(self) -> "FitPlots":
        """The plots of this fit, as in `fit.plot.odds_ratios()`."""
        from oddsmith.fit.plots import FitPlots  # loads matplotlib

        return FitPlots(self.analysis)

    def report(self, path: str | os.PathLike[str], **options: Unpack[AnalysisOptions]) -> None:
        """Write one HTML file that explains the model and holds a risk calculator.

        The options are those of `AnalysisOptions`. Without `include_rows`,
        it shows nothing about individual rows.
        """
        from oddsmith.report.html.page import write_report

        write_report(self.analysis(**options), path)

    def equation(self, digits: int = 6) -> str:
        """The model as text, with this many significant digits, in the data's own units."""
        return equation(self.model, digits)

    def to_sql(self, table: str | Sequence[str] = "data", *, keep: str | Sequence[str] = ()) -> str:
        """A standard SQL query that gives `p_<class>` for each class, or `predicted`.

        Args:
            table: The name of the table with the rows; or its parts, as in `("clinic", "visits")`.
            keep: Columns to copy to the result, such as a key.
        """
        return sql_query(self.trained.described, table, keep)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, without its rows, as JSON that `oddsmith.load` reads."""
        from oddsmith.io.model_file import save_model

        save_model(storable(self.trained), path)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return as_html(summary(self.analysis()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (storable(self.trained),)

    def _linear(self, name: str) -> Model:
        if not self.model.family.n_dispersions:
            raise AttributeError(f"Only a linear model has {name}.")
        return self.model

    def _classes(self, name: str) -> Classes:
        if not self.model.response.has_classes:
            raise AttributeError(f"Only a logistic model has {name}.")
        return self.model.response.classes
