"""One group's dose and survival along a trace, as functions of the coordinates."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.data.durations import one_hour
from tlsmixed.data.temperature import CELSIUS, TempUnit
from tlsmixed.data.trace import Trace
from tlsmixed.data.trace_periods import Periods
from tlsmixed.engine.dose import Accumulated, accumulate
from tlsmixed.engine.exposure import Exposure, cut
from tlsmixed.likelihood import Likelihood
from tlsmixed.models.tls.assayed_range import ClampedParameters, assayed_range, temperature_dependent
from tlsmixed.models.tls.injury.repair import Repair
from tlsmixed.models.tls.lethal_time import (
    DoseResponse,
    death_time_curve,
    has_repair,
    log_lethal_time,
    survival_parameters,
)
from tlsmixed.models.tls.moving.mending import mean_kept
from tlsmixed.numerics.functions import Numeric

#: Degrees beyond the assays that still count as within them, so that a trace may rest on the last one.
LEEWAY = 0.01
# The survival levels that are followed, as shares of the way from `low` to `up`: closest around one half.
_FRACTIONS = 1 / (1 + np.exp(np.sinh(np.linspace(-3.6, 3.6, 361))))
# The cells across the assayed temperatures, when a parameter depends on temperature.
_CELLS = 48
# The rate of repair is taken as constant over this many degrees Celsius.
_REPAIR_DEGREES = 0.25


def knots_for(likelihood: Likelihood, settings: Sequence[Mapping[str, Any]], temp: Floats) -> Floats:
    """Temperatures that span a trace, between which every group's log damage rate is linear."""
    design = likelihood.design
    knots = [end for at in settings for end in np.add(assayed_range(design, at, at), [-LEEWAY, LEEWAY])]
    for name in temperature_dependent(design, survival_parameters(death_time_curve(likelihood))):
        knots += [end for at in settings for end in assayed_range(design, at, design.fixed[name].variables)]
        knots += list(np.linspace(*assayed_range(design), _CELLS + 1))
        knots += design.variables[design.covariate_names["temp"]].levels or ()
    ordered = np.unique(np.array([*knots, temp.min() - 1, temp.max() + 1], dtype=float))
    first = np.searchsorted(ordered, temp.min(), "right") - 1
    return ordered[first : max(np.searchsorted(ordered, temp.max()), first + 1) + 1]


def exposure_of(
    trace: Trace,
    knots: Floats,
    sign: int,
    cutoff: float | None,
    repair: Repair | None,
    unit: TempUnit = CELSIUS,
    periods: Periods | None = None,
) -> Exposure:
    """A trace's stretches, in hours. Those milder than the cutoff do no damage. `sign` is -1 under cold."""
    cuts = knots if cutoff is None else np.union1d(knots, [cutoff])
    if repair is not None:
        ends = unit.to_celsius(np.array([trace.temp.min(), trace.temp.max()]))
        first, last = np.floor(ends / _REPAIR_DEGREES)
        cuts = np.union1d(cuts, unit.from_celsius(np.arange(first, last + 1) * _REPAIR_DEGREES))
    path = (trace.temp, trace.steps) if periods is None else (periods.filled(trace.temp), periods.steps)
    stretches = cut(*path, cuts)
    exposure, hours = Exposure.of(stretches, knots), stretches.duration
    if periods is not None:
        exposure = exposure._replace(resets=periods.is_end)
    if repair is not None:
        exposure = exposure._replace(repair=hours * repair.rate(unit.to_celsius(stretches.middle)))
    if cutoff is not None:
        exposure = exposure._replace(duration=hours * (sign * (stretches.middle - cutoff) >= 0))
    return exposure


class GroupInjury:
    """The group `at`, under one exposure.

    `x` may be complex, with leading axes. It ends with the effects of any levels that `at` names.
    """

    def __init__(
        self, likelihood: Likelihood, at: Mapping[str, Any], knots: Floats, exposure: Exposure
    ) -> None:
        self.likelihood, self.at, self.knots, self.exposure = likelihood, at, knots, exposure
        self.curve = death_time_curve(likelihood)
        self._hour = one_hour(likelihood.design.time_unit, "heat_injury")
        self._parameters = ClampedParameters(likelihood, survival_parameters(self.curve), at, knots)
        self.estimable = self._parameters.estimable

    @property
    def effect_weights(self) -> Floats:
        """What each of those effects adds to the predictors, with a row for each parameter at each knot."""
        return np.vstack([each.weights for each in self._parameters.each.values()])

    def values(self, x: Numeric) -> dict[str, Numeric]:
        """The parameters at each knot, or just once if they do not depend on temperature."""
        return {name: value.astype(x.dtype) for name, value in self._parameters.values(x).items()}

    def dose_response(self, x: Numeric) -> DoseResponse:
        """With `k` at each knot, and one pair of asymptotes: `low` is the least that the trace meets."""
        sigmoid, low, up, k = DoseResponse.of(self.curve, self.likelihood.family, self.values(x))
        low, up = low + 0 * k, up + 0 * k[..., :1]
        return DoseResponse(sigmoid, np.take_along_axis(low, low.real.argmin(-1, keepdims=True), -1), up, k)

    def log_rate(self, x: Numeric) -> Numeric:
        """The natural log of lethal doses per hour, at each knot."""
        values = self.values(x)
        mid = log_lethal_time(self.curve, self.likelihood.family, values, self.knots)
        kept = mean_kept(values["repair"] * self.curve.tref) if "repair" in values else 1.0
        return np.log(self._hour / kept) - np.log(10) * mid

    def decay(self, x: Numeric) -> Numeric:
        """The share of the dose that fitted repair mends per hour, at each knot or just once."""
        return self._hour * self.values(x)["repair"] if has_repair(self.curve) else 0.0

    @np.errstate(all="ignore")
    def accumulate(self, x: Numeric) -> Accumulated:
        response = self.dose_response(x)
        survival, levels = response.at_fraction(_FRACTIONS), response.sigmoid.quantile(_FRACTIONS)
        values = {name: value[..., None, :] for name, value in self.values(x).items()}
        log_dose = DoseResponse.of(self.curve, self.likelihood.family, values).log_dose(survival[..., None])
        gain = np.where(np.isnan(log_dose), 0.0, np.exp(-np.log(10) * log_dose))  # none at or below low(T)
        gain = np.broadcast_to(gain, (*survival.shape, len(self.knots)))
        return accumulate(
            self.exposure, self.log_rate(x), levels, gain, survival / response.up, self.decay(x)
        )

    @np.errstate(all="ignore")
    def survival(self, x: Numeric, accumulated: Accumulated | None = None) -> Numeric:
        """Survival, with the shape (..., readings). Pass what has `accumulated` at `x`, if it is known."""
        response, resets = self.dose_response(x), self.exposure.resets
        survival = response.at_argument((accumulated or self.accumulate(x)).argument)
        if resets.any():  # background mortality counts once
            survival[..., 1:] *= np.cumprod(np.where(resets, survival / response.up, 1.0), axis=-1)[..., :-1]
        return survival

    def outcomes(self, x: Numeric) -> tuple[Numeric, Numeric]:
        """The dose and the survival."""
        accumulated = self.accumulate(x)
        return accumulated.dose, self.survival(x, accumulated)
