"""The dose of each row along its own ramp or its part of a trace, with derivatives for the row kernels.

With ``b = ln 10 / z``, the damage that is left at the time t is

    I(t) = integral of exp(b T(u) - repair (t - u)) du

and the response sees its highest value so far. Temperatures are mirrored under cold, so that higher is
harsher. The derivatives of I are moments of temperature and of age under those weights.

The rows that share a trace, z and repair share a binary tree of sums over its stretches. So they cost the
readings once, and their logarithm for each row. Differences of one running sum would lose the digits of an
animal that went in after a hot spell.
"""

import math
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine.dose import exponential_moments, turning_time
from tlsmixed.numerics.jit import compiled

#: A function of b or z (x) and of repair (y), then its derivatives by x, y, xx, xy, yy, xxx, xxy, xyy, yyy.
Jet = tuple[float, float, float, float, float, float, float, float, float, float]

_LN10 = math.log(10)
#: The log10 dose of no exposure. An infinite one would turn a complex step into NaN.
NO_DOSE = -300.0
# A node of the tree holds the jet of I over its stretches, and then: their duration, the share of earlier
# damage that outlasts them, their I at a rate of 1, their highest rate, and a bound on their own peak.
_SPAN, _KEPT, _CAPACITY, _TOP_RATE, _OWN_PEAK = range(10, 15)
#: An earlier dose is a peak only if it is higher by more than rounding.
_HIGHER = 1 + 1e-11


class Readings(NamedTuple):
    """All traces end to end. Trace k has the readings from ``firsts[k]`` up to ``firsts[k + 1]``.

    `temp` is relative to each trace's own `harshest` temperature, so that no rate overflows.
    """

    time: Floats
    temp: Floats
    firsts: Integers
    harshest: Floats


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


def log_doses(readings: Readings, rows: PathRows, time: Floats, tref: float, with_growth: bool) -> Floats:
    """Jets in z and repair of log10 of each row's dose, and of the natural log of that one's rate of growth.

    The shape is (rows, 2, 10), or (rows, 1, 10) without the growth, which is -inf below an earlier peak.
    """
    out = np.empty((len(time), 1 + with_growth, 10))
    _log_doses(readings, rows, *_groups(rows), time, tref, out)
    return out


def times_to(readings: Readings, rows: PathRows, log_dose: Floats, tref: float) -> Floats:
    """When each row first has this log10 dose: inf if it never does, or not before its trace ends."""
    out = np.empty(len(log_dose))
    _times_to(readings, rows, *_groups(rows), log_dose, tref, out)
    return out


def _groups(rows: PathRows) -> tuple[Integers, Integers]:
    """The rows on traces in an order in which those that share a tree are together, and where each begins."""
    order = np.flatnonzero((rows.trace >= 0) & np.isfinite(rows.z + rows.repair))
    if not len(order):
        return order, np.zeros(1, np.intp)
    keys = np.array([rows.repair[order], rows.z[order], rows.trace[order]])
    ranks = np.lexsort(keys)
    return order[ranks], np.flatnonzero(np.r_[True, np.diff(keys[:, ranks]).any(axis=0), True])


@compiled
def _stretch(first: float, last: float, duration: float, b: float, repair: float) -> Jet:
    """I at the end of one linear stretch."""
    rise = b * (last - first) + repair * duration
    # From the end with the greater weight, temperature is p + dp s, and minus the age is q + dq s.
    p, dp, q, dq = (
        (last, first - last, 0.0, -duration) if rise >= 0 else (first, last - first, -duration, duration)
    )
    m0, m1, m2, m3 = exponential_moments(abs(rise))
    x0, x1, x2 = p * m0 + dp * m1, p * m1 + dp * m2, p * m2 + dp * m3
    y0, y1, y2 = q * m0 + dq * m1, q * m1 + dq * m2, q * m2 + dq * m3
    xx0, xx1, yy0, yy1 = p * x0 + dp * x1, p * x1 + dp * x2, q * y0 + dq * y1, q * y1 + dq * y2
    w = duration if p == 0 and q == 0 else duration * math.exp(b * p + repair * q)
    return (
        w * m0, w * x0, w * y0, w * xx0, w * (q * x0 + dq * x1), w * yy0,
        w * (p * xx0 + dp * xx1), w * (q * xx0 + dq * xx1), w * (p * yy0 + dp * yy1), w * (q * yy0 + dq * yy1),
    )  # fmt: skip


@compiled
def _then(early: Jet, late: Jet, span: float, kept: float) -> Jet:
    """I after two parts of a path. The later one lasts `span`, which leaves the share `kept` of the other."""
    f, x, y, xx, xy, yy, xxx, xxy, xyy, yyy = early
    return (
        late[0] + kept * f,
        late[1] + kept * x,
        late[2] + kept * (y - span * f),
        late[3] + kept * xx,
        late[4] + kept * (xy - span * x),
        late[5] + kept * (yy - span * (2 * y - span * f)),
        late[6] + kept * xxx,
        late[7] + kept * (xxy - span * xx),
        late[8] + kept * (xyy - span * (2 * xy - span * x)),
        late[9] + kept * (yyy - span * (3 * yy - span * (3 * y - span * f))),
    )


@compiled
def _composed(jet: Jet, f0: float, f1: float, f2: float, f3: float) -> Jet:
    """A function of a jet, from its own value and derivatives there."""
    _, x, y, xx, xy, yy, xxx, xxy, xyy, yyy = jet
    return (
        f0, f1 * x, f1 * y, f1 * xx + f2 * x * x, f1 * xy + f2 * x * y, f1 * yy + f2 * y * y,
        f1 * xxx + 3 * f2 * xx * x + f3 * x * x * x,
        f1 * xxy + f2 * (xx * y + 2 * xy * x) + f3 * x * x * y,
        f1 * xyy + f2 * (yy * x + 2 * xy * y) + f3 * x * y * y,
        f1 * yyy + 3 * f2 * yy * y + f3 * y * y * y,
    )  # fmt: skip


@compiled
def _log_of(jet: Jet) -> Jet:
    return _composed(_composed(jet, 1.0, 1 / jet[0], 0.0, 0.0), math.log(jet[0]), 1.0, -1.0, 2.0)


@compiled
def _plus_line(jet: Jet, factor: float, b: float, temp: float) -> Jet:
    """``factor jet + b temp``."""
    f, x, y, xx, xy, yy, xxx, xxy, xyy, yyy = _composed(jet, factor * jet[0], factor, 0.0, 0.0)
    return f + b * temp, x + temp, y, xx, xy, yy, xxx, xxy, xyy, yyy


@compiled
def _growth(log_sum: Jet, temp: float, b: float, repair: float) -> Jet:
    """The derivative of log I in time, ``exp(b T) / I - repair``."""
    log_ratio = _plus_line(log_sum, -1.0, b, temp)
    ratio = math.exp(log_ratio[0])
    f, x, y, xx, xy, yy, xxx, xxy, xyy, yyy = _composed(log_ratio, ratio, ratio, ratio, ratio)
    return f - repair, x, y - 1, xx, xy, yy, xxx, xxy, xyy, yyy


@compiled
def _at_turn(log_sum: Jet, temp: float, slope: float, b: float, repair: float) -> Jet:
    """log I where it turns from rising to falling. That time moves with b and repair, by `u` and `v`."""
    f, x, y, xx, xy, yy, xxx, xxy, xyy, yyy = log_sum
    _, gx, gy, gxx, gxy, gyy, _, _, _, _ = _growth(log_sum, temp, b, repair)
    gt = repair * b * slope
    gtx, gty, gtt = gt * (temp - x) + repair * (slope - gx), -gt * y - repair * gy, gt * (b * slope - repair)
    u, v = -gx / gt, -gy / gt
    return (
        f, x, y, xx + gx * u, xy + gx * v, yy + gy * v,
        xxx + u * (3 * gxx + u * (3 * gtx + u * gtt)),
        xxy + gxx * v + u * (2 * gxy + 2 * gtx * v + u * (gty + gtt * v)),
        xyy + gyy * u + v * (2 * gxy + 2 * gty * u + v * (gtx + gtt * u)),
        yyy + v * (3 * gyy + v * (3 * gty + v * gtt)),
    )  # fmt: skip


@compiled
def _in_z(jet: Jet, z: float, factor: float) -> Jet:
    """`factor` times a jet in b, as one in z."""
    f, x, y, xx, xy, yy, xxx, xxy, xyy, yyy = _composed(jet, factor * jet[0], factor, 0.0, 0.0)
    v = 1 / z
    b1 = -_LN10 * v * v
    b2, b3 = -2 * b1 * v, 6 * b1 * v * v
    return (
        f, x * b1, y, xx * b1 * b1 + x * b2, xy * b1, yy,
        xxx * b1 * b1 * b1 + 3 * xx * b1 * b2 + x * b3, xxy * b1 * b1 + xy * b2, xyy * b1, yyy,
    )  # fmt: skip


@compiled
def _stored(tree: Floats, at: int) -> Jet:
    return (
        tree[at, 0], tree[at, 1], tree[at, 2], tree[at, 3], tree[at, 4],
        tree[at, 5], tree[at, 6], tree[at, 7], tree[at, 8], tree[at, 9],
    )  # fmt: skip


@compiled
def _grow(tree: Floats, time: Floats, temp: Floats, b: float, repair: float) -> None:
    """Fill the tree. The `width` stretches from the k-th, a multiple of it, are at ``2 k + width - 1``."""
    after = math.exp(b * temp[0]) if repair else 1.0
    for k in range(len(time) - 1):
        span, at, width = time[k + 1] - time[k], 2 * k, 1
        jet = _stretch(temp[k], temp[k + 1], span, b, repair)
        kept, capacity, top, peak = 1.0, span, 1.0, jet[0]
        if repair:
            before, after, mended = after, math.exp(b * temp[k + 1]), -math.expm1(-repair * span)
            kept, capacity, top = 1 - mended, mended / repair, max(before, after)
            peak = top * capacity
        while True:
            for j in range(10):
                tree[at, j] = jet[j]
            tree[at, _SPAN], tree[at, _KEPT], tree[at, _CAPACITY] = span, kept, capacity
            tree[at, _TOP_RATE], tree[at, _OWN_PEAK] = top, peak
            if not k & width:
                break
            left = at - 2 * width
            jet, capacity = (
                _then(_stored(tree, left), jet, span, kept),
                capacity + kept * tree[left, _CAPACITY],
            )
            span, kept = span + tree[left, _SPAN], kept * tree[left, _KEPT]
            top, peak = max(top, tree[left, _TOP_RATE]), max(tree[left, _OWN_PEAK], tree[left, 0] + peak)
            at, width = at - width, 2 * width


@compiled
def _widest(k: int, last: int) -> int:
    """The most stretches from the k-th that one node holds, short of the `last`."""
    width = k & -k
    while k + width > last:
        width >>= 1
    return width


@compiled
def _ends(time: Floats, entry: float, leaving: float) -> tuple[int, int]:
    """The first and the last stretch of an exposure."""
    first = min(max(np.searchsorted(time, entry, side="right") - 1, 0), len(time) - 2)
    return first, min(max(np.searchsorted(time, leaving) - 1, first), len(time) - 2)


@compiled
def _part(
    time: Floats, temp: Floats, k: int, entry: float, leaving: float
) -> tuple[float, float, float, float]:
    """What an exposure has of the k-th stretch: when it begins, how long it lasts, its start and its slope."""
    begins, span = max(time[k], entry), time[k + 1] - time[k]
    slope = (temp[k + 1] - temp[k]) / span if span else 0.0
    return begins, max(min(time[k + 1], leaving) - begins, 0.0), temp[k] + slope * (begins - time[k]), slope


@compiled
def _summed(
    tree: Floats, time: Floats, temp: Floats, entry: float, leaving: float, b: float, repair: float
) -> tuple[Jet, float, float]:
    """I at the end of an exposure, with the temperature and its slope then."""
    first, last = _ends(time, entry, leaving)
    _, span, start, slope = _part(time, temp, first, entry, leaving)
    jet, k = _stretch(start, start + slope * span, span, b, repair), first + 1
    while k < last:
        width = _widest(k, last)
        at = 2 * k + width - 1
        jet, k = _then(jet, _stored(tree, at), tree[at, _SPAN], tree[at, _KEPT]), k + width
    if last > first:
        _, span, start, slope = _part(time, temp, last, entry, leaving)
        jet = _then(
            jet, _stretch(start, start + slope * span, span, b, repair), span, math.exp(-repair * span)
        )
    return jet, start + slope * span, slope


@compiled
def _after(dose: float, span: float, start: float, slope: float, b: float, repair: float) -> float:
    return dose * math.exp(-repair * span) + _stretch(start, start + slope * span, span, b, repair)[0]


@compiled
def _reached(
    goal: float, dose: float, span: float, start: float, slope: float, b: float, repair: float
) -> float:
    """How far into a stretch I reaches a goal that it has passed by the end: Newton's method, bracketed."""
    lower, upper, u = 0.0, span, span
    for _ in range(100):
        here = _after(dose, u, start, slope, b, repair)
        lower, upper = (u, upper) if here < goal else (lower, u)
        step = math.log(goal / here) / (math.exp(b * (start + slope * u)) / here - repair)
        if abs(step) <= 1e-12 * u:
            break
        u = u + step if lower < u + step < upper else (lower + upper) / 2
    return u


@compiled
def _above(
    level: float,
    stops: bool,
    tree: Floats,
    time: Floats,
    temp: Floats,
    entry: float,
    leaving: float,
    b: float,
    repair: float,
) -> tuple[float, bool]:
    """When I first reaches a level if it `stops`, or else is highest above it, and whether it turns there.

    The time is inf if I stays below. Nodes within which it cannot reach the level are passed whole.
    """
    first, last = _ends(time, entry, leaving)
    k, dose, when, turns = first, 0.0, math.inf, False
    while k <= last:
        width = _widest(k, last) if first < k < last else 0
        while width:
            at = 2 * k + width - 1
            at_top_rate = dose * tree[at, _KEPT] + tree[at, _TOP_RATE] * tree[at, _CAPACITY]
            if min(dose + tree[at, _OWN_PEAK], at_top_rate) < level:
                dose = dose * tree[at, _KEPT] + tree[at, 0]
                break
            width >>= 1
        if not width:
            begins, span, start, slope = _part(time, temp, k, entry, leaving)
            until = min(span, turning_time(dose, math.exp(b * start), b * slope, repair))
            highest = _after(dose, until, start, slope, b, repair)
            if highest > level and stops:
                return begins + _reached(level, dose, until, start, slope, b, repair), False
            if highest > level:
                level, when, turns = highest, min(begins + until, time[k + 1]), until < span
            dose = highest if until == span else _after(dose, span, start, slope, b, repair)
        k += max(width, 1)
    return when, turns


@compiled
def _write(
    out: Floats, i: int, log_sum: Jet, end: float, shift: float, z: float, repair: float, unit: Jet
) -> None:
    """One row's results, from log I and the temperature at its `end`, which is NaN below a peak.

    Both are relative to a temperature that lies `shift` above the row's reference. `unit` is log I of `tref`.
    """
    b = _LN10 / z
    jet = _in_z(_plus_line(log_sum, 1.0, b, shift), z, 1 / _LN10)
    for j in range(10):
        out[i, 0, j] = jet[j] - unit[j] * (1 / _LN10)
    if out.shape[1] > 1:
        growth = _growth(log_sum, end, b, repair)
        jet = _in_z(_log_of(growth), z, 1.0)
        for j in range(10):
            out[i, 1, j] = jet[j]
        out[i, 1, 0] = jet[0] - math.log(_LN10) if growth[0] > 0 else -math.inf


@compiled
def _log_doses(
    readings: Readings, rows: PathRows, order: Integers, groups: Integers, t: Floats, tref: float, out: Floats
) -> None:
    repair, unit = 0.0, _log_of(_stretch(0.0, 0.0, tref, 0.0, 0.0))
    for i in range(len(t)):
        if t[i] <= 0:
            out[i], out[i, 0, 0] = 0.0, NO_DOSE
        elif rows.trace[i] >= 0:
            out[i] = math.nan
        else:
            if rows.repair[i] != repair:
                repair, unit = rows.repair[i], _log_of(_stretch(0.0, 0.0, tref, 0.0, rows.repair[i]))
            rise = rows.rate[i] * t[i]
            log_sum = _log_of(_stretch(-rise, 0.0, t[i], _LN10 / rows.z[i], repair))
            _write(out, i, log_sum, 0.0, rows.start[i] + rise - rows.reference[i], rows.z[i], repair, unit)
    tree = _empty_tree(readings)
    for g in range(len(groups) - 1):
        members = order[groups[g] : groups[g + 1]]
        trace, z, repair = int(rows.trace[members[0]]), rows.z[members[0]], rows.repair[members[0]]
        time, temp = _window(
            readings, trace, rows.entry[members].min(), (rows.entry[members] + t[members]).max()
        )
        b, unit = _LN10 / z, _log_of(_stretch(0.0, 0.0, tref, 0.0, repair))
        _grow(tree, time, temp, b, repair)
        for i in members:
            if not t[i] > 0:
                continue
            entry, leaving = rows.entry[i], rows.entry[i] + t[i]
            jet, end, _ = _summed(tree, time, temp, entry, leaving, b, repair)
            log_sum = _log_of(jet)
            if repair > 0:
                when, turns = _above(jet[0] * _HIGHER, False, tree, time, temp, entry, leaving, b, repair)
                if when < math.inf:
                    jet, end, slope = _summed(tree, time, temp, entry, when, b, repair)
                    log_sum = _at_turn(_log_of(jet), end, slope, b, repair) if turns else _log_of(jet)
                    end = math.nan
            _write(out, i, log_sum, end, readings.harshest[trace] - rows.reference[i], z, repair, unit)


@compiled
def _times_to(
    readings: Readings,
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
                    out[i] = _reached(goal, 0.0, out[i], 0.0, rate, b, repair)
            elif repair * goal >= 1:
                out[i] = math.inf
            else:
                out[i] = -math.log1p(-repair * goal) / repair if repair else goal
    tree = _empty_tree(readings)
    for g in range(len(groups) - 1):
        members = order[groups[g] : groups[g + 1]]
        trace, b, repair = int(rows.trace[members[0]]), _LN10 / rows.z[members[0]], rows.repair[members[0]]
        time, temp = _window(readings, trace, rows.entry[members].min(), math.inf)
        _grow(tree, time, temp, b, repair)
        for i in members:
            goal = _goal(log[i], rows.reference[i] - readings.harshest[trace], b, repair, tref)
            if not math.isnan(goal):
                out[i] = (
                    _above(goal, True, tree, time, temp, rows.entry[i], time[-1], b, repair)[0]
                    - rows.entry[i]
                )


@compiled
def _goal(log_dose: float, reference: float, b: float, repair: float, tref: float) -> float:
    """The I that is this log10 dose."""
    return math.exp(_LN10 * log_dose + b * reference) * tref * exponential_moments(repair * tref)[0]


@compiled
def _empty_tree(readings: Readings) -> Floats:
    longest = 0
    for k in range(len(readings.firsts) - 1):
        longest = max(longest, readings.firsts[k + 1] - readings.firsts[k])
    return np.empty((2 * longest, _OWN_PEAK + 1))


@compiled
def _window(readings: Readings, trace: int, entry: float, leaving: float) -> tuple[Floats, Floats]:
    """The times and temperatures of a trace's readings that span some exposures."""
    own = readings.firsts[trace]
    first, last = _ends(readings.time[own : readings.firsts[trace + 1]], entry, leaving)
    return readings.time[own + first : own + last + 2], readings.temp[own + first : own + last + 2]
