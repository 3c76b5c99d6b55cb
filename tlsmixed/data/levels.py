"""Categorical values as codes and levels, and the matching of new labels to fitted ones."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tlsmixed.arrays import Integers

_PLAIN_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")


@dataclass(frozen=True, eq=False)
class CodedFactor:
    """Row ``i`` has the level ``levels[codes[i]]``. Every level occurs."""

    codes: Integers
    levels: NDArray[Any]


def factorise(values: NDArray[Any]) -> CodedFactor:
    """Code numbers or dates by their rank among the distinct values."""
    if values.dtype.kind == "i" and len(values):
        low, high = int(values.min()), int(values.max())
        low = 0 if 0 < low <= len(values) else low  # spares a shifted copy
        # A table indexed by value is several times faster than hashing, and ids are usually dense.
        if high - low <= 4 * len(values) + 1000:
            shifted = values - low if low else values
            present = np.zeros(high - low + 1, dtype=bool)
            present[shifted] = True
            levels = present.nonzero()[0]
            if len(levels) == len(present):
                return CodedFactor(shifted, levels + low)
            ranks = np.empty(len(present), dtype=np.intp)
            ranks[levels] = np.arange(len(levels))
            return CodedFactor(ranks[shifted], levels + low)
    codes, levels = pd.factorize(values, sort=True)
    return CodedFactor(codes, levels)


def combine(factors: Sequence[CodedFactor], rows: int) -> tuple[Integers, Integers]:
    """Each row's combination of levels, and for each observed combination the codes of its levels."""
    codes, members = np.zeros(rows, dtype=np.intp), np.zeros((1, 0), dtype=np.intp)
    for factor in factors:
        size = len(factor.levels)
        pairs = factorise(codes * size + factor.codes)
        codes, members = pairs.codes, np.column_stack([members[pairs.levels // size], pairs.levels % size])
    return codes, members


def as_list(labels: NDArray[Any]) -> list[Any]:
    """Labels as Python objects. numpy alone would turn dates into integers."""
    return pd.Index(labels).tolist() if labels.dtype.kind in "mM" else labels.tolist()


def as_number(label: object) -> float | None:
    """The value of a label that is a number, or the plain text of one."""
    if isinstance(label, str):
        if not _PLAIN_NUMBER.fullmatch(label):
            return None
        # Long ids would collide as floats.
        return int(label) if label.isdigit() and len(label) < 100 else float(label)
    return label if isinstance(label, int | float) else None


def match(labels: Sequence[Any], levels: Sequence[Any]) -> Integers:
    """The position of each label among the levels, or -1. Text matches other types where unambiguous."""
    exact = {level: code for code, level in enumerate(levels)}
    codes = np.array([exact.get(label, -1) for label in labels], dtype=np.intp)
    if (codes < 0).any():
        loose: dict[tuple[bool, object], int] = {}
        for code, level in enumerate(levels):
            key = (isinstance(level, str), _loose(level))
            loose[key] = -1 if key in loose else code
        for position in np.flatnonzero(codes < 0).tolist():
            label = labels[position]
            codes[position] = loose.get((not isinstance(label, str), _loose(label)), -1)
    return codes


def _loose(label: object) -> object:
    """A key that is the same for a number or a date, and for its text."""
    number = as_number(label)
    return str(label).removesuffix(" 00:00:00") if number is None else number
