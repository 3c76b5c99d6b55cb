"""Counts: ``P(y) = mu^y exp(-mu) / y!``."""

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import Mean
from tlsmixed.families.family import Family
from tlsmixed.formula import Design, Observed
from tlsmixed.numerics.functions import Functions, Numeric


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


FAMILY = Poisson()
