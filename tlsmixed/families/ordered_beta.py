"""Proportions with exact zeros and ones (Kubinec 2023).

As `inflated_beta`, but the beta between 0 and 1 has the mean p itself, and only ``c0 < c1`` is required.
"""

from tlsmixed.curves.curve import Values
from tlsmixed.curves.parameter import Parameter
from tlsmixed.families.beta import BetaFamily
from tlsmixed.families.inflated_beta import InflatedBeta
from tlsmixed.numerics.functions import Numeric


class OrderedBeta(InflatedBeta):
    name = "ordered_beta"
    parameters = (
        *BetaFamily.parameters,
        Parameter("c0", "cut0", scale="exp"),
        Parameter("c1", "cut1", scale="exp_negative"),
    )

    def inner_mean(self, p: Numeric, q: Numeric, v: Values) -> tuple[Numeric, Numeric]:
        return p, q

    def expectation(self, mean: Numeric, v: Values) -> Numeric:
        zero, one, inner = self.pieces(mean, v)
        return one + (1 - zero - one) * inner


FAMILY = OrderedBeta()
