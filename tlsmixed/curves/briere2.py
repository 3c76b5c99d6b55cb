"""Briere's curve with a free exponent (Briere, Pracros, Le Roux and Pierre 1999).

    r = a T (T - Tmin) (Tmax - T)^(1 / b),    max(0, Tmin) < T < Tmax

T is in degrees Celsius. The peak's height rmax takes the place of a.
"""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from tlsmixed.curves.curve import Limit, Values
from tlsmixed.curves.grid_starts import grid_starts
from tlsmixed.curves.links import LOG, Link
from tlsmixed.curves.parameter import Parameter
from tlsmixed.curves.performance import Rates, ScaledToPeak
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Functions, Numeric


class Briere2(ScaledToPeak):
    name = "briere2"
    needs_unit = True
    limits = (Limit("Tmin", -1), Limit("Tmax", 1))
    shape = (Parameter("b", "log_b", LOG),)
    others: ClassVar[Mapping[str, Link]] = {"a": LOG}

    @property
    def key(self) -> str:
        return f"Briere {self.zero} in {self.unit.name}"  # its special case shares the expression

    def _celsius(self, v: Values) -> tuple[Numeric, Numeric]:
        return self.unit.to_celsius(v["Tmin"]), self.unit.to_celsius(v["Tmax"])

    def log_form(self, m: Functions, v: Values, temp: Numeric) -> Numeric:
        temp, (lowest, highest) = self.unit.to_celsius(temp), self._celsius(v)
        return m.log(temp * (temp - lowest)) + m.log(highest - temp) / v["b"]

    def zero_where(self, v: Values) -> list[Numeric]:
        return [*super().zero_where(v), v["temp"] <= self.unit.from_celsius(0.0)]

    def end(self, v: Values, sign: int) -> Numeric:
        freezing = self.unit.from_celsius(0.0)
        return v["Tmax"] if sign > 0 else np.where(np.real(v["Tmin"]) > freezing, v["Tmin"], freezing)

    def limit_powers(self, v: Values) -> dict[str, Numeric]:
        return {"Tmin": 1.0, "Tmax": 1 / v["b"]}

    def optimum(self, v: Values, m: Functions = functions) -> Numeric:
        b, (lowest, highest) = v["b"], self._celsius(v)
        middle = 2 * b * highest + (b + 1) * lowest
        root = m.sqrt(middle**2 - 4 * b * (2 * b + 1) * lowest * highest)
        return self.unit.from_celsius((middle + root) / (4 * b + 2))

    def other_values(self, v: Values) -> dict[str, Numeric]:
        return {"a": self.factor(v)}

    def starts(self, rates: Rates) -> list[dict[str, float]]:
        return grid_starts(self, rates, {"b": np.geomspace(0.1, 20, 12)})


CURVE = Briere2
