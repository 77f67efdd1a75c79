"""All that led to a model, ready to be repeated on the rows of a fold or a bootstrap sample."""

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.design.columns import Labels, Numbers
from oddsmith.design.expressions import Call, Expression, Name, label
from oddsmith.design.formula import Formula
from oddsmith.design.frame import Frame
from oddsmith.design.tables import MemoryTable, Table
from oddsmith.errors import OddsmithError
from oddsmith.model.fitting import fit_table
from oddsmith.model.model import Model
from oddsmith.model.options import Options
from oddsmith.model.rows import Rows
from oddsmith.selection.choosing import reselect
from oddsmith.validation.assessment import OWN_WEIGHTS


@dataclass(frozen=True)
class Procedure:
    recipe: Model  # without its robust errors, which would not change a prediction
    table: Table
    frame: Frame  # before any imputation; each row has one outcome
    y: np.ndarray
    weights: np.ndarray
    clusters: np.ndarray | None

    @classmethod
    def of(cls, model: Model, rows: Rows, purpose: str, time_limit: float | None) -> "Procedure":
        """`time_limit` is for each search; by default it is that of the original one."""
        model.response.require_predictions()
        frame, y, weights = _outcomes(rows, purpose)
        groups = rows.encoder.groups
        clusters = groups.codes(frame) if groups and model.options.cluster else None
        return cls(_recipe(model, time_limit), rows.table, frame, y, weights, clusters)

    def on_one_thread(self) -> "Procedure":
        table = self.table
        return (
            replace(self, table=replace(table, threads=1)) if type(table) is MemoryTable else self
        )

    def request(self, at: np.ndarray, weights: np.ndarray) -> tuple[Formula, Table, Options]:
        """For the rows at these positions, with these weights."""
        recipe, frame = self.recipe, self.frame.rows(at)
        options, response, selected = recipe.options, recipe.response, recipe.selected
        if options.weights or options.trials:
            frame = frame.with_columns({OWN_WEIGHTS: Numbers(weights)})
            options = replace(options, weights=OWN_WEIGHTS)
        if response.has_classes and not options.trials:
            options = replace(options, baseline=response.classes.coded[self.y[at].min()])
        formula = fittable(recipe.schema.formula if selected is None else selected.scope, frame)
        return formula, self.table.changed(lambda _: frame), options

    def fit(self, at: np.ndarray, weights: np.ndarray) -> tuple[Model, Rows]:
        formula, table, options = self.request(at, weights)
        if (selected := self.recipe.selected) is None:
            return fit_table(formula, table, options)
        selected = replace(selected, scope=formula)
        return reselect(replace(self.recipe, options=options, selected=selected), table)


def _outcomes(rows: Rows, purpose: str) -> tuple[Frame, np.ndarray, np.ndarray]:
    frame, y, weights = rows.encoder.outcomes(rows.to_refit(purpose).in_memory(purpose))
    response, trials = rows.encoder.schema.formula.response, rows.encoder.options.trials
    if trials:
        used = rows.encoder.schema.formula.predictors
        if not isinstance(response, Name) or {trials, response.name}.intersection(used):
            raise OddsmithError(
                f"{purpose} splits each row's trials, so {label(response)!r} and {trials!r} "
                "must be columns of their own that no term uses. Copy them to new columns."
            )
        one_each = {response.name: Numbers(y.astype(float)), trials: Numbers(np.ones(len(y)))}
        frame = frame.with_columns(one_each)
    return frame, y, np.ones(len(y)) if weights is None else weights


def _recipe(model: Model, time_limit: float | None) -> Model:
    selected = model.selected
    if time_limit is not None:
        if selected is None or not time_limit > 0:
            raise OddsmithError("time_limit is a positive number of seconds, for a selected model.")
        selected = replace(selected, request=replace(selected.request, time_limit=time_limit))
    options = replace(
        model.options, cov="model", cluster=None, strata=None, subset=None, event=None
    )
    return replace(model, options=options, selected=selected)


def fittable(formula: Formula, frame: Frame) -> Formula:
    """Leave out the terms of a factor that has only one level in these rows."""

    def has_one_level(part: Expression) -> bool:
        is_declared = isinstance(part, Call) and part.function == "C"
        inner = part.arguments[0] if isinstance(part, Call) and is_declared else part
        column = frame.columns.get(inner.name) if isinstance(inner, Name) else None
        if column is None or not (is_declared or isinstance(column, Labels)):
            return False
        return len(np.unique(column.as_labels.codes[~column.missing()])) <= 1

    lost = set(filter(has_one_level, formula.parts))
    return replace(formula, terms=tuple(term for term in formula.terms if lost.isdisjoint(term)))
