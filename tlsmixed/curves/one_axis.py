"""Survival along one axis: the thermal-load-sensitivity curve at one duration, or at one temperature.

    S = low + (up - low) G(k (T - T50)),        S = low + (up - low) G(k log10(t / LT50))

Under cold stress the first has ``T50 - T``. Neither has a z, and `tref` is just one unit of time.
"""

import math
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import LOG
from tlsmixed.curves.parameter import Parameter
from tlsmixed.curves.survival import Survival
from tlsmixed.numerics.functions import Functions, Numeric

_LN10 = math.log(10)


class OneAxis(Survival):
    """A survival curve whose one `midpoint` takes the place of the death time line."""

    axis: ClassVar[str]
    midpoint: ClassVar[Parameter]

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.parameters = (self.midpoint, *self.parameters[len(self.line) :])
        self.critical, self.line = self.midpoint.name, (self.midpoint.name,)

    @abstractmethod
    def shift(self, log_dose: Numeric) -> Numeric:
        """How far from the midpoint, on its link scale, the log dose has this value."""


class AgainstTemperature(OneAxis):
    """The log dose is the degrees beyond T50, so k is per degree."""

    axis, midpoint = "temp", Parameter("T50", "T50")

    def columns(self, covariates: Values) -> dict[str, Numeric]:
        return {"temp": covariates["temp"], "exposed": np.ones(np.shape(covariates["temp"]))}

    def log_dose(self, m: Functions, v: Values) -> Numeric:
        return self.sign * (v["temp"] - v["T50"])

    def shift(self, log_dose: Numeric) -> Numeric:
        return self.sign * log_dose

    def mid_slopes(self, v: Values) -> dict[str, Numeric]:
        return {"T50": self.sign}

    def prior_units(self, covariates: Values, start: Values) -> dict[str, float]:
        return {"T50": max(4 / start["k"], np.ptp(covariates["temp"]) / 8)}


class AgainstTime(OneAxis):
    """The dose is the duration over LT50."""

    axis, midpoint = "time", Parameter("LT50", "log_LT50", LOG)

    def columns(self, covariates: Values) -> dict[str, Numeric]:
        time = covariates["time"]
        return {"log_time": np.log10(np.where(time > 0, time, 1.0)), "exposed": np.sign(time)}

    def log_dose(self, m: Functions, v: Values) -> Numeric:
        return v["log_time"] - m.log(v["LT50"]) / _LN10

    def shift(self, log_dose: Numeric) -> Numeric:
        return _LN10 * log_dose

    def mid_slopes(self, v: Values) -> dict[str, Numeric]:
        return {"LT50": 1 / _LN10}

    def prior_units(self, covariates: Values, start: Values) -> dict[str, float]:
        return {}
