"""The disk cache of derived and compiled code. Its failures cost only time.

An entry is one file, named after all that its content depends on and headed by a checksum. So processes
share no index that they could race over, and neither a damaged entry nor another version's is ever run.
"""

import contextlib
import functools
import hashlib
import os
from pathlib import Path

from platformdirs import user_cache_path

from tlsmixed.files import replacing


def folder() -> Path:
    return Path(os.environ.get("TLSMIXED_CACHE") or user_cache_path("tlsmixed"))


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@functools.cache
def file_digest(path: str | Path) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def read(name: str) -> bytes | None:
    with contextlib.suppress(OSError):
        entry = (folder() / name).read_bytes()
        if entry[:32] == _checksum(name, entry[32:]):
            return entry[32:]
    return None


def write(name: str, content: bytes) -> None:
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(folder() / name) as stream:
            stream.write(_checksum(name, content) + content)


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()
