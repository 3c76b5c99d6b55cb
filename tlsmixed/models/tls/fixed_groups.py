"""The groups that have death time lines of their own, and how messages name them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tlsmixed.arrays import Integers
from tlsmixed.curves.survival import DeathTime
from tlsmixed.formula import Design
from tlsmixed.models.tls.lethal_time import line_parameters


def line_factors(design: Design, curve: DeathTime) -> list[str]:
    """The factors in the formulas of the critical temperature and z."""
    names = dict.fromkeys(name for each in line_parameters(curve) for name in design.fixed[each].variables)
    return [name for name in names if design.variables[name].levels is not None]


def groups_by(design: Design, names: Sequence[str]) -> tuple[list[dict[str, Any]], Integers]:
    """The observed combinations of some columns, and each row's combination. No columns make one group."""
    return design.cells(names) if names else ([{}], np.zeros(design.nobs, np.intp))


def group_label(group: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in group.items())


def with_label(text: str, label: str) -> str:
    """The text, followed by a group's label if it has one."""
    return f"{text} [{label}]".lstrip() if label else text
