"""An exponential times a parabola (Norberg 2004; Thomas, Kremer, Klausmeier and Litchman 2012).

    r = a exp(b T) (1 - ((T - centre) / (width / 2))^2),    Tmin < T < Tmax

The limits ``centre -+ width / 2`` and the peak's height rmax take the places of centre, width and a.
"""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from tlsmixed.curves.curve import Limit, Values
from tlsmixed.curves.grid_starts import grid_starts
from tlsmixed.curves.links import IDENTITY, LOG, Link
from tlsmixed.curves.parameter import Parameter
from tlsmixed.curves.performance import Rates, ScaledToPeak
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Functions, Numeric


def past_centre(m: Functions, growth: Numeric, half_width: Numeric) -> Numeric:
    """The x at which ``exp(growth x) (1 - (x / half_width)^2)`` peaks."""
    return growth * half_width**2 / (1 + m.sqrt(1 + (growth * half_width) ** 2))


class Thomas(ScaledToPeak):
    name = "thomas"
    limits = (Limit("Tmin", -1), Limit("Tmax", 1))
    shape = (Parameter("b", "b"),)
    others: ClassVar[Mapping[str, Link]] = {"a": LOG, "centre": IDENTITY, "width": LOG}

    def units(self, span: float, height: float) -> dict[str, float]:
        return super().units(span, height) | {"b": 2 / span}

    def log_form(self, m: Functions, v: Values, temp: Numeric) -> Numeric:
        return v["b"] * temp + m.log((temp - v["Tmin"]) * (v["Tmax"] - temp))

    def optimum(self, v: Values, m: Functions = functions) -> Numeric:
        return (v["Tmin"] + v["Tmax"]) / 2 + past_centre(m, v["b"], (v["Tmax"] - v["Tmin"]) / 2)

    def other_values(self, v: Values) -> dict[str, Numeric]:
        width = v["Tmax"] - v["Tmin"]
        return {"a": self.factor(v) * width**2 / 4, "centre": v["Tmin"] + width / 2, "width": width}

    def starts(self, rates: Rates) -> list[dict[str, float]]:
        return grid_starts(self, rates, {"b": np.sinh(np.linspace(-2.5, 3.5, 16)) / rates.span})


CURVE = Thomas
