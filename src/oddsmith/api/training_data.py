"""Turn the first two arguments of `logistic` and `linear` into a formula and a table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.design.expressions import Call, Name, columns_in
from oddsmith.design.formula import Formula, read_formula
from oddsmith.design.frame import Frame
from oddsmith.design.names import match_names
from oddsmith.design.tables import MemoryTable, Table
from oddsmith.engine.threads import available_cores
from oddsmith.errors import OddsmithError
from oddsmith.io.inputs import Wanted, aligned_column, array_frame, as_matrix, named_columns


@dataclass(frozen=True)
class Resources:
    threads: int | None = None
    memory: str | int | None = None
    device: str | None = None

    def __post_init__(self) -> None:
        threads = self.threads
        if threads is not None and (not isinstance(threads, int | np.integer) or threads < 1):
            raise OddsmithError(f"threads is {threads!r}, but it must be a whole number from 1 up.")

    def table_of(self, frame: Frame) -> Table:
        return MemoryTable(frame, self.threads or available_cores())


@dataclass(frozen=True)
class TrainingData:
    formula: Formula
    table: Table
    roles: dict[str, Any]  # the column for each of weights, offset, trials and cluster
    swept: frozenset[str] = frozenset()
    array_width: int | None = None


def training_data(
    first: Any, second: Any, roles: Mapping[str, Any], intercept: bool, resources: Resources
) -> TrainingData:
    """`roles` holds weights, offset, trials and cluster: a column's name, an array, or None."""
    named = {role: given for role, given in roles.items() if isinstance(given, str)}
    arrays = {
        f"({role})": given
        for role, given in roles.items()
        if given is not None and role not in named
    }
    if second is None:
        raise OddsmithError('Give a formula and data, as in ("y ~ x", data), or X and y.')
    swept, width = frozenset[str](), None
    if isinstance(first, str):
        formula, frame, swept = _from_formula(first, second, named)
    elif isinstance(second, str):
        raise OddsmithError(
            f'y is the text {second[:60]!r}. A formula comes first, as in ("y ~ x", data).'
        )
    else:
        formula, frame, width = _from_arrays(first, second, list(named.values()))
        swept = frozenset(formula.predictors).intersection(frame.columns)
    frame = frame.with_columns({name: aligned_column(v, name, frame) for name, v in arrays.items()})
    columns = named | {name.strip("()"): name for name in arrays}
    formula = formula if intercept else replace(formula, intercept=False)
    return TrainingData(formula, resources.table_of(frame), columns, swept, width)


def _from_formula(
    text: str, data: Any, named: dict[str, str]
) -> tuple[Formula, Frame, frozenset[str]]:
    table = named_columns(data)
    if table is None:
        raise OddsmithError(
            f"With a formula, data must be a path or a table with named columns, not "
            f"{type(data).__name__}. For arrays, pass X and y."
        )
    reserved = match_names(named.values(), table.names)
    reading = read_formula(text, table.names, [*reserved.values(), *table.empty_names])
    formula = reading.formula
    used = columns_in(formula.response, *formula.parts, *formula.offsets)
    spellings = {name: reading.spellings[name] for name in used} | reserved
    vouched = [
        part.arguments[0].name
        for part in (formula.response, *formula.parts)
        if isinstance(part, Call) and part.function == "C" and isinstance(part.arguments[0], Name)
    ]
    vouched += [column for role, column in named.items() if role == "cluster"]
    return formula, table.frame(Wanted(spellings, vouched)), reading.swept


def _from_arrays(X: Any, y: Any, named: list[str]) -> tuple[Formula, Frame, int | None]:
    is_unnamed = isinstance(X, pd.DataFrame) and isinstance(X.columns, pd.RangeIndex)
    # A data frame of one float type is as good as an array, and need not be copied.
    types = set(map(str, set(X.dtypes))) if isinstance(X, pd.DataFrame) else set()
    is_numeric = types in ({"float64"}, {"float32"})
    X = X.to_frame() if isinstance(X, pd.Series) and X.name is not None else X
    table, width = named_columns(X), None
    if table is None or (is_unnamed and is_numeric):
        frame = array_frame(as_matrix(X))
        names, width = list(frame.matrix_at), len(frame.matrix_at)
        if named:
            raise OddsmithError(f"An array has no column {named[0]!r}. Pass its values instead.")
    else:
        reserved = match_names(named, table.names)
        names = [name for name in table.names if name not in reserved.values()]
        spellings = match_names(names, table.names) | reserved
        is_whole = is_numeric and not named
        frame = array_frame(as_matrix(X), names) if is_whole else table.frame(Wanted(spellings))
    if isinstance(X, pd.DataFrame):
        frame = replace(frame, index=X.index)
    response = getattr(y, "name", None)
    if isinstance(response, str) and response in names and width is None:
        raise OddsmithError(f"X holds the response {response!r} too. Drop that column from X.")
    response = response if isinstance(response, str) and response not in [*names, ""] else "y"
    while response in names:
        response += "_"
    frame = frame.with_columns({response: aligned_column(y, response, frame)})
    return Formula(Name(response), tuple((Name(name),) for name in names)), frame, width
