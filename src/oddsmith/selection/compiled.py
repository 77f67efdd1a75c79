"""Compile the tree with numba, once for each version of its source. Importing this is slow."""

import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import overload, register_jitable

from oddsmith.selection import loops, quadratic, reference, rows, steps, tree


class _Part(JITCodeLibrary):
    """Code that is only ever linked into the entry point, which is then optimised as a whole.

    numba would optimise and assemble each function again for every caller above it. If it renames
    these methods, it will merely do so.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_specific(self) -> None:
        pass


class _PartCompiler(Compiler):
    def compile_extra(self, function: FunctionType) -> Any:
        self.state.library = _Part(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


_STRICT: Any = {
    "_nrt": False,  # nothing is allocated, so arrays need no reference counts
    "error_model": "numpy",  # division by zero gives inf
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": _PartCompiler,
}
# Sums over rows may be reordered, so that they vectorise; infinities keep their meaning.
_VECTORISED = _STRICT | {"fastmath": {"reassoc", "contract", "nsz"}}
refer: Any = reference.refer
_SOURCES = (loops, quadratic, reference, rows, tree)


def _functions(module: ModuleType) -> dict[str, FunctionType]:
    members = inspect.getmembers(module, inspect.isfunction)
    return {name: member for name, member in members if member.__module__ == module.__name__}


def _run_as(function: Any, twin: Any) -> None:
    overload(function, jit_options=_VECTORISED, strict=False)(lambda *types: twin)


def _register() -> None:
    for module in (quadratic, tree):
        for function in _functions(module).values():
            register_jitable(**_STRICT)(function)
    for loop in [*_functions(loops).values(), rows.cell_excess]:
        _run_as(loop, loop)
    for name, function in _functions(steps).items():
        _run_as(function, getattr(loops, name))


def _entry(nodes: Any, q: Any, dense: Any, limits: Any, budget: int) -> int:
    return tree.advance(refer(nodes), refer(q), refer(dense), limits, budget)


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
