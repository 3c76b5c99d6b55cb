"""The dose of each row along its own ramp or its part of a trace, with derivatives for the row kernels.

With ``b = ln 10 / z``, the damage that is left at the time t is

    I(t) = integral of exp(b T(u) - repair (t - u)) du

and the response sees its highest value so far. Temperatures are mirrored under cold, so that higher is
harsher.

The rows that share a trace, z and repair share one tree of sums. So they cost the rows plus the readings.
"""

import math
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine.dose import exponential_moments, moments_between
from tlsmixed.engine.dose_jets import Jet, at_turn, growth_of, in_z, log_of, plus_line, stretch_sum
from tlsmixed.engine.trace_sums import (
    JoinedTraces,
    empty_tree,
    fill_tree,
    first_above,
    sum_at,
    time_reaching,
    window,
)
from tlsmixed.numerics.jit import compiled

_LN10 = math.log(10)
#: The log10 dose of no exposure. An infinite one would turn a complex step into NaN.
NO_DOSE = -300.0
#: An earlier dose is a peak only if it is higher by more than rounding.
_HIGHER = 1 + 1e-11
#: The places in a jet of the value and of its derivatives in z alone.
_IN_Z = (0, 1, 3, 6)


class PathRows(NamedTuple):
    """Each row's path and parameters. A row whose `trace` is -1 is on a ramp, whose rate may be 0.

    A dose is stated as the time that it takes at the row's `reference` temperature, over `tref`.
    """

    trace: Floats
    entry: Floats
    start: Floats
    rate: Floats
    reference: Floats
    z: Floats
    repair: Floats


def log_doses(
    readings: JoinedTraces, rows: PathRows, time: Floats, tref: float, with_growth: bool, with_repair: bool
) -> Floats:
    """Jets in z and repair of log10 of each row's dose, and of the natural log of that one's rate of growth.

    The shape is (rows, 2, 10), or (rows, 1, 10) without the growth, which is -inf below an earlier peak.
    Unless it is `with_repair`, repair is 0 and the derivatives in it mean nothing. The order is Fortran's.
    """
    out = np.zeros((10, 1 + with_growth, len(time)))  # whose type is the same for any number of rows
    if with_repair:
        _on_repaired_ramps(rows, time, tref, out)
    else:
        _on_ramps(rows, time, tref, out)
    _write_blanks(out, rows.trace, time)
    if len(readings.time):
        _on_traces(readings, rows, *_groups(rows), time, tref, out)
    return out.T


def times_to(readings: JoinedTraces, rows: PathRows, log_dose: Floats, tref: float) -> Floats:
    """When each row first has this log10 dose: inf if it never does, or not before its trace ends."""
    out = np.empty(len(log_dose))
    _times_to(readings, rows, *_groups(rows), log_dose, tref, out)
    return out


def _groups(rows: PathRows) -> tuple[Integers, Integers]:
    """The rows on traces in an order in which those that share a tree are together, and where each begins."""
    order = np.flatnonzero(rows.trace >= 0)
    order = order[np.isfinite(rows.z[order] + rows.repair[order])]
    if not len(order):
        return order, np.zeros(1, np.intp)
    keys = np.array([rows.repair[order], rows.z[order], rows.trace[order]])
    ranks = np.lexsort(keys)
    return order[ranks], np.flatnonzero(np.r_[True, np.diff(keys[:, ranks]).any(axis=0), True])


@compiled
def _write(
    out: Floats, i: int, log_sum: Jet, end: float, shift: float, z: float, repair: float, unit: Jet
) -> None:
    """One row's results, from log I and the temperature at its `end`, which is NaN below a peak.

    Both are relative to a temperature that lies `shift` above the row's reference. `unit` is log I of `tref`.
    """
    b = _LN10 / z
    jet = in_z(plus_line(log_sum, 1.0, b, shift), z, 1 / _LN10)
    for j in range(10):
        out[j, 0, i] = jet[j] - unit[j] * (1 / _LN10)
    if out.shape[1] > 1:
        growth = growth_of(log_sum, end, b, repair)
        jet = in_z(log_of(growth), z, 1.0)
        for j in range(10):
            out[j, 1, i] = jet[j]
        out[0, 1, i] = jet[0] - math.log(_LN10) if growth[0] > 0 else -math.inf


@np.errstate(all="ignore")
def _on_ramps(rows: PathRows, t: Floats, tref: float, jets: Floats) -> None:
    """The commonest case. numpy takes the exponentials and logs of many rows at once, which is quicker."""
    found = _ramp_starts(rows, t)
    np.exp(found[0], out=found[0])
    _ramp_cumulants(rows.rate, rows.z, t, *found[:4])
    np.log(found[0], out=found[0])
    _in_z(found, rows.z, 1.0, 1 / _LN10, math.log10(tref), *(jets[j, 0] for j in _IN_Z))
    if jets.shape[1] > 1:
        _in_z(found, rows.z, 0.0, -1.0, math.log(_LN10), *(jets[j, 1] for j in _IN_Z))


@compiled
def _ramp_starts(rows: PathRows, t: Floats) -> Floats:
    """Five rows: first ``b T`` at the start, for T from the end, and last the end, from the reference."""
    found, rate, z, start, reference = np.empty((5, len(t))), rows.rate, rows.z, rows.start, rows.reference
    for i in range(len(t)):
        found[0, i], found[4, i] = -_LN10 * rate[i] * t[i] / z[i], start[i] + rate[i] * t[i] - reference[i]
    return found


@compiled
def _ramp_cumulants(
    rate: Floats, z: Floats, t: Floats, sums: Floats, means: Floats, variances: Floats, thirds: Floats
) -> None:
    """Turn `sums` from ``exp(b T)`` at the start into I. The derivatives of log I in b are cumulants of T."""
    for i in range(len(t)):
        m0, m1, m2, m3 = moments_between(1.0, sums[i], _LN10 * rate[i] * t[i] / z[i])
        rise = rate[i] * t[i]
        weight = rise / m0
        mean, square, cube = -m1 * weight, rise * m2 * weight, -rise * rise * m3 * weight
        sums[i], means[i], variances[i] = t[i] * m0, mean, square - mean * mean
        thirds[i] = cube - mean * (3 * square - 2 * mean * mean)


@compiled
def _in_z(
    found: Floats, z: Floats, share: float, factor: float, less: float,
    value: Floats, first: Floats, second: Floats, third: Floats,
) -> None:  # fmt: skip
    """Write ``factor (log I + b share end) - less``, and its three derivatives in z."""
    logs, means, variances, thirds, end = found[0], found[1], found[2], found[3], found[4]
    for i in range(len(z)):
        log_sum = (logs[i], means[i], 0.0, variances[i], 0.0, 0.0, thirds[i], 0.0, 0.0, 0.0)
        jet = in_z(plus_line(log_sum, 1.0, _LN10 * (1 / z[i]), share * end[i]), z[i], factor)
        value[i], first[i], second[i], third[i] = jet[0] - less, jet[1], jet[3], jet[6]


@compiled
def _write_blanks(out: Floats, trace: Floats, t: Floats) -> None:
    """A row without exposure has no dose. One on a trace is NaN until its turn comes."""
    for i in range(len(t)):
        if t[i] <= 0:
            out[:, :, i] = 0.0
            out[0, 0, i] = NO_DOSE
        elif trace[i] >= 0:
            out[:, :, i] = math.nan


@compiled
def _on_repaired_ramps(rows: PathRows, t: Floats, tref: float, out: Floats) -> None:
    """The dose on a ramp never falls, so it is highest at the end."""
    repair, unit = 0.0, log_of(stretch_sum(0.0, 0.0, tref, 0.0, 0.0))
    for i in range(len(t)):
        if t[i] <= 0 or rows.trace[i] >= 0:
            continue
        if rows.repair[i] != repair:
            repair, unit = rows.repair[i], log_of(stretch_sum(0.0, 0.0, tref, 0.0, rows.repair[i]))
        rise = rows.rate[i] * t[i]
        log_sum = log_of(stretch_sum(-rise, 0.0, t[i], _LN10 / rows.z[i], repair))
        _write(out, i, log_sum, 0.0, rows.start[i] + rise - rows.reference[i], rows.z[i], repair, unit)


@compiled
def _on_traces(
    readings: JoinedTraces,
    rows: PathRows,
    order: Integers,
    groups: Integers,
    t: Floats,
    tref: float,
    out: Floats,
) -> None:
    tree = empty_tree(readings)
    for g in range(len(groups) - 1):
        members = order[groups[g] : groups[g + 1]]
        trace, z, repair = int(rows.trace[members[0]]), rows.z[members[0]], rows.repair[members[0]]
        time, temp = window(
            readings, trace, rows.entry[members].min(), (rows.entry[members] + t[members]).max()
        )
        b, unit = _LN10 / z, log_of(stretch_sum(0.0, 0.0, tref, 0.0, repair))
        fill_tree(tree, time, temp, b, repair)
        for i in members:
            if not t[i] > 0:
                continue
            entry, leaving = rows.entry[i], rows.entry[i] + t[i]
            jet, end, _ = sum_at(tree, time, temp, entry, leaving, b, repair)
            log_sum = log_of(jet)
            if repair > 0:
                when, turns = first_above(
                    jet[0] * _HIGHER, False, tree, time, temp, entry, leaving, b, repair
                )
                if when < math.inf:
                    jet, end, slope = sum_at(tree, time, temp, entry, when, b, repair)
                    log_sum = at_turn(log_of(jet), end, slope, b, repair) if turns else log_of(jet)
                    end = math.nan
            _write(out, i, log_sum, end, readings.harshest[trace] - rows.reference[i], z, repair, unit)


@compiled
def _times_to(
    readings: JoinedTraces,
    rows: PathRows,
    order: Integers,
    groups: Integers,
    log: Floats,
    tref: float,
    out: Floats,
) -> None:
    for i in range(len(log)):
        out[i] = math.nan
        if rows.trace[i] < 0:
            b, repair, rate = _LN10 / rows.z[i], rows.repair[i], rows.rate[i]
            goal = _goal(log[i], rows.reference[i] - rows.start[i], b, repair, tref)
            if rate > 0:  # exact without repair, and otherwise too late
                out[i] = math.log1p((b * rate + repair) * goal) / (b * rate)
                if repair:
                    out[i] = time_reaching(goal, 0.0, out[i], 0.0, rate, b, repair)
            elif repair * goal >= 1:
                out[i] = math.inf
            else:
                out[i] = -math.log1p(-repair * goal) / repair if repair else goal
    tree = empty_tree(readings)
    for g in range(len(groups) - 1):
        members = order[groups[g] : groups[g + 1]]
        trace, b, repair = int(rows.trace[members[0]]), _LN10 / rows.z[members[0]], rows.repair[members[0]]
        time, temp = window(readings, trace, rows.entry[members].min(), math.inf)
        fill_tree(tree, time, temp, b, repair)
        for i in members:
            goal = _goal(log[i], rows.reference[i] - readings.harshest[trace], b, repair, tref)
            if not math.isnan(goal):
                out[i] = (
                    first_above(goal, True, tree, time, temp, rows.entry[i], time[-1], b, repair)[0]
                    - rows.entry[i]
                )


@compiled
def _goal(log_dose: float, reference: float, b: float, repair: float, tref: float) -> float:
    """The I that is this log10 dose."""
    return math.exp(_LN10 * log_dose + b * reference) * tref * exponential_moments(repair * tref)[0]
