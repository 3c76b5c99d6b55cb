"""Targets from the death time line: LT, CTmax at any threshold, local z, T_crit and T_fail."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from tlsmixed.curves.links import IDENTITY, LOG, Link
from tlsmixed.curves.survival import DeathTime
from tlsmixed.data.durations import one_hour, read_rate, read_time
from tlsmixed.errors import FormulaError
from tlsmixed.likelihood import Likelihood
from tlsmixed.models.tls.death_time_line import Along
from tlsmixed.models.tls.lethal_time import shape_parameters
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets.quantities import NOT_ESTIMABLE, ParameterValue, Quantity
from tlsmixed.targets.settings import Settings, number
from tlsmixed.targets.target import Target

Keys = Mapping[str, str]
Function = Callable[[Numeric], Numeric]

#: The injury rates, in percent of a lethal dose an hour, that bound T_crit by convention.
CONVENTIONAL_RATES = (0.1, 1.0)
_LN10 = np.log(10)
_NUDGE = 1e-4  # degrees
_RAMP_STRETCHES = 512


def thermal_quantities(likelihood: Likelihood, curve: DeathTime) -> dict[str, Quantity]:
    kinds = {
        curve.critical: _Critical,
        "z": _LocalZ,
        "LT": _LethalTime,
        "T_crit": _Threshold,
        "T_fail": _Ramp,
    }
    return {name: kind(name, likelihood, curve) for name, kind in kinds.items()}  # type: ignore[abstract]


class _Thermal(ABC):
    """A quantity at the curve's midpoint, or at the absolute level ``survival=``."""

    keys: ClassVar[tuple[str, ...]]
    #: The keys that must be given, each with an example.
    required: ClassVar[Keys] = {}
    link: ClassVar[Link] = IDENTITY
    #: Whether it reads the parameters at temperatures other than ``temp=``.
    roams: ClassVar[bool] = True

    def __init__(self, name: str, likelihood: Likelihood, curve: DeathTime) -> None:
        self.name, self.likelihood, self.curve = name, likelihood, curve
        self.design, self.unit = likelihood.design, likelihood.design.time_unit
        self.column = self.design.covariate_names["temp"]

    @property
    def listed(self) -> bool:
        return False

    def is_plain(self, keys: Keys) -> bool:
        """Whether these keys ask for nothing but the parameter of the same name."""
        return False

    @abstractmethod
    def function(self, along: Along, keys: Keys, survival: float | None) -> Function:
        """The quantity on the scale of its link."""

    def parameters(self, keys: Keys) -> tuple[str, ...]:
        if self.is_plain(keys):
            return (self.name,)
        return (self.curve.critical, "z", *(shape_parameters(self.curve) if "survival" in keys else ()))

    def varying(self, names: tuple[str, ...]) -> list[str]:
        return [name for name in names if self.column in self.design.fixed[name].variables]

    def target(self, label: str, at: Mapping[str, Any], keys: Keys) -> Target:
        if self.is_plain(keys):
            return ParameterValue(self.likelihood, self.name).target(label, at, keys)
        names = self.parameters(keys)
        self._check(names, keys)
        survival = number("survival", keys["survival"]) if "survival" in keys else None
        along = Along(self.likelihood, names, at, self.varying(names) if self.roams else ())
        working = self.function(along, keys, survival)
        refusal = None if along.estimable else NOT_ESTIMABLE
        return Target(label, working, self.link.inverse, self.link, refusal=refusal)

    def _check(self, names: tuple[str, ...], keys: Keys) -> None:
        if absent := [key for key in self.required if key not in keys]:
            example = ", ".join(f"{key}={value}" for key, value in self.required.items())
            raise FormulaError(f"{self.name} needs {absent[0]}=, as in {self.name}[{example}].")
        if "temp" in keys and "temp" not in self.keys:
            raise FormulaError(f"{self.name} solves for the temperature here, so it does not take temp=.")
        temps = self.design.covariates["temp"]
        for variable in Settings(self.design).variables(names):
            if variable.name == self.column and variable.levels is not None and self.roams:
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


class _LethalTime(_Thermal):
    keys = ("temp", "survival")
    required: ClassVar[Keys] = {"temp": "35"}
    link = LOG
    roams = False

    def function(self, along: Along, keys: Keys, survival: float | None) -> Function:
        temp = number("temp", keys["temp"])
        return lambda x: _LN10 * along.log_time(along.steady(x), temp, survival)[..., 0]


class _Critical(_Thermal):
    keys = ("time", "survival")

    def is_plain(self, keys: Keys) -> bool:
        return "time" not in keys and "survival" not in keys

    def function(self, along: Along, keys: Keys, survival: float | None) -> Function:
        time = read_time(keys.get("time", self.curve.tref), self.unit, "time")
        return lambda x: along.temperature(x, time, survival)


class _LocalZ(_Thermal):
    """``-1 / (d log10 LT / dT)``, by default at the mean temperature of the data."""

    keys = ("temp", "survival")
    link = LOG

    def is_plain(self, keys: Keys) -> bool:
        return "survival" not in keys and not ("temp" in keys and self.varying((self.curve.critical, "z")))

    def function(self, along: Along, keys: Keys, survival: float | None) -> Function:
        centre = number("temp", keys["temp"]) if "temp" in keys else self.design.covariates["temp"].mean()
        temps = centre + self.curve.sign * np.array([-_NUDGE, _NUDGE])

        def log_z(x: Numeric) -> Numeric:
            # The complex step is taken by the coordinates, so the slope in temperature is a difference.
            log_times = along.log_time(along.values(x, temps), temps, survival)
            fall = (log_times[..., 0] - log_times[..., 1]) / (2 * _NUDGE)
            return -np.log(np.where(np.real(fall) > 0, fall, np.nan))

        return log_z


class _Threshold(_Thermal):
    """The temperature at which injury accrues at ``rate`` percent an hour, so that LT is 100 / rate hours."""

    keys = ("rate", "survival")

    @property
    def listed(self) -> bool:
        try:
            self._check(self.parameters({}), {})
        except FormulaError:
            return False
        return self.unit is not None

    def function(self, along: Along, keys: Keys, survival: float | None) -> Function:
        rate = number("rate", keys["rate"]) if "rate" in keys else np.sqrt(np.prod(CONVENTIONAL_RATES))
        if rate <= 0:
            raise FormulaError(f"rate= is a positive percentage of a lethal dose an hour, not {rate:g}.")
        time = 100 / rate * one_hour(self.unit, self.name)
        return lambda x: along.temperature(x, time, survival)


class _Ramp(_Thermal):
    """Where a ramp of ``rate`` degrees per unit time, starting from ``temp``, has given a dose of 1.

    The dose is exact on each stretch where log LT is straight, and a constant shape needs just one. As in
    heat injury, the parameters are held beyond the assayed temperatures, and `up` at the mildest of them.
    """

    keys = ("rate", "temp", "survival")
    required: ClassVar[Keys] = {"rate": "0.25", "temp": "25"}

    def function(self, along: Along, keys: Keys, survival: float | None) -> Function:
        rate, start, sign = read_rate(keys["rate"], self.unit), number("temp", keys["temp"]), self.curve.sign
        knots = np.linspace(*along.assayed, _RAMP_STRETCHES + 1 if along.varying else 1)[::sign]
        temps = np.append(start, knots[sign * (knots - start) > 1e-9])
        temps = np.append(temps, temps[-1] + sign)  # the last stretch has no end
        widths = np.abs(np.diff(temps))

        @np.errstate(all="ignore")
        def failure(x: Numeric) -> Numeric:
            values = along.held(x, temps)
            spared = np.real(values["low"]) >= survival if "low" in values else False
            log_harm = -_LN10 * along.log_time(values, temps, survival) - np.log(rate)  # dose per degree
            # No harm is done where `low` is above the level. The slight slope keeps `growth` from 0.
            log_harm = np.where(spared, -200.0 + 1e-3 * sign * temps, log_harm)
            harm, growth = np.exp(log_harm[..., :-1]), np.diff(log_harm) / widths
            doses = harm * np.expm1(growth * widths) / growth
            before = np.cumsum(np.concatenate([0 * doses[..., :1], doses[..., :-1]], axis=-1), axis=-1)
            reached = temps[:-1] + sign * functions.log1p((1 - before) * growth / harm) / growth
            last = np.count_nonzero(np.real(before) < 1, axis=-1)[..., None] - 1
            reached = np.where(np.broadcast_to(spared, log_harm.shape)[..., 1:], np.nan, reached)
            return np.take_along_axis(reached, last, -1)[..., 0]

        return failure
