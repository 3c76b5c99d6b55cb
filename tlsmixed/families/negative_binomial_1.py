"""Counts with the variance ``mu (1 + 1 / shape)``: a negative binomial whose own shape is ``mu shape``."""

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import Mean
from tlsmixed.families.negative_binomial import NegativeBinomial
from tlsmixed.formula import Observed
from tlsmixed.numerics.functions import TINY, Functions, Numeric


def _as_quadratic(mean: Floats, v: Values) -> Values:
    return {**v, "shape": v["shape"] / np.maximum(mean, TINY)}


class LinearNegativeBinomial(NegativeBinomial):
    name = "negative_binomial_1"

    def log_density(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        r, y, mu = v["shape"], v["y"], mean.value
        rest = -(mu + r * y) * m.log1p_ratio(r)
        return m.cases((y > 0, m.log_rising(r / mu, y) + y * mean.log + rest), otherwise=rest)

    def start(self, response: Observed, mean: Floats) -> dict[str, float]:
        excess = np.sum((response.value - mean) ** 2 - mean) / np.sum(mean)
        return {"shape": float(1 / max(excess / 2, 0.01))}

    def variance(self, mean: Floats, v: Values) -> Floats:
        return mean * (1 + v["shape"])

    def sample(self, rng: np.random.Generator, mean: Floats, v: Values) -> Floats:
        return super().sample(rng, mean, _as_quadratic(mean, v))

    def dispersion(self, mean: Floats, v: Values) -> Numeric:
        return super().dispersion(mean, _as_quadratic(mean, v))


FAMILY = LinearNegativeBinomial()
