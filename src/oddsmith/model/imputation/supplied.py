"""Pool fits to completions that were made elsewhere."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oddsmith.design.columns import Column, Labels, Numbers, find_levels
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.errors import OddsmithError, listing
from oddsmith.model.imputation.completions import Completions
from oddsmith.model.imputation.filled_fits import by_columns, fit_completions
from oddsmith.model.imputation.filling import Filling, emptied
from oddsmith.model.imputation.rubin import combine
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows


def pool_models(models: Sequence[Model], rows: Sequence[Rows] | None) -> tuple[Model, Rows | None]:
    """With their rows, the completions are fitted again on one schema."""
    _check_alike(models)
    first = models[0]
    with steady_arithmetic():
        if rows is not None:
            return _from_rows(first, rows)
        for number, model in enumerate(models, 1):
            ours, theirs = model.schema, first.schema
            if (ours.factors, ours.transforms) != (theirs.factors, theirs.transforms):
                raise OddsmithError(
                    f"Fit {number} has other levels, knots or scales than fit 1, and a saved or "
                    "pickled fit has no rows to refit. Pool the fits before they are saved."
                )
        return combine(models), None


def _check_alike(models: Sequence[Model]) -> None:
    if len(models) < 2:
        raise OddsmithError("Pooling needs the fits to two or more completions. Pass them all.")
    first = models[0]
    for number, model in enumerate(models, 1):
        options = model.options
        faults = {
            "is penalised, so it has no covariance. Fit without ridge and lasso": options.penalty,
            "had its terms chosen by a search. Pool the full fits, then select": model.selected,
            "has impute or min_count of its own. Fit each completion without": (
                model.pooled or options.impute or options.min_count
            ),
            f"has the formula {model.schema.formula}, unlike fit 1. Use one for all": (
                model.schema.formula != first.schema.formula
            ),
            "has other options than fit 1. Use the same for all": options != first.options,
            "has other classes, or another baseline, than fit 1. Code the outcome alike": (
                model.response.class_titles != first.response.class_titles
            ),
            f"used {model.census.n_rows:,} rows, and fit 1 used {first.census.n_rows:,}. "
            "Completions of one table have the same rows": model.census.n_rows
            != first.census.n_rows,
        }
        for fault, applies in faults.items():
            if applies:
                raise OddsmithError(f"These fits cannot be pooled: fit {number} {fault}.")


def _from_rows(first: Model, rows: Sequence[Rows]) -> tuple[Model, Rows]:
    """A cell on which the completions disagree must have been imputed."""
    tables = [by_columns(each.table) for each in rows]
    frames = [table.in_memory("Pooling") for table in tables]
    frame, formula, count = frames[0], first.schema.formula, len(frames)
    sources, gaps, donors, gapped = {}, {}, {}, {}
    for name in frame.columns:
        joined = _joined(name, [each[name] for each in frames])
        cells = (joined.codes if isinstance(joined, Labels) else joined.values).reshape(count, -1)
        is_gap = (cells != cells[0]).any(axis=0) & ~joined.missing()[: frame.n_rows]
        if not is_gap.any():
            continue
        if name in first.options.columns or is_gap.all():
            raise OddsmithError(
                f"The completions disagree on {name!r}, which cannot have been imputed. Give each "
                "the same rows, in the same order."
            )
        sources[name], gaps[name] = joined, np.flatnonzero(is_gap)
        donors[name] = np.arange(count)[:, None] * frame.n_rows + gaps[name]
        if name in formula.predictors:
            gapped[name] = emptied(joined.rows(slice(frame.n_rows)), is_gap)
    if not sources:
        raise OddsmithError("The fits all have the same data. Fit one to each completion.")
    table = tables[0].changed(lambda _: frame.with_columns(gapped))
    filling = Filling(gaps={name: len(at) for name, at in gaps.items()})
    completions = Completions(count, frame, sources, gaps, donors)
    model, found = fit_completions(
        formula, rows[0].given, table, first.census, first.options, completions, filling
    )
    return model, replace(found, given=table, unfilled=table)


def _joined(name: str, parts: list[Column]) -> Column:
    first = parts[0]
    if isinstance(first, Numbers):
        values = [part.values for part in parts if isinstance(part, Numbers)]
        if len(values) == len(parts):
            return Numbers(np.concatenate(values), first.is_boolean)
    elif all(isinstance(part, Labels) for part in parts):
        labels = [part.as_labels for part in parts]
        levels = tuple(dict.fromkeys(level for part in labels for level in part.levels))
        codes = [np.array([*find_levels(part.levels, levels), -1])[part.codes] for part in labels]
        return Labels(np.concatenate(codes), levels, first.is_declared, first.order)
    raise OddsmithError(
        f"{listing([name])} holds numbers in some completions and labels in others. Use one type."
    )
