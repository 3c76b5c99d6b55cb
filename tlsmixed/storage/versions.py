"""The format's version, and the steps that bring an older file's records up to it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

VERSION = 2

Record = dict[str, Any]
Step = Callable[[Record], Record]
Migrations = Mapping[int, Sequence[Step]]

_STEPS: dict[tuple[str, int], list[Step]] = {}


def migration(*kinds: str, to: int) -> Callable[[Step], Step]:
    """Mark a function that gives a record of these kinds its form in the version `to`, from the one before.

    The record's values are restored already. The new record must describe the very model that was fitted.
    """

    def register(step: Step) -> Step:
        for kind in kinds:
            _STEPS.setdefault((kind, to), []).append(step)
        return step

    return register


def migrated(kind: str, record: Record, version: int, migrations: Migrations) -> Record:
    for later in range(max(version, 1) + 1, VERSION + 1):
        for step in (*_STEPS.get((kind, later), ()), *migrations.get(later, ())):
            record = step(record)
    return record
