"""Find a row kernel in memory or on disk, or else derive and compile it.

A kernel's source is stored under a hash of its content, so a damaged file is never run. A small index file,
named after the density and the code that defines expressions, points to it. With both in place, sympy is
not even imported.
"""

import contextlib
import functools
import hashlib
import os
import sys
import tempfile
import threading
import types
from collections.abc import Callable
from pathlib import Path

from tlsmixed.arrays import Floats
from tlsmixed.engine.density import Density
from tlsmixed.engine.jit import announce_compiling, compiled

Kernel = Callable[[Floats, Floats, Floats, Floats], None]

_PACKAGE = Path(__file__).parents[1]
_EXPRESSIONS = (
    "curves/*.py",
    "families/*.py",
    "engine/codegen.py",
    "engine/density.py",
    "engine/symbolic.py",
)
_LINKED_IN = ("engine/special.py", "engine/jit.py")

_loaded: dict[tuple[str, int], Kernel] = {}
_lock = threading.Lock()


def kernel_for(density: Density, order: int) -> Kernel:
    """The compiled ``kernel(eta, data, settings, out)`` of a density, to the first or the full order."""
    key = (density.key, order)
    if key not in _loaded:
        with _lock:
            _loaded[key] = _loaded.get(key) or _load(density, order)
    return _loaded[key]


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("TLSMIXED_CACHE") or user_cache_path("tlsmixed"))


def _load(density: Density, order: int) -> Kernel:
    index = cache_folder() / f"{_digest(f'{density.key} {order} {_code_digest(_EXPRESSIONS)}')}.index"
    source = _stored(index)
    if source is None:
        announce_compiling()
        from tlsmixed.engine.codegen import kernel_source

        source = kernel_source(density, order)
        with contextlib.suppress(OSError):
            _write(_source_path(source), source)
            _write(index, _source_path(source).name)
    path = _source_path(source)
    module = sys.modules[path.stem] = types.ModuleType(path.stem)  # numba imports it by name from its cache
    exec(compile(source, path, "exec"), module.__dict__)
    return compiled(module.kernel)


def _stored(index: Path) -> str | None:
    with contextlib.suppress(OSError, ValueError):
        path = index.with_name(index.read_text("ascii"))
        source = path.read_text("ascii")
        if path == _source_path(source):
            return source
    return None


def _source_path(source: str) -> Path:
    return cache_folder() / f"tlsmixed_kernel_{_digest(source + _code_digest(_LINKED_IN))}.py"


def _write(path: Path, text: str) -> None:
    """Write atomically. An equal file is left alone, because numba's cache depends on its time stamp."""
    if path.exists() and path.read_bytes() == text.encode():
        return
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(text.encode())
    os.replace(draft.name, path)


@functools.cache
def _code_digest(patterns: tuple[str, ...]) -> str:
    files = (file for pattern in patterns for file in sorted(_PACKAGE.glob(pattern)))
    return _digest("".join(file.read_text("utf-8") for file in files))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
