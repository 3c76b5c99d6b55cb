"""The square-root model of Ratkowsky, Lowry, McMeekin, Stokes and Chandler (1983).

    r = (a (T - Tmin) (1 - exp(b (T - Tmax))))^2,    Tmin < T < Tmax

The peak's height rmax takes the place of a.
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


class Ratkowsky(ScaledToPeak):
    name = "ratkowsky"
    limits = (Limit("Tmin", -1), Limit("Tmax", 1))
    shape = (Parameter("b", "log_b", LOG),)
    others: ClassVar[Mapping[str, Link]] = {"a": LOG}

    def log_form(self, m: Functions, v: Values, temp: Numeric) -> Numeric:
        return 2 * m.log((temp - v["Tmin"]) * -m.expm1(v["b"] * (temp - v["Tmax"])))

    def limit_powers(self, v: Values) -> dict[str, Numeric]:
        return {"Tmin": 2.0, "Tmax": 2.0}

    def optimum(self, v: Values, m: Functions = functions) -> Numeric:
        """There ``w = 1 + b (T - Tmin)`` solves ``w + log w = 1 + b (Tmax - Tmin)``."""
        return v["Tmax"] - m.log(m.wright_omega(1 + v["b"] * (v["Tmax"] - v["Tmin"]))) / v["b"]

    def other_values(self, v: Values) -> dict[str, Numeric]:
        return {"a": np.sqrt(self.factor(v))}

    def starts(self, rates: Rates) -> list[dict[str, float]]:
        return grid_starts(self, rates, {"b": np.geomspace(0.5, 200, 12) / rates.span}, apart=("b",))


CURVE = Ratkowsky
