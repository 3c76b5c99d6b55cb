"""Compile with numba, through a disk cache whose failures cost only time."""

import contextlib
import functools
import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])


@functools.cache
def announce_compiling() -> None:
    logging.getLogger("tlsmixed").warning(
        "tlsmixed is compiling for this kind of model. This takes some seconds, and is kept for later runs."
    )


class _ForgivingCache(FunctionCache):
    """Treats a damaged entry as missing, and a failed write as harmless."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            found = super().load_overload(sig, target_context)
        except Exception:  # unpickling damaged bytes can raise anything
            found = None
            with contextlib.suppress(OSError):
                self.flush()
        if found is None:
            announce_compiling()
        return found

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)


def compiled(function: Function, reorder: bool = False) -> Function:
    """Compile `function`. It releases the GIL, and division by zero gives inf or NaN as in numpy."""
    flags = {"contract", "nsz"} | ({"reassoc"} if reorder else set())
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(fastmath=flags, **options)(function)
    if hasattr(dispatcher, "_cache"):  # not so under NUMBA_DISABLE_JIT
        with contextlib.suppress(RuntimeError):  # numba found nowhere to write
            dispatcher._cache = _ForgivingCache(function)
    return cast(Function, dispatcher)


def compiled_sums(function: Function) -> Function:
    """As `compiled`, but sums may be reordered, so that they run in vector registers."""
    return compiled(function, reorder=True)
