"""Integrals along many paths of temperature that share a clock. Each path is linear between its readings."""

import math
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine.dose import LARGEST_LOG, moments_between
from tlsmixed.numerics import lanes
from tlsmixed.numerics.jit import compiled

_TILE = 100_000  # values, so that any copy of them stays in the processor's cache
_PATHS = 64  # that are shared among a table's rows at one time
_LEAST_LOG = -700.0  # whose exponential is still a number
_LEVEL = 1e-5  # a step that changes by less stays in one place, since the exact form cancels


class ValueLine(NamedTuple):
    """``base + slope * value``. A path that leaves the range from `least` to `most` has NaN as its sums."""

    base: float
    slope: float
    least: float
    most: float


def add_dose_sums(
    sums: Floats, values: Floats, steps: Floats, line: ValueLine, floor: float, period: Integers
) -> None:
    """Add the dose of `accumulate`, if nothing mends and the log rate is a `line`, y.

    `values` is readings by cells, and `period` numbers the steps' periods. No damage is done where y is below
    `floor`. The `sums` are periods by 2 by cells: the integrals of ``exp(y)`` and of ``y exp(y)``.
    """
    ends, (base, slope, least, most) = np.zeros((2, values.shape[1])), map(float, line)
    steps, period, floor = (
        np.append(0.0, steps),
        np.append(period[:1], period),
        max(floor, _LEAST_LOG),
    )
    count = max(_TILE // max(values.shape[1], 1), 1)
    for rows in (
        slice(first, first + count) for first in range(0, len(values) if len(values) > 1 else 0, count)
    ):
        _add_doses(
            _as_compiled(values[rows]), steps[rows], period[rows], base, slope, least, most, floor, ends, sums
        )


def _as_compiled(values: Floats) -> Floats:
    """The values in one of the two types of array that the compiled loops take."""
    return np.require(values, np.float32 if values.dtype == np.float32 else float, ["C", "A", "W"])


@compiled
def _add_doses(
    values: Floats, steps: Floats, period: Integers, base: float, slope: float, least: float, most: float,
    floor: float, ends: Floats, sums: Floats,
) -> None:  # fmt: skip
    """`steps` lead up to the readings, and `ends` carry each cell's last y and rate."""
    count, has_floor = values.shape[1], floor > _LEAST_LOG
    vectors = -(-count // lanes.WIDTH)
    logs, new_logs = ends[0].copy(), np.empty(count)
    rates, new_rates = np.zeros(vectors * lanes.WIDTH), np.zeros(vectors * lanes.WIDTH)
    for cell in range(count):
        rates[cell] = ends[1, cell]
    shares = np.ones(count)  # of a step, above the floor
    for row in range(len(steps)):
        doses, moments, hours, own = sums[period[row], 0], sums[period[row], 1], steps[row], values[row]
        for cell in range(count):
            y = min(base + slope * own[cell], LARGEST_LOG)
            y = y if (own[cell] >= least) & (own[cell] <= most) else math.nan
            new_logs[cell], new_rates[cell] = y, _not_below(y, floor)
        for vector in range(vectors):
            lanes.write(new_rates, vector, lanes.exp(lanes.read(new_rates, vector)))
        for cell in range(count if has_floor else 0):
            y0, y1 = logs[cell], new_logs[cell]
            above = _not_below(y1, floor) - _not_below(y0, floor)
            shares[cell] = above / (y1 - y0) if y1 != y0 else 1.0 * (y1 >= floor)
        for cell in range(count):
            first, last = _not_below(logs[cell], floor), _not_below(new_logs[cell], floor)
            mean, weighted, _, _ = moments_between(rates[cell], new_rates[cell], first - last)
            doses[cell] += hours * shares[cell] * mean
            moments[cell] += hours * shares[cell] * (first * mean + (last - first) * weighted)
        logs, rates, new_logs, new_rates = new_logs, new_rates, logs, rates
    for cell in range(count):
        ends[0, cell], ends[1, cell] = logs[cell], rates[cell]


@compiled
def _not_below(y: float, floor: float) -> float:
    """As `max`, but NaN stays."""
    return floor if y < floor else y


def table_sums(values: Floats, steps: Floats, line: ValueLine, table: Floats) -> Floats:
    """The integrals of the columns of a `table`, as cells by columns. `values` is readings by cells.

    The `line` gives a value's row, and the columns are linear between rows.
    """
    values, sums = _as_compiled(values), np.full((values.shape[1], table.shape[1]), np.nan)
    times, (least, most) = np.zeros((_PATHS, len(table) + 1)), _ranges(values)
    kept = (least >= line.least) & (most <= line.most)
    lows, highs = (line.base + line.slope * np.where(kept, each, 0.0) for each in (least, most))
    for first in range(0, values.shape[1], _PATHS):
        if len(own := np.flatnonzero(kept[first : first + _PATHS])):
            low, high = (
                max(int(lows[first + own].min()) - 1, 0),
                min(int(highs[first + own].max()) + 3, len(table)),
            )
            _time_by_row(values, first, steps, line.base - low, line.slope, high - low, times)
            sums[first + own] = (times[:, : high - low] @ table[low:high])[own]
    return sums


@compiled
def _ranges(values: Floats) -> tuple[Floats, Floats]:
    """Each cell's least value, which is NaN if it lacks any, and its greatest."""
    least, most = np.full(values.shape[1], np.inf), np.full(values.shape[1], -np.inf)
    for row in range(len(values)):
        own = values[row]
        for cell in range(len(own)):
            least[cell] = own[cell] if (own[cell] < least[cell]) | (own[cell] != own[cell]) else least[cell]
            most[cell] = own[cell] if own[cell] > most[cell] else most[cell]
    return least, most


@compiled
def _time_by_row(
    values: Floats, start: int, steps: Floats, base: float, slope: float, rows: int, times: Floats
) -> None:
    """Share the time of each path, from the cell `start` on, among some rows.

    A step spreads its time evenly between its ends. So each reading only changes the density of time, and one
    running sum over the rows then gives their shares.
    """
    count, top = min(len(times), values.shape[1] - start), rows - 1.001
    times[:, : rows + 1] = 0
    strip = np.empty((len(values), count))
    for k in range(len(values)):
        source, target = values[k][start:], strip[k]
        for cell in range(count):
            target[cell] = source[cell]
    before, places = np.zeros(count), np.empty(count, np.uint32)
    changes, firsts, lasts = np.empty(count), np.empty(count), np.empty(count)
    for k in range(len(values)):
        own, following = strip[k], strip[min(k + 1, len(steps))]
        hours = steps[k] if k < len(steps) else 0.0
        for cell in range(count):
            place, rise = base + slope * own[cell], slope * (following[cell] - own[cell])
            place = place if (place > 0) & (place < top) else 0.0
            row, is_level = np.floor(place), abs(rise) < _LEVEL
            density, held = 0.0 if is_level else hours / rise, hours if is_level else 0.0
            u, change = place - row, density - before[cell]
            first, last = (1 - u) * (change * (1 - u) / 2 + held), u * (change * u / 2 - held)
            firsts[cell], changes[cell], lasts[cell] = first, change - first - last, last
            before[cell], places[cell] = density, np.int32(row)
        for cell in range(count):
            row = np.uint64(places[cell])
            times[cell, row] += firsts[cell]
            times[cell, row + np.uint64(1)] += changes[cell]
            times[cell, row + np.uint64(2)] += lasts[cell]
    for cell in range(count):
        total = 0.0
        for j in range(rows):
            total += times[cell, j]
            times[cell, j] = total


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
