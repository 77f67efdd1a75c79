"""Compute what each plot needs, and lay it out. `fit.plot` and the report both draw from here."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.design.columns import Level
from oddsmith.errors import OddsmithError
from oddsmith.fit.fit import Fit
from oddsmith.inference import effect_curves as curves
from oddsmith.inference.findings import notable_columns
from oddsmith.inference.influence import influence_table
from oddsmith.inference.predictors import (
    Categories,
    Input,
    Quantity,
    Setting,
    find_input,
    held_values,
    inputs_of,
    widened,
)
from oddsmith.inference.row_groups import Sample, in_memory, marked_rows, sample_of
from oddsmith.inference.shrinkage import path_of
from oddsmith.io.images.judging import judge
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows
from oddsmith.model.selected import Selected
from oddsmith.report.naming import class_name
from oddsmith.report.plots import class_plots as performance
from oddsmith.report.plots import effect_plots as curve_plots
from oddsmith.report.plots import image_plots as pictures
from oddsmith.report.plots import residual_plots as diagnostic_plots
from oddsmith.report.plots import search_plots as choosing
from oddsmith.report.plots.degree_plot import ladder
from oddsmith.report.plots.forest import forest
from oddsmith.report.plots.image_plots import class_weights, confident_mistakes
from oddsmith.report.plots.plot import Plot
from oddsmith.report.plots.style import MOST_CLASSES
from oddsmith.selection import paths
from oddsmith.validation import grouped_diagnostics as diagnostics
from oddsmith.validation.assessment import Assessment, assess_training
from oddsmith.validation.curves import confusion_table

Variable = str | int
At = Mapping[str, Level] | None

_MOST_GROUPED = 100_000  # rows, of which only means are shown


class Plotter:
    """Without `include_rows`, no plot has a mark, an axis end or a step that belongs to one row."""

    def __init__(self, fit: Fit, include_rows: bool, level: float = 0.95) -> None:
        self.fit, self.include_rows, self.level = fit, include_rows, level

    @cached_property
    def model(self) -> Model:
        return self.fit._described

    @cached_property
    def rows(self) -> Rows:
        return self.fit._training_rows("This plot")

    @property
    def rows_if_any(self) -> Rows | None:
        return None if self.fit._rows is None else self.rows

    @cached_property
    def training(self) -> Assessment:
        return assess_training(self.model, self.rows)

    def forest(self) -> Plot:
        table = self.fit.table(self.level)
        return forest(self.model, table, self.level, notable_columns(self.model))

    def effect(self, x: Variable, by: Variable | None = None, at: At = None) -> Plot:
        names = self._names(x) if by is None else self._names(x, by)
        inputs = inputs_of(self.model, self.rows_if_any, names)
        return self._effect(self.model, inputs, held_values(self.model, inputs, at or {}), names)

    def _effect(
        self, model: Model, inputs: dict[str, Input], held: Setting, names: list[str]
    ) -> Plot:
        along, *others = (inputs[name] for name in names)
        sample, classes = self._sample([along, *others]), model.classes
        if not others:
            cases: list[tuple[Level, Setting, Sample | None]] = [("", held, sample)]
        elif model.family.n_predictors > 1:
            raise OddsmithError("With over two classes each has a curve already. Use at, not by.")
        else:
            cases = curves.split_by(others[0], held, sample, MOST_CLASSES)
        groups = [curves.groups_along(model, rows, along) if rows else None for _, _, rows in cases]
        if isinstance(along, Quantity) and not self.include_rows:
            along = widened(along, np.hstack([[], *(g.coordinates[0] for g in groups if g)]))
        traces = []
        for (name, setting, rows), grouped in zip(cases, groups, strict=True):
            curve = curves.curve(model, inputs, setting, along, self.level)
            if classes is not None and len(classes.labels) > 2:
                traces += [
                    curve_plots.Trace(class_name(model, label), curve, code, grouped, None)
                    for code, label in enumerate(classes.coded[:MOST_CLASSES])
                ]
                continue
            marks = curves.single_rows(model, rows) if rows and self.include_rows else None
            grouped = None if marks and classes is None else grouped
            traces.append(curve_plots.Trace(name, curve, int(bool(classes)), grouped, marks))
        title = names[1] if others else model.response.name if len(traces) > 1 else None
        held_text = curve_plots.held_note(inputs, held, names)
        return curve_plots.effect(model, along, traces, title, held_text, self.level)

    def boundary(self, x: Variable, y: Variable, at: At = None) -> Plot:
        model, names = self.model, self._names(x, y)
        if model.classes is None:
            raise OddsmithError("A linear model has no decision boundary. Use effect(x, by).")
        inputs = inputs_of(model, self.rows_if_any, names)
        held, sides = held_values(model, inputs, at or {}), [inputs[name] for name in names]
        sample = self._sample(sides)
        observe = curves.single_rows if self.include_rows else curves.groups_over
        # The mean of a group would lie between the levels of a factor.
        is_seen = self.include_rows or not any(isinstance(side, Categories) for side in sides)
        observed = observe(model, sample) if sample and is_seen else None
        across, up = (
            widened(side, observed.coordinates[at] if observed else np.zeros(0))
            if isinstance(side, Quantity) and not self.include_rows
            else side
            for at, side in enumerate(sides)
        )
        surface = curves.surface(model, inputs, held, across, up)
        held_text = curve_plots.held_note(inputs, held, names)
        are_groups = not self.include_rows
        return curve_plots.boundary(model, (across, up), surface, observed, are_groups, held_text)

    def roc(self, found: Assessment) -> Plot:
        metrics, rates = diagnostics.roc_curves(found, self.include_rows)
        return performance.roc(found.model, metrics, rates, found.basis)

    def calibration(self, found: Assessment, groups: int = 10) -> Plot:
        tables = diagnostics.risk_groups(found, groups, self.include_rows)
        return performance.calibration(found.model, tables, found.basis)

    def confusion(self, found: Assessment) -> Plot:
        table = confusion_table(found)
        return performance.confusion(found.model, table, found.basis, found.threshold)

    def test_confusion(self) -> Plot:
        model = self.model
        assert model.pictures and model.pictures.test and model.classes
        table = pd.DataFrame(model.pictures.test.confusion, model.classes.labels)
        return performance.confusion(model, table, "test images")

    def residuals(self) -> Plot:
        model = self.model
        if model.classes is None:
            found = diagnostics.linear_residuals(model, self.rows, self.include_rows)
            return diagnostic_plots.linear_residuals(model, found)
        groups = int(np.clip(np.sqrt(model.census.n_rows / model.family.n_predictors), 2, 40))
        tables = diagnostics.risk_groups(self.training, groups, self.include_rows)
        return diagnostic_plots.binned_residuals(model, tables)

    def influence(self) -> Plot:
        model = self.model
        if model.root is None:
            raise OddsmithError("A penalised fit has no measure of each row's influence.")
        if not self.include_rows:
            some = in_memory(self.rows, _MOST_GROUPED / model.census.n_rows)
            cooks = influence_table(model, some)["cooks"].to_numpy()
            return diagnostic_plots.grouped_influence(*diagnostics.influence_groups(cooks))
        table = influence_table(model, self.rows)
        marked = marked_rows(len(table), table["cooks"].to_numpy())
        return diagnostic_plots.influence(table.iloc[marked], len(table))

    def path(self) -> Plot:
        return choosing.path(self.model, path_of(self.model))

    def criterion(self, with_other_sizes: bool = True) -> Plot:
        selected, rows = self._selected(), self.rows_if_any if with_other_sizes else None
        return choosing.criterion(selected, paths.by_size(self.model, rows) if rows else None)

    def terms(self) -> Plot:
        return choosing.terms(self._selected())

    @cached_property
    def by_degree(self) -> pd.DataFrame:
        self._selected()
        return paths.by_degree(self.model, self.rows)

    def degree(self, variable: str | None = None) -> Plot:
        found = ladder(self.model, self.rows, self.by_degree, variable)
        widest = found.fits[max(found.fits)]
        inputs = inputs_of(widest, self.rows, [found.column])
        held = held_values(widest, inputs, {})
        effects = [self._effect(fit, inputs, held, [found.column]) for fit in found.fits.values()]
        return choosing.degree(self.model, found, effects)

    def weights(self) -> Plot:
        return pictures.weights(self.fit._model, class_weights(self.fit._model))

    def mistakes(self, data: Any = None, count: int = 15) -> Plot:
        model = self.fit._model
        if model.pictures is None:
            raise OddsmithError("Only a model from oddsmith.images has mistakes to show.")
        if not isinstance(count, int) or not 1 <= count <= 100:
            raise OddsmithError(f"count is {count!r}, but it must be a whole number, 1 to 100.")
        judged = getattr(self.fit, "_judged", None) if data is None else judge(model, data)
        if judged is None:
            raise OddsmithError("A saved model holds no images. Pass some, with their classes.")
        if not (found := confident_mistakes(judged, count)):
            raise OddsmithError("The model classifies all of these images correctly.")
        return pictures.mistakes(model, found)

    def _names(self, *wanted: Variable) -> list[str]:
        names = [find_input(self.model, name) for name in wanted]
        if len(set(names)) < len(names):
            raise OddsmithError(f"{names[0]!r} is given twice. Name two different variables.")
        return names

    def _sample(self, inputs: list[Input]) -> Sample | None:
        rows = self.rows_if_any
        return sample_of(self.model, rows, inputs) if rows else None

    def _selected(self) -> Selected:
        if self.model.selected is None:
            raise OddsmithError(
                "This plot shows a search. Choose the terms with select (--select)."
            )
        return self.model.selected
