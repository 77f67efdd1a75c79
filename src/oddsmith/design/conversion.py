"""Turn the columns of pandas, Arrow and NumPy into ours. The originals are never written to."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from oddsmith.design.columns import Column, Labels, Numbers, plain_level
from oddsmith.errors import OddsmithError


def to_column(values: Any, name: str) -> Column:
    """Convert a Series, an Arrow or Polars column, or anything like a one-dimensional array."""
    if isinstance(values, pd.Series | pd.Index):
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    if isinstance(values, pd.Categorical):
        return Labels(values.codes, tuple(map(plain_level, values.categories.tolist())), True)
    if isinstance(values, pd.arrays.ArrowExtensionArray):
        return _from_arrow(values.__arrow_array__(), name)
    if isinstance(values, pd.api.extensions.ExtensionArray):
        if values.dtype.kind in "biuf":
            return Numbers(values.to_numpy(float, na_value=np.nan), values.dtype.kind == "b")
        return _from_numpy(np.asarray(values, dtype=object), name)
    if isinstance(values, pa.Array):
        return _from_arrow(pa.chunked_array([values]), name)
    if hasattr(values, "__arrow_c_stream__"):
        return _from_arrow(pa.chunked_array(values), name)
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    if isinstance(values, list | tuple):
        values = pd.Series(values).to_numpy() if np.ndim(values) == 1 else values
    return _from_numpy(np.asarray(values), name)


def _from_numpy(values: np.ndarray, name: str) -> Column:
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise OddsmithError(
            f"{name!r} has the shape {values.shape}, but it must have one value for each row."
        )
    if values.dtype.kind in "biuf":
        return Numbers(values.astype(float, copy=False), values.dtype.kind == "b")
    kind = pd.api.types.infer_dtype(values)
    if kind in ("boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty"):
        numbers = np.where(pd.isna(values), np.nan, values).astype(float)
        return Numbers(numbers, kind == "boolean")
    if kind not in ("string", "bytes", "mixed", "mixed-integer"):
        raise _unusable(name, kind)
    try:
        codes, distinct = pd.factorize(values)
    except TypeError:
        raise _unusable(name, "nested") from None
    return Labels(codes, tuple(map(plain_level, distinct.tolist())))


def _from_arrow(values: pa.ChunkedArray, name: str) -> Column:
    kind, types = values.type, pa.types
    if types.is_dictionary(kind) or kind in (pa.string(), pa.large_string(), pa.string_view()):
        if values.num_chunks == 1:
            encoded = values.chunk(0).dictionary_encode()
        elif len(values) == 0:
            encoded = pa.nulls(0, kind).dictionary_encode()
        else:
            encoded = values.dictionary_encode().unify_dictionaries().combine_chunks()
        indices = encoded.indices
        if indices.null_count or not types.is_signed_integer(indices.type):
            indices = indices.cast(pa.int32()).fill_null(-1)
        levels = tuple(map(plain_level, encoded.dictionary.to_pylist()))
        return Labels(indices.to_numpy(), levels, encoded.type.ordered)
    if types.is_decimal(kind):
        values = values.cast(pa.string())  # the direct cast is not correctly rounded
    elif not any(test(kind) for test in _NUMERIC_TESTS):
        raise _unusable(name, str(kind))
    return Numbers(values.cast(pa.float64(), safe=False).to_numpy(), types.is_boolean(kind))


_NUMERIC_TESTS = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_null)


def _unusable(name: str, kind: str) -> OddsmithError:
    is_time = any(word in kind for word in ("date", "time", "period", "duration"))
    remedy = "a number, such as days since a start" if is_time else "numbers or labels"
    what = "dates or times" if is_time else f"{kind} values"
    return OddsmithError(
        f"Column {name!r} holds {what}. Convert it to {remedy}, or leave it out of the formula."
    )
