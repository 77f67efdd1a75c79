"""Load the kernels that suit this processor. `ODDSMITH_INSTRUCTIONS` names a narrower set."""

import ctypes
import os
import subprocess
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from oddsmith.engine.native import compiler
from oddsmith.errors import OddsmithError, listing

_TYPES: dict[str, Any] = {
    "p": ctypes.c_void_p,
    "i": ctypes.c_int64,
    "d": ctypes.c_double,
    "v": None,
}
_loading = threading.Lock()


@cache
def _library(instructions: str) -> ctypes.CDLL:
    path = compiler.LIBRARIES / compiler.library_name(instructions)
    with _loading:
        try:
            if not path.exists():  # an editable install, whose C has changed since it was built
                compiler.compile_library(instructions, compiler.LIBRARIES)
        except (OSError, subprocess.CalledProcessError) as error:
            raise OddsmithError(
                "oddsmith's C sources have changed, and could not be compiled. Install it again."
            ) from error
    return ctypes.CDLL(str(path))


def available_instructions() -> list[str]:
    """The instruction sets that this processor runs, narrowest first."""
    count = _library("portable").count_instruction_sets()
    return compiler.instruction_sets(compiler.host_target())[:count]


@cache
def instructions_in_use() -> str:
    available = available_instructions()
    name = os.environ.get("ODDSMITH_INSTRUCTIONS") or available[-1]
    if name not in available:
        raise OddsmithError(
            f"ODDSMITH_INSTRUCTIONS is {name!r}, but this processor runs only {listing(available)}."
        )
    return name


@cache
def kernel(name: str, signature: str) -> Callable[..., Any]:
    """A C function, which runs without the GIL.

    The signature is such as "ppi:d": p is a pointer, i an int64_t, d a double, and v no result.
    """
    function = _library(instructions_in_use())[name]
    arguments, result = signature.split(":")
    function.argtypes, function.restype = [_TYPES[code] for code in arguments], _TYPES[result]
    return function


def address(array: np.ndarray | None) -> int | None:
    """Where an array starts. The caller keeps the array alive for as long as C uses it."""
    return None if array is None else array.ctypes.data


def checked(array: Any, dtype: type, shape: tuple[int, ...]) -> Any:
    """The array as C expects it, copied only if need be. None stays None."""
    if array is None:
        return None
    array = np.ascontiguousarray(array, dtype)
    if array.shape != shape:
        raise ValueError(f"A kernel expected the shape {shape}, not {array.shape}.")
    return array if array.flags.aligned else array.copy()
