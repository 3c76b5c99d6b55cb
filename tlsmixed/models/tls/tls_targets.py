"""Targets from the death time line: LT, CTmax at any threshold, local z, T_crit and T_fail."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from tlsmixed.curves.links import IDENTITY, LOG, Link
from tlsmixed.curves.survival import DeathTime
from tlsmixed.data.durations import one_hour, read_rate, read_time
from tlsmixed.data.trace_readings import USUAL_Z
from tlsmixed.engine.dose import lethal_distance
from tlsmixed.errors import FormulaError
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.predictors import WIDE
from tlsmixed.models.tls.assayed_range import ClampedParameters, assayed_range, temperature_dependent
from tlsmixed.models.tls.death_time_line import DeathTimeLine
from tlsmixed.models.tls.lethal_time import (
    THRESHOLDS,
    has_repair,
    line_parameters,
    log_lethal_time,
    threshold_level,
    threshold_parameters,
)
from tlsmixed.models.tls.moving.mending import repaired_distance
from tlsmixed.models.tls.moving.repair_targets import HalfLife
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets.gradients import of_predictors
from tlsmixed.targets.named_levels import ParameterAt, named_terms
from tlsmixed.targets.quantities import NOT_ESTIMABLE, ParameterValue, Quantity
from tlsmixed.targets.settings import Settings, number
from tlsmixed.targets.target import Excess, Target

Keys = Mapping[str, str]
Setting = Mapping[str, Any]
#: A function of the coordinates, and whether the design can estimate it.
Estimand = tuple[Callable[[Numeric], Numeric], bool]

#: The injury rates, in percent of a lethal dose an hour, that bound T_crit by convention.
CONVENTIONAL_RATES = (0.1, 1.0)
_LN10 = np.log(10)
#: Half the difference, in degrees, over which the line's local slope is taken.
_HALF_STEP = 1e-4
#: The stretches of a ramp across the assayed range, when a parameter depends on temperature.
_RAMP_STRETCHES = 512
#: A log damage rate that does no harm, and a slope in temperature that keeps it from being constant.
_HARMLESS, _HARMLESS_SLOPE = -200.0, 1e-3


def thermal_quantities(likelihood: Likelihood, curve: DeathTime) -> dict[str, Quantity]:
    kinds = {
        curve.critical: _CriticalTemperature,
        "z": _LocalZ,
        "LT": _LethalTime,
        "T_crit": _InjuryThreshold,
        "T_fail": _RampFailure,
    }
    found: dict[str, Quantity] = {name: kind(name, likelihood, curve) for name, kind in kinds.items()}  # type: ignore[abstract]
    if has_repair(curve):
        found |= {
            "half_life": HalfLife(likelihood),
            "T_incipient": _Incipient("T_incipient", likelihood, curve),
        }
    return found


class _ThermalQuantity(ABC):
    """A quantity at the curve's midpoint, at the absolute level ``survival=``, or at a ``fraction=``."""

    keys: ClassVar[tuple[str, ...]]
    #: The keys that must be given, each with an example.
    required: ClassVar[Keys] = {}
    link: ClassVar[Link] = IDENTITY
    #: Whether it reads the parameters at temperatures other than ``temp=``.
    varies_temperature: ClassVar[bool] = True

    def __init__(self, name: str, likelihood: Likelihood, curve: DeathTime) -> None:
        self.name, self.likelihood, self.curve = name, likelihood, curve
        self.design, self.unit = likelihood.design, likelihood.design.time_unit
        self.column = self.design.covariate_names["temp"]

    @property
    def needs_no_keys(self) -> bool:
        return False

    def is_parameter(self, keys: Keys) -> bool:
        """Whether these keys ask for nothing but the parameter of the same name."""
        return False

    @abstractmethod
    def estimand(self, at: Setting, keys: Keys, survival: float | None) -> Estimand:
        """The quantity on the scale of its link."""

    def excess(self, at: Setting, keys: Keys, survival: float | None) -> Excess | None:
        """What its intervals come from, if repair can make it infinite."""
        return None

    def parameters(self, keys: Keys) -> tuple[str, ...]:
        if self.is_parameter(keys):
            return (self.name,)
        return threshold_parameters(self.curve, keys)

    def line(self, at: Setting, keys: Keys) -> DeathTimeLine:
        names = self.parameters(keys)
        varying = temperature_dependent(self.design, names) if self.varies_temperature else ()
        return DeathTimeLine(self.likelihood, names, at, varying)

    def target(self, label: str, at: Setting, keys: Keys) -> Target:
        if self.is_parameter(keys):
            return ParameterValue(self.likelihood, self.name).target(label, at, keys)
        self._check(keys)
        survival = threshold_level(keys)
        working, estimable = self.estimand(at, keys, survival)
        names, size = self.parameters(keys), len(self.likelihood.start)
        if size > WIDE and not (temperature_dependent(self.design, names) or named_terms(self.design, at)):
            read = (ParameterAt(self.likelihood, name, [at]) for name in names)
            working = of_predictors(working, size, ((each.predictor, each.rows) for each in read))
        excess = self.excess(at, keys, survival) if has_repair(self.curve) else None
        refusal = None if estimable else NOT_ESTIMABLE
        return Target(label, working, self.link.inverse, self.link, refusal=refusal, excess=excess)

    def _check(self, keys: Keys) -> None:
        if absent := [key for key in self.required if key not in keys]:
            example = ", ".join(f"{key}={value}" for key, value in self.required.items())
            raise FormulaError(f"{self.name} needs {absent[0]}=, as in {self.name}[{example}].")
        if "temp" in keys and "temp" not in self.keys:
            raise FormulaError(f"{self.name} solves for the temperature here, so it does not take temp=.")
        temps = self.design.covariates["temp"]
        for variable in Settings(self.design).variables(self.parameters(keys)):
            if variable.name == self.column and variable.levels is not None and self.varies_temperature:
                raise FormulaError(
                    f"{self.name} needs the curve between the assayed temperatures, but {self.column!r} is "
                    "a factor in the formula. Use it as a number, or ask for LT at an assayed temperature."
                )
            other = variable.name != self.column and variable.levels is None and len(np.unique(temps)) > 2
            if other and abs(np.corrcoef(variable.values, temps)[0, 1]) > 1 - 1e-12:
                raise FormulaError(
                    f"{variable.name!r} is the temperature on another scale, which {self.name} cannot vary. "
                    f"Write that formula with the column in temp(), as in `center({self.column})`."
                )


class _LethalTime(_ThermalQuantity):
    """The time that kills at the constant temperature ``temp``."""

    keys = ("temp", *THRESHOLDS)
    required: ClassVar[Keys] = {"temp": "35"}
    link = LOG
    varies_temperature = False

    def estimand(self, at: Setting, keys: Keys, survival: float | None) -> Estimand:
        temp, line = number("temp", keys["temp"]), self.line(at, keys)
        return lambda x: _LN10 * line.log_time(x, temp, survival)[..., 0], line.estimable

    def excess(self, at: Setting, keys: Keys, survival: float | None) -> Excess:
        temp, line = number("temp", keys["temp"]), self.line(at, keys)
        return Excess(
            lambda time: lambda x: line.log_reserve(x, temp, time, survival)[..., 0], self.curve.tref, 1.0
        )


class _CriticalTemperature(_ThermalQuantity):
    """CTmax or CTmin: the constant temperature that kills in ``time``, by default `tref`."""

    keys: ClassVar[tuple[str, ...]] = ("time", *THRESHOLDS)

    def is_parameter(self, keys: Keys) -> bool:
        return keys.keys().isdisjoint(("time", *THRESHOLDS))

    def estimand(self, at: Setting, keys: Keys, survival: float | None) -> Estimand:
        time = read_time(keys.get("time", self.curve.tref), self.unit, "time")
        line = self.line(at, keys)
        return lambda x: line.temperature(x, time, survival), line.estimable


class _LocalZ(_ThermalQuantity):
    """``-1 / (d log10 LT / dT)``, by default at the mean temperature of the data."""

    keys = ("temp", *THRESHOLDS)
    link = LOG

    def is_parameter(self, keys: Keys) -> bool:
        is_curved = temperature_dependent(self.design, line_parameters(self.curve))
        return keys.keys().isdisjoint(THRESHOLDS) and not ("temp" in keys and is_curved)

    def estimand(self, at: Setting, keys: Keys, survival: float | None) -> Estimand:
        centre = number("temp", keys["temp"]) if "temp" in keys else self.design.covariates["temp"].mean()
        temps, line = centre + self.curve.sign * np.array([-_HALF_STEP, _HALF_STEP]), self.line(at, keys)

        def log_z(x: Numeric) -> Numeric:
            # The complex step is taken by the coordinates, so the slope in temperature is a difference.
            log_times = line.log_time(x, temps, survival, repaired=False)
            fall = (log_times[..., 0] - log_times[..., 1]) / (2 * _HALF_STEP)
            return -np.log(np.where(np.real(fall) > 0, fall, np.nan))

        return log_z, line.estimable


class _InjuryThreshold(_ThermalQuantity):
    """The temperature at which injury accrues at ``rate`` percent an hour, so that LT is 100 / rate hours.

    It is a convention on the straight line, and so takes no account of fitted repair.
    """

    keys = ("rate", *THRESHOLDS)

    def parameters(self, keys: Keys) -> tuple[str, ...]:
        return tuple(name for name in super().parameters(keys) if name != "repair")

    @property
    def needs_no_keys(self) -> bool:
        try:
            self._check({})
        except FormulaError:
            return False
        return self.unit is not None

    def estimand(self, at: Setting, keys: Keys, survival: float | None) -> Estimand:
        rate = number("rate", keys["rate"]) if "rate" in keys else np.sqrt(np.prod(CONVENTIONAL_RATES))
        if rate <= 0:
            raise FormulaError(f"rate= is a positive percentage of a lethal dose an hour, not {rate:g}.")
        time = 100 / rate * one_hour(self.unit, self.name)
        line = self.line(at, keys)
        return lambda x: line.temperature(x, time, survival, repaired=False), line.estimable


class _Incipient(_CriticalTemperature):
    """The mildest temperature that kills at all: below it, repair keeps up with the damage for ever."""

    keys = _CriticalTemperature.keys[1:]

    @property
    def needs_no_keys(self) -> bool:
        return not temperature_dependent(self.design, line_parameters(self.curve))

    def is_parameter(self, keys: Keys) -> bool:
        return False

    def estimand(self, at: Setting, keys: Keys, survival: float | None) -> Estimand:
        line = self.line(at, keys)
        return lambda x: line.temperature(x, np.inf, survival), line.estimable

    def excess(self, at: Setting, keys: Keys, survival: float | None) -> Excess:
        line, sign = self.line(at, keys), self.curve.sign

        def over(temp: float) -> Callable[[Numeric], Numeric]:
            return lambda x: sign * line.net_repair(x, np.array([temp]), survival)[..., 0]

        return Excess(over, assayed_range(self.design)[sign < 0], USUAL_Z)


class _RampFailure(_ThermalQuantity):
    """Where a ramp of ``rate`` degrees per unit time, starting from ``temp``, has given a dose of 1.

    The dose is exact on each stretch where log LT is straight, and a constant shape needs just one.
    """

    keys = ("rate", "temp", *THRESHOLDS)
    required: ClassVar[Keys] = {"rate": "0.25", "temp": "25"}

    def estimand(self, at: Setting, keys: Keys, survival: float | None) -> Estimand:
        rate, start, sign = read_rate(keys["rate"], self.unit), number("temp", keys["temp"]), self.curve.sign
        names = self.parameters(keys)
        count = _RAMP_STRETCHES + 1 if temperature_dependent(self.design, names) else 1
        knots = np.linspace(*assayed_range(self.design), count)[::sign]
        temps = np.append(start, knots[sign * (knots - start) > 1e-9])
        temps = np.append(temps, temps[-1] + sign)  # the last stretch has no end
        widths, parameters = np.abs(np.diff(temps)), ClampedParameters(self.likelihood, names, at, temps)

        @np.errstate(all="ignore")
        def failure(x: Numeric) -> Numeric:
            values = parameters.values(x)
            log_time = log_lethal_time(self.curve, self.likelihood.family, values, temps, survival)
            # No harm is done where `low` is above the level.
            spared = np.broadcast_to("low" in values and np.real(values["low"]) >= survival, log_time.shape)
            harmless = _HARMLESS + _HARMLESS_SLOPE * sign * temps
            log_rate = np.where(spared, harmless, -_LN10 * log_time - np.log(rate))
            if "repair" in values:
                return start + sign * repaired_distance(values, self.curve.tref, rate, log_rate, widths)
            stretch, distance = lethal_distance(log_rate, widths)
            never = np.take_along_axis(spared, stretch + 1, -1)
            return np.where(never, np.nan, temps[stretch] + sign * distance)[..., 0]

        return failure, parameters.estimable
