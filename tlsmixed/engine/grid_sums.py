"""Integrals along many paths of temperature that share a clock. Each path is linear between its readings."""

import math
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.numerics.jit import compiled

_TILE = 16_384  # values, so that their rates stay in the processor's cache
_PATHS = 64  # that are shared among a table's rows at one time
_LEVEL = 1e-5  # a step that changes by less is integrated by the trapezoid rule, since the exact form cancels
_LARGEST_LOG = 300.0


class ValueLine(NamedTuple):
    """``base + slope * value``. A path that leaves the range from `least` to `most` has NaN as its sums."""

    base: float
    slope: float
    least: float
    most: float


def dose_sums(values: Floats, steps: Floats, line: ValueLine, floor: float, period: Integers) -> Floats:
    """The dose of `accumulate`, if nothing mends and the log rate is a `line`, y.

    `values` is readings by cells, and `period` numbers the steps' periods. No damage is done where y is below
    `floor`. The result is periods by 2 by cells: the integrals of ``exp(y)`` and of ``y exp(y)``.
    """
    sums = np.zeros((period.max(initial=0) + 1, 2, values.shape[1]))
    rows = max(_TILE // max(values.shape[1], 1), 1)
    logs, rates = np.empty((2, min(rows + 1, len(values)), values.shape[1]))
    for first in range(0, len(steps), rows):
        own, count = slice(first, first + rows), min(rows, len(steps) - first) + 1
        np.copyto(logs[:count], values[first : first + count])
        _to_log_rates(logs[:count].reshape(-1), *line)
        np.exp(logs[:count], out=rates[:count])
        _add_doses(logs, rates, steps[own], period[own], floor, sums)
    return sums


@compiled
def _to_log_rates(values: Floats, base: float, slope: float, least: float, most: float) -> None:
    for k in range(len(values)):
        y = base + slope * values[k]
        y = y if y < _LARGEST_LOG else _LARGEST_LOG
        values[k] = y if (values[k] >= least) & (values[k] <= most) else math.nan


@compiled
def _add_doses(
    logs: Floats, rates: Floats, steps: Floats, period: Integers, floor: float, sums: Floats
) -> None:
    least = math.exp(floor)
    for row in range(len(steps)):
        doses, moments, hours = sums[period[row], 0], sums[period[row], 1], steps[row]
        logs_0, logs_1, rates_0, rates_1 = logs[row], logs[row + 1], rates[row], rates[row + 1]
        for cell in range(len(doses)):
            y0, y1, r0, r1 = logs_0[cell], logs_1[cell], rates_0[cell], rates_1[cell]
            rise = y1 - y0
            weight = hours / 2 if y0 + y1 >= 2 * floor else 0.0
            r0, r1 = r0 if y0 > floor else least, r1 if y1 > floor else least
            m0, m1 = r0 * (y0 if y0 > floor else floor), r1 * (y1 if y1 > floor else floor)
            per_rise, is_level = hours / rise, abs(rise) < _LEVEL
            doses[cell] += weight * (r0 + r1) if is_level else per_rise * (r1 - r0)
            moments[cell] += weight * (m0 + m1) if is_level else per_rise * (m1 - m0 - (r1 - r0))


def table_sums(values: Floats, steps: Floats, line: ValueLine, table: Floats) -> Floats:
    """The integrals of the columns of a `table`, as cells by columns. `values` is readings by cells.

    The `line` gives a value's row, and the columns are linear between rows.
    """
    sums = np.full((values.shape[1], table.shape[1]), np.nan)
    times = np.zeros((_PATHS, len(table) + 1))
    for first in range(0, values.shape[1], _PATHS):
        own = np.ascontiguousarray(values[:, first : first + _PATHS], float)
        least, most = own.min(axis=0), own.max(axis=0)
        if (kept := (least >= line.least) & (most <= line.most)).any():
            ends = line.base + line.slope * np.array([least[kept].min(), most[kept].max()])
            low, high = np.clip(ends.astype(int) + np.array([-1, 3]), 0, len(table))
            _time_by_row(own, steps, line.base - low, line.slope, high - low, times)
            sums[first : first + _PATHS][kept] = (times[: len(kept), : high - low] @ table[low:high])[kept]
    return sums


@compiled
def _time_by_row(values: Floats, steps: Floats, base: float, slope: float, rows: int, times: Floats) -> None:
    """Share each path's time among some rows.

    A step spreads its time evenly between its ends. So each reading only changes the density of time, and one
    running sum over the rows then gives their shares.
    """
    count, top = values.shape[1], rows - 1.001
    times[:, : rows + 1] = 0
    before, places = np.zeros(count), np.empty(count, np.uint32)
    changes, firsts, lasts = np.empty(count), np.empty(count), np.empty(count)
    for k in range(len(values)):
        own, following = values[k], values[min(k + 1, len(steps))]
        hours = steps[k] if k < len(steps) else 0.0
        for cell in range(count):
            place, rise = base + slope * own[cell], slope * (following[cell] - own[cell])
            place = place if (place > 0) & (place < top) else 0.0
            row, is_level = np.floor(place), abs(rise) < _LEVEL
            density, held = 0.0 if is_level else hours / rise, hours if is_level else 0.0
            u, change = place - row, density - before[cell]
            firsts[cell], lasts[cell] = (1 - u) * (change * (1 - u) / 2 + held), u * (change * u / 2 - held)
            before[cell], changes[cell], places[cell] = density, change, np.int32(row)
        for cell in range(count):
            row, first, last = np.uint64(places[cell]), firsts[cell], lasts[cell]
            times[cell, row] += first
            times[cell, row + np.uint64(1)] += changes[cell] - first - last
            times[cell, row + np.uint64(2)] += last
    for cell in range(count):
        for j in range(1, rows):
            times[cell, j] += times[cell, j - 1]


@np.errstate(all="ignore")
def running_sums(places: Floats, steps: Floats, table: Floats) -> Floats:
    """The integrals of `table_sums` along one path, up to each of its readings, which are at these rows."""
    row = np.clip(places.astype(int), 0, len(table) - 2)
    table = table[row.min() : row.max() + 2]
    u, row, slopes = (places - row)[:, None], row - row.min(), np.diff(table, axis=0)
    area = (np.cumsum(table, axis=0) - table / 2)[row] + u * (table[row] + u * slopes[row] / 2)
    rise, level = np.diff(places)[:, None], (table[row] + u * slopes[row])[:-1]
    means = np.where(np.abs(rise) < _LEVEL, level, np.diff(area, axis=0) / rise)
    return np.vstack([np.zeros(table.shape[1]), np.cumsum(steps[:, None] * means, axis=0)])
