"""Poisson counts, each replaced by zero with the probability zi."""

from tlsmixed.families import poisson
from tlsmixed.families.shared.extra_zeros import ZeroInflated


class ZeroInflatedPoisson(ZeroInflated):
    name = "zero_inflated_poisson"
    limiting_cases = ("poisson",)
    base = poisson.FAMILY


FAMILY = ZeroInflatedPoisson()
