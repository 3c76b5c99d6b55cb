"""Write a file so that a reader finds either the old one or the whole of the new."""

import contextlib
import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A draft that takes the place and the permissions of `path`, unless writing it fails.

    Errors name `path`, as those of `open` would. Like `open`, it leaves a read-only file alone.
    """
    try:
        target = path.resolve()
        _require_writable(target)
        draft = target.with_name(f".{uuid.uuid4().hex}.draft")
        stream = draft.open("x+b")
        try:
            with stream:
                with contextlib.suppress(FileNotFoundError):
                    shutil.copymode(target, draft)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _require_writable(path: Path) -> None:
    """Check the file's own permissions, since renaming another over it needs only the folder's."""
    if path.is_dir():
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if path.exists() and not path.is_file():
        raise OSError(errno.EINVAL, "Not a regular file")
    if path.exists() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise OSError(errno.EACCES, "The file is read-only")
