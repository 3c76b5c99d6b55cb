"""Counts with the variance ``mu + mu^2 / shape``.

With ``r = 1 / shape`` and ``R(r, y) = sum(log(1 + j r) for j < y)``, the log density is
``R(r, y) + y log mu - (1 + r y) log(1 + r mu) / r - log y!``. So ``r = 0`` is exactly the Poisson.
"""

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import LOG, Mean
from tlsmixed.curves.parameter import Parameter
from tlsmixed.families.poisson import Poisson
from tlsmixed.formula import Observed
from tlsmixed.numerics.functions import TINY, Functions, Numeric


class NegativeBinomial(Poisson):
    name = "negative_binomial"
    limiting_cases = ("poisson",)
    parameters = (
        Parameter(
            "shape", "log_shape", LOG, scale="reciprocal", closed=True, step=2.0, spread=1, limit="poisson"
        ),
    )

    def log_density(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        r, y, mu = v["shape"], v["y"], mean.value
        return m.log_rising(r, y) + y * mean.log - (1 + r * y) * mu * m.log1p_ratio(r * mu)

    def start(self, response: Observed, mean: Floats) -> dict[str, float]:
        excess = np.sum((response.value - mean) ** 2 - mean) / np.sum(mean**2)
        return {"shape": float(1 / np.clip(excess / 2, 0.01 / (1 + mean.mean()), 2))}

    def variance(self, mean: Floats, v: Values) -> Floats:
        return mean * (1 + v["shape"] * mean)

    def dispersion(self, mean: Floats, v: Values) -> Numeric:
        return np.maximum(v["shape"], TINY)

    def sample(self, rng: np.random.Generator, mean: Floats, v: Values) -> Floats:
        r = np.maximum(v["shape"], 1e-300)
        return super().sample(rng, rng.gamma(1 / r, r * np.maximum(mean, 0)), v)

    def cdf(self, y: Floats, mean: Floats, v: Values) -> tuple[Floats, Floats]:
        r = self.dispersion(mean, v)
        share = r * mean / (1 + r * mean)
        return _fewer_than(y, 1 / r, share), _fewer_than(y + 1, 1 / r, share)


def _fewer_than(count: Floats, shape: Floats, share: Floats) -> Floats:
    from scipy.special import betainc, betaincc

    arguments = np.broadcast_arrays(np.maximum(count, 1), shape, share)
    below = np.array(1 - betainc(*arguments))
    tail = below < 1e-6  # only here is the complement's own function worth being ten times as slow
    below[tail] = betaincc(*(each[tail] for each in arguments))
    return np.where(count > 0, below, 0.0)


FAMILY = NegativeBinomial()
