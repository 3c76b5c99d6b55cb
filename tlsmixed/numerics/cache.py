"""The disk cache of derived and compiled code. Its failures cost only time.

An entry is one file, named after all that its content depends on and headed by a checksum. So processes
share no index that they could race over, and neither a damaged entry nor another version's is ever run.
An entry is code, so each user has a private subfolder, and loads only what no one else could have written.
"""

import contextlib
import functools
import hashlib
import os
import stat
from pathlib import Path

from platformdirs import user_cache_path

from tlsmixed.files import replacing


def folder() -> Path:
    """The user's own subfolder. It raises an OSError on a machine with no home folder."""
    user = os.geteuid() if os.name == "posix" else os.getlogin()
    if chosen := os.environ.get("TLSMIXED_CACHE"):
        return Path(chosen) / f"user-{user}"
    with contextlib.suppress(RuntimeError):  # older releases of platformdirs leave "~" as it is instead
        if (usual := user_cache_path("tlsmixed")).is_absolute():
            return usual / f"user-{user}"
    raise FileNotFoundError("There is no home folder.")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@functools.cache
def file_digest(path: str | Path) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def read(name: str) -> bytes | None:
    with contextlib.suppress(OSError):
        _require_own(folder().lstat())
        _require_own((path := folder() / name).lstat())
        with path.open("rb") as stream:
            _require_own(os.fstat(stream.fileno()))  # the folder may have been swapped meanwhile
            entry = stream.read()
        if entry[:32] == _checksum(name, entry[32:]):
            return entry[32:]
    return None


def write(name: str, content: bytes) -> None:
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        _require_own(folder().lstat())
        if (path := folder() / name).is_symlink():
            path.unlink()
        with replacing(path) as stream:
            if os.name == "posix":
                os.fchmod(stream.fileno(), 0o600)
            stream.write(_checksum(name, content) + content)


def _require_own(status: os.stat_result) -> None:
    """Windows has no such modes, and there the folder's own access list must keep others out."""
    is_shared = os.name == "posix" and (status.st_uid != os.geteuid() or status.st_mode & 0o022)
    if is_shared or stat.S_ISLNK(status.st_mode):
        raise PermissionError("Someone else could have written this.")


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()
