"""`fit.plot` and `choice.plot`."""

from typing import Any

from matplotlib.figure import Figure

from oddsmith.errors import OddsmithError
from oddsmith.fit.fit import Fit
from oddsmith.fit.performance import Evaluation
from oddsmith.fit.plotter import At, Plotter, Variable
from oddsmith.report.plots.plot import Target
from oddsmith.validation.assessment import Assessment


class FitPlots:
    """The plots of a fit. Each returns a matplotlib figure.

    `ax` is the axes to draw on. A plot of several panels divides it, or takes one for each.
    With `include_rows=False`, a plot shows groups of rows and never a single one.
    """

    def __init__(self, fit: Fit) -> None:
        self._fit = fit

    def odds_ratios(self, level: float = 0.95, *, ax: Target = None) -> Figure:
        """A forest plot on a log scale, with reference levels, and a panel for each class."""
        if self._fit._model.classes is None:
            raise OddsmithError("A linear model has no odds ratios. Use plot.coefficients().")
        return Plotter(self._fit, True, level).forest().figure(ax)

    def coefficients(self, level: float = 0.95, *, ax: Target = None) -> Figure:
        """A linear model's forest plot. For a logistic model, the same as `odds_ratios`."""
        return Plotter(self._fit, True, level).forest().figure(ax)

    def effect(
        self,
        x: Variable,
        by: Variable | None = None,
        *,
        at: At = None,
        level: float = 0.95,
        include_rows: bool = True,
        ax: Target = None,
    ) -> Figure:
        """The predicted probability or value against one variable, with its band and the data.

        Args:
            x: A variable's name, or the position of an array's column.
            by: Draw a curve for each level of this variable, or for three of its values.
            at: Where to hold other variables, as in `{"sex": "male"}`. By default a number is
                held near its mean, and a label at its commonest.
            level: Of the band.
            include_rows: Whether single rows are marked.
            ax: The axes to draw on.
        """
        return Plotter(self._fit, include_rows, level).effect(x, by, at).figure(ax)

    def boundary(
        self,
        x: Variable,
        y: Variable,
        *,
        at: At = None,
        include_rows: bool = True,
        ax: Target = None,
    ) -> Figure:
        """The rows, the probabilities, and the line where classes tie. See `effect` for `at`."""
        return Plotter(self._fit, include_rows).boundary(x, y, at).figure(ax)

    def roc(self, data: Any = None, *, include_rows: bool = True, ax: Target = None) -> Figure:
        """The ROC curve of the event, or of each class against the rest.

        `data` is new rows with their response, or what `fit.out_of_fold()` or `fit.evaluate()`
        returns. By default, the training rows are used.
        """
        return Plotter(self._fit, include_rows).roc(self._assessed(data)).figure(ax)

    def calibration(self, data: Any = None, *, groups: int = 10, ax: Target = None) -> Figure:
        """Observed shares against predicted risk, in groups. See `roc` for `data`."""
        return Plotter(self._fit, True).calibration(self._assessed(data), groups).figure(ax)

    def confusion(self, data: Any = None, *, ax: Target = None) -> Figure:
        """Observed against predicted classes. See `roc` for `data`; images use their test set."""
        plotter, pictures = Plotter(self._fit, True), self._fit._model.pictures
        if data is None and pictures and pictures.test:
            return plotter.test_confusion().figure(ax)
        return plotter.confusion(self._assessed(data)).figure(ax)

    def residuals(self, *, include_rows: bool = True, ax: Target = None) -> Figure:
        """Residuals against fitted values: binned for classes, and with a Q-Q plot for values."""
        return Plotter(self._fit, include_rows).residuals().figure(ax)

    def influence(self, *, include_rows: bool = True, ax: Target = None) -> Figure:
        """Residuals against leverage, with the rows of greatest Cook's distance named."""
        return Plotter(self._fit, include_rows).influence().figure(ax)

    def path(self, *, ax: Target = None) -> Figure:
        """The estimates and the score at each strength that a chosen penalty tried."""
        return Plotter(self._fit, True).path().figure(ax)

    def weights(self, *, ax: Target = None) -> Figure:
        """For a model of images, each class's weights as a picture."""
        return Plotter(self._fit, True).weights().figure(ax)

    def mistakes(self, data: Any = None, *, count: int = 15, ax: Target = None) -> Figure:
        """For a model of images, its most confident mistakes; by default, on its test images."""
        return Plotter(self._fit, True).mistakes(data, count).figure(ax)

    def _assessed(self, data: Any) -> Assessment:
        evaluation = data if isinstance(data, Evaluation) else self._fit.evaluate(data)
        return evaluation._assessment


class SelectionPlots:
    """The plots of a search. Each returns a matplotlib figure, and takes `ax` as a fit's do."""

    def __init__(self, best: Fit) -> None:
        self._best = best

    def criterion(self, *, ax: Target = None) -> Figure:
        """The criterion against the number of parameters."""
        return Plotter(self._best, True).criterion().figure(ax)

    def terms(self, *, ax: Target = None) -> Figure:
        """A grid of which terms the top models hold."""
        return Plotter(self._best, True).terms().figure(ax)

    def degree(
        self, variable: str | None = None, *, include_rows: bool = True, ax: Target = None
    ) -> Figure:
        """RSS, AIC and BIC by degree, above the under-fitted, chosen and over-fitted curves."""
        return Plotter(self._best, include_rows).degree(variable).figure(ax)
