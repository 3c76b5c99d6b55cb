"""Zero with the probability hu, and otherwise a Poisson count that is not zero."""

from tlsmixed.families import poisson
from tlsmixed.families.shared.extra_zeros import CountHurdle
from tlsmixed.families.shared.zero_truncated import ZeroTruncated


class HurdlePoisson(CountHurdle):
    name = "hurdle_poisson"
    base = ZeroTruncated(poisson.FAMILY)


FAMILY = HurdlePoisson()
