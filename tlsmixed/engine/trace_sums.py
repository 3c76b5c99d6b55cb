"""A binary tree of the damage along a trace, which gives any part's in the logarithm of its readings.

I, b and repair are as in `path_dose`. Differences of one running sum would be simpler, but would lose the
digits of an animal that went in after a hot spell.
"""

import math
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine.dose import turning_time
from tlsmixed.engine.dose_jets import Jet, stretch_sum, then
from tlsmixed.numerics.jit import compiled

# A node of the tree holds the jet of I over its stretches, and then: their duration, the share of earlier
# damage that outlasts them, their I at a rate of 1, their highest rate, and a bound on their own peak.
_SPAN, _KEPT, _CAPACITY, _TOP_RATE, _OWN_PEAK = range(10, 15)


class JoinedTraces(NamedTuple):
    """All traces end to end. Trace k has the readings from ``firsts[k]`` up to ``firsts[k + 1]``.

    `temp` is relative to each trace's own `harshest` temperature, so that no rate overflows.
    """

    time: Floats
    temp: Floats
    firsts: Integers
    harshest: Floats


@compiled
def _stored(tree: Floats, at: int) -> Jet:
    return (
        tree[at, 0], tree[at, 1], tree[at, 2], tree[at, 3], tree[at, 4],
        tree[at, 5], tree[at, 6], tree[at, 7], tree[at, 8], tree[at, 9],
    )  # fmt: skip


@compiled
def fill_tree(tree: Floats, time: Floats, temp: Floats, b: float, repair: float) -> None:
    """Fill the tree. The `width` stretches from the k-th, a multiple of it, are at ``2 k + width - 1``."""
    after = math.exp(b * temp[0]) if repair else 1.0
    for k in range(len(time) - 1):
        span, at, width = time[k + 1] - time[k], 2 * k, 1
        jet = stretch_sum(temp[k], temp[k + 1], span, b, repair)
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
                then(_stored(tree, left), jet, span, kept),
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
    first = min(max(int(np.searchsorted(time, entry, side="right")) - 1, 0), len(time) - 2)
    return first, min(max(int(np.searchsorted(time, leaving)) - 1, first), len(time) - 2)


@compiled
def _part(
    time: Floats, temp: Floats, k: int, entry: float, leaving: float
) -> tuple[float, float, float, float]:
    """An exposure's part of the k-th stretch: when it begins, how long it lasts, its start and its slope."""
    begins, span = max(time[k], entry), time[k + 1] - time[k]
    slope = (temp[k + 1] - temp[k]) / span if span else 0.0
    return begins, max(min(time[k + 1], leaving) - begins, 0.0), temp[k] + slope * (begins - time[k]), slope


@compiled
def sum_at(
    tree: Floats, time: Floats, temp: Floats, entry: float, leaving: float, b: float, repair: float
) -> tuple[Jet, float, float]:
    """I at the end of an exposure, with the temperature and its slope then."""
    first, last = _ends(time, entry, leaving)
    _, span, start, slope = _part(time, temp, first, entry, leaving)
    jet, k = stretch_sum(start, start + slope * span, span, b, repair), first + 1
    while k < last:
        width = _widest(k, last)
        at = 2 * k + width - 1
        jet, k = then(jet, _stored(tree, at), tree[at, _SPAN], tree[at, _KEPT]), k + width
    if last > first:
        _, span, start, slope = _part(time, temp, last, entry, leaving)
        jet = then(
            jet, stretch_sum(start, start + slope * span, span, b, repair), span, math.exp(-repair * span)
        )
    return jet, start + slope * span, slope


@compiled
def _after(dose: float, span: float, start: float, slope: float, b: float, repair: float) -> float:
    return dose * math.exp(-repair * span) + stretch_sum(start, start + slope * span, span, b, repair)[0]


@compiled
def time_reaching(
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
def first_above(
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
                return begins + time_reaching(level, dose, until, start, slope, b, repair), False
            if highest > level:
                level, when, turns = highest, min(begins + until, time[k + 1]), until < span
            dose = highest if until == span else _after(dose, span, start, slope, b, repair)
        k += max(width, 1)
    return when, turns


@compiled
def empty_tree(readings: JoinedTraces) -> Floats:
    longest = 0
    for k in range(len(readings.firsts) - 1):
        longest = max(longest, readings.firsts[k + 1] - readings.firsts[k])
    return np.empty((2 * longest, _OWN_PEAK + 1))


@compiled
def window(readings: JoinedTraces, trace: int, entry: float, leaving: float) -> tuple[Floats, Floats]:
    """The times and temperatures of a trace's readings that span some exposures."""
    own = readings.firsts[trace]
    first, last = _ends(readings.time[own : readings.firsts[trace + 1]], entry, leaving)
    return readings.time[own + first : own + last + 2], readings.temp[own + first : own + last + 2]
