"""`fit.plot` and `choice.plot`."""

from collections.abc import Callable, Sequence
from typing import Any, Unpack, cast

from matplotlib.figure import Figure

from oddsmith.errors import OddsmithError
from oddsmith.report.analysis import Analysis, AnalysisOptions
from oddsmith.report.plots import (
    boundary_plot,
    class_plots,
    decision_plots,
    degree_plot,
    effect_plots,
    forest,
    image_plots,
    nomogram,
    residual_plots,
    search_plots,
    threshold_plot,
)
from oddsmith.report.plots.effect_plots import At, Variable
from oddsmith.report.plots.plot import Target
from oddsmith.report.tables import variable_tables


def _for_a_plot(analyse: Callable[..., Analysis], options: AnalysisOptions, data: Any) -> Analysis:
    """Unlike a report, a plot shows single rows unless it is told not to."""
    if data is not None and options.get("test") is not None:
        raise OddsmithError("The rows are given twice, as data and as test. Leave one out.")
    return analyse(**{"include_rows": True, **options} | ({} if data is None else {"test": data}))


class FitPlots:
    """The plots of a fit. Each returns a matplotlib figure, and takes the options of a report.

    `ax` is the axes to draw on. A plot of several panels divides it, or takes one for each.
    With `include_rows=False`, a plot shows groups of rows and never a single one.
    """

    def __init__(self, analyse: Callable[..., Analysis]) -> None:
        self._analyse = analyse

    def odds_ratios(  # type: ignore[misc]
        self, level: float = 0.95, *, ax: Target = None, **options: Unpack[AnalysisOptions]
    ) -> Figure:
        """A forest plot on a log scale, with reference levels, and a panel for each class."""
        asked = cast(AnalysisOptions, options | {"level": level})
        return forest.odds_ratios(self._analysis(asked)).figure(ax)

    def coefficients(  # type: ignore[misc]
        self, level: float = 0.95, *, ax: Target = None, **options: Unpack[AnalysisOptions]
    ) -> Figure:
        """A linear model's forest plot. For a logistic model, the same as `odds_ratios`."""
        asked = cast(AnalysisOptions, options | {"level": level})
        return forest.coefficients(self._analysis(asked)).figure(ax)

    def effect(
        self,
        x: Variable,
        by: Variable | None = None,
        *,
        versus: Any = None,
        at: At = None,
        ax: Target = None,
        **options: Unpack[AnalysisOptions],
    ) -> Figure:
        """The predicted probability or value against one variable, with its band and the data.

        Args:
            x: A variable's name, or the position of an array's column.
            by: Draw a curve for each level of this variable, or for three of its values.
            versus: Draw the odds ratio, or a linear model's change, against this value of `x`.
            at: Hold the other variables, as in `{"sex": "male"}`: a number that is not given near
                its mean, and a label at its commonest. By default, predictions are averaged over
                the rows, if the fit has them.
            ax: The axes to draw on.
        """
        analysis = self._analysis(options)
        if versus is not None:
            return effect_plots.effect_ratio(analysis, x, versus, by, at).figure(ax)
        return effect_plots.effect(analysis, x, by, at).figure(ax)

    def subgroups(
        self,
        variable: Variable,
        by: Variable | Sequence[Variable],
        value: Any = None,
        versus: Any = None,
        at: At = None,
        *,
        ax: Target = None,
        **options: Unpack[AnalysisOptions],
    ) -> Figure:
        """A forest plot of `Fit.subgroups`, with each interaction's p-value."""
        analysis = self._analysis(options)
        table = variable_tables.subgroups(analysis, variable, by, value, versus, at)
        return forest.subgroups_of(analysis, table).figure(ax)

    def nomogram(self, *, ax: Target = None, **options: Unpack[AnalysisOptions]) -> Figure:
        """A scale of points for each variable, and the risk or the value at each total."""
        return nomogram.nomogram(self._analysis(options)).figure(ax)

    def boundary(
        self,
        x: Variable,
        y: Variable,
        *,
        at: At = None,
        ax: Target = None,
        **options: Unpack[AnalysisOptions],
    ) -> Figure:
        """The rows, the probabilities, and where the prediction changes. See `effect` for `at`."""
        return boundary_plot.boundary(self._analysis(options), x, y, at).figure(ax)

    def thresholds(self, *, ax: Target = None, **options: Unpack[AnalysisOptions]) -> Figure:
        """An ordinal model's odds ratios, beside those of a separate logit at each threshold."""
        return threshold_plot.thresholds(self._analysis(options)).figure(ax)

    def roc(
        self, data: Any = None, *, ax: Target = None, **options: Unpack[AnalysisOptions]
    ) -> Figure:
        """The ROC curve of the event, or of each class against the rest.

        `data` is new rows with their response, or what `fit.out_of_fold()` or `fit.evaluate()`
        returns. By default, the training rows are used.
        """
        return class_plots.roc(self._analysis(options, data)).figure(ax)

    def calibration(
        self,
        data: Any = None,
        *,
        groups: int = 10,
        ax: Target = None,
        **options: Unpack[AnalysisOptions],
    ) -> Figure:
        """Observed against predicted risk, in groups and as a curve. See `roc` for `data`."""
        return class_plots.calibration(self._analysis(options, data), groups).figure(ax)

    def decision(
        self, data: Any = None, *, ax: Target = None, **options: Unpack[AnalysisOptions]
    ) -> Figure:
        """The net benefit at each threshold, beside treating all or none. See `roc` for `data`."""
        return decision_plots.decision(self._analysis(options, data)).figure(ax)

    def precision_recall(
        self, data: Any = None, *, ax: Target = None, **options: Unpack[AnalysisOptions]
    ) -> Figure:
        """Precision against recall, with the average precision. See `roc` for `data`."""
        return decision_plots.precision_recall(self._analysis(options, data)).figure(ax)

    def confusion(
        self, data: Any = None, *, ax: Target = None, **options: Unpack[AnalysisOptions]
    ) -> Figure:
        """Observed against predicted classes. See `roc` for `data`; images use their test set."""
        return class_plots.confusion(self._analysis(options, data)).figure(ax)

    def residuals(self, *, ax: Target = None, **options: Unpack[AnalysisOptions]) -> Figure:
        """Residuals against fitted values: binned for classes, and with a Q-Q plot for values."""
        return residual_plots.residuals(self._analysis(options)).figure(ax)

    def influence(self, *, ax: Target = None, **options: Unpack[AnalysisOptions]) -> Figure:
        """Residuals against leverage, with the rows of greatest Cook's distance named."""
        return residual_plots.influence(self._analysis(options)).figure(ax)

    def path(self, *, ax: Target = None, **options: Unpack[AnalysisOptions]) -> Figure:
        """The estimates and the score at each strength that a chosen penalty tried."""
        return search_plots.path(self._analysis(options)).figure(ax)

    def weights(self, *, ax: Target = None, **options: Unpack[AnalysisOptions]) -> Figure:
        """For a model of images, each class's weights as a picture."""
        return image_plots.weights(self._analysis(options)).figure(ax)

    def mistakes(
        self,
        data: Any = None,
        *,
        count: int = 15,
        ax: Target = None,
        **options: Unpack[AnalysisOptions],
    ) -> Figure:
        """For a model of images, its most confident mistakes; by default, on its test images."""
        data = options.pop("test", None) if data is None else data
        return image_plots.mistakes(self._analysis(options), data, count).figure(ax)

    def _analysis(self, options: AnalysisOptions, data: Any = None) -> Analysis:
        return _for_a_plot(self._analyse, options, data)


class SelectionPlots:
    """The plots of a search. Each returns a matplotlib figure, and takes what a fit's plots do."""

    def __init__(self, analyse: Callable[..., Analysis]) -> None:
        self._analyse = analyse

    def criterion(self, *, ax: Target = None, **options: Unpack[AnalysisOptions]) -> Figure:
        """The criterion against the number of parameters."""
        return search_plots.criterion(self._analysis(options)).figure(ax)

    def terms(self, *, ax: Target = None, **options: Unpack[AnalysisOptions]) -> Figure:
        """A grid of which terms the top models hold."""
        return search_plots.terms(self._analysis(options)).figure(ax)

    def degree(
        self, variable: str | None = None, *, ax: Target = None, **options: Unpack[AnalysisOptions]
    ) -> Figure:
        """RSS, AIC and BIC by degree, above the under-fitted, chosen and over-fitted curves."""
        return degree_plot.degree(self._analysis(options), variable).figure(ax)

    def _analysis(self, options: AnalysisOptions) -> Analysis:
        return _for_a_plot(self._analyse, options, None)
