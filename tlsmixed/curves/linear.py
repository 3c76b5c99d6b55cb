"""The curve of a (generalised) linear model: one parameter, passed to the family's link as it is."""

from tlsmixed.curves.curve import Curve, Values
from tlsmixed.curves.numeric import Functions, Term
from tlsmixed.curves.parameter import Parameter


class Linear(Curve):
    parameters = (Parameter("mu", "mu"),)
    keeps_range = False

    def mean(self, m: Functions, v: Values) -> Term:
        return v["mu"]
