"""Amounts with exact zeros, and the variance ``phi mu^power`` for a power between 1 and 2.

With p for the power, y is the sum of a Poisson number of gamma amounts (Dunn and Smyth 2005). Their number
has the mean ``mu^(2 - p) / (phi (2 - p))``, and each has the shape ``a = (2 - p) / (p - 1)`` and the scale
``phi (p - 1) mu^(p - 1)``. So a positive y has the density

    exp(-number - y / scale) / y * sum(z^j / (j! Gamma(j a)) for j >= 1),   with z = number (y / scale)^a

in which z does not depend on mu.
"""

from collections.abc import Mapping

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import LOG, Mean, between
from tlsmixed.curves.parameter import Parameter
from tlsmixed.families.family import Family
from tlsmixed.families.shared.extra_zeros import check_amounts
from tlsmixed.formula import Design, Observed
from tlsmixed.numerics.functions import TINY, Functions, Numeric

#: The range of the power. Nearer 1 the density turns into spikes, and nearer 2 its series loses its digits.
_POWERS = (1.01, 1.99)
#: How many of its SDs the distribution function's sum reaches either side of the mean number of amounts.
_REACH = 8.0


def _compound(mean: Floats, v: Values) -> tuple[Floats, Floats, Floats]:
    """The mean number of amounts, and their shape and scale."""
    mean, p = np.maximum(mean, TINY), v["power"]
    return mean ** (2 - p) / (v["phi"] * (2 - p)), (2 - p) / (p - 1), v["phi"] * (p - 1) * mean ** (p - 1)


class Tweedie(Family):
    name = "tweedie"
    links = ("log", "identity", "sqrt")
    parameters = (
        Parameter("phi", "log_phi", LOG, spread=1),
        Parameter("power", "logit_power", between(*_POWERS), closed=True, spread=1),
    )

    def suited_to(self, design: Design, held: Mapping[str, float]) -> Family:
        if not 1 < held.get("power", 1.5) < 2:
            raise ValueError(
                "power must lie between 1 and 2. At those ends, use the poisson or the gamma family."
            )
        return self

    def check(self, design: Design) -> None:
        check_amounts(design, "The tweedie family")

    def columns(self, response: Observed) -> dict[str, Floats]:
        y = response.value
        return {"y": y, "log_y": np.log(np.where(y > 0, y, 1.0))}

    def log_density(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        p, phi = v["power"], v["phi"]
        number, shape = m.exp((2 - p) * mean.log) / (phi * (2 - p)), (2 - p) / (p - 1)
        log_z = shape * (v["log_y"] - m.log(phi * (p - 1))) - m.log(phi * (2 - p))
        scaled = v["y"] * m.exp((1 - p) * mean.log) / (phi * (p - 1))
        return m.cases((v["y"] > 0, m.log_wright(shape, log_z) - number - scaled), otherwise=-number)

    def log_constant(self, response: Observed) -> Floats:
        return -self.columns(response)["log_y"]

    def rough_mean(self, response: Observed) -> Floats:
        return response.value + response.value.mean() / 5

    def start(self, response: Observed, mean: Floats) -> dict[str, float]:
        return {"phi": float(np.sum((response.value - mean) ** 2) / np.sum(mean**1.5)), "power": 1.5}

    def units(self, response: Observed) -> dict[str, float]:
        """phi is the variance at a mean of 1, so it moves with the power as far as the data lie from 1."""
        return {"phi": max(1.0, abs(float(np.log(response.value.mean()))) / 4)}

    def variance(self, mean: Floats, v: Values) -> Floats:
        return v["phi"] * np.maximum(mean, 0) ** v["power"]

    def sample(self, rng: np.random.Generator, mean: Floats, v: Values) -> Floats:
        number, shape, scale = _compound(mean, v)
        return rng.gamma(rng.poisson(np.minimum(number, 1e18)) * shape, scale)

    @np.errstate(all="ignore")
    def cdf(self, y: Floats, mean: Floats, v: Values) -> tuple[Floats, Floats]:
        """A sum over the number of amounts. Where its terms change slowly, every few stand for the rest."""
        from scipy.special import gammainc, gammaln, xlogy

        y, number, shape, scale = np.broadcast_arrays(y, *_compound(mean, v))
        sd = np.sqrt(number)
        stride = np.maximum(sd / np.sqrt(1 + shape) // 2, 1) ** (sd > _REACH)
        j, last = np.array(np.maximum(number - _REACH * sd, 0) // 1), number + _REACH * (sd + 1)
        through, total = np.zeros((2, 1, *y.shape))
        while (at := (j <= last) & (last < 1e15)).any():
            count = j[at]
            weight = np.exp(xlogy(count, number[at]) - number[at] - gammaln(count + 1))
            within = gammainc(count * shape[at], np.maximum(y[at], 0) / scale[at])
            through[at[None]] += weight * np.where(count > 0, within, y[at] >= 0)
            total[at[None]] += weight
            j += stride
        through = (through / total)[0]
        return np.where(y > 0, through, 0.0), through


FAMILY = Tweedie()
