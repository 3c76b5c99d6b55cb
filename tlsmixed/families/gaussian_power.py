"""The normal distribution, with the SD ``sigma |mu|^power / sqrt(weight)``."""

from collections.abc import Mapping

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import Mean
from tlsmixed.curves.parameter import Parameter
from tlsmixed.errors import DataError
from tlsmixed.families.family import Family
from tlsmixed.families.gaussian import Gaussian
from tlsmixed.formula import Design, Observed
from tlsmixed.numerics.functions import TINY, Functions, Numeric


class GaussianPower(Gaussian):
    name = "gaussian_power"
    has_distant_modes = True
    limiting_cases = ("gaussian",)
    parameters = (*Gaussian.parameters, Parameter("power", "power", spread=1, is_plain=True))

    def suited_to(self, design: Design, held: Mapping[str, float]) -> Family:
        """It has no censored form."""
        return self

    def log_density(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        sd = v["sigma"] * m.exp(v["power"] * m.log(m.absolute(mean.value)))
        return super().log_density(m, mean, {**v, "sigma": sd})

    def start(self, response: Observed, mean: Floats) -> dict[str, float]:
        """The line of the log absolute residuals on the log mean, with a slope of 0 to 1."""
        if zeros := np.count_nonzero(np.abs(mean) <= TINY):
            raise DataError(
                f"The mean is exactly 0 in {zeros} rows, where the gaussian_power family has no SD. "
                "Leave them out, as with subset=, or give the curve a baseline."
            )
        size, gaps = np.log(np.abs(mean)), np.abs(response.value - mean)
        size, spread = size - size.mean(), np.log(gaps + gaps.mean() / 10)
        power = float(np.clip(size @ spread / (size @ size + 1e-6), 0, 1))
        precision = self.columns(response)["precision"]
        return {
            "sigma": float(np.sqrt(np.mean(precision * gaps**2 / np.abs(mean) ** (2 * power)))),
            "power": power,
        }

    def units(self, response: Observed) -> dict[str, float]:
        """sigma is the SD at a mean of 1, so it moves with the power as far as the data lie from there."""
        return {"sigma": max(1.0, abs(float(np.log(np.abs(response.value).mean()))))}

    def variance(self, mean: Floats, v: Values) -> Floats:
        return super().variance(mean, v) * np.maximum(np.abs(mean), TINY) ** (2 * v["power"])


FAMILY = GaussianPower()
