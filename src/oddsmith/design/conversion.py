"""Turn the columns of pandas, Arrow and NumPy into ours. Each keeps its type."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from oddsmith.design.columns import (
    LARGEST_EXACT,
    Column,
    Labels,
    LevelOrder,
    Numbers,
    Unusable,
    plain_level,
)
from oddsmith.design.joining import join_columns
from oddsmith.errors import OddsmithError


class _UnusableError(Exception):
    """Holds the name of a type that is neither numbers nor labels."""


def to_column(values: Any, name: str, *, is_swept: bool = False) -> Column:
    """Convert a Series, an Arrow or Polars column, or anything like a one-dimensional array.

    A column that only '.' asked for is not refused for its type, but comes back as `Unusable`.
    """
    try:
        return _converted(values, name)
    except _UnusableError as error:
        kind = str(error)
    is_time = any(word in kind for word in ("date", "time", "period", "duration"))
    if is_swept:
        return (Unusable.DATES if is_time else Unusable.NESTED).column(len(values))
    remedy = "a number, such as days since a start" if is_time else "numbers or labels"
    what = Unusable.DATES if is_time else f"{kind} values, which are {Unusable.NESTED}"
    raise OddsmithError(
        f"Column {name!r} holds {what}. Convert it to {remedy}, or leave it out of the formula."
    )


def as_text(values: Any, name: str) -> Column:
    """Convert a column that the user says is categories, so that dates and the like are too."""
    column = to_column(values, name, is_swept=True)
    if not isinstance(column, Labels) or not any(
        isinstance(k, Unusable) for k in column.levels[:1]
    ):
        return column
    is_arrow = isinstance(values, pa.Array | pa.ChunkedArray)
    try:
        codes, distinct = pd.factorize(values.to_pandas() if is_arrow else values)
    except (TypeError, pa.ArrowNotImplementedError):
        return to_column(values, name)
    texts = [str(value).removesuffix(" 00:00:00") for value in distinct]
    return Labels(codes, ()).renamed(texts)


def _converted(values: Any, name: str) -> Column:
    if isinstance(values, pd.Series | pd.Index):
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    if isinstance(values, np.ndarray) and not isinstance(values, np.ma.MaskedArray):
        return _from_numpy(values, name)
    if isinstance(values, pd.Categorical):
        order: LevelOrder = "ranked" if values.ordered else "listed"
        return _named(Labels(values.codes, (), True, order), values.categories.tolist())
    if isinstance(values, pd.arrays.ArrowExtensionArray):
        return _from_arrow(values.__arrow_array__())
    if isinstance(values, pd.api.extensions.ExtensionArray):
        if values.dtype.kind in "biuf":
            return _from_arrow(pa.chunked_array([pa.array(values)]))
        return _from_numpy(np.asarray(values, dtype=object), name)
    if isinstance(values, pa.Array):
        return _from_arrow(pa.chunked_array([values]))
    if hasattr(values, "__arrow_c_stream__"):
        return _from_arrow(
            values if isinstance(values, pa.ChunkedArray) else pa.chunked_array(values)
        )
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    if isinstance(values, list | tuple):
        values = pd.Series(values).to_numpy() if np.ndim(values) == 1 else values
    return _from_numpy(np.asarray(values), name)


def _named(labels: Labels, values: list[Any]) -> Labels:
    """Among text, a number is its text, so that 1 and "1" are one level."""
    if all(type(value) is str for value in values):
        return labels.renamed(values)
    levels = [None if value is None else plain_level(value) for value in values]
    if any(isinstance(level, str) for level in levels):
        levels = [None if level is None else str(level) for level in levels]
    return labels.renamed(levels)


def _has_long_integers(numbers: np.ndarray) -> bool:
    return np.fmax.reduce(np.abs(numbers), initial=0) >= LARGEST_EXACT


def _from_numpy(values: np.ndarray, name: str) -> Column:
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise OddsmithError(
            f"{name!r} has the shape {values.shape}, but it must have one value for each row."
        )
    if (kind := values.dtype.kind) in "biuf":
        numbers = values.astype(float, copy=False)
        is_long = kind in "iu" and _has_long_integers(numbers)
        return Numbers(numbers, kind == "b", values if is_long else None)
    kind = pd.api.types.infer_dtype(values)
    if kind in ("boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty"):
        numbers = np.where(is_missing := pd.isna(values), np.nan, values).astype(float)
        is_long = kind in ("integer", "decimal") and _has_long_integers(numbers)
        exact = np.array([*map(int, np.where(is_missing, 0, values))], object) if is_long else None
        return Numbers(numbers, kind == "boolean", exact)
    if kind not in ("string", "bytes", "mixed", "mixed-integer"):
        raise _UnusableError(kind)
    try:
        codes, distinct = pd.factorize(values)
    except TypeError:
        raise _UnusableError("nested") from None
    return _named(Labels(codes, ()), distinct.tolist())


def _from_arrow(values: pa.ChunkedArray) -> Column:
    kind, types = values.type, pa.types
    if types.is_dictionary(kind) or kind in _TEXT_TYPES:
        chunks = values.chunks or [pa.nulls(0, pa.string())]
        return join_columns([_arrow_labels(chunk) for chunk in chunks])
    if types.is_decimal(kind):
        values = values.cast(pa.string())  # the direct cast is not correctly rounded
        with suppress(pa.ArrowInvalid):
            values = values.cast(pa.int64()) if kind.scale == 0 else values
    elif not any(test(kind) for test in _NUMERIC_TESTS):
        raise _UnusableError(str(kind))
    numbers = values.cast(pa.float64(), safe=False).to_numpy()
    is_long = types.is_integer(values.type) and _has_long_integers(numbers)
    exact = values.fill_null(0).to_numpy() if is_long else None
    return Numbers(numbers, types.is_boolean(kind), exact)


def _arrow_labels(values: pa.Array) -> Labels:
    is_declared = pa.types.is_dictionary(values.type)
    encoded = values if is_declared else values.dictionary_encode()
    indices = encoded.indices
    # Polars lists a Categorical's levels as they happened to come, and indexes them with uint32.
    order: LevelOrder = "sorted" if indices.type == pa.uint32() else "listed"
    if indices.null_count or not pa.types.is_signed_integer(indices.type):
        indices = indices.cast(pa.int32()).fill_null(-1)
    labels = Labels(
        indices.to_numpy(), (), is_declared, "ranked" if encoded.type.ordered else order
    )
    return _named(labels, encoded.dictionary.to_pylist())


_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
_NUMERIC_TESTS = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_null)
