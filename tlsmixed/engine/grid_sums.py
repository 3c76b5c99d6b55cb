"""Integrals along many paths of temperature that share a clock. Each path is linear between its readings."""

import math
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.numerics.jit import compiled

_TILE = 16_384  # values, so that their rates stay in the processor's cache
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
    sums, width = np.full((values.shape[1], table.shape[1]), np.nan), 32
    times = np.zeros((width, len(table) + 1))
    for first in range(0, values.shape[1], width):
        own = np.ascontiguousarray(np.ascontiguousarray(values[:, first : first + width]).T, float)
        kept = (own.min(axis=1) >= line.least) & (own.max(axis=1) <= line.most)
        low, high = _time_by_row(own if kept.all() else own[kept], steps, line.base, line.slope, times)
        sums[first : first + width][kept] = times[: kept.sum(), low:high] @ table[low:high]
        times[:, low : high + 1] = 0
    return sums


@compiled
def _time_by_row(values: Floats, steps: Floats, base: float, slope: float, times: Floats) -> tuple[int, int]:
    """Share each path's time among the rows, and return the range of those that got any.

    A step spreads its time evenly between its ends. So each reading only changes the density of time, and one
    running sum over the rows then gives their shares.
    """
    top, lowest, highest = times.shape[1] - 2.001, times.shape[1], 0
    places, densities = np.empty(values.shape[1]), np.zeros(values.shape[1] + 1)
    for cell in range(len(values)):
        own, low, high = times[cell], times.shape[1], 0
        for k in range(len(places)):
            places[k] = min(max(base + slope * values[cell, k], 0.0), top)
        for k in range(len(steps)):
            rise = places[k + 1] - places[k]
            densities[k + 1] = 0.0 if abs(rise) < _LEVEL else steps[k] / rise
        for k in range(len(places)):
            row = np.uint64(places[k])
            u, change = places[k] - row, densities[k + 1] - densities[k]
            held = steps[k] if k < len(steps) and densities[k + 1] == 0 else 0.0
            first, last = (1 - u) * (change * (1 - u) / 2 + held), u * (change * u / 2 - held)
            own[row] += first
            own[row + np.uint64(1)] += change - first - last
            own[row + np.uint64(2)] += last
            low, high = min(low, int(places[k])), max(high, int(places[k]) + 2)
        for j in range(low + 1, high):
            own[j] += own[j - 1]
        own[high] = 0
        lowest, highest = min(lowest, low), max(highest, high)
    return lowest, highest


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
