"""The normal distribution, with the variance ``sigma^2 / weight``."""

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import LOG, Mean
from tlsmixed.curves.parameter import Parameter
from tlsmixed.families.censored.measurements import Censorable
from tlsmixed.formula import Design, Observed
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Functions, Numeric


class Gaussian(Censorable):
    name = "gaussian"
    links = ("identity", "log", "inverse", "sqrt")
    mean_limits = (-np.inf, np.inf)
    is_unbounded = True
    parameters: tuple[Parameter, ...] = (Parameter("sigma", "log_sigma", LOG, spread=2),)
    precision_weights = True

    def check(self, design: Design) -> None:
        """Any finite number is a possible response."""

    def columns(self, response: Observed) -> dict[str, Floats]:
        precision = np.ones_like(response.value) if response.weights is None else response.weights
        return {"y": response.value, "precision": precision}

    def log_density(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        return -m.log(v["sigma"]) - v["precision"] * ((v["y"] - mean.value) / v["sigma"]) ** 2 / 2

    def deviation(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        return (v["y"] - mean.value) * m.sqrt(v["precision"]) / v["sigma"]

    def log_tails(self, m: Functions, e: Numeric, v: Values) -> tuple[Numeric, Numeric]:
        return m.log_ndtr(e), m.log_ndtr(-e)

    def log_constant(self, response: Observed) -> Floats | float:
        return np.log((1.0 if response.weights is None else response.weights) / (2 * np.pi)) / 2

    def start(self, response: Observed, mean: Floats) -> dict[str, float]:
        weights = 1.0 if response.weights is None else response.weights
        return {"sigma": float(np.sqrt(np.mean(weights * (response.value - mean) ** 2)))}

    def variance(self, mean: Floats, v: Values) -> Floats:
        return v["sigma"] ** 2 / v["precision"] + np.zeros_like(mean)

    def sample(self, rng: np.random.Generator, mean: Floats, v: Values) -> Floats:
        return rng.normal(mean, np.sqrt(self.variance(mean, v)))

    def cdf(self, y: Floats, mean: Floats, v: Values) -> tuple[Floats, Floats]:
        below = functions.ndtr((y - mean) / np.sqrt(self.variance(mean, v)))
        return below, below


FAMILY = Gaussian()
