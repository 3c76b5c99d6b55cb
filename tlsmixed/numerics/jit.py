"""Compile with numba, and keep the machine code in our own cache."""

import functools
import logging
import pickle
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar, cast

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.extending import is_jitted

from tlsmixed.numerics import cache

Function = TypeVar("Function", bound=Callable[..., Any])


@functools.cache
def announce_compiling() -> None:
    logging.getLogger("tlsmixed").warning(
        "tlsmixed is compiling for this kind of model. This takes some seconds, and is kept for later runs."
    )


def _linked_code(module: ModuleType, found: dict[str, object]) -> dict[str, object]:
    """The sources and constants of a module, and of all whose compiled functions it can call."""
    if module.__name__ not in found:
        values = vars(module).values()
        constants = [value for value in values if isinstance(value, int | float)]
        found[module.__name__] = (module.__spec__ and cache.file_digest(str(module.__file__)), constants)
        for value in values:
            home = sys.modules[value.py_func.__module__] if is_jitted(value) else value
            is_ours = isinstance(home, ModuleType) and home.__name__.startswith("tlsmixed")
            if is_ours and any(map(is_jitted, vars(home).values())):
                _linked_code(home, found)
    return found


@functools.cache
def _code_digest(module: str) -> str:
    return cache.digest(_linked_code(sys.modules[module], {}), cache.file_digest(__file__))


class _MachineCode(NullCache):
    """Stands in for numba's cache, whose index can race between processes and misses changes in callees."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._module, self._name = function.__module__, function.__qualname__

    def _entry(self, signature: Any, codegen: Any) -> str:
        versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
        checks = numba.config.BOUNDSCHECK  # type: ignore[attr-defined]
        code = (_code_digest(self._module), self._module, self._name, str(signature))
        return f"{cache.digest(code, versions, checks, codegen.magic_tuple())}.code"

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        if stored := cache.read(self._entry(signature, context.codegen())):
            return CompileResult._rebuild(context, *pickle.loads(stored))
        announce_compiling()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses mean nothing to another process
            return
        if result.library._compiled_object is None:
            raise KeyboardInterrupt  # LLVM hands the code over in a callback, which swallowed one
        cache.write(self._entry(signature, result.codegen), dumps(result._reduce()))


def compiled(function: Function, reorder: bool = False) -> Function:
    """Compile `function`. It releases the GIL, and division by zero gives inf or NaN as in numpy."""
    flags = {"contract", "nsz"} | ({"reassoc"} if reorder else set())
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(fastmath=flags, **options)(function)
    dispatcher._cache = _MachineCode(function)
    return cast(Function, dispatcher)


def compiled_sums(function: Function) -> Function:
    """As `compiled`, but sums may be reordered, so that they run in vector registers."""
    return compiled(function, reorder=True)


def specialised(function: Function, *arguments: Any) -> Function:
    """A compiled function for arguments of exactly these types and layouts, which it no longer checks."""
    return function.compile(tuple(map(numba.typeof, arguments)))  # type: ignore[attr-defined]
