"""Fit with `impute` or `min_count`: `fit_table` comes here, so every refit repeats all of it.

The `Rows` of such a fit have three forms. `unfilled` is what a fold or a bootstrap sample starts
from. `table` is filled as new rows will be, without the outcome, so its residuals and metrics are
those of the predictions. `stacked` has the completions, for a search and for averaged effects.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.design.columns import Numbers
from oddsmith.design.evaluation import require_finite
from oddsmith.design.expressions import Name, columns_in
from oddsmith.design.formula import Formula
from oddsmith.design.frame import Frame
from oddsmith.design.learning import learn_schema
from oddsmith.design.schema import Schema
from oddsmith.design.tables import Table
from oddsmith.engine.data.matrix import DesignMatrix
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.engine.progress import quietly, report_progress
from oddsmith.errors import OddsmithError
from oddsmith.model.census import Census, missing_cells, repeats_of, take_census
from oddsmith.model.encoder import Encoder
from oddsmith.model.fitting import estimate, fit_complete, prepare, rows_coded
from oddsmith.model.imputation.completions import Completions, shared
from oddsmith.model.imputation.filling import Filling, Regressions
from oddsmith.model.imputation.imputing import impute, regressors_of
from oddsmith.model.imputation.pooled import Pooled
from oddsmith.model.imputation.rubin import combine
from oddsmith.model.imputation.simple_fill import (
    learn_constants,
    open_factors,
    rare_levels,
    without_indicators,
)
from oddsmith.model.model import Model
from oddsmith.model.options import Options
from oddsmith.model.rows import Rows


def fit_filled(
    formula: Formula, given: Table, options: Options, complete_in: Sequence[str]
) -> tuple[Model, Rows]:
    formula = without_indicators(formula) if options.impute == "fill" else formula
    required = [*columns_in(formula.response, *formula.offsets), *options.columns]
    if options.impute:
        whole = by_columns(given)
    elif given.map_reduce(lambda frame: frame.matrix is not None, max):  # which has no labels
        return fit_complete(formula, given, options, complete_in)
    else:
        whole, required = given, [*required, *formula.predictors, *complete_in]
    unfilled, census = take_census(whole, list(dict.fromkeys(required)), options)
    if options.impute:
        _check_values(unfilled.in_memory("Imputation"), [*formula.predictors, *options.auxiliary])
    factors = open_factors(formula, unfilled, partial(repeats_of, options))
    filling = Filling(rare=rare_levels(factors, options.min_count or 0))
    table = unfilled.changed(partial(filling.marked, variables=factors))

    def coded(formula: Formula, table: Table) -> tuple[Rows, Census]:
        return rows_coded(_schema_of(formula, table, options), whole, table, census, options)

    if not options.impute:
        model, rows = estimate(*coded(formula, table))
        return replace(model, filling=filling), replace(rows, given=given, unfilled=unfilled)

    frame = table.in_memory("Imputation")
    weights, gaps = _repeats(options, frame), missing_cells(frame, formula.predictors)
    filling = replace(filling, gaps={name: int(mask.sum()) for name, mask in gaps.items()})
    if options.impute == "fill":
        fewest = options.min_count or 0
        filling = learn_constants(filling, frame, formula.predictors, factors, weights, fewest)
        frame = filling.filled(filling.marked(frame, factors), gaps, {})
        terms = sorted([*formula.terms, *zip(map(Name, filling.indicators))], key=len)
        formula, table = replace(formula, terms=tuple(terms)), table.changed(lambda _: frame)
        model, rows = estimate(*coded(formula, table))
        model = replace(model, filling=filling)
    elif gaps:
        bare = replace(formula, terms=(), intercept=True)
        encoder = coded(bare, table)[0].encoder
        completions = impute(formula, frame, encoder, getattr(given, "threads", 1))
        model, rows = fit_completions(formula, whole, table, census, options, completions, filling)
    else:
        model, rows = estimate(*coded(formula, table))
        model = replace(model, filling=_with_regressions(filling, formula, frame, options))
    return model, replace(rows, given=given, unfilled=unfilled)


def fit_completions(
    formula: Formula,
    given: Table,
    table: Table,
    census: Census,
    options: Options,
    completions: Completions,
    filling: Filling,
) -> tuple[Model, Rows]:
    """`table` holds the rows used, with their gaps."""
    stack = completions.stack
    schema = _schema_of(formula, table.changed(lambda _: stack), options)
    filling = _with_regressions(filling, formula, stack, options)
    rows, census = rows_coded(schema, given, _filled(filling, schema, table), census, options)
    rows = replace(rows, completions=completions)
    return replace(fit_pooled(rows, census), filling=filling), rows


def fit_again(model: Model, rows: Rows, formula: Formula, options: Options) -> tuple[Model, Rows]:
    """Fit other terms of the same variables to the same rows, with the same values in the gaps."""
    if model.filling is None or rows.unfilled is None:
        again, its_rows = fit_complete(formula, rows.table, options)
        return replace(again, census=model.census), replace(its_rows, given=rows.given)
    filling, table = model.filling.only(formula.predictors), rows.table
    with steady_arithmetic():
        schema = _schema_of(formula, rows.stack, options)
        if rows.completions:  # fewer predictors fill one another differently
            frame = rows.unfilled.in_memory("Imputation")
            own = {name: frame[name] for name in filling.gaps_in(frame)}
            table = table.changed(lambda f: filling.marked(f.with_columns(own), schema.variables))
            table = _filled(filling, schema, table)
        rows = replace(rows, table=table, encoder=replace(rows.encoder, options=options))
        rows, census = rows.coded_as(schema), model.census
        again = fit_pooled(rows, census) if rows.completions else estimate(rows, census)[0]
    return replace(again, filling=filling), rows


def prepare_again(model: Model, rows: Rows, formula: Formula) -> tuple[Rows, Census]:
    """The same rows, with the same values in their gaps, coded for other terms."""
    if rows.completions is None:
        # A refit has forgotten the gaps in the variables that it does not use.
        is_refitted = model.selected and model.selected.is_refitted
        gaps = formula.predictors if is_refitted else list(model.census.missing)
        return prepare(formula, rows.table, model.options, gaps)
    return rows.coded_as(_schema_of(formula, rows.stack, model.options)), model.census


def fit_pooled(rows: Rows, census: Census) -> Model:
    """Fit every completion of these rows, and combine the fits."""
    options, completions = rows.encoder.options, rows.completions
    assert completions is not None
    if options.penalty:
        return _fit_penalised(rows, census)
    models = _fit_each(rows, rows.encoder, census)
    separated = [model for model in models if model.solution.separation]
    if not separated:
        return combine(models)
    # The mean of estimates is infinite if even one is, and their variance is undefined.
    try:
        firth = replace(rows.encoder, options=replace(options, firth=True))
    except OddsmithError:  # this kind of model has no such estimates
        return combine(models)
    return replace(combine(_fit_each(rows, firth, census), len(separated)), options=options)


def _completion(rows: Rows, encoder: Encoder, number: int) -> Rows:
    assert rows.completions is not None
    frame = rows.completions.completed(number)
    table = rows.table.changed(lambda _: frame)
    return Rows(table, table, encoder, table.source(encoder))


def _fit_each(rows: Rows, encoder: Encoder, census: Census) -> list[Model]:
    assert rows.completions is not None
    models, count = [], rows.completions.count
    for number in range(count):
        report_progress(f"Fitting completion {number + 1:,} of {count:,}", number / count)
        with quietly():
            models.append(estimate(_completion(rows, encoder, number), census)[0])
    return models


def _fit_penalised(rows: Rows, census: Census) -> Model:
    """One fit to the stack, so that a lasso drops the same columns from every completion.

    A strength is chosen on one completion: in the stack, a held-out row would have copies.
    """
    options, stacked, chosen = rows.encoder.options, rows.stacked, None
    assert options.penalty is not None and rows.completions is not None
    if options.penalty.criterion:
        chosen = estimate(_completion(rows, rows.encoder, 0), census)[0].penalised
        assert chosen is not None
        fixed = replace(options.penalty, ridge=chosen.ridge, lasso=chosen.lasso)
        encoder = replace(rows.encoder, options=replace(options, penalty=fixed))
        stacked = replace(stacked, encoder=encoder)
    model = estimate(stacked, census)[0]
    assert model.penalised is not None
    penalised = replace(
        model.penalised, asked=options.penalty, path=chosen.path if chosen else None
    )
    pooled = Pooled(rows.completions.count, None, float(model.df_residual))
    return replace(model, options=options, penalised=penalised, pooled=pooled)


def by_columns(table: Table) -> Table:
    """With the columns of any array set apart, so that they can be filled."""
    frame = table.in_memory("Imputation")
    if frame.matrix is None:
        return table
    if not isinstance(frame.matrix, DesignMatrix):
        raise OddsmithError("A sparse matrix cannot be imputed. Pass a dense one, or drop impute.")
    columns = {name: frame[name] for name in frame.matrix_at} | dict(frame.columns)
    return table.changed(lambda _: Frame(columns, frame.positions, frame.index))


def _check_values(frame: Frame, names: list[str]) -> None:
    for name in names:
        if (is_gap := (column := frame[name]).missing()).all():
            raise OddsmithError(
                f"Column {name!r} has no value in any row used, so there is nothing to impute it "
                "from. Leave it out."
            )
        if isinstance(column, Numbers):
            require_finite(np.where(is_gap, 0, column.values), Name(name), frame)


def _repeats(options: Options, frame: Frame) -> np.ndarray:
    repeats = shared(repeats_of(options, frame), frame)
    return np.ones(frame.n_rows) if repeats is None else repeats


def _schema_of(formula: Formula, table: Table, options: Options) -> Schema:
    return learn_schema(formula, table, partial(_repeats, options), formula.predictors)


def _with_regressions(
    filling: Filling, formula: Formula, frame: Frame, options: Options
) -> Filling:
    weights = _repeats(options, frame)
    regressors = regressors_of(formula, frame, formula.predictors, weights)
    return replace(filling, regressions=Regressions.learn(regressors, frame, weights))


def _filled(filling: Filling, schema: Schema, table: Table) -> Table:
    return table.changed(lambda f: filling.filled(f, filling.gaps_in(f), schema.variables))
