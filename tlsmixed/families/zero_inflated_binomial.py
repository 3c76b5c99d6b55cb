"""Successes out of trials, each count replaced by zero with the probability zi."""

from tlsmixed.arrays import Floats
from tlsmixed.errors import Diagnostic
from tlsmixed.families import binomial
from tlsmixed.families.shared.extra_zeros import ZeroInflated
from tlsmixed.formula import Observed


class ZeroInflatedBinomial(ZeroInflated):
    name = "zero_inflated_binomial"
    limiting_cases = ("binomial",)
    accepts = ("trials",)
    base = binomial.FAMILY

    def prepare(self, response: Observed) -> tuple[Observed, list[Diagnostic]]:
        return self.base.prepare(response)

    def columns(self, response: Observed) -> dict[str, Floats]:
        return self.base.columns(response) | {"y": response.value}

    def rough_mean(self, response: Observed) -> Floats:
        return self.base.rough_mean(response)


FAMILY = ZeroInflatedBinomial()
