"""Decide which rows a fit uses, and count those that it leaves out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np

from oddsmith.design.columns import Labels, Level, Numbers
from oddsmith.design.evaluation import evaluate_numbers, require_finite
from oddsmith.design.expressions import Name
from oddsmith.design.frame import Frame
from oddsmith.design.tables import Table
from oddsmith.engine.data.arrays import to_host
from oddsmith.engine.data.sources import add_each
from oddsmith.errors import OddsmithError, listing
from oddsmith.model.options import Options
from oddsmith.model.subset import take_subset


@dataclass(frozen=True)
class Census:
    n: float  # observations: the total of frequency weights and trials, else the rows used
    n_rows: int
    dropped_rows: int  # for missing values
    missing: dict[str, int]  # by column; a row may count in several
    weightless_rows: int = 0
    mean_weight: float = 1.0
    log_weight_sum: float = 0.0  # precision weights put it in the likelihood
    n_clusters: int | None = None
    notes: tuple[str, ...] = ()  # sentences: what was assumed in reading, what '.' left out
    n_strata: int | None = None  # as for clusters, those with a row in use
    outside_rows: int = 0  # of the subset

    @property
    def given_rows(self) -> int:
        return self.n_rows + self.dropped_rows + self.weightless_rows + self.outside_rows

    def describe_missing(self) -> str:
        counts = [f"{name} ({count:,})" for name, count in self.missing.items()]
        return ", ".join(counts[:12]) + (f" and {len(counts) - 12:,} more" if counts[12:] else "")


def row_weights(options: Options, frame: Frame) -> np.ndarray | None:
    """The weights of the rows, times their trials."""
    weights = None
    for name in filter(None, [options.weights, options.trials]):
        values = evaluate_numbers(Name(name), frame, {})
        weights = values if weights is None else weights * values
    return weights


def repeats_of(options: Options, frame: Frame) -> np.ndarray | None:
    """How many observations each row stands for."""
    return row_weights(options, frame) if options.weight_kind == "frequency" else None


def missing_cells(frame: Frame, columns: Sequence[str]) -> dict[str, np.ndarray]:
    """A mask for each of these columns that has missing values."""
    masks = ((name, frame[name].missing()) for name in columns)
    return {name: mask for name, mask in masks if mask.any()}


def suspect_array_columns(frame: Frame) -> list[str]:
    """The columns of the frame's array that may hold values that are not finite."""
    if frame.matrix is None:
        return []
    sums = np.zeros(frame.matrix.n_columns)
    for start in range(0, frame.n_rows, frame.matrix.block_rows):
        rows = frame.matrix.rows(slice(start, start + frame.matrix.block_rows))
        sums += to_host(rows.transposed_times(np.ones((1, rows.n_rows))))[0]
    return [name for name, at in frame.matrix_at.items() if not np.isfinite(sums[at])]


def take_census(table: Table, columns: Sequence[str], options: Options) -> tuple[Table, Census]:
    """Keep the rows that are in the subset, and have weight and a value in each of the columns."""
    table, outside = take_subset(table, options.subset)

    def sort_out(frame: Frame) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        weights = row_weights(options, frame)
        has_weight = np.ones(frame.n_rows, bool) if weights is None else weights != 0
        missing = {name: mask & has_weight for name, mask in missing_cells(frame, columns).items()}
        is_used = has_weight.copy()
        for mask in missing.values():
            is_used &= ~mask
        return is_used, has_weight, missing

    def count(frame: Frame) -> tuple[Any, ...]:
        is_used, has_weight, missing = sort_out(frame)
        _check_weights(options, frame, is_used)
        weights, used, weighted = row_weights(options, frame), is_used.sum(), has_weight.sum()
        total = used if weights is None else weights[is_used].sum()
        is_precision = weights is not None and options.weight_kind == "precision"
        logs = np.log(weights[is_used]).sum() if weights is not None and is_precision else 0.0
        by_column = Counter({name: int(mask.sum()) for name, mask in missing.items() if mask.any()})
        counts = int(used), int(weighted - used), int(frame.n_rows - weighted)
        return *counts, total, logs, by_column, _declared_levels(frame, variables, is_used)

    variables = [name for name in columns if name not in options.columns]
    used, dropped, weightless, total, logs, by_column, levels = table.map_reduce(count, add_each)
    missing = {name: by_column[name] for name in columns if name in by_column}
    n = total if options.weight_kind == "frequency" else used
    census = Census(
        float(n), used, dropped, missing, weightless, notes=table.origin.notes + _unused(levels)
    )
    census = replace(census, outside_rows=outside)
    if used == 0:
        raise OddsmithError(_why_no_rows(census))
    if dropped or weightless:
        table = table.changed(lambda frame: frame.rows(sort_out(frame)[0]))
    return table, replace(census, mean_weight=float(total / used), log_weight_sum=float(logs))


def _declared_levels(
    frame: Frame, columns: Sequence[str], is_used: np.ndarray
) -> list[tuple[str, tuple[Level, ...], np.ndarray]]:
    """The name of each categorical column, its levels, and how many rows used have each."""
    return [
        (name, column.levels, np.bincount(column.codes[is_used]))
        for name in columns
        if isinstance(column := frame.columns.get(name), Labels)
        and column.is_declared
        and column.order != "sorted"
    ]


def _unused(parts: list[tuple[str, tuple[Level, ...], np.ndarray]]) -> tuple[str, ...]:
    """Mention the declared levels that have no rows, and so no coefficient."""
    occurs: dict[str, dict[Level, bool]] = {}
    for name, levels, counts in parts:
        seen = occurs.setdefault(name, {})
        for level, count in zip_longest(levels, counts.tolist()):
            seen[level] = seen.get(level) or bool(count)
    return tuple(
        f"No row used has the declared level {listing(absent)} of {name}."
        for name, seen in occurs.items()
        if (absent := [level for level, is_seen in seen.items() if not is_seen])
    )


def _why_no_rows(census: Census) -> str:
    if census.dropped_rows:
        return (
            f"No rows are left: every one has a missing value, in {census.describe_missing()}. "
            "Leave the emptiest columns out of the formula."
        )
    if census.weightless_rows:
        return "No rows are left: every weight is zero. Check the weights."
    return "The data has no rows. Check that it is the table you meant."


def _check_weights(options: Options, frame: Frame, is_used: np.ndarray) -> None:
    for name in filter(None, [options.weights, options.trials]):
        column = frame[name]
        assert isinstance(column, Numbers)
        values = require_finite(np.where(is_used, column.values, 0), Name(name), frame)
        counts = name == options.trials or (
            options.weight_kind == "frequency" and not options.penalty
        )
        is_bad = (values < 0) | (counts & (values != np.floor(values)))
        if is_bad.any():
            row = int(np.argmax(is_bad))
            remedy = (
                "Weights and trials cannot be negative."
                if values[row] < 0
                else "Trials are whole numbers."
                if name == options.trials
                else 'Weights count repeats of a row, unless you pass weight_kind="sampling" '
                '(survey weights) or, for a linear model, "precision".'
            )
            raise OddsmithError(
                f"Column {name!r} has {values[row]:g} in {frame.describe_row(row)}. {remedy}"
            )
