"""The format's version, and how a record of an earlier version is brought up to it."""

from collections.abc import Callable, Mapping
from typing import Any

VERSION = 3

Record = dict[str, Any]
#: For a format version, the step that makes its record from that of the version before. The step is given
#: values that are restored already, and its result must describe the very model that was fitted.
Migrations = Mapping[int, Callable[[Record], Record]]


def migrated(record: Record, version: int, migrations: Migrations) -> Record:
    """A record from a file of this `version`, in the current format."""
    for later in sorted(migrations):
        if later > version:
            record = migrations[later](record)
    return record
