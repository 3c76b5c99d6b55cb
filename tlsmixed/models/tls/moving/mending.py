"""What fitted repair does to lethal times and to ramps.

At a constant temperature the dose is ``r tref (1 - exp(-repair t)) / (1 - exp(-repair tref))``. So the time t
acts as a shorter or longer one would without repair, and the death time line is straight in that one.

`values` holds the parameters by name, and may be complex. Without a `repair` among them nothing changes.
"""

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Values
from tlsmixed.engine.dose import exponential_moments
from tlsmixed.numerics import complex_step, functions
from tlsmixed.numerics.functions import Numeric
from tlsmixed.numerics.roots import implicit_root

_moments = np.vectorize(exponential_moments, otypes=[float] * 4)
# Below this, log(1 - x) / x is taken from its series.
_SMALL = 1e-4
#: How many degrees beyond its last knot a ramp is followed.
_FARTHEST = 200.0


def mean_kept(fall: Numeric) -> Numeric:
    """The mean of ``exp(-fall s)`` for s from 0 to 1, which is 1 without any fall."""
    m0, m1, _, _ = _moments(np.real(fall))
    return complex_step.extend(fall, lambda _: m0, lambda *_: -m1)


@np.errstate(all="ignore")
def log_unrepaired(values: Values, tref: float, time: Numeric) -> Numeric:
    """log10 of the time that would give this time's dose if nothing were repaired. It may be for ever."""
    if "repair" not in values:
        return np.log10(time)
    repair = values["repair"]
    kept = 1 / repair if np.ndim(time) == 0 and time == np.inf else time * mean_kept(repair * time)
    return np.log10(kept / mean_kept(repair * tref))


@np.errstate(all="ignore")
def log_repaired(values: Values, tref: float, log_time: Numeric) -> Numeric:
    """The inverse of `log_unrepaired`. It is inf where repair keeps up with the damage."""
    if "repair" not in values:
        return log_time
    log_kept = log_time + np.log10(mean_kept(values["repair"] * tref))
    x = values["repair"] * np.exp(np.log(10) * log_kept)
    longer = np.where(np.abs(x) < _SMALL, 1 + x * (1 / 2 + x * (1 / 3 + x / 4)), -functions.log1p(-x) / x)
    return np.where(np.real(x) >= 1, np.inf, log_kept + np.log10(longer))


@np.errstate(all="ignore")
def repaired_distance(values: Values, tref: float, rate: float, log_rate: Numeric, widths: Floats) -> Numeric:
    """How far a ramp of this `rate` goes before its dose reaches 1, with the shape (...).

    `log_rate` and `widths` are as for `lethal_distance`, which this is without repair.
    """
    repair = values["repair"] + 0 * log_rate
    log_rate = log_rate - np.log(mean_kept(repair * tref))
    given = {
        "log_rate": log_rate[..., :-1],
        "growth": np.diff(log_rate) / widths,
        "decay": (repair[..., :-1] + repair[..., 1:]) / (2 * rate),
    }
    knots, spans = np.r_[0, np.cumsum(widths[:-1])], np.r_[widths[:-1], np.inf]

    def log_dose(v: Values, distance: Numeric) -> Numeric:
        part = complex_step.clip(np.asarray(distance)[..., None] - knots, 0.0, spans)
        mended = v["decay"] * part
        later = mended.sum(axis=-1, keepdims=True) - np.cumsum(mended, axis=-1)
        at_end = np.exp(v["log_rate"] + v["growth"] * part - later)
        return np.log((at_end * part * mean_kept(v["growth"] * part + mended)).sum(axis=-1))

    return implicit_root(log_dose, given, np.float64(1e-12), np.float64(knots[-1] + _FARTHEST))
