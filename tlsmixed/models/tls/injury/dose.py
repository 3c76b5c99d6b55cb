"""The compiled integration of dose along a trace.

The log of the damage rate is linear in temperature between `knots`, and every stretch of the trace lies
between two of them, so its dose has a closed form. Each survival level accumulates that dose times its own
`gain`, which is interpolated between the knots. Survival is at the level whose total is 1. It never rises,
so only the two levels around it are followed.

Numbers are complex only to carry a complex step, so the functions here are of first order in it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.data.temperature import CELSIUS, TempUnit
from tlsmixed.data.trace import Trace
from tlsmixed.models.tls.injury.repair import Repair
from tlsmixed.numerics.functions import Numeric
from tlsmixed.numerics.jit import compiled

#: The sigmoid's argument before any injury.
UNHURT = -1e3
# Under repair, a stretch spans at most these degrees, and a sub-step raises the dose by at most this share.
_REPAIR_DEGREES, _REPAIR_GROWTH = 0.25, 5e-4


class Exposure(NamedTuple):
    """The stretches of a trace.

    Each runs from `start` to `end`, as shares of the way from the knot `cell` to the next. It does damage for
    `hours`, and could `repair` so many lethal doses. `stops` counts the stretches before each reading.
    """

    cell: Integers
    start: Floats
    end: Floats
    hours: Floats
    repair: Floats
    stops: Integers


def expose(
    trace: Trace,
    knots: Floats,
    sign: int,
    cutoff: float | None,
    repair: Repair | None,
    unit: TempUnit = CELSIUS,
) -> Exposure:
    """Cut a trace at the knots, which span it, and at the cutoff. `sign` is -1 under cold."""
    cuts = knots if cutoff is None else np.union1d(knots, [cutoff])
    if repair is not None:
        first, last = np.floor(
            unit.to_celsius(np.array([trace.temp.min(), trace.temp.max()])) / _REPAIR_DEGREES
        )
        cuts = np.union1d(cuts, unit.from_celsius(np.arange(first, last + 1) * _REPAIR_DEGREES))
    hours, start, end, stops = trace.cut(cuts)
    middle = (start + end) / 2
    cell = np.clip(np.searchsorted(knots, middle) - 1, 0, len(knots) - 2)
    origin, width = knots[cell], np.diff(knots)[cell]
    return Exposure(
        cell,
        (start - origin) / width,
        (end - origin) / width,
        hours if cutoff is None else hours * (sign * (middle - cutoff) >= 0),
        hours * (0.0 if repair is None else repair.rate(unit.to_celsius(middle))),
        stops,
    )


def accumulate(
    exposure: Exposure, log_rate: Numeric, levels: Floats, gain: Numeric, alive: Numeric
) -> tuple[Numeric, Numeric, Floats]:
    """The dose and the sigmoid's argument at each reading, and the damage done in each cell between knots.

    Parameters
    ----------
    log_rate : array (..., knots)
        The natural log of lethal doses per hour.
    levels : array (levels,)
        The sigmoid's argument at each survival level, rising.
    gain : array (..., levels, knots)
        The midpoint's lethal time over each level's.
    alive : array (..., levels)
        ``S / up`` at each level.
    """
    leading = log_rate.shape[:-1]
    dose, argument = np.zeros((2, *leading, len(exposure.stops)), complex)
    by_cell = np.zeros((*leading, log_rate.shape[-1] - 1))
    for at in np.ndindex(leading):
        rates, gains, shares = (np.array(each[at], complex, order="C") for each in (log_rate, gain, alive))
        _follow(*exposure, rates, levels, gains, shares, dose[at], argument[at], by_cell[at])
    return (dose, argument, by_cell) if np.iscomplexobj(log_rate) else (dose.real, argument.real, by_cell)


@compiled
def _exp(a: complex) -> complex:
    return math.exp(min(a.real, 300.0)) * complex(1.0, a.imag)


@compiled
def _log(a: complex) -> complex:
    return complex(math.log(a.real), a.imag / a.real)


@compiled
def _over(a: complex, b: complex) -> complex:
    inverse = 1 / b.real
    return complex(a.real * inverse, (a.imag - a.real * inverse * b.imag) * inverse)


@compiled
def _stretch(base: complex, slope: complex, start: float, end: float) -> tuple[complex, complex]:
    """The mean of ``exp(base + slope s)`` from s = `start` to `end`, and the mean of s weighted by it."""
    if slope.real * (end - start) > 0:
        start, end = end, start
    fall = slope * (end - start)
    if fall.real > -1e-3:
        mean, centre = 1 + fall * (1 / 2 + fall * (1 / 6 + fall * (1 / 24))), 1 / 2 + fall * (1 / 12)
    else:
        ratio = _exp(fall)
        mean = _over(ratio - 1, fall)
        centre = _over(ratio - mean, ratio - 1)
    return _exp(base + slope * start) * mean, start + (end - start) * centre


@compiled
def _total(weights: Any, gains: Any) -> complex:
    total = 0j
    for knot in range(len(weights)):
        total += weights[knot] * gains[knot]
    return total


@compiled
def _crossing(above: complex, below: complex) -> complex:
    """Where the total is 1, as a share of the way to the next level. It is exact for a constant shape."""
    if below.real <= 0:
        return _over(above - 1, above)
    return _over(_log(above), _log(_over(above, below)))


@compiled
def _follow(
    cell: Integers,
    start: Floats,
    end: Floats,
    hours: Floats,
    repair: Floats,
    stops: Integers,
    log_rate: Any,
    levels: Floats,
    gain: Any,
    alive: Any,
    doses: Any,
    arguments: Any,
    by_cell: Floats,
) -> None:
    # `weights` is the dose by knot, and `above` and `below` the totals of the levels around survival. Repair
    # shrinks them all in proportion, which is done by counting them in units of `scale`.
    weights = np.zeros(len(log_rate), np.complex128)
    dose, above, below, scale = 0j, 0j, 0j, 1 + 0j
    level, peak, argument, active = 0, 0.0, complex(UNHURT), 1 + 0j
    arguments[0] = argument
    for reading in range(1, len(stops)):
        for piece in range(stops[reading - 1], stops[reading]):
            j, damage, upper, left = cell[piece], 0j, 0j, 1.0
            if hours[piece] > 0:
                rate, upper = _stretch(log_rate[j], log_rate[j + 1] - log_rate[j], start[piece], end[piece])
                damage = rate * hours[piece]
                by_cell[j] += damage.real
            while left > 0:
                mended, share = repair[piece] * active, left
                net, room = (damage - mended).real, peak - dose.real + _REPAIR_GROWTH * max(peak, 0.01)
                if repair[piece] > 0 and net * left > room:
                    share = room / net
                left -= share
                hurt = dose + damage * share
                if (hurt - mended * share).real <= 0:
                    if dose.real > 0:
                        weights[:] = 0
                    dose, above, below, scale = 0j, 0j, 0j, 1 + 0j
                    continue
                dose, added = hurt - mended * share, _over(damage * share, scale)
                first, second = added * (1 - upper), added * upper
                weights[j] += first
                weights[j + 1] += second
                above += first * gain[level, j] + second * gain[level, j + 1]
                below += first * gain[level + 1, j] + second * gain[level + 1, j + 1]
                if repair[piece] > 0:
                    scale *= _over(dose, hurt)
                    if scale.real < 1e-30:
                        weights *= scale
                        above, below, scale = above * scale, below * scale, 1 + 0j
                peak = max(peak, dose.real)
                if repair[piece] == 0 and piece + 1 < stops[reading] and repair[piece + 1] == 0:
                    continue
                while (below * scale).real >= 1 and level + 2 < len(levels):
                    level += 1
                    above, below = below, _total(weights, gain[level + 1])
                if (above * scale).real >= (1.0 if level else 1e-150):
                    way = _crossing(above * scale, below * scale)
                    reached = levels[level] + (levels[level + 1] - levels[level]) * way
                    if reached.real > argument.real:
                        argument = reached
                        way = 0j if way.real < 0 else 1 + 0j if way.real > 1 else way
                        active = alive[level] + (alive[level + 1] - alive[level]) * way
        doses[reading], arguments[reading] = dose, argument
