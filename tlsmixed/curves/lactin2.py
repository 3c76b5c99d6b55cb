"""The second model of Lactin, Holliday, Johnson and Craigen (1995): Logan's curve, lowered to cross zero.

    r = exp(a T) - exp(a Tmax - (Tmax - T) / delta) + b = exp(a T) (1 - exp(-fall (Tmax - T))) + b

It is fitted in the second form, with ``fall = 1 / delta - a``, and is zero where that is negative. T is in
degrees Celsius in exp(a T), and a and fall are per degree Celsius. At Tmax the curve is b, not zero.
"""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from tlsmixed.curves.curve import Values
from tlsmixed.curves.grid_starts import grid_starts
from tlsmixed.curves.links import LOG, Link
from tlsmixed.curves.logan6 import RISE_AND_FALL, below_tmax
from tlsmixed.curves.parameter import Parameter
from tlsmixed.curves.performance import Performance, Rates
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Functions, Numeric


class Lactin2(Performance):
    name = "lactin2"
    needs_unit = True
    has_cases = True
    parameters = (Parameter("Tmax", "Tmax"), *RISE_AND_FALL, Parameter("b", "b"))
    temperatures = ("Tmax",)
    others: ClassVar[Mapping[str, Link]] = {"delta": LOG}

    def units(self, span: float, height: float) -> dict[str, float]:
        return super().units(span, height) | {"b": height / 2}

    def _above_b(self, m: Functions, v: Values, temp: Numeric) -> Numeric:
        rise = m.exp(v["a"] * self.unit.to_celsius(temp))
        return rise * -m.expm1(-v["fall"] * (v["Tmax"] - temp) / self.unit.degree)

    @np.errstate(all="ignore")
    def mean(self, m: Functions, v: Values) -> Numeric:
        rate = self._above_b(m, v, v["temp"]) + v["b"]
        return m.cases((rate <= 0, self.zero), otherwise=rate + self.zero)

    def signed(self, v: Values) -> Numeric:
        return self._above_b(functions, v, v["temp"]) + v["b"]

    def optimum(self, v: Values, m: Functions = functions) -> Numeric:
        return v["Tmax"] - below_tmax(m, v) * self.unit.degree

    def other_values(self, v: Values) -> dict[str, Numeric]:
        return {"delta": 1 / (v["a"] + v["fall"])}

    def starts(self, rates: Rates) -> list[dict[str, float]]:
        """No parameter scales the curve, so a and fall need a fine grid. b then gives the peak its height."""
        span, top = rates.span / self.unit.degree, rates.rate.max()
        rises = np.geomspace(min(top, 1) / span / 3, 15 / span, 36)
        shapes = {"Tmax": rates.across(0.7, 1.4, 9), "a": rises, "fall": np.geomspace(1e-6, 3, 36)}
        fitted = {"b": lambda v: 0.9 * top - self._above_b(functions, v, self.optimum(v))}
        return grid_starts(self, rates, shapes | fitted, apart=("Tmax", "a"))


CURVE = Lactin2
