"""Repeat all that led to a model on a bootstrap sample, and predict the original rows.

A separated sample has no maximum of its likelihood. It is recognised by Newton's method stalling,
with no proof, and is fitted with one more observation, spread evenly over its rows and the classes.
A row that it would have predicted with certainty then has a risk of about 1 / (K n).
"""

from dataclasses import dataclass, replace
from math import nan

import numpy as np

from oddsmith.design.tables import MemoryTable
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import MemorySource
from oddsmith.engine.solution import Solution
from oddsmith.engine.solvers.maximum_likelihood import maximise_unless_stalled
from oddsmith.engine.solvers.solve import solve
from oddsmith.model.fitting import prepare
from oddsmith.model.model import Model
from oddsmith.model.prediction import is_undetermined, predict_frame
from oddsmith.model.rows import Rows
from oddsmith.model.selected import Request
from oddsmith.selection.choosing import search, space_of
from oddsmith.selection.scope import Scope
from oddsmith.selection.search_space import SearchSpace
from oddsmith.validation.refitting import Procedure
from oddsmith.validation.scored_rows import Predicted


@dataclass(frozen=True)
class Sample:
    at: np.ndarray  # the rows drawn; one occurs again unless its weight counts its repeats
    weights: np.ndarray  # of each of those

    def by_row(self, n_rows: int) -> np.ndarray:
        return np.bincount(self.at, self.weights, n_rows)


@dataclass(frozen=True)
class SampleFit:
    predicted: Predicted  # the original rows
    is_separated: bool
    is_calibrated: bool  # on its own sample, as maximum likelihood with an intercept is
    stopped_by: str | None = None  # of its search


@dataclass(frozen=True)
class FromTable:
    """Any procedure: each sample is a table, which takes the route of the original fit."""

    procedure: Procedure

    def __call__(self, sample: Sample) -> SampleFit:
        procedure, recipe = self.procedure, self.procedure.recipe
        if _is_maximum_likelihood(recipe) and recipe.selected is None:
            formula, table, options = procedure.request(sample.at, sample.weights)
            rows, census = prepare(formula, table, options)
            block, encoder = rows.source.sample(rows.source.n_rows), rows.encoder
            solution, is_separated = _finite_solution(recipe, block, formula.intercept, None)
            model = Model(options, encoder.schema, encoder.classes, census, solution, nan)
        else:
            model, rows = procedure.fit(sample.at, sample.weights)
            is_separated = bool(model.solution.separation or getattr(model.pooled, "separated", 0))
            model = made_finite(model, rows)
        stopped_by = model.selected.stopped_by if model.selected else None
        return SampleFit(predicted_rows(model, procedure), is_separated, False, stopped_by)


@dataclass(frozen=True)
class FromDesign:
    """Where no column is learned from the rows, a sample is other weights on the same design."""

    model: Model
    whole: Block
    searching: tuple[SearchSpace, Request] | None

    def __call__(self, sample: Sample) -> SampleFit:
        model, whole, stopped_by = self.model, self.whole, None
        weights, matrix, intercept = sample.by_row(whole.n_rows), whole.matrix, _intercept(model)
        block = Block(matrix, whole.y, weights, whole.offset).rows(np.flatnonzero(weights))
        start = None if model.solution.separation else model.solution.by_predictor
        if self.searching:
            space, request = self.searching
            found = search(replace(space, source=MemorySource(block)), request, 1)
            columns, stopped_by = space.columns_of(found.best[0].subset), found.stopped_by
            matrix, start = matrix.columns(columns), None
            block = block.with_matrix(block.matrix.columns(columns))
        solution, is_separated = _finite_solution(model, block, intercept, start)
        eta, thresholds = matrix.times(solution.coef), solution.parameters[solution.coef.size :]
        if len(solution.aliased):
            eta[:, is_undetermined(solution, matrix)] = np.nan
        own = np.ones(whole.n_rows) if whole.weights is None else whole.weights
        family = model.family.at(thresholds)
        predicted = Predicted(family, thresholds, eta, whole.offset, whole.y, own)
        return SampleFit(predicted, is_separated, intercept and not is_separated, stopped_by)


def sample_fitter(procedure: Procedure, rows: Rows) -> FromDesign | FromTable:
    model, selected = procedure.recipe, procedure.recipe.selected
    is_fixed = _is_maximum_likelihood(model) and isinstance(rows.table, MemoryTable)
    if not is_fixed or (selected and selected.is_refitted):
        return FromTable(procedure)
    if selected:
        rows = prepare(selected.scope, rows.table, rows.encoder.options)[0]
    if rows.encoder.schema.transforms:
        return FromTable(procedure)
    source, searching = rows.source, None
    if selected:
        request = replace(selected.request, top=1)
        space = space_of(model, rows, Scope(rows.encoder.schema), request)
        source, searching = space.source, (space, request)
    return FromDesign(model, source.sample(source.n_rows), searching)


def predicted_rows(model: Model, procedure: Procedure) -> Predicted:
    prediction = predict_frame(model, procedure.frame, "nan")
    return Predicted.of(model, procedure.frame, prediction, procedure.y, procedure.weights)


def made_finite(model: Model, rows: Rows) -> Model:
    if model.solution.separation is None:
        return model
    source = rows.stacked.source
    solution = _with_one_more(model, source.sample(source.n_rows), _intercept(model), None)
    return replace(model, solution=solution)


def _is_maximum_likelihood(model: Model) -> bool:
    """Of the rows as they are."""
    options = model.options
    return not (options.penalty or options.firth or options.impute or options.min_count)


def _intercept(model: Model) -> bool:
    return model.schema.formula.intercept


def _finite_solution(
    model: Model, block: Block, intercept: bool, start: np.ndarray | None
) -> tuple[Solution, bool]:
    """Also says whether the rows are separated."""
    family = model.response.family
    if family.is_quadratic or block.matrix.n_columns == 0:
        return solve(MemorySource(block), family, intercept=intercept), False
    found = maximise_unless_stalled(MemorySource(block), family, intercept=intercept, start=start)
    return found or _with_one_more(model, block, intercept, start), found is None


def _with_one_more(
    model: Model, block: Block, intercept: bool, start: np.ndarray | None
) -> Solution:
    n_classes, n = len(model.response.classes.labels), block.n_rows
    every = block.rows(np.tile(np.arange(n), n_classes))
    y = np.arange(n_classes, dtype=np.int16).repeat(n)
    weights = every.weighted((every.y == y) + 1 / (n_classes * model.census.n))
    source = MemorySource(Block(every.matrix, y, weights, every.offset))
    family = model.response.family
    found = maximise_unless_stalled(source, family, intercept=intercept, start=start)
    return found or solve(source, family, intercept=intercept)
