"""A Q10 rise that a parabola cuts off above the threshold b (Rezende and Bozinovic 2019).

    r = a Q10^(T / 10),                    T <= b
    r = a Q10^(T / 10) (1 - c (T - b)^2),  b < T < Tmax

The limit ``Tmax = b + 1 / sqrt(c)`` and the peak's height rmax take the places of c and a. Q10 is for ten
degrees Celsius, and a is the rate at 0 degrees Celsius.
"""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from tlsmixed.curves.curve import Limit, Values
from tlsmixed.curves.grid_starts import grid_starts
from tlsmixed.curves.links import LOG, Link
from tlsmixed.curves.parameter import Parameter
from tlsmixed.curves.performance import Rates, ScaledToPeak
from tlsmixed.curves.ridges import BelowTmax
from tlsmixed.curves.thomas import past_centre
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Functions, Numeric


class Rezende(ScaledToPeak):
    name = "rezende"
    needs_unit = True
    limits = (Limit("Tmax", 1),)
    shape = (Parameter("Q10", "log_Q10", LOG), Parameter("b", "b"))
    temperatures = ("b",)
    ridge = BelowTmax("b")
    others: ClassVar[Mapping[str, Link]] = {"a": LOG, "c": LOG}

    def log_form(self, m: Functions, v: Values, temp: Numeric) -> Numeric:
        past = (temp - v["b"] + m.absolute(temp - v["b"])) / 2
        return m.log(v["Q10"]) * self.unit.to_celsius(temp) / 10 + m.log(
            1 - (past / (v["Tmax"] - v["b"])) ** 2
        )

    def zero_where(self, v: Values) -> list[Numeric]:
        return [*super().zero_where(v), v["b"] >= v["Tmax"], v["Q10"] < 1]

    def optimum(self, v: Values, m: Functions = functions) -> Numeric:
        return v["b"] + past_centre(m, m.log(v["Q10"]) / (10 * self.unit.degree), v["Tmax"] - v["b"])

    def other_values(self, v: Values) -> dict[str, Numeric]:
        return {"a": self.factor(v), "c": (v["Tmax"] - v["b"]) ** -2}

    def starts(self, rates: Rates) -> list[dict[str, float]]:
        rises = np.geomspace(0.3, 20, 12) * 10 * self.unit.degree / rates.span
        thresholds = np.r_[rates.across(-7, 0, 8), rates.across(0.1, 1, 16)]
        return grid_starts(self, rates, {"Q10": np.exp(rises), "b": thresholds}, apart=("b",))


CURVE = Rezende
