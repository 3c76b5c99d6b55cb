"""A Gaussian rise and a parabolic fall (Deutsch et al. 2008).

r = rmax exp(-(T - Topt)^2 / (2 a^2)),          T <= Topt
r = rmax (1 - ((T - Topt) / (Tmax - Topt))^2),  Topt < T < Tmax
"""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

import numpy as np

from tlsmixed.curves.curve import Limit, Values
from tlsmixed.curves.grid_starts import grid_starts
from tlsmixed.curves.links import LOG
from tlsmixed.curves.parameter import Parameter
from tlsmixed.curves.performance import LimitedPerformance, Rates
from tlsmixed.curves.ridges import BelowTmax
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Functions, Numeric


class Deutsch(LimitedPerformance):
    name = "deutsch"
    has_ceiling = True
    limits = (Limit("Tmax", 1),)
    temperatures = ("Topt",)
    ridge = BelowTmax("Topt")
    reads: ClassVar[Mapping[str, tuple[str, ...]]] = {"breadth": ("Topt", "Tmax", "a")}

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        return Parameter("Topt", "Topt"), Parameter("Tmax", "Tmax"), self.rmax, Parameter("a", "log_a", LOG)

    def inside(self, m: Functions, v: Values) -> Numeric:
        past = v["temp"] - v["Topt"]
        below, above = (past - m.absolute(past)) / 2, (past + m.absolute(past)) / 2
        return (
            v["rmax"] * m.exp(-(below**2) / (2 * v["a"] ** 2)) * (1 - (above / (v["Tmax"] - v["Topt"])) ** 2)
        )

    def zero_where(self, v: Values) -> list[Numeric]:
        return [*super().zero_where(v), v["Topt"] >= v["Tmax"]]

    def optimum(self, v: Values, m: Functions = functions) -> Numeric:
        return v["Topt"]

    def distance_to(self, v: Values, fraction: float, sign: int) -> Numeric:
        if sign < 0:
            return v["a"] * np.sqrt(-2 * np.log(fraction))
        return (v["Tmax"] - v["Topt"]) * np.sqrt(1 - fraction)

    def starts(self, rates: Rates) -> list[dict[str, float]]:
        # The last third is for a fall so steep that only the hottest rows see it.
        optima = np.r_[rates.across(0, 0.95, 18), rates.across(0.98, 1.1, 9)]
        shapes = {"Topt": optima, "a": rates.span * np.geomspace(0.04, 1, 9)}
        return grid_starts(self, rates, shapes, apart=("Topt",))


CURVE = Deutsch
