"""`describe`: choose and type the columns of Table 1."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Literal, get_args

import numpy as np

from oddsmith.api.dot import numeric_keys, why_left_out
from oddsmith.api.resources import Resources
from oddsmith.design.columns import Column, Labels, Numbers, as_number
from oddsmith.design.evaluation import evaluate_numbers, require_finite
from oddsmith.design.expressions import Name
from oddsmith.design.frame import Frame
from oddsmith.design.names import match_names, spelling_variants
from oddsmith.design.tables import MemoryTable
from oddsmith.design.variables import FEW_VALUES
from oddsmith.errors import OddsmithError, listing
from oddsmith.inference.descriptives import Grouping, Summary, in_order
from oddsmith.io.training_files import protect
from oddsmith.io.user_data import is_dask, named_columns
from oddsmith.io.wanted import Wanted
from oddsmith.model.census import take_census
from oddsmith.model.options import Options, require_choice
from oddsmith.report.figures import counted
from oddsmith.report.tables.paper_table import PaperTable, variable_labels
from oddsmith.report.tables.table_one import table_one

_MOST_GROUPS = 12
_MOST_LEVELS, _MOST_NAMED_LEVELS = 50, 500

Names = str | Iterable[str]


def describe(
    data: Any,
    by: str | None = None,
    *,
    columns: Names | None = None,
    labels: Mapping[str, str] | None = None,
    categorical: Names = (),
    numeric: Names = (),
    summary: Summary = "both",
    tests: bool = False,
    weights: str | None = None,
    weight_kind: Literal["frequency", "sampling"] = "frequency",
) -> PaperTable:
    """Table 1: each column overall and by group, with missing counts and standardised differences.

    Args:
        data: A path or a table.
        by: The column whose values make the groups.
        columns: Those to describe, in this order. By default all but keys, dates and free text.
        labels: What to call columns. SPSS, Stata and SAS files bring their own.
        categorical: Columns of numbers to count by value. A few whole values are, unasked.
        numeric: Columns to summarise as numbers, however few their values.
        summary: Of numbers: "mean" with the SD, "median" with the quartiles, or "both".
        tests: Whether to add a p-value for the difference between the groups.
        weights: The name of a column of weights.
        weight_kind: "frequency" for repeated rows, or "sampling" for a survey.
    """
    require_choice("summary", summary, get_args(Summary))
    require_choice("weight_kind", weight_kind, ("frequency", "sampling"))
    for option, value in ("by", by), ("weights", weights):
        if value is not None and not isinstance(value, str):
            raise OddsmithError(f"{option} must be the name of one column, not {value!r:.60}.")
    if tests and (by is None or weights):
        raise OddsmithError(
            "tests needs by, and rows without weights. Leave it out, or fit a model."
        )
    if (given := named_columns(data)) is None or is_dask(data):
        raise OddsmithError(
            f"data must be a path, or a table in memory with named columns, not "
            f"{type(data).__name__}."
        )

    def spelled(names: Names | None) -> list[str]:
        listed = [] if names is None else [names] if isinstance(names, str) else map(str, names)
        return list(dict.fromkeys(match_names(listed, given.names).values()))

    by, weights = (next(iter(spelled(name)), None) for name in (by, weights))
    categorical, numeric = spelled(categorical), spelled(numeric)
    if both := [name for name in categorical if name in numeric]:
        raise OddsmithError(f"{both[0]!r} is given as categorical and as numeric. Choose one.")
    roles = [name for name in (by, weights) if name is not None]
    names = [n for n in spelled(given.names if columns is None else columns) if n not in roles]
    swept = [n for n in names if columns is None and n not in (*categorical, *numeric)]
    wanted = Wanted(
        {n: n for n in [*names, *roles]}, categorical, classes=roles[:1] * bool(by), swept=swept
    )
    table = Resources().load(given.table, wanted, {})
    protect(table.origin.paths)
    options = Options("linear", weights=weights, weight_kind=weight_kind)
    table, census = take_census(table, roles, options)
    frame, notes = table.in_memory("Table 1"), list(census.notes)
    if census.dropped_rows:
        dropped = counted(census.dropped_rows, "row")
        notes.append(f"Left out {dropped} for missing values in {census.describe_missing()}.")

    reasons = _unfit_columns(frame, swept)
    for reason in dict.fromkeys(reasons.values()):
        unfit = [name for name in reasons if reasons[name] == reason]
        notes.append(f"Left out, for having {reason}: {listing(unfit, 20)}.")
    shown = {n: _typed(frame, n, categorical, numeric) for n in names if n not in reasons}
    if not shown:
        raise OddsmithError(" ".join(["There is no column to describe.", *notes]))
    groups = _groups(frame, by)
    grouping = Grouping(
        [np.flatnonzero(groups.codes == at) for at in range(len(groups.levels))],
        np.ones(frame.n_rows) if weights is None else evaluate_numbers(Name(weights), frame, {}),
        weight_kind == "frequency",
    )
    titles = variable_labels([*shown, *roles], table.origin.variable_labels, labels, given.names)
    grouped = None if by is None else (by, groups.levels)
    return table_one(shown, titles, grouped, grouping, summary=summary, tests=tests, notes=notes)


def _unfit_columns(frame: Frame, names: list[str]) -> dict[str, str]:
    """What is wrong with each of these columns that no Table 1 would show."""
    reasons, numbers = {}, []
    for name in names:
        if (column := frame[name]).missing().all():
            reasons[name] = "no values"
        elif isinstance(column, Numbers):
            numbers.append(name)
        else:
            column = in_order(column)
            totals = np.bincount(column.codes[column.codes >= 0]).tolist()
            # With no count of rows to match, a column of one label is kept: it describes them.
            if reason := why_left_out(
                name, Counter(dict(zip(column.levels, totals, strict=True))), -1
            ):
                reasons[name] = reason
            elif len(totals) > _MOST_LEVELS:
                reasons[name] = f"over {_MOST_LEVELS} different labels"
    keys = numeric_keys(MemoryTable(frame), numbers)
    return reasons | dict.fromkeys(keys, "a key for each row")


def _typed(frame: Frame, name: str, categorical: list[str], numeric: list[str]) -> Column:
    column = frame[name]
    if name in numeric or (isinstance(column, Numbers) and name not in categorical):
        values = evaluate_numbers(Name(name), frame, {})
        require_finite(np.where(np.isnan(values), 0, values), Name(name), frame)
        known = values[~np.isnan(values)]
        distinct = np.unique(known)
        are_codes = len(distinct) < min(FEW_VALUES, len(known) / 2) and not (distinct % 1).any()
        if name in numeric or not (are_codes or set(distinct[:3].tolist()) == {0, 1}):
            return column
    labels = _checked_labels(column, name, is_vouched=name in categorical)
    if len(labels.levels) > _MOST_NAMED_LEVELS:
        raise OddsmithError(
            f"Column {name!r} has {len(labels.levels):,} different values, and a table can show "
            f"{_MOST_NAMED_LEVELS}. Merge some, or leave it out."
        )
    return labels


def _checked_labels(column: Column, name: str, *, is_vouched: bool) -> Labels:
    labels = in_order(column.as_labels)
    is_text = isinstance(column, Labels) and not (is_vouched or column.is_declared)
    words = [level for level in labels.levels if as_number(level) is None]
    if is_text and len(labels.levels) - len(words) > max(len(words), FEW_VALUES):
        found = f", but also {listing(words, 3)}" if words else " stored as text"
        raise OddsmithError(
            f"Column {name!r} holds numbers{found}. Convert it to numbers or, if they are labels, "
            "name it in categorical (--categorical)."
        )
    if is_text and (variants := spelling_variants(map(str, labels.levels))):
        raise OddsmithError(
            f"Column {name!r} has {listing(variants)}, which look like one label. Spell it one "
            "way, or read the file with merge_labels (--merge-labels)."
        )
    return labels


def _groups(frame: Frame, by: str | None) -> Labels:
    if by is None:
        return Labels(np.zeros(0, int), ())
    groups = _checked_labels(frame[by], by, is_vouched=False)
    if not 2 <= len(groups.levels) <= _MOST_GROUPS:
        raise OddsmithError(
            f"by names {by!r}, which has {counted(len(groups.levels), 'different value')}. "
            f"Choose a column that makes 2 to {_MOST_GROUPS} groups."
        )
    return groups
