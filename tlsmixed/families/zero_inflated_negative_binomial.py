"""Negative binomial counts, each replaced by zero with the probability zi."""

from tlsmixed.families import negative_binomial
from tlsmixed.families.shared.extra_zeros import ZeroInflated


class ZeroInflatedNegativeBinomial(ZeroInflated):
    name = "zero_inflated_negative_binomial"
    limiting_cases = ("negative_binomial", "zero_inflated_poisson", "poisson")
    base = negative_binomial.FAMILY


FAMILY = ZeroInflatedNegativeBinomial()
