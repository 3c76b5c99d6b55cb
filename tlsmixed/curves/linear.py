"""The curve of a (generalised) linear model: one parameter, passed to the family's link as it is."""

from tlsmixed.curves.curve import Curve, Values
from tlsmixed.curves.parameter import Parameter
from tlsmixed.numerics.functions import Functions, Numeric


class Linear(Curve):
    parameters = (Parameter("mu", "mu"),)
    keeps_range = False

    def mean(self, m: Functions, v: Values) -> Numeric:
        return v["mu"]
