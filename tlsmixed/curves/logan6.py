"""Equation 6 of Logan, Wollkind, Hoyt and Tanigoshi (1976).

    r = psi (exp(a T) - exp(a Tmax - (Tmax - T) / delta))
      = psi exp(a T) (1 - exp(-fall (Tmax - T))),    T < Tmax

It is fitted in the second form, with ``fall = 1 / delta - a`` and with the peak's height rmax in the place of
psi. In the first, data that fall in a straight line send psi to infinity as delta nears 1 / a.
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

RISE_AND_FALL = Parameter("a", "log_a", LOG), Parameter("fall", "log_fall", LOG)


def below_tmax(m: Functions, v: Values) -> Numeric:
    """How far the peak lies below Tmax."""
    return m.log1p(v["fall"] / v["a"]) / v["fall"]


class Logan6(ScaledToPeak):
    name = "logan6"
    limits = (Limit("Tmax", 1),)
    shape = RISE_AND_FALL
    others: ClassVar[Mapping[str, Link]] = {"psi": LOG, "delta": LOG}

    def log_form(self, m: Functions, v: Values, temp: Numeric) -> Numeric:
        return v["a"] * temp + m.log(-m.expm1(-v["fall"] * (v["Tmax"] - temp)))

    def optimum(self, v: Values, m: Functions = functions) -> Numeric:
        return v["Tmax"] - below_tmax(m, v)

    def other_values(self, v: Values) -> dict[str, Numeric]:
        return {"psi": self.factor(v), "delta": 1 / (v["a"] + v["fall"])}

    def starts(self, rates: Rates) -> list[dict[str, float]]:
        shapes = {"a": np.geomspace(0.3, 30, 12) / rates.span, "fall": np.geomspace(1, 100, 6) / rates.span}
        return grid_starts(self, rates, shapes)


CURVE = Logan6
