"""Turn whatever a user passes as data into a frame."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from oddsmith.design.columns import Column
from oddsmith.design.conversion import to_column
from oddsmith.design.deferred import tensor_column
from oddsmith.design.expressions import Call, Name, columns_in
from oddsmith.design.formula import factor_columns
from oddsmith.design.frame import Frame
from oddsmith.design.names import ArrayColumns, match_names
from oddsmith.design.variables import Levels
from oddsmith.engine.data.arrays import is_on_device, to_host
from oddsmith.engine.data.device import find_device
from oddsmith.engine.data.matrix import DesignMatrix, Matrix
from oddsmith.errors import OddsmithError, warn
from oddsmith.io.files import Files
from oddsmith.io.scan import Findings
from oddsmith.io.streaming import read_whole
from oddsmith.io.tables import TableFile, open_table
from oddsmith.io.wanted import Wanted
from oddsmith.model.model import Model
from oddsmith.model.prediction import columns_to_read


def wanted_by(model: Model, needed: Sequence[str], names: Sequence[str]) -> Wanted:
    """Match the columns that a model needs to those of a new table."""
    known = {
        n: found.levels for n, found in model.schema.variables.items() if isinstance(found, Levels)
    }
    for name, rare in model.filling.rare.items() if model.filling else ():
        known[name] += rare
    response = model.schema.formula.response
    if model.response.has_classes and not model.options.trials:
        inner = response.arguments[0] if isinstance(response, Call) else response
        is_plain = not isinstance(response, Call) or response.function == "C"
        if is_plain and isinstance(inner, Name) and inner.name in needed:
            known[inner.name] = model.response.classes.labels
    text = {
        name: [str(level) for level in levels]
        for name, levels in known.items()
        if any(isinstance(level, str) for level in levels)
    }
    numbers = {name for name in needed if name not in text}
    codes = numbers & {*factor_columns(model.schema.formula), *known}
    spellings = match_names(needed, names)
    return Wanted(spellings, levels=text, numbers=numbers, classes=codes)


@dataclass(frozen=True)
class NamedColumns:
    """A table whose columns are converted only if they are asked for."""

    table: Any  # `Files`, or a pandas, Arrow or Dask table

    @property
    def names(self) -> list[str]:
        table = self.table
        if isinstance(table, Files):
            return table.names
        if isinstance(table, pa.Table):  # where pandas' index has become columns
            index = (table.schema.pandas_metadata or {}).get("index_columns", [])
            return [name for name in table.column_names if name not in index]
        return list(map(str, table.columns.tolist()))

    def frame(self, wanted: Wanted) -> Frame:
        """All rows. There is no summary to hold what was assumed in reading, so it is warned of."""
        if not isinstance(self.table, Files):
            return wanted.taken_from(self.table)
        frame = read_whole(self.table, wanted, findings := Findings())
        for note in findings.notes.values():
            warn(note.text)
        return frame


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__") and hasattr(data, "to_delayed")


def named_columns(data: Any) -> NamedColumns | None:
    """Recognise a path or a table; anything else may be an array."""
    if isinstance(data, str | os.PathLike):
        data = open_table(data)
    if isinstance(data, TableFile):
        return NamedColumns(Files(data))
    if isinstance(data, Files | pd.DataFrame | pa.Table):
        return NamedColumns(data)
    if is_dask(data):
        return NamedColumns(data) if hasattr(data, "iloc") and data.ndim == 2 else None
    if isinstance(data, Mapping):
        is_one_row = all(np.ndim(value) == 0 for value in data.values())
        return NamedColumns(pd.DataFrame([data] if is_one_row else data))
    polars = sys.modules.get("polars")
    if polars and isinstance(data, polars.LazyFrame):
        data = data.collect()
    if polars and isinstance(data, polars.DataFrame):  # Arrow has no 128-bit integers
        wide = {
            name: polars.Decimal(38, 0) for name, t in data.schema.items() if "Int128" in str(t)
        }
        data = data.cast(wide) if wide else data
    is_one_column = hasattr(data, "dtype") or isinstance(data, pa.ChunkedArray)
    is_table = hasattr(data, "__arrow_c_stream__") and not is_one_column
    return NamedColumns(pa.table(data)) if is_table else None


def as_matrix(X: Any) -> Matrix:
    """Wrap an array of numbers, with an intercept before it. A vector is one column."""
    sparse = sys.modules.get("scipy.sparse")
    if sparse and sparse.issparse(X):
        from oddsmith.engine.data.sparse import SparseMatrix

        return SparseMatrix.of(X, intercept=True)
    X = _unless_on_gpu(X)
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float), np.nan)
    try:
        array: Any = X if is_on_device(X) else np.asarray(X)
        array = array if _kind(array) in "biufcmM" else array.astype(float)
    except (TypeError, ValueError) as error:
        raise OddsmithError(
            f"X must be a table or an array of numbers ({error}). Pass labels in a data frame."
        ) from None
    if array.ndim not in (1, 2) or _kind(array) not in "biuf":
        raise OddsmithError(
            f"X has the shape {tuple(array.shape)} and the type {array.dtype}, but it must hold "
            "real numbers, with one row for each observation. Reshape it to (rows, columns)."
        )
    return DesignMatrix.of(array[:, None] if array.ndim == 1 else array, intercept=True)


def _unless_on_gpu(values: Any) -> Any:
    """Turn a tensor into a NumPy array, which is faster on a CPU."""
    if not is_on_device(values):
        return values
    values = values.detach()
    if values.is_sparse or values.is_sparse_csr:
        raise OddsmithError("A sparse tensor cannot be used. Pass a SciPy sparse matrix instead.")
    if values.is_cuda:
        find_device(values.device)
        return values
    return to_host(values.float() if str(values.dtype) == "torch.bfloat16" else values)


def _kind(array: Any) -> str:
    return ("c" if array.is_complex() else "f") if is_on_device(array) else array.dtype.kind


def array_frame(matrix: Matrix, names: list[str] | None = None) -> Frame:
    """A frame around a matrix. Its columns are x0, x1 and so on, unless named."""
    numbered = ArrayColumns(matrix.n_columns - 1)
    at = {name: at for at, name in enumerate(names, 1)} if names else numbered
    return Frame({}, range(matrix.n_rows), None, matrix, at)


def aligned_column(values: Any, name: str, frame: Frame) -> Column:
    """Convert values that were passed beside a table, one for each of its rows."""
    values = values.compute() if is_dask(values) else _unless_on_gpu(values)
    if is_on_device(values) and values.ndim == 1 and not values.is_complex():
        column: Column = tensor_column(values)
    else:
        column = to_column(_unless_on_gpu(values.cpu()) if is_on_device(values) else values, name)
    require_length(name, len(column.missing()), frame.n_rows)
    theirs, ours = values.index if isinstance(values, pd.Series) else None, frame.index
    if theirs is None or ours is None or theirs.equals(ours):
        return column
    if theirs.isin(ours).all():
        raise OddsmithError(
            f"{name.strip('()')} has the data's index in another order. Align it with "
            ".loc[data.index], or pass .to_numpy() to match rows by position."
        )
    return column


def require_length(name: str, count: int, n_rows: int) -> None:
    if count != n_rows:
        raise OddsmithError(
            f"{name.strip('()')} has {count:,} values, but the data has {n_rows:,} rows. "
            "Give one value for each row."
        )


def new_frame(model: Model, data: Any, offset: Any = None, *, with_outcome: bool = False) -> Frame:
    """The columns of new data that a model needs, matched by name.

    `offset` gives the new rows' offsets as an array. `with_outcome` adds the response.
    """
    options, needed = model.options, columns_to_read(model)
    if offset is not None and options.offset is None:
        raise OddsmithError("The model was fitted without the offset option. Leave offset out.")
    if offset is None and options.offset == "(offset)":
        raise OddsmithError("The model's offset was an array. Pass the new rows' values as offset.")
    if model.pictures is not None:
        from oddsmith.io.images.image_columns import image_frame

        return image_frame(model, data, with_outcome=with_outcome)
    if is_dask(data):
        raise OddsmithError(
            "This needs the new rows in memory, and would have to collect the Dask data. Pass "
            "data.compute() if it fits, or a sample. predict and predict_proba take it as it is."
        )
    needed = [name for name in needed if offset is None or name != options.offset]
    if with_outcome:
        needed += [*columns_in(model.schema.formula.response), *filter(None, [options.trials])]
    is_unnamed = isinstance(data, pd.DataFrame) and isinstance(data.columns, pd.RangeIndex)
    table = None if is_unnamed and options.array_width else named_columns(data)
    if table is not None:
        if options.array_width and not {"x0", "X0", *needed} & set(table.names):
            raise OddsmithError(
                "The model was fitted to an array, so it knows its columns only by their order. "
                "Pass an array, such as data.to_numpy(), or name the columns x0, x1 and so on."
            )
        frame = table.frame(wanted_by(model, needed, table.names))
    else:
        frame = _new_array_frame(model, data)
        match_names(needed, list(frame.matrix_at))
        frame = replace(frame, index=data.index) if is_unnamed else frame
    if offset is None or options.offset is None:
        return frame
    return frame.with_columns({options.offset: aligned_column(offset, "offset", frame)})


def _new_array_frame(model: Model, X: Any) -> Frame:
    formula, width = model.schema.formula, model.options.array_width
    predictors = model.filling.sources(formula.predictors) if model.filling else formula.predictors
    names = None if width else predictors
    if names is not None and (not model.schema.is_plain or model.selected):
        raise OddsmithError(
            "This model finds its columns by name. Pass a data frame, a path, or a dict."
        )
    width = width or len(predictors)
    is_one_row = np.ndim(X) == 1 and width > 1
    matrix = as_matrix((X if is_on_device(X) else np.asarray(X))[None] if is_one_row else X)
    if matrix.n_columns - 1 != width:
        raise OddsmithError(
            f"The model was fitted to {width:,} columns, but X has {matrix.n_columns - 1:,}. "
            "Pass the same columns, in the same order."
        )
    return array_frame(matrix, names)
