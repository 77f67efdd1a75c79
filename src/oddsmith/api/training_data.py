"""Turn the first two arguments of `logistic` and `linear` into a formula and a table."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from oddsmith.api.dot import refuse_stray_class, vet_dot
from oddsmith.api.resources import Resources
from oddsmith.design.expressions import Expression, Name, columns_in, spell
from oddsmith.design.formula import Formula, factor_columns, read_formula
from oddsmith.design.names import match_names
from oddsmith.design.tables import Table, with_origin
from oddsmith.errors import OddsmithError
from oddsmith.io.user_data import array_frame, as_matrix, is_dask, named_columns
from oddsmith.io.wanted import Wanted
from oddsmith.model.subset import MASK, check_labels, read_condition, take_subset

Outcome = Literal["numbers", "classes", "listed classes"]  # listed: the user gave their order

_GROUPINGS = ("cluster", "strata", "matched")  # roles whose columns hold labels


@dataclass(frozen=True)
class TrainingData:
    formula: Formula
    table: Table
    roles: dict[str, Any]  # the column for each of weights, offset and so on; the subset's text
    array_width: int | None = None


def training_data(
    first: Any,
    second: Any,
    roles: Mapping[str, Any],
    intercept: bool,
    resources: Resources,
    outcome: Outcome = "numbers",
    *,
    vets_columns: bool = True,
    auxiliary: Sequence[str] = (),
) -> TrainingData:
    """`roles` holds weights, offset and so on: each a column's name, an array, or None.

    A subset may also be a condition. Without `vets_columns`, every column of a data frame X is
    used, as estimators must.
    """
    named = {role: given for role, given in roles.items() if isinstance(given, str)}
    arrays = {
        f"({role})": given
        for role, given in roles.items()
        if given is not None and role not in named
    }
    read = named | {f"auxiliary {name}": name for name in auxiliary}  # and left out of '.'
    if second is None:
        raise OddsmithError('Give a formula and data, as in ("y ~ x", data), or X and y.')
    if isinstance(first, str):
        data = _from_formula(first, second, read, arrays, resources, outcome)
    elif isinstance(second, str):
        raise OddsmithError(
            f'y is the text {second[:60]!r}. A formula comes first, as in ("y ~ x", data).'
        )
    else:
        data = _from_arrays(first, second, read, arrays, resources, vets_columns, intercept)
    formula = data.formula
    if formula.intercept and not intercept:
        formula = replace(formula, intercept=False)
    columns = named | {name.strip("()"): name for name in arrays}
    return replace(data, formula=formula, roles=columns | data.roles)


def _reserved(
    named: dict[str, str], names: Sequence[str]
) -> tuple[dict[str, str], Expression | None]:
    """The table's name for each column with a role, and the subset's condition, if it is text."""
    columns = [name for role, name in named.items() if role != "subset"]
    condition = read_condition(named["subset"], names) if "subset" in named else None
    columns += [condition.name] if isinstance(condition, Name) else []
    return match_names(columns, names), condition


def _vetted(
    formula: Formula,
    table: Table,
    swept: Collection[str],
    text: str | None,
    condition: Expression | None,
    arrays: Collection[str],
) -> TrainingData:
    formula, notes = vet_dot(formula, table, swept, text)
    subset = MASK if MASK in arrays else None
    if condition is not None:
        check_labels(condition, table)
        subset = spell(condition)
    if subset and swept:  # a column may have one label in the rows that are analysed
        formula, more = vet_dot(formula, take_subset(table, subset)[0], swept, text)
        notes += more
    if notes:
        table = with_origin(table, replace(table.origin, notes=(*table.origin.notes, *notes)))
    return TrainingData(formula, table, {"subset": subset} if subset else {})


def _from_formula(
    text: str,
    data: Any,
    named: dict[str, str],
    arrays: Mapping[str, Any],
    resources: Resources,
    outcome: Outcome,
) -> TrainingData:
    table = named_columns(data)
    if table is None:
        raise OddsmithError(
            f"With a formula, data must be a path or a table with named columns, not "
            f"{type(data).__name__}. For arrays, pass X and y."
        )
    names = table.names
    reserved, condition = _reserved(named, names)
    reading = read_formula(text, names, reserved.values())
    formula = reading.formula
    used = columns_in(formula.response, *formula.parts, *formula.offsets)
    spellings = {name: reading.spellings[name] for name in used} | reserved
    compared = [] if condition is None else columns_in(condition)
    spellings |= match_names(compared, names)
    labels = factor_columns(formula) + [named[role] for role in named if role in _GROUPINGS]
    response = formula.response
    classes = [response.name] if isinstance(response, Name) and outcome != "numbers" else []
    wanted = Wanted(spellings, labels, classes=classes, swept=reading.swept - {*compared})
    loaded = resources.load(table.table, wanted, arrays)
    if isinstance(response, Name) and outcome == "classes":
        refuse_stray_class(response, loaded)
    return _vetted(formula, loaded, reading.swept, text, condition, arrays)


def _from_arrays(
    X: Any,
    y: Any,
    named: dict[str, str],
    arrays: Mapping[str, Any],
    resources: Resources,
    vets_columns: bool,
    intercept: bool,
) -> TrainingData:
    is_series = isinstance(X, pd.Series) or (is_dask(X) and hasattr(X, "to_frame") and X.ndim == 1)
    X = X.to_frame() if is_series and (X.name is not None or is_dask(X)) else X
    is_unnamed = isinstance(X, pd.DataFrame) and isinstance(X.columns, pd.RangeIndex)
    # A data frame of one float type is as good as an array, and need not be copied.
    types = set(map(str, set(X.dtypes))) if isinstance(X, pd.DataFrame) and not is_series else set()
    is_numeric = types in ({"float64"}, {"float32"})
    data, frame, wanted, width = named_columns(X), None, None, None
    condition = None
    if data is None or (is_unnamed and is_numeric):
        if named:
            name = next(iter(named.values()))
            raise OddsmithError(f"An array has no column {name!r}. Pass its values instead.")
        frame = array_frame(as_matrix(np.zeros((0, *X.shape[1:]), X.dtype) if is_dask(X) else X))
        names: Collection[str] = frame.matrix_at
        width = len(names)
    else:
        reserved, condition = _reserved(named, data.names)
        names = kept = [name for name in data.names if name not in reserved.values()]
        spellings = match_names(kept, data.names) | reserved
        if is_numeric and not named:
            frame = array_frame(as_matrix(X), kept)
        else:
            wanted = Wanted(spellings, swept=frozenset(names if vets_columns else ()))
    response = _response_name(y, names, has_names=width is None)
    beside = {response: y, **arrays}
    if frame is None or is_dask(X):
        table = resources.load(X if data is None else data.table, wanted, beside)
    else:
        frame = replace(frame, index=X.index) if isinstance(X, pd.DataFrame) else frame
        table = resources.table_of(frame, beside)
    if width is None:
        formula = Formula(Name(response), tuple(zip(map(Name, names))))
    else:
        formula = Formula.of_array(Name(response), width, bool(intercept))
    vetted = _vetted(formula, table, wanted.swept if wanted else (), None, condition, arrays)
    return replace(vetted, array_width=width)


def _response_name(y: Any, names: Collection[str], *, has_names: bool) -> str:
    name = None if is_dask(y) and not hasattr(y, "to_frame") else getattr(y, "name", None)
    if isinstance(name, str) and name in names and has_names:
        raise OddsmithError(f"X holds the response {name!r} too. Drop that column from X.")
    name = name if isinstance(name, str) and name and name not in names else "y"
    while name in names:
        name += "_"
    return name
