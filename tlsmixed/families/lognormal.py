"""Positive amounts whose logarithm is normal. The family's mean and sigma are those of ``ln y``."""

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import Mean
from tlsmixed.families import gaussian
from tlsmixed.families.shared.positive import Positive
from tlsmixed.formula import Observed
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Functions, Numeric


class Lognormal(Positive):
    name = "lognormal"
    links = ("identity",)
    parameters = gaussian.FAMILY.parameters
    mean_limits = gaussian.FAMILY.mean_limits

    def log_density(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        return -m.log(v["sigma"]) - self.deviation(m, mean, v) ** 2 / 2

    def deviation(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        return (v["log_y"] - mean.value) / v["sigma"]

    def log_tails(self, m: Functions, e: Numeric, v: Values) -> tuple[Numeric, Numeric]:
        return gaussian.FAMILY.log_tails(m, e, v)

    def log_constant(self, response: Observed) -> Floats | float:
        return -np.log(response.value) - np.log(2 * np.pi) / 2

    def start(self, response: Observed, mean: Floats) -> dict[str, float]:
        return {"sigma": float(np.sqrt(np.mean((np.log(response.value) - mean) ** 2)))}

    def rough_mean(self, response: Observed) -> Floats:
        return np.log(response.value)

    def expectation(self, mean: Numeric, v: Values) -> Numeric:
        return np.exp(mean + v["sigma"] ** 2 / 2)

    def variance(self, mean: Floats, v: Values) -> Floats:
        return np.expm1(v["sigma"] ** 2) * self.expectation(mean, v) ** 2

    def sample(self, rng: np.random.Generator, mean: Floats, v: Values) -> Floats:
        return rng.lognormal(mean, v["sigma"])

    @np.errstate(divide="ignore")
    def cdf(self, y: Floats, mean: Floats, v: Values) -> tuple[Floats, Floats]:
        below = functions.ndtr((np.log(y) - mean) / v["sigma"])
        return below, below


FAMILY = Lognormal()
