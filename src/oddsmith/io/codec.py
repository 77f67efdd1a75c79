"""Frozen dataclasses to and from strict JSON values, checked against their annotations."""

import base64
import dataclasses
import math
import types
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from oddsmith.design.expressions import Expression, Name, spell
from oddsmith.design.parser import parse_sides
from oddsmith.errors import OddsmithError

_LISTED_VALUES = 20_000  # larger arrays are written as base64, which is half the size and fast
_LONGEST_AXIS = 10_000_000
_ARRAY_TYPES = ("float64", "float32", "int64", "int32", "int16", "int8", "uint8", "bool")
_NOT_FINITE = ("inf", "-inf", "nan")


def encode(value: Any) -> Any:
    """Return plain lists, dicts and scalars, with no infinity or NaN among them."""
    match value:
        case np.generic():
            return encode(value.item())
        case float() if not math.isfinite(value):
            return {"float": repr(value)}
        case None | bool() | int() | float() | str():
            return value
        case np.ndarray():
            return _encode_array(value)
        case tuple() | list():
            return [encode(item) for item in value]
        case Mapping():
            return {key: encode(item) for key, item in value.items()}
    if isinstance(value, Expression):
        return spell(value)
    fields = {f.name: encode(getattr(value, f.name)) for f in dataclasses.fields(value)}
    return {"type": type(value).__name__} | fields


def decode(data: Any, annotation: Any, where: str) -> Any:
    """Rebuild a value of the annotated type, or say what is wrong at `where`."""
    is_union = get_origin(annotation) in (Union, types.UnionType)
    choices = get_args(annotation) if is_union else (annotation,)
    if Name in choices and isinstance(data, str):
        return parse_sides(f"y ~ {data}")[1]
    for choice in choices:
        if _has_form(data, choice):
            return _decode_as(data, choice, where)
    raise OddsmithError(f"{where} has a value of the wrong kind.")


@cache
def _annotations(record: type) -> dict[str, Any]:
    hints = get_type_hints(record)
    return {field.name: hints[field.name] for field in dataclasses.fields(record)}


def _has_form(data: Any, annotation: Any) -> bool:
    """Say whether the outermost layer of the data suits a type that is not a union."""
    kind = get_origin(annotation) or annotation
    if kind is Literal:
        return any(type(data) is type(word) and data == word for word in get_args(annotation))
    if type(data) is int:
        return kind in (int, float) and abs(data) < 2**64
    if type(data) is float:
        return kind is float and math.isfinite(data)  # Python reads 1e999 as infinity
    if isinstance(data, list):
        return kind in (tuple, list)
    if not isinstance(data, dict):
        return kind is type(data)
    if kind is float:
        return len(data) == 1 and data.get("float") in _NOT_FINITE
    if kind is np.ndarray:
        return data.get("type") == "array"
    if dataclasses.is_dataclass(kind) and kind not in get_args(Expression):
        return data.get("type") == annotation.__name__
    return kind in (dict, Mapping)


def _decode_as(data: Any, annotation: Any, where: str) -> Any:
    kind, inner = get_origin(annotation) or annotation, get_args(annotation)
    if isinstance(data, list):
        if kind is list or inner[-1] is ...:
            inner = inner[:1] * len(data)
        if len(inner) != len(data):
            raise OddsmithError(f"{where} has {len(data):,} items instead of {len(inner)}.")
        return kind(decode(item, inner[at], f"{where}[{at}]") for at, item in enumerate(data))
    if not isinstance(data, dict):
        return float(data) if kind is float else data
    if kind is float:
        return float(data["float"])
    if kind is np.ndarray:
        return _decode_array(data, where)
    if kind in (dict, Mapping):
        return {key: decode(item, inner[1], f"{where}[{key!r}]") for key, item in data.items()}
    return _decode_record(data, kind, where)


def _decode_record(data: dict[str, Any], record: type, where: str) -> Any:
    annotations = _annotations(record)
    if unknown := data.keys() - annotations.keys() - {"type"}:
        raise OddsmithError(f"{where} has the unknown field {min(unknown)[:60]!r}.")
    for field in dataclasses.fields(record):
        is_required = field.default is field.default_factory is dataclasses.MISSING
        if is_required and field.name not in data:
            raise OddsmithError(f"{where} lacks the field {field.name!r}.")
    given = (name for name in annotations if name in data)
    return record(**{n: decode(data[n], annotations[n], f"{where}.{n}") for n in given})


def _encode_array(array: np.ndarray) -> dict[str, Any]:
    # BLAS rounds differently for each layout, so the layout is part of the value.
    is_by_column = array.ndim == 2 and abs(array.strides[0]) < abs(array.strides[1])
    order: Literal["C", "F"] = "F" if is_by_column else "C"
    flat = array.ravel(order)
    if len(flat) <= _LISTED_VALUES:
        values = encode(flat.tolist())
    else:
        little_endian = flat.astype(flat.dtype.newbyteorder("<"), copy=False)
        values = base64.b64encode(little_endian.data).decode()
    described = {"dtype": array.dtype.name, "shape": list(array.shape), "order": order}
    return {"type": "array", **described, "values": values}


def _decode_array(data: dict[str, Any], where: str) -> np.ndarray:
    shape = decode(data.get("shape"), tuple[int, ...], f"{where}.shape")
    order = decode(data.get("order"), Literal["C", "F"], f"{where}.order")
    if data.get("dtype") not in _ARRAY_TYPES:
        raise OddsmithError(f"{where}.dtype is not a known type of number.")
    if len(shape) > 4 or not all(0 <= length <= _LONGEST_AXIS for length in shape):
        raise OddsmithError(f"{where}.shape is impossible.")
    dtype, values = np.dtype(data["dtype"]), data.get("values")
    if not isinstance(values, str):
        listed = {"f": list[float], "b": list[bool]}.get(dtype.kind, list[int])
        values = decode(values, listed, f"{where}.values")
    try:
        if isinstance(values, str):
            values = np.frombuffer(base64.b64decode(values, validate=True), dtype.newbyteorder("<"))
        with np.errstate(over="ignore"):
            return np.array(values, dtype).reshape(shape, order=order)
    except (ValueError, OverflowError):
        raise OddsmithError(f"{where}.values do not fit its shape and type.") from None
