"""Integrals over time in each cell of a grid, from blocks of values that may each hold only some times.

A block's *summary* has, for each cell, its first and last usable readings and then the sums between them. Two
summaries join by adding the step from one to the other, so missing values at a block's edge need no care.
"""

from abc import ABC, abstractmethod

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.data.trace_grid import CellRules

# The places in a summary. The sums start with the hours that count.
_FIRST_HOUR, _FIRST, _LAST_HOUR, _LAST, _SUMS = range(5)
_CELLS_SUMMED, _CELLS_FINISHED = 2560, 4096  # at one time


class TimeIntegrals(ABC):
    """Some functions of temperature, `width` in all, whose integrals over time give a cell's outcomes."""

    width: int

    @abstractmethod
    def sums(self, values: Floats, steps: Floats, rules: CellRules) -> Floats:
        """The integrals, as cells by `width`, from values (readings, cells). NaN if a cell lacks any."""

    @abstractmethod
    def outcomes(self, hours: Floats, sums: Floats) -> Floats:
        """An array of outcomes by groups by cells, from the hours that count and the integrals over them."""


def summary_width(integrals: TimeIntegrals) -> int:
    return _SUMS + 1 + integrals.width


def summarised(values: Floats, hours: Floats, integrals: TimeIntegrals, rules: CellRules) -> Floats:
    """The summary of a block (readings, ...), with the shape (1, ..., width). An empty cell's is NaN."""

    def summary(own: Floats, hours: Floats) -> Floats:
        steps = rules.counted(np.diff(hours))
        ends = np.broadcast_arrays(hours[0], own[0], hours[-1], own[-1], steps.sum())
        return np.column_stack([*ends, integrals.sums(own, np.nan_to_num(steps), rules)])

    columns = values.reshape(len(values), -1)
    found = np.full((columns.shape[1], summary_width(integrals)), np.nan)
    for first in range(0, columns.shape[1] if len(values) else 0, _CELLS_SUMMED):
        own, rows = columns[:, first : first + _CELLS_SUMMED], found[first : first + _CELLS_SUMMED]
        if (begun := rules.usable(own[0])).any():
            rows[:] = summary(own, hours)
        if (lacking := ~begun | np.isnan(rows[:, _SUMS + 1 :]).any(axis=1)).any():
            rows[lacking], usable = np.nan, rules.usable(own)
            for cell in np.flatnonzero(lacking & usable.any(axis=0)):
                rows[cell] = summary(own[usable[:, cell], cell, None], hours[usable[:, cell]])[0]
    return found.reshape(1, *values.shape[1:], found.shape[1])


def joined(summaries: Floats, integrals: TimeIntegrals, rules: CellRules) -> Floats:
    """One summary for those along the first axis, which are in order of time."""
    whole, *later = summaries.reshape(len(summaries), -1, summaries.shape[-1])
    whole = whole.copy()
    for part in later:
        is_new = np.isnan(whole[:, _FIRST_HOUR])
        both = ~is_new & ~np.isnan(part[:, _FIRST_HOUR])
        before, after = whole[both], part[both]
        step = rules.counted(after[:, _FIRST_HOUR] - before[:, _LAST_HOUR])
        hourly = integrals.sums(np.array([before[:, _LAST], after[:, _FIRST]]), np.ones(1), rules)
        before[:, _SUMS:] += after[:, _SUMS:] + np.column_stack([step, step[:, None] * hourly])
        before[:, _LAST_HOUR:_SUMS] = after[:, _LAST_HOUR:_SUMS]
        whole[both], whole[is_new] = before, part[is_new]
    return whole.reshape(1, *summaries.shape[1:])


def is_covered(first: Floats, last: Floats, hours: Floats, rules: CellRules) -> Flags:
    """Whether readings from the hour `first` to the hour `last` can stand for the whole of a clock."""
    return (last > first) & ~np.isnan(rules.counted(first - hours[0]) + rules.counted(hours[-1] - last))


def finished(
    summary: Floats, hours: Floats, integrals: TimeIntegrals, rules: CellRules, size: tuple[int, int]
) -> Floats:
    """An array of outcomes by groups, of this `size`, and by cells. `hours` spans the whole clock."""
    rows = summary.reshape(-1, summary.shape[-1])
    found = np.full((*size, len(rows)), np.nan)
    known = np.flatnonzero(
        is_covered(rows[:, _FIRST_HOUR], rows[:, _LAST_HOUR], hours, rules) & (rows[:, _SUMS] > 0)
    )
    for first in range(0, len(known), _CELLS_FINISHED):
        cells = known[first : first + _CELLS_FINISHED]
        found[..., cells] = integrals.outcomes(rows[cells, _SUMS], rows[cells, _SUMS + 1 :])
    return found.reshape(*size, *summary.shape[1:-1])
