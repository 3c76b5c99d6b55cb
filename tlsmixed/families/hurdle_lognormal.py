"""Zero with the probability hu, and otherwise a lognormal amount."""

from tlsmixed.families import lognormal
from tlsmixed.families.shared.extra_zeros import Hurdle


class HurdleLognormal(Hurdle):
    name = "hurdle_lognormal"
    base = lognormal.FAMILY


FAMILY = HurdleLognormal()
