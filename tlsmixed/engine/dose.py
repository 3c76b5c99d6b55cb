"""The dose along a path of temperatures: the integral of a damage rate, less any repair.

The log of the rate is linear in temperature between knots, and every stretch of the path lies between two of
them, so its dose has a closed form.

If the shape of the survival curve depends on temperature, each survival level has a dose of its own: the
midpoint's, times a `gain` that is interpolated between the knots. Survival is at the level whose dose is 1.
It never rises, so only the two levels around it are followed.

Numbers are complex only to carry a complex step, so the compiled functions are of first order in it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.engine.exposure import Exposure
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Numeric
from tlsmixed.numerics.jit import compiled

#: The sigmoid's argument before any injury.
UNHURT = -1e3
# Under repair, a sub-step raises the dose by at most this share of its peak, or else of a small dose.
_REPAIR_GROWTH, _SMALL_DOSE = 5e-4, 0.01
# A log rate that changes by less than this along a stretch is integrated by its series.
_NEARLY_CONSTANT = 0.25
_SERIES = tuple(6 / math.factorial(n) for n in range(13, 3, -1))
# Guards against overflow and underflow.
LARGEST_LOG, _SMALLEST_SCALE, _SMALLEST_DOSE = 300.0, 1e-30, 1e-150


class Accumulated(NamedTuple):
    """The dose and the sigmoid's argument at each reading, and the damage done in each cell between knots."""

    dose: Numeric
    argument: Numeric
    by_cell: Floats


def accumulate(
    exposure: Exposure, log_rate: Numeric, levels: Floats, gain: Numeric, alive: Numeric, decay: Numeric = 0.0
) -> Accumulated:
    """Integrate the dose along an exposure.

    Parameters
    ----------
    log_rate : array (..., knots)
        The natural log of lethal doses per unit of time.
    levels : array (levels,)
        The sigmoid's argument at each survival level, rising.
    gain : array (..., levels, knots)
        The midpoint's lethal time over each level's.
    alive : array (..., levels)
        ``S / up`` at each level. Repair slows in proportion to it.
    decay : array (..., knots), optional
        The share of the dose that is mended per unit of time, as fitted repair is.
    """
    leading = log_rate.shape[:-1]
    dose, argument = np.zeros((2, *leading, len(exposure.stops)), complex)
    by_cell = np.zeros((*leading, log_rate.shape[-1] - 1))
    given = (log_rate, np.broadcast_to(decay, log_rate.shape), gain, alive)
    for at in np.ndindex(leading):
        rates, decays, gains, shares = (np.array(each[at], complex, order="C") for each in given)
        _integrate(*exposure, rates, decays, levels, gains, shares, dose[at], argument[at], by_cell[at])
    if np.iscomplexobj(log_rate):
        return Accumulated(dose, argument, by_cell)
    return Accumulated(dose.real, argument.real, by_cell)


def lethal_distance(log_rate: Numeric, widths: Floats) -> tuple[Integers, Numeric]:
    """The stretch of a ramp in which the dose reaches 1, and how far into it. Both have the shape (..., 1).

    `log_rate` (..., knots) is the natural log of lethal doses per degree, and `widths` are the degrees
    between the knots. The last stretch goes on without end.
    """
    rate, growth = np.exp(log_rate[..., :-1]), np.diff(log_rate) / widths
    doses = rate * np.expm1(growth * widths) / growth
    before = np.cumsum(np.concatenate([0 * doses[..., :1], doses[..., :-1]], axis=-1), axis=-1)
    stretch = np.count_nonzero(np.real(before) < 1, axis=-1)[..., None] - 1
    return stretch, np.take_along_axis(functions.log1p((1 - before) * growth / rate) / growth, stretch, -1)


@compiled
def _exp(a: complex) -> complex:
    return math.exp(min(a.real, LARGEST_LOG)) * complex(1.0, a.imag)


@compiled
def _log(a: complex) -> complex:
    return complex(math.log(a.real), a.imag / a.real)


@compiled
def _divide(a: complex, b: complex) -> complex:
    inverse = 1 / b.real
    return complex(a.real * inverse, (a.imag - a.real * inverse * b.imag) * inverse)


@compiled
def exponential_moments(fall: float) -> tuple[float, float, float, float]:
    """The integrals of ``s^k exp(-fall s)`` from 0 to 1, for k from 0 to 3. Every dose is made of these."""
    return moments_between(1.0, math.exp(-fall), fall) if fall != 0 else (1.0, 1 / 2, 1 / 3, 1 / 4)


@compiled
def moments_between(first: float, last: float, fall: float) -> tuple[float, float, float, float]:
    """Those times `first`, given that `last` is ``first exp(-fall)``. Loops over this can be vectorised."""
    if abs(fall) < _NEARLY_CONSTANT:  # by parts downwards, which does not cancel
        series = 0.0
        for coefficient in _SERIES:
            series = series * fall + coefficient
        m3 = last * series
        m2 = (fall * m3 + last) * (1 / 3)
        m1 = (fall * m2 + last) / 2
        return fall * m1 + last, m1, m2, m3
    inverse = 1 / fall
    m0 = (first - last) * inverse
    m1 = (m0 - last) * inverse
    m2 = (2 * m1 - last) * inverse
    return m0, m1, m2, (3 * m2 - last) * inverse


@compiled
def turning_time(dose: float, rate: float, growth: float, decay: float) -> float:
    """When a rising dose begins to fall, as the damage ``rate exp(growth u)`` drops below ``decay dose``.

    It is inf if there is no such turn.
    """
    if not (growth < 0 and decay > 0 and rate > decay * dose):
        return math.inf
    net, wait = growth + decay, (1 - decay * dose / rate) / -growth
    if not net * wait > -1:
        return math.inf
    return math.log1p(net * wait) / net if net else wait


@compiled
def _mean_rate(base: complex, slope: complex, start: float, end: float) -> tuple[complex, complex]:
    """The mean of ``exp(base + slope s)`` from s = `start` to `end`, and the mean of s weighted by it."""
    if slope.real * (end - start) > 0:
        start, end = end, start
    fall = slope * (end - start)
    m0, m1, m2, _ = exponential_moments(-fall.real)
    mean = complex(m0, m1 * fall.imag)
    centre = _divide(complex(m1, m2 * fall.imag), mean)
    return _exp(base + slope * start) * mean, start + (end - start) * centre


@compiled
def _decaying(
    first: complex, last: complex, duration: float, decay: complex, dose: float, left: float
) -> tuple[float, complex, complex]:
    """The next part of a stretch of which the share `left` remains: up to the dose's peak, or else its end.

    The log rate runs from `first` to `last`, and `decay` is for the whole stretch. This gives the part's
    share, the damage that it leaves for each unit of share, and the mean place of that in the stretch.
    """
    rise, share = last - first, left
    if left == 1:
        share = min(turning_time(dose, duration * _exp(first).real, rise.real, decay.real), 1.0)
    rate, centre = _mean_rate(first + rise * (1 - left) - decay * share, rise + decay, 0.0, share)
    return share, rate * duration, 1 - left + centre


@compiled
def _level_dose(weights: Any, gains: Any) -> complex:
    total = 0j
    for knot in range(len(weights)):
        total += weights[knot] * gains[knot]
    return total


@compiled
def _crossing(above: complex, below: complex) -> complex:
    """Where the dose is 1, as a share of the way to the next level. It is exact for a constant shape."""
    if below.real <= 0:
        return _divide(above - 1, above)
    return _divide(_log(above), _log(_divide(above, below)))


@compiled
def _integrate(
    cell: Integers,
    start: Floats,
    end: Floats,
    duration: Floats,
    elapsed: Floats,
    repair: Floats,
    stops: Integers,
    resets: Flags,
    log_rate: Any,
    decays: Any,
    levels: Floats,
    gain: Any,
    alive: Any,
    doses: Any,
    arguments: Any,
    by_cell: Floats,
) -> None:
    # `weights` is the dose by knot, and `above` and `below` the doses of the levels around survival. Repair
    # shrinks them all in proportion, which is done by counting them in units of `scale`.
    weights = np.zeros(len(log_rate), np.complex128)
    dose, above, below, scale = 0j, 0j, 0j, 1 + 0j
    level, peak, argument, active = 0, 0.0, complex(UNHURT), 1 + 0j
    arguments[0] = argument
    for reading in range(1, len(stops)):
        for piece in range(stops[reading - 1], stops[reading]):
            j, damage, upper, left = cell[piece], 0j, 0j, 1.0
            if duration[piece] > 0:
                rate, upper = _mean_rate(log_rate[j], log_rate[j + 1] - log_rate[j], start[piece], end[piece])
                damage = rate * duration[piece]
                by_cell[j] += damage.real
            decay = (decays[j] + decays[j + 1]) * (elapsed[piece] / 2)
            while left > 0:
                mended, share = repair[piece] * active, left
                if decay != 0:
                    slope = log_rate[j + 1] - log_rate[j]
                    ends = log_rate[j] + slope * start[piece], log_rate[j] + slope * end[piece]
                    share, damage, place = _decaying(
                        ends[0], ends[1], duration[piece], decay, dose.real, left
                    )
                    upper, kept = start[piece] + (end[piece] - start[piece]) * place, _exp(-decay * share)
                    dose, scale = dose * kept, scale * kept
                if scale.real < _SMALLEST_SCALE:
                    weights *= scale
                    above, below, scale = above * scale, below * scale, 1 + 0j
                net, room = (damage - mended).real, peak - dose.real + _REPAIR_GROWTH * max(peak, _SMALL_DOSE)
                if repair[piece] > 0 and net * left > room:
                    share = room / net
                left -= share
                hurt = dose + damage * share
                if (hurt - mended * share).real <= 0:
                    if dose.real > 0:
                        weights[:] = 0
                    dose, above, below, scale = 0j, 0j, 0j, 1 + 0j
                    continue
                dose, added = hurt - mended * share, _divide(damage * share, scale)
                first, second = added * (1 - upper), added * upper
                weights[j] += first
                weights[j + 1] += second
                above += first * gain[level, j] + second * gain[level, j + 1]
                below += first * gain[level + 1, j] + second * gain[level + 1, j + 1]
                if repair[piece] > 0:
                    scale *= _divide(dose, hurt)
                peak = max(peak, dose.real)
                is_unmended = decay == 0 and repair[piece] == 0
                if is_unmended and piece + 1 < stops[reading] and repair[piece + 1] == 0:
                    continue
                while (below * scale).real >= 1 and level + 2 < len(levels):
                    level += 1
                    above, below = below, _level_dose(weights, gain[level + 1])
                if (above * scale).real >= (1.0 if level else _SMALLEST_DOSE):
                    way = _crossing(above * scale, below * scale)
                    reached = levels[level] + (levels[level + 1] - levels[level]) * way
                    if reached.real > argument.real:
                        argument = reached
                        way = 0j if way.real < 0 else 1 + 0j if way.real > 1 else way
                        active = alive[level] + (alive[level + 1] - alive[level]) * way
        doses[reading], arguments[reading] = dose, argument
        if resets[reading]:
            weights[:] = 0
            dose, above, below, scale = 0j, 0j, 0j, 1 + 0j
            level, peak, argument, active = 0, 0.0, complex(UNHURT), 1 + 0j
