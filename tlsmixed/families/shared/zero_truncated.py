"""Poisson or negative binomial counts, given that they are not zero.

The family's mean is that of the counts before truncation. With ``r = 1 / shape``, which is 0 for the Poisson,
a zero has the probability ``exp(-log(1 + r mu) / r)``.
"""

from collections.abc import Iterator

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import Mean
from tlsmixed.families import negative_binomial
from tlsmixed.families.poisson import Poisson
from tlsmixed.formula import Observed
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import TINY, Functions, Numeric


def _dispersion(v: Values) -> Numeric:
    """r, kept so little above 0 that the Poisson is still right to every digit."""
    return v.get("shape", 0.0) + TINY


def _positive(mean: Numeric, v: Values) -> Numeric:
    """The probability of a count above zero, before truncation."""
    r = _dispersion(v)
    x = r * (mean + TINY)
    is_small = np.real(x) < 1e-5  # where a complex step in r would cancel
    return -functions.expm1(-(mean + TINY) * np.where(is_small, 1 - x / 2 + x**2 / 3, functions.log1p(x) / x))


class ZeroTruncated(Poisson):
    def __init__(self, counts: Poisson) -> None:
        self.counts, self.parameters = counts, counts.parameters

    def log_density(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        log_zero = self.counts.log_density(m, mean, {**v, "y": 0})
        return self.counts.log_density(m, mean, v) - m.log1mexp(-log_zero)

    def start(self, response: Observed, mean: Floats) -> dict[str, float]:
        return self.counts.start(response, mean)

    def expectation(self, mean: Numeric, v: Values) -> Numeric:
        return (mean + TINY) / _positive(mean, v)

    def variance(self, mean: Floats, v: Values) -> Floats:
        expected = self.expectation(mean, v)
        return np.maximum(expected * (1 + (1 + _dispersion(v)) * mean - expected), 0)

    def sample(self, rng: np.random.Generator, mean: Floats, v: Values) -> Floats:
        """Counts are the events of a process. Draw when the first comes, and then how many follow it."""
        r, positive = _dispersion(v), _positive(mean, v)
        spent = np.expm1(-r * np.log1p(-positive * rng.random(np.shape(positive)))) / r
        left = (1 + r) * (mean - spent) / (1 + r * spent)
        return 1 + negative_binomial.FAMILY.sample(rng, left, {"shape": r / (1 + r)})

    def cdf(self, y: Floats, mean: Floats, v: Values) -> tuple[Floats, Floats]:
        from scipy.special import betainc

        r, positive = _dispersion(v), _positive(mean, v)
        share = 1 / (1 + 1 / (r * (mean + TINY)))
        below, through = (
            np.where(
                count > 1, np.maximum(1 - betainc(np.maximum(count, 1), 1 / r, share) / positive, 0), 0.0
            )
            for count in (y, y + 1)
        )
        return below, through

    def masses(self, mean: Floats, v: Values) -> Iterator[Floats]:
        positive = _positive(mean, v)
        for k, mass in enumerate(self.counts.masses(mean + TINY, v)):
            yield mass / positive if k else np.zeros_like(mass)

    def quick_cdf(self, y: Floats, mean: Floats, v: Values) -> Floats:
        return np.where(y > 0, 1 - (1 - self.counts.quick_cdf(y, mean, v)) / _positive(mean, v), 0.0)
