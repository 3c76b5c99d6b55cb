"""Zero with the probability hu, and otherwise a gamma amount."""

from tlsmixed.families import gamma
from tlsmixed.families.shared.extra_zeros import Hurdle


class HurdleGamma(Hurdle):
    name = "hurdle_gamma"
    base = gamma.FAMILY


FAMILY = HurdleGamma()
