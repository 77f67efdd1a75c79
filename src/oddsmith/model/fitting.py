"""From a formula and a table to a model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from oddsmith.design import limits
from oddsmith.design.evaluation import evaluate_numbers, require_finite
from oddsmith.design.expressions import Name, columns_in
from oddsmith.design.formula import Formula, term_label
from oddsmith.design.frame import Frame
from oddsmith.design.learning import learn_schema
from oddsmith.design.schema import Schema
from oddsmith.design.tables import Table
from oddsmith.engine.data.partitions import Shape
from oddsmith.engine.data.sources import with_columns
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.engine.families.logit import Logit
from oddsmith.engine.progress import quietly
from oddsmith.engine.solvers.cholesky import NonFiniteError
from oddsmith.engine.solvers.solve import solve
from oddsmith.errors import ConvergenceError, OddsmithError
from oddsmith.model.balancing import awaits_balance, balanced
from oddsmith.model.census import Census, repeats_of, suspect_array_columns, take_census
from oddsmith.model.encoder import Encoder, offset_terms
from oddsmith.model.groups import find_groups
from oddsmith.model.magnitudes import check_magnitudes
from oddsmith.model.model import Model
from oddsmith.model.options import Options
from oddsmith.model.responses.kinds import RESPONSES, response_of
from oddsmith.model.rows import Rows
from oddsmith.model.sandwich import robust_root
from oddsmith.model.saturated import saturated_model

_QUICKLY_SEPARATED = 1_000  # coefficients; with more, proving separation takes minutes


def fit_table(
    formula: Formula, table: Table, options: Options, complete_in: Sequence[str] = ()
) -> tuple[Model, Rows]:
    """The one route from a request to a model, which folds and bootstrap samples take too.

    A row must also have values in `complete_in`, which are columns that the formula need not use.
    """
    if awaits_balance(options):
        required = replace(formula, terms=()) if options.impute else formula
        counted = prepare(required, table, options, complete_in)[0].response
        model, rows = fit_table(formula, *balanced(table, counted, options), complete_in)
        if model.response.classes.totals == counted.classes.totals:
            return model, rows
        # An array's gaps show only in a fit.
        return fit_table(formula, *balanced(table, model.response, options), complete_in)
    if not (options.impute or options.min_count):
        return fit_complete(formula, table, options, complete_in)
    from oddsmith.model.imputation.filled_fits import fit_filled

    with steady_arithmetic():
        return fit_filled(formula, table, options, complete_in)


def fit_complete(
    formula: Formula, table: Table, options: Options, complete_in: Sequence[str] = ()
) -> tuple[Model, Rows]:
    """Drop incomplete rows, learn the schema, and estimate."""
    with steady_arithmetic():
        rows, census = prepare(formula, table, options, complete_in)
        try:
            return estimate(rows, census)
        except NonFiniteError:
            # An array is not searched for missing values until a sum over it shows that it has any.
            suspects = table.map_reduce(suspect_array_columns, lambda a, b: sorted({*a, *b}))
            if not suspects:
                check_magnitudes(rows)
                raise
        except ConvergenceError:
            check_magnitudes(rows)
            raise
        rows, census = prepare(formula, table, options, [*suspects, *complete_in])
        rows.table.map_reduce(lambda frame: _require_finite(frame, suspects), max)
        return estimate(rows, census)


def prepare(
    formula: Formula, given: Table, options: Options, suspects: Sequence[str] = ()
) -> tuple[Rows, Census]:
    """Do all that comes before the solver. `suspects` are other columns that may have gaps."""
    own = given.own_columns()
    checked = own.union(suspects)
    predictors = formula.predictors_among(checked)
    used = [*columns_in(formula.response), *predictors, *columns_in(*formula.offsets)]
    columns = [
        name for name in dict.fromkeys([*used, *options.columns, *suspects]) if name in checked
    ]
    table, census = take_census(given, columns, options)
    schema = learn_schema(formula, table, partial(repeats_of, options), own)
    return rows_coded(schema, given, table, census, options)


def rows_coded(
    schema: Schema, given: Table, table: Table, census: Census, options: Options
) -> tuple[Rows, Census]:
    """`table` holds the rows in use, which are complete."""
    repeats = partial(repeats_of, options)
    classes = RESPONSES[options.kind].learn(schema, table, repeats, options, census)
    response = response_of(schema, classes, options)
    _check_size(schema, response.family.n_predictors, census, options)
    if notes := response.notes(table):
        census = replace(census, notes=census.notes + notes)
    groups, census = find_groups(given, table, options, census)
    encoder = Encoder(schema, classes, options, census.mean_weight, groups)
    shape = None
    if not (options.trials or options.matched):  # they split rows, and leave sets out
        shape = Shape(census.n_rows, schema.n_columns, len(classes.labels) if classes else 1)
    return Rows(given, table, encoder, table.source(encoder, shape)), census


def estimate(rows: Rows, census: Census) -> tuple[Model, Rows]:
    schema, classes, options = rows.encoder.schema, rows.encoder.classes, rows.encoder.options
    family, intercept, penalised = rows.response.family, schema.formula.intercept, None
    if options.penalty:
        from oddsmith.model.penalised import fit_penalised

        solution, penalised = fit_penalised(rows, census)
    elif options.firth:
        from oddsmith.engine.solvers.firth import solve_firth

        solution = solve_firth(rows.source, cast(Logit, family), intercept=intercept)
    else:
        solution = solve(rows.source, family, intercept=intercept)
    model = Model(options, schema, classes, census, solution, _null_loss(rows), penalised=penalised)
    check_magnitudes(rows, model)
    if family.n_dispersions and not penalised and model.df_residual <= 0:
        raise _too_few_rows(schema, census)
    if saturated := saturated_model(rows.table, rows.encoder):
        model = replace(model, saturated=saturated)
    if options.is_robust:
        model = replace(model, robust_root=robust_root(model, rows))
    return model, rows


def _null_loss(rows: Rows) -> float:
    """Of the intercept and the offset alone; as in R, with no intercept if the fit has none."""
    response = rows.response
    schema, options, intercept = (
        response.schema,
        response.options,
        response.schema.formula.intercept,
    )
    are_totals_enough = options.weight_kind == "frequency" and not offset_terms(schema, options)
    totals = response.classes.totals if are_totals_enough else ()
    if (loss := response.family.null_loss(rows.source, intercept, totals)) is not None:
        return loss
    source = with_columns(rows.source, np.arange(int(intercept)))
    with quietly():
        return solve(source, response.family, intercept=intercept).loss


def _require_finite(frame: Frame, columns: Sequence[str]) -> int:
    for column in map(Name, columns):
        require_finite(evaluate_numbers(column, frame, {}), column, frame)
    return frame.n_rows


def _check_size(schema: Schema, n_predictors: int, census: Census, options: Options) -> None:
    if options.penalty:
        return
    if schema.n_columns > census.n:
        raise _too_few_rows(schema, census)
    if (count := schema.n_columns * n_predictors) > limits.UNPENALISED_COEFFICIENTS:
        raise OddsmithError(
            f"The model has {count:,} coefficients; without a penalty the limit is "
            f"{limits.UNPENALISED_COEFFICIENTS:,}. Use fewer terms or classes, or pass ridge."
        )
    if count > max(_QUICKLY_SEPARATED, 2 * census.n):
        raise OddsmithError(
            f"The model has {count:,} coefficients for {census.n:,.0f} rows, so the classes are "
            'all but sure to be separated, with no finite estimates. Pass a ridge, as ridge="cv".'
        )


def _too_few_rows(schema: Schema, census: Census) -> OddsmithError:
    widths = {term: len(columns) for term, columns in schema.term_columns.items()}
    widest = max(widths, key=widths.__getitem__, default=())
    blame = ""
    if widths.get(widest, 0) > 5:
        blame = f" {term_label(widest)} alone has {widths[widest]:,}."
    dropped = census.dropped_rows
    lost = f" ({dropped:,} more have missing values in {census.describe_missing()})" * (dropped > 0)
    return OddsmithError(
        f"There are too few rows: {census.n:,.0f}{lost}, for a model with {schema.n_columns:,} "
        f"columns.{blame} Use fewer terms, or a ridge or lasso penalty."
    )
