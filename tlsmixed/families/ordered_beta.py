"""Proportions with exact zeros and ones (Kubinec 2023).

As `inflated_beta`, but the beta between 0 and 1 has the mean p itself, and only ``c0 < c1`` is required.
"""

from tlsmixed.curves.curve import Values
from tlsmixed.curves.parameter import Parameter
from tlsmixed.families.beta import Beta
from tlsmixed.families.inflated_beta import InflatedBeta
from tlsmixed.numerics.functions import Term


class OrderedBeta(InflatedBeta):
    name = "ordered_beta"
    parameters = (
        *Beta.parameters,
        Parameter("c0", "cut0", scale="exp"),
        Parameter("c1", "cut1", scale="exp_negative"),
    )

    def inner_mean(self, p: Term, q: Term, v: Values) -> tuple[Term, Term]:
        return p, q

    def expectation(self, mean: Term, v: Values) -> Term:
        zero, one, inner = self.pieces(mean, v)
        return one + (1 - zero - one) * inner


FAMILY = OrderedBeta()
