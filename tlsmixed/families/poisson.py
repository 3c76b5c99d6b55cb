"""Counts: ``P(y) = mu^y exp(-mu) / y!``."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import Mean
from tlsmixed.families.family import Family
from tlsmixed.formula import Design, Observed
from tlsmixed.numerics.functions import TINY, Functions, Numeric
from tlsmixed.numerics.large_counts import beta_above


class Poisson(Family):
    name = "poisson"
    links = ("log", "identity", "sqrt")
    counted = True

    def check(self, design: Design) -> None:
        y, name = design.response.value, design.response.name
        design.reject(
            (y < 0) | (y != np.rint(y)),
            f"{name!r} is not a whole number from 0 up",
            lambda row: f"{y[row]:.10g}",
            "Give counts. For a rate, model the count and add `offset(np.log(exposure))`.",
        )

    def log_density(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        return v["y"] * mean.log - mean.value

    def log_constant(self, response: Observed) -> Floats | float:
        from scipy.special import gammaln

        return -gammaln(response.value + 1)

    def rough_mean(self, response: Observed) -> Floats:
        return response.value + np.clip(response.value.mean(), 1e-3, 0.5)

    def variance(self, mean: Floats, v: Values) -> Floats:
        return mean

    def sample(self, rng: np.random.Generator, mean: Floats, v: Values) -> Floats:
        # numpy refuses means near the largest integer, which a heavy-tailed mixture can draw.
        return np.asarray(rng.poisson(np.clip(mean, 0, 1e18)), dtype=float)

    def cdf(self, y: Floats, mean: Floats, v: Values) -> tuple[Floats, Floats]:
        from scipy.stats import poisson

        return poisson.cdf(y - 1, mean), poisson.cdf(y, mean)

    def dispersion(self, mean: Floats, v: Values) -> Numeric:
        """The r of a variance ``mu + r mu^2``. At its least it gives the Poisson to every digit."""
        return TINY

    def masses(self, mean: Floats, v: Values) -> Iterator[Floats]:
        r = self.dispersion(mean, v)
        mass, rate = np.exp(-np.log1p(r * mean) / r), mean / (1 + r * mean)
        for k in count():
            yield mass
            mass *= rate
            mass *= (1 + r * k) / (k + 1)

    def quick_cdf(self, y: Floats, mean: Floats, v: Values) -> Floats:
        r = self.dispersion(mean, v)
        return beta_above(y + 1, 1 / r, r * mean / (1 + r * mean))


FAMILY = Poisson()
