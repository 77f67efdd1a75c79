"""The plots that `--plot` can name. Their modules load matplotlib, so none is imported here."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from oddsmith.report.analysis import Analysis

if TYPE_CHECKING:
    from oddsmith.report.plots.plot import Plot


@dataclass(frozen=True)
class PlotKind:
    module: str  # has a function of the kind's name, of an analysis and the variables
    needed: tuple[str, ...] = ()  # what the usage calls each variable
    optional: tuple[str, ...] = ()
    repeats_last: bool = False


PLOTS = {
    "effect": PlotKind("effect_plots", ("X",), ("BY",)),
    "effect_ratio": PlotKind("effect_plots", ("X",), ("VERSUS", "BY")),
    "subgroups": PlotKind("forest", ("X", "BY"), repeats_last=True),
    "nomogram": PlotKind("nomogram"),
    "boundary": PlotKind("boundary_plot", ("X", "Y")),
    "odds_ratios": PlotKind("forest"),
    "coefficients": PlotKind("forest"),
    "thresholds": PlotKind("threshold_plot"),
    "roc": PlotKind("class_plots"),
    "calibration": PlotKind("class_plots"),
    "decision": PlotKind("decision_plots"),
    "precision_recall": PlotKind("decision_plots"),
    "confusion": PlotKind("class_plots"),
    "residuals": PlotKind("residual_plots"),
    "influence": PlotKind("residual_plots"),
    "path": PlotKind("search_plots"),
    "criterion": PlotKind("search_plots"),
    "terms": PlotKind("search_plots"),
    "degree": PlotKind("degree_plot", optional=("X",)),
    "weights": PlotKind("image_plots"),
    "mistakes": PlotKind("image_plots"),
}


def named_plot(analysis: Analysis, kind: str, *variables: str) -> "Plot":
    module = import_module(f"{__package__}.{PLOTS[kind].module}")
    return getattr(module, kind)(analysis, *variables)


def usages(kind: str) -> dict[int, str]:
    """How to ask for a plot, by the number of variables given."""
    names = PLOTS[kind].needed + PLOTS[kind].optional
    counts = range(len(PLOTS[kind].needed), len(names) + 1)
    return {count: f"{kind}:{','.join(names[:count])}".rstrip(":") for count in counts}
