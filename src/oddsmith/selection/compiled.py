"""Compile the tree with numba, once for each version of its source. Importing this is slow."""

import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numba
from numba.extending import overload, register_jitable

from oddsmith.selection import fixed, loops, quadratic, rows, steps, tree

# Nothing is allocated, so arrays need no reference counts. Division by zero gives inf, as in NumPy.
_STRICT = {"_nrt": False, "error_model": "numpy", "no_cpython_wrapper": True}
# Sums over rows may be reordered, so that they vectorise; infinities keep their meaning.
_VECTORISED = _STRICT | {"fastmath": {"reassoc", "contract", "nsz"}}
_SOURCES = (fixed, loops, quadratic, rows, tree)


def _functions(module: ModuleType) -> dict[str, FunctionType]:
    members = inspect.getmembers(module, inspect.isfunction)
    return {name: member for name, member in members if member.__module__ == module.__name__}


def _run_as(function: FunctionType, twin: FunctionType) -> None:
    overload(function, jit_options=_VECTORISED, strict=False)(lambda *types: twin)


def _register() -> None:
    for module in (fixed, quadratic, tree):
        for function in _functions(module).values():
            register_jitable(**_STRICT)(function)
    for function in [*_functions(loops).values(), rows.cell_excess]:
        _run_as(function, function)
    for name, function in _functions(steps).items():
        _run_as(function, getattr(loops, name))


def _entry(*arguments: Any) -> int:
    return tree.advance(*arguments)


def _dispatcher() -> Any:
    # numba's cache notices changes to this file only, so the others go into the cache's name.
    text = b"".join(Path(inspect.getfile(module)).read_bytes() for module in _SOURCES)
    _entry.__qualname__ = f"advance_{hashlib.sha256(text).hexdigest()[:16]}"
    try:
        return numba.njit(_entry, nogil=True, cache=True)
    except RuntimeError:  # neither the installation nor the user's cache folder can be written
        return numba.njit(_entry, nogil=True)


_register()
advance: Callable[..., int] = _dispatcher()


def is_at_hand() -> bool:
    """Whether the first call can skip the compiler."""
    kernel: Any = advance
    folder = kernel.stats.cache_path
    return bool(
        kernel.signatures or (folder and any(Path(folder).glob(f"*{_entry.__qualname__}*")))
    )
