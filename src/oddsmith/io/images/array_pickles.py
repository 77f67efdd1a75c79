"""Read a pickle of plain values and NumPy arrays of numbers, without running anything in it.

Not even NumPy's own constructors are offered to the pickle, since they can be made to treat bytes
as pointers. It gets stand-ins that only record their arguments.
"""

import io
import pickle
import pickletools
import re
from pathlib import Path
from typing import Any

import numpy as np

from oddsmith.errors import OddsmithError


class _PickledType:
    def __init__(self, code: Any, *_flags: Any) -> None:
        self.code, self.byte_order = _text(code), "="

    def __setstate__(self, state: Any) -> None:
        self.byte_order = _text(state[1])

    def built(self) -> np.dtype:
        if not re.fullmatch("[<>=|][iuf][1248]", name := self.byte_order + self.code):
            raise ValueError("an array holds something other than numbers")
        return np.dtype(name)


class _PickledArray:
    def __init__(self, *_placeholders: Any) -> None:
        self.values = np.empty(0)

    def __setstate__(self, state: Any) -> None:
        _version, shape, dtype, is_by_column, content = state
        self.values = _array(content, dtype, shape, "F" if is_by_column else "C")


def _array(content: Any, dtype: Any, shape: Any, order: Any) -> np.ndarray:
    return np.frombuffer(content, _PickledType.built(dtype)).reshape(shape, order=order)


def _text(value: Any) -> str:
    if not isinstance(value, bytes | str):
        raise ValueError("a name is not text")
    return value.decode(errors="replace") if isinstance(value, bytes) else value


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # Each is a new function, since a pickle can set the attributes of what it is given.
        match re.sub(r"\._?core\.(multiarray|numeric)$", "", module), name:
            case "numpy", "ndarray" | "_reconstruct":
                return lambda *_: _PickledArray()
            case "numpy", "dtype":
                return lambda code, *_: _PickledType(code)
            case "numpy", "_frombuffer":
                return lambda *arguments: _array(*arguments)
            case "numpy", "scalar":
                return lambda dtype, content: _array(content, dtype, (), "C").item()
            case "_codecs", "encode":  # how Python 3 writes bytes for Python 2
                return lambda text, _encoding: _text(text).encode("latin-1")
        raise ValueError(f"it asks for {f'{module}.{name}'[:80]!r}, which could run code")


def unpickled_arrays(content: bytes, path: Path) -> dict[str, Any]:
    """Read a pickled dictionary. Its keys become text, as do the items of a list of bytes."""
    try:
        # The unpickler takes memory for any length or memo index that a file claims.
        for operation, argument, _ in pickletools.genops(content):
            if operation.name.endswith("PUT") and int(argument or 0) > len(content):
                raise ValueError("it is damaged")
        found = _ArrayUnpickler(io.BytesIO(content), encoding="bytes").load()
        return {_text(key): _plain(value) for key, value in found.items()}
    except Exception as error:  # a damaged pickle can raise anything
        raise OddsmithError(
            f"{path} is not a pickle of NumPy arrays alone, so it is not loaded "
            f"({str(error)[:160]}). Download it again."
        ) from None


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_text(item) if isinstance(item, bytes) else item for item in value]
    return value.values if isinstance(value, _PickledArray) else value
