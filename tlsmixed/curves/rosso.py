"""The cardinal temperature model with inflection (Rosso, Lobry and Flandrois 1993).

                                  rmax (T - Tmax) (T - Tmin)^2
    r = -----------------------------------------------------------------------------,    Tmin < T < Tmax
        (Topt - Tmin) ((Topt - Tmin) (T - Topt) - (Topt - Tmax) (Topt + Tmin - 2 T))

Topt must lie in the upper half of the range. Below that the formula has a pole between the limits.
"""

from functools import cached_property

import numpy as np

from tlsmixed.curves.curve import Limit, Values
from tlsmixed.curves.grid_starts import grid_starts
from tlsmixed.curves.parameter import Parameter
from tlsmixed.curves.performance import LimitedPerformance, Rates
from tlsmixed.curves.ridges import InUpperHalf
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Functions, Numeric


class Rosso(LimitedPerformance):
    name = "rosso"
    has_ceiling = True
    limits = (Limit("Tmin", -1), Limit("Tmax", 1))
    temperatures = ("Topt",)
    ridge = InUpperHalf("Topt")

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        return Parameter("Tmin", "Tmin"), Parameter("Topt", "Topt"), Parameter("Tmax", "Tmax"), self.rmax

    def inside(self, m: Functions, v: Values) -> Numeric:
        temp, lowest, best, highest = v["temp"], v["Tmin"], v["Topt"], v["Tmax"]
        line = (best - lowest) * (temp - best) - (best - highest) * (best + lowest - 2 * temp)
        return v["rmax"] * (temp - highest) * (temp - lowest) ** 2 / ((best - lowest) * line)

    def zero_where(self, v: Values) -> list[Numeric]:
        return [*super().zero_where(v), v["Topt"] > v["Tmax"], 2 * v["Topt"] < v["Tmin"] + v["Tmax"]]

    def limit_powers(self, v: Values) -> dict[str, Numeric]:
        return {"Tmin": 2.0, "Tmax": 1.0}

    def optimum(self, v: Values, m: Functions = functions) -> Numeric:
        return v["Topt"]

    def starts(self, rates: Rates) -> list[dict[str, float]]:
        def optimum(v: Values) -> Numeric:
            return v["Tmin"] + v["share"] * (v["Tmax"] - v["Tmin"])

        return grid_starts(self, rates, {"share": np.linspace(0.55, 0.97, 12), "Topt": optimum})


CURVE = Rosso
