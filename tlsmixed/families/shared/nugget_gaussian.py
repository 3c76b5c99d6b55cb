"""The normal family beside a series, a field or a known covariance that gives each row an effect of its own.

Such a term can account for all the variation, so the estimate of sigma is often exactly zero.
"""

from dataclasses import replace

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import Mean
from tlsmixed.families.gaussian import Gaussian
from tlsmixed.numerics import complex_step
from tlsmixed.numerics.functions import Functions, Numeric


class NuggetGaussian(Gaussian):
    """Sigma arrives as its square, for which zero is an ordinary point.

    `usual` is a large but plausible variance. The effects are worked out with no less than `least`.
    """

    def __init__(self, usual: float, least: float) -> None:
        self.parameters = (
            replace(Gaussian.parameters[0], scale="square", closed=True, step=usual, spread=1),
        )
        self._least = least

    def log_density(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        return super().log_density(m, mean, {**v, "sigma": m.sqrt(v["sigma"])})

    def variance(self, mean: Floats, v: Values) -> Floats:
        floored = complex_step.clip(np.asarray(v["sigma"]), self._least, np.inf)
        return floored / v["precision"] + np.zeros_like(mean)
