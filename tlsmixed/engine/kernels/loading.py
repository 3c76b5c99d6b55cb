"""Find a row kernel in memory or on disk, or else derive and compile it.

Its source is kept under the density's key and a digest of the code that defines expressions. With that in
place, sympy is not even imported.
"""

import functools
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine.kernels.row_density import Density
from tlsmixed.engine.kernels.supplied import with_supplied
from tlsmixed.numerics import cache
from tlsmixed.numerics.elementary import WIDTH
from tlsmixed.numerics.jit import announce_compiling, collector_paused, compiled_arithmetic

Kernel = Callable[[Floats, Floats, Floats, Floats], None]

_PACKAGE = Path(__file__).parents[2]
_EXPRESSIONS = (
    "curves/**/*.py",
    "families/**/*.py",
    "numerics/functions.py",
    "engine/kernels/codegen.py",
    "engine/kernels/row_density.py",
    "engine/kernels/symbolic.py",
)

_loaded: dict[tuple[str, int], Kernel] = {}
_lock = threading.Lock()


def kernel_for(density: Density, order: int) -> Kernel:
    """The compiled ``kernel(eta, data, settings, out)`` of a density, to the first or the full order."""
    key = (density.key, order)
    if key not in _loaded:
        with _lock:
            _loaded[key] = _loaded.get(key) or functools.partial(
                _on_rows, compiled_arithmetic(_source(density, order))
            )
    return functools.partial(with_supplied, _loaded[key], density) if density.curve.supplied else _loaded[key]


def _on_rows(
    loop: Callable[..., None], eta: Floats, data: Floats, settings: Floats, out: Floats, *supplied: Floats
) -> None:
    """The compiled loop takes `WIDTH` rows at a time, so fewer are repeated until they are enough."""
    if (count := eta.shape[1]) >= WIDTH:
        loop(eta, data, settings, out, *supplied)
    elif count:
        rows, filled = np.arange(WIDTH) % count, np.empty((len(out), WIDTH))
        loop(
            eta.take(rows, 1),
            data.take(rows, 1),
            settings,
            filled,
            *(each.take(rows, 2) for each in supplied),
        )
        out[:] = filled[:, :count]


def _source(density: Density, order: int) -> str:
    name = f"{cache.digest(density.key, order, _expressions_digest())}.source"
    if stored := cache.read(name):
        return stored.decode()
    announce_compiling()
    with collector_paused():
        from tlsmixed.engine.kernels.codegen import kernel_source

        source = kernel_source(density, order)
    cache.write(name, source.encode())
    return source


@functools.cache
def _expressions_digest() -> str:
    files = (file for pattern in _EXPRESSIONS for file in sorted(_PACKAGE.glob(pattern)))
    return cache.digest(*map(cache.file_digest, files))
