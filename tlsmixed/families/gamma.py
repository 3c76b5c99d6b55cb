"""Positive amounts: a gamma distribution with the mean mu and the variance ``mu^2 / shape``."""

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import LOG, Mean
from tlsmixed.curves.parameter import Parameter
from tlsmixed.families.shared.positive import Positive
from tlsmixed.formula import Observed
from tlsmixed.numerics.functions import Functions, Numeric


class GammaFamily(Positive):
    name = "gamma"
    links = ("log", "inverse", "identity", "sqrt")
    parameters = (Parameter("shape", "log_shape", LOG, spread=1),)

    def log_density(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        shape = v["shape"]
        return shape * (m.log(shape) + v["log_y"] - mean.log - v["y"] / mean.value) - m.log_gamma(shape)

    def deviation(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        return v["log_y"] - mean.log

    def log_tails(self, m: Functions, e: Numeric, v: Values) -> tuple[Numeric, Numeric]:
        shape, log_x = v["shape"], e + m.log(v["shape"])
        return m.log_gamma_tail(shape, log_x, -1.0), m.log_gamma_tail(shape, log_x, 1.0)

    def log_constant(self, response: Observed) -> Floats | float:
        return -np.log(response.value)

    def start(self, response: Observed, mean: Floats) -> dict[str, float]:
        ratio = response.value / mean
        gap = np.log(ratio.mean()) - np.log(ratio).mean()  # about 1 / (2 shape)
        return {"shape": float(np.clip(0.5 / max(gap, 1e-300), 0.05, 1e10))}

    def variance(self, mean: Floats, v: Values) -> Floats:
        return mean**2 / v["shape"]

    def sample(self, rng: np.random.Generator, mean: Floats, v: Values) -> Floats:
        return np.maximum(rng.gamma(v["shape"], np.maximum(mean, 0) / v["shape"]), 1e-300)

    def cdf(self, y: Floats, mean: Floats, v: Values) -> tuple[Floats, Floats]:
        from scipy.special import gammainc

        below = gammainc(v["shape"], v["shape"] * y / mean)
        return below, below


FAMILY = GammaFamily()
