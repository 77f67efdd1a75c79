"""Repeat all that led to a model on a bootstrap sample, and predict the original rows.

A separated sample has no maximum of its likelihood. It is recognised by Newton's method stalling,
with no proof, and is fitted with one more observation, spread evenly over its rows and the classes.
A row that it would have predicted with certainty then has a risk of about 1 / (K n).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import nan

import numpy as np

from oddsmith.design.tables import MemoryTable
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import MemorySource
from oddsmith.engine.families.family import Family
from oddsmith.engine.objective import PROBE_ROWS, Likelihood
from oddsmith.engine.solution import Solution
from oddsmith.engine.solvers.basis import Basis, choose_shift
from oddsmith.engine.solvers.maximum_likelihood import maximise_unless_stalled
from oddsmith.engine.solvers.newton import factor_of, take_full_steps
from oddsmith.engine.solvers.solve import solve
from oddsmith.model.fitting import prepare
from oddsmith.model.model import Model
from oddsmith.model.prediction import is_undetermined, predict_frame
from oddsmith.model.rows import Rows
from oddsmith.model.selected import Request
from oddsmith.selection.choosing import search, space_of
from oddsmith.selection.scope import Scope
from oddsmith.selection.search_space import SearchSpace
from oddsmith.validation.correction import STALL
from oddsmith.validation.refitting import Procedure
from oddsmith.validation.scored_rows import Predicted

# Multiplications in a Hessian. A smaller fit is mostly Python, and threads only slow each other.
SMALL_WORK = 2e6
_MOST_CONDITION = 1e9  # of a Hessian that is trusted for predictions; an absent level gives 1e15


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
        predicted = _beside_outcomes(model.family.at(thresholds), thresholds, eta, whole)
        return SampleFit(predicted, is_separated, intercept and not is_separated, stopped_by)


@dataclass(frozen=True)
class FromSmallDesign:
    """The same, where setting up a fit would cost more than making it.

    The centred design is prepared once, and a row that is not drawn has a weight of zero. A sample
    that needs any safeguard takes the general route.
    """

    general: FromDesign
    centred: Block
    with_every_class: Block
    start: np.ndarray

    @classmethod
    def of(cls, general: FromDesign) -> "FromSmallDesign":
        whole, model = general.whole, general.model
        basis = Basis.whole(whole.matrix.n_columns, choose_shift(whole, whole.n_rows))
        centred, start = basis.change(whole), basis.from_original(model.solution.coef).ravel()
        return cls(general, centred, _with_every_class(model, centred), start)

    def __call__(self, sample: Sample) -> SampleFit:
        model, centred = self.general.model, self.centred
        weights = sample.by_row(centred.n_rows)
        likelihood = self._likelihood(centred, weights)
        coef, found = take_full_steps(likelihood, self.start, STALL)
        if is_separated := found is None and _is_flat(likelihood, coef):
            likelihood = self._likelihood(
                self.with_every_class, _one_more(model, centred.y, weights)
            )
            found = take_full_steps(likelihood, self.start, STALL)[1]
        if found is None or found.factor.condition > _MOST_CONDITION:
            return self.general(sample)
        eta = centred.matrix.times(found.coef.reshape(likelihood.shape))
        predicted = _beside_outcomes(model.family, np.zeros(0), eta, centred)
        return SampleFit(predicted, is_separated, not is_separated)

    def _likelihood(self, rows: Block, weights: np.ndarray) -> Likelihood:
        block = Block(rows.matrix, rows.y, weights, rows.offset)
        return Likelihood(MemorySource(block), self.general.model.family, block)


def _is_flat(likelihood: Likelihood, coef: np.ndarray) -> bool:
    here = likelihood(coef, 1.0)
    return bool(here.gradient @ factor_of(here).solve(here.gradient) < 2 * STALL)


def _beside_outcomes(
    family: Family, thresholds: np.ndarray, eta: np.ndarray, whole: Block
) -> Predicted:
    weights = np.ones(whole.n_rows) if whole.weights is None else whole.weights
    return Predicted(family, thresholds, eta, whole.offset, whole.y, weights)


def sample_fitter(procedure: Procedure, rows: Rows) -> Callable[[Sample], SampleFit]:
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
    general = FromDesign(model, source.sample(source.n_rows), searching)
    solution, family = model.solution, model.family
    is_small = source.n_rows * solution.coef.size**2 < SMALL_WORK and source.n_rows <= PROBE_ROWS
    is_regular = _intercept(model) and not (
        selected or solution.separation or len(solution.aliased)
    )
    has_full_steps = family.kernel is not None and not family.is_quadratic
    return FromSmallDesign.of(general) if is_small and is_regular and has_full_steps else general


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
    weights = _one_more(model, block.y, block.weighted(np.ones(block.n_rows)))
    source = MemorySource(replace(_with_every_class(model, block), weights=weights))
    family = model.response.family
    found = maximise_unless_stalled(source, family, intercept=intercept, start=start)
    return found or solve(source, family, intercept=intercept)


def _with_every_class(model: Model, block: Block) -> Block:
    """The rows once with each class as their outcome."""
    classes = np.arange(len(model.response.classes.labels), dtype=np.int16)
    every = block.rows(np.tile(np.arange(block.n_rows), len(classes)))
    return Block(every.matrix, classes.repeat(block.n_rows), None, every.offset)


def _one_more(model: Model, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weights of `_with_every_class`: the rows' own, and their shares of one observation."""
    n_classes = len(model.response.classes.labels)
    is_own = y == np.arange(n_classes)[:, None]
    return ((is_own + 1 / (n_classes * model.census.n)) * weights).ravel()
