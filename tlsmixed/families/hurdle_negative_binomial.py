"""Zero with the probability hu, and otherwise a negative binomial count that is not zero."""

from tlsmixed.families import negative_binomial
from tlsmixed.families.shared.extra_zeros import CountHurdle
from tlsmixed.families.shared.zero_truncated import ZeroTruncated


class HurdleNegativeBinomial(CountHurdle):
    name = "hurdle_negative_binomial"
    limiting_cases = ("hurdle_poisson",)
    base = ZeroTruncated(negative_binomial.FAMILY)


FAMILY = HurdleNegativeBinomial()
