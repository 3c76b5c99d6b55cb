"""Compile with numba, and keep the machine code in our own cache."""

import contextlib
import functools
import gc
import inspect
import logging
import pickle
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.extending import is_jitted

from tlsmixed.numerics import cache
from tlsmixed.numerics.arithmetic import translated

Function = TypeVar("Function", bound=Callable[..., Any])

#: The modules that decide what machine code a source becomes.
_COMPILER = ("jit.py", "compiler.py", "allocation.py", "views.py", "arithmetic.py", "elementary.py")


@functools.cache
def announce_compiling() -> None:
    logging.getLogger("tlsmixed").warning(
        "tlsmixed is compiling for this kind of model. This takes some seconds, and is kept for later runs."
    )


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Compiling makes millions of small objects, and the search for cycles among them takes a sixth of it."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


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
    compiler = [cache.file_digest(Path(__file__).with_name(name)) for name in _COMPILER]
    return cache.digest(_linked_code(sys.modules[module], {}), compiler)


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
        if stored := cache.read(self._entry(signature, context.codegen())):
            rtsys.initialize(context)
            return CompileResult._rebuild(context, *pickle.loads(stored))
        announce_compiling()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses mean nothing to another process
            return
        if result.library._compiled_object is None:
            raise KeyboardInterrupt  # LLVM hands the code over in a callback, which swallowed one
        cache.write(
            self._entry(signature, result.codegen), dumps(result._replace(type_annotation=None)._reduce())
        )


def _compiler(*arguments: Any) -> Any:
    from tlsmixed.numerics.compiler import Compiler  # a run with a filled cache is spared its imports

    return Compiler(*arguments)


class _Callee(CPUDispatcher):
    """A function as compiled code calls it. It is spared the entry from Python."""

    def add_overload(self, result: Any) -> None:
        self.overloads[tuple(result.signature.args)] = result


class _Entry(CPUDispatcher):
    """A function as Python calls it."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        pipeline: Any = _compiler  # numba only calls it, so it need not be a class
        self._callee = _Callee(function, {}, options | {"no_cpython_wrapper": True}, pipeline_class=pipeline)
        super().__init__(function, {}, options, pipeline_class=pipeline)
        self._cache = _MachineCode(function)

    @property
    def _numba_type_(self) -> Any:
        return self._callee._numba_type_

    def compile(self, signature: Any) -> Any:
        with collector_paused():
            return super().compile(signature)


def compiled(function: Function, reorder: bool = False) -> Function:
    """Compile `function`. It releases the GIL, and division by zero gives inf or NaN as in numpy."""
    flags = {"contract", "nsz"} | ({"reassoc"} if reorder else set())
    options = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return cast(Function, _Entry(function, options | {"fastmath": flags}))


def compiled_sums(function: Function) -> Function:
    """As `compiled`, but sums may be reordered, so that they run in vector registers."""
    return compiled(function, reorder=True)


def inlined(function: Function) -> Function:
    """For compiled code to copy into itself. So it may return views, and its caller still only borrows."""
    return cast(Function, numba.njit(inline="always")(function))


def compiled_arithmetic(source: str) -> Callable[..., None]:
    """Compile generated source: imports, and then a `kernel` that `arithmetic` can translate."""
    name = f"tlsmixed_kernel_{cache.digest(source)}"
    module = sys.modules[name] = ModuleType(name)  # numba imports it by name when it loads the code
    exec(source, vars(module))
    vars(module)["body"] = translated(source, vars(module))
    arrays = ", ".join(inspect.signature(module.kernel).parameters)
    exec(f"def kernel({arrays}): body(({arrays},))", vars(module))
    return compiled(module.kernel)


def specialised(function: Function, *arguments: Any) -> Function:
    """A compiled function for arguments of exactly these types and layouts, which it no longer checks."""
    return function.compile(tuple(map(numba.typeof, arguments)))  # type: ignore[attr-defined]
