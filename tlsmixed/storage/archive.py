"""A saved result: a zip archive of one JSON manifest and the arrays that it names."""

import json
import os
import zipfile
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tlsmixed.errors import StorageError
from tlsmixed.files import replacing
from tlsmixed.storage.values import Stored, decode, encode
from tlsmixed.storage.versions import VERSION, Record

FORMAT = "tlsmixed"
_MANIFEST = "manifest.json"


class Saveable(Stored):
    """A result that `load` can read back."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write this result, with the data that it used, to a file that `tlsmixed.load` reads.

        The new file is read back before it replaces an existing one, so a failed save loses nothing.

        Parameters
        ----------
        path : str or path
            Where to write the file. No suffix is added, and ``~`` stands for your home folder.

        Raises
        ------
        StorageError
            If the result depends on code, such as a function of yours in its formula.
        OSError
            If the file is read-only, or cannot be written.

        Examples
        --------
        >>> import os, tempfile
        >>> import tlsmixed as tm
        >>> formula = "survived | trials(total) ~ time(duration) + temp(temp); CTmax ~ 1 + (1 | colony)"
        >>> res = tm.tls(formula, tm.datasets.load("colonies"), tref=60).fit()
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     res.save(os.path.join(folder, "colonies.tlsmixed"))
        ...     os.listdir(folder)
        ['colonies.tlsmixed']
        """
        with replacing(Path(path).expanduser()) as stream:
            _write(self, stream)
            try:
                _read(stream, saved=self)
            except StorageError as error:
                raise StorageError(f"This result cannot be saved, since it would not load: {error}") from None

    def _require_restorable(self, record: Record) -> None:
        """Raise unless the record that has been read back from this result's file can be restored."""
        self._restore(**record)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a result that its `save` method wrote, in this version or an earlier one.

    A model is built again and evaluated at the saved estimates, without a new search. No code from the file
    is run, apart from the documented transforms in its formula.

    Parameters
    ----------
    path : str or path
        The file to read. ``~`` stands for your home folder.

    Returns
    -------
    Results, Posterior, Bootstrap, Inspection, Injury, TwoStage or Coverage
        The object that was saved, with all its methods.

    Raises
    ------
    StorageError
        If the file is damaged, was not written by `save`, or comes from a newer version.

    Examples
    --------
    >>> import os, tempfile
    >>> import tlsmixed as tm
    >>> formula = "survived | trials(total) ~ time(duration) + temp(temp); CTmax ~ 1 + (1 | colony)"
    >>> res = tm.tls(formula, tm.datasets.load("colonies"), tref=60).fit()
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = os.path.join(folder, "colonies.tlsmixed")
    ...     res.save(path)
    ...     again = tm.load(path)
    >>> print(f"{res.llf:.1f} {again.llf:.1f}")
    -2213.7 -2213.7
    """
    with Path(path).expanduser().open("rb") as stream:
        try:
            return _read(stream)
        except StorageError as error:
            raise StorageError(f"{os.fspath(path)!r} cannot be loaded: {error}") from error.__cause__


def _write(result: Stored, stream: BinaryIO) -> None:
    from importlib.metadata import version

    with zipfile.ZipFile(stream, "w") as archive:

        def keep(array: np.ndarray) -> str:
            name = f"arrays/{len(archive.filelist)}.npy"
            with archive.open(name, "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
            return name

        manifest = {"format": FORMAT, "version": VERSION, "written_by": version("tlsmixed")}
        text = json.dumps(manifest | {"result": encode(result, keep)}, allow_nan=False)
        archive.writestr(_MANIFEST, text, zipfile.ZIP_DEFLATED, compresslevel=1)


def _read(stream: BinaryIO, saved: Saveable | None = None) -> Saveable:
    """The file's result. If that has just been `saved`, it is only checked."""
    try:
        with zipfile.ZipFile(stream) as archive:
            manifest = json.loads(archive.read(_MANIFEST)) if _MANIFEST in archive.namelist() else None
            version = _version(manifest)
            tree, fetch = manifest["result"], partial(_array, archive)  # type: ignore[index]
            if saved is not None:
                saved._require_restorable(
                    {key: decode(each, fetch, version) for key, each in tree.items() if key != "$"}
                )
                return saved
            result = decode(tree, fetch, version)
    except StorageError:
        raise
    except zipfile.BadZipFile as error:
        raise StorageError(f"it is cut short or damaged, or `save` did not write it ({error}).") from None
    except Exception as error:  # a file may hold anything in any place
        raise StorageError(
            str(error) if isinstance(error, ValueError) else f"it is damaged ({error!r})."
        ) from error
    if not isinstance(result, Saveable):
        raise StorageError("it holds no result.")
    return result


def _version(manifest: Any) -> int:
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise StorageError("it is a zip archive, but not one that `save` wrote.")
    if manifest["version"] > VERSION:
        raise StorageError(
            f"it has format {manifest['version']}, from tlsmixed {manifest.get('written_by')}, and this "
            f"version reads up to format {VERSION}. Upgrade tlsmixed."
        )
    return manifest["version"]


def _array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        return np.lib.format.read_array(member, allow_pickle=False)
