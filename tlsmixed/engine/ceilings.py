"""Coefficients that the numerical rules of integration follow only up to a ceiling.

Survival in small groups can fit best as a step, with k infinite. Every further factor in k then takes more
nodes, and adds less. So the log of k is bent, smoothly, to level off where the curve is as good as a step.
The likelihood stays flat towards infinity, as it truly is, and no search or profile needs to know.
"""

from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers

#: At a tenth of its ceiling, a parameter with a log link is changed by 1 part in 40,000.
_SHARPNESS = 4.0


class Ceilings(NamedTuple):
    """The coordinates `at`, and the `heights` at which they level off."""

    at: Integers
    heights: Floats

    def bent(self, beta: Floats) -> Floats:
        beta = beta.copy()
        beta[self.at] = -np.logaddexp(-_SHARPNESS * beta[self.at], -_SHARPNESS * self.heights) / _SHARPNESS
        return beta

    def slopes(self, x: Floats) -> Floats:
        """The derivative of each bent coordinate."""
        slopes = np.ones(len(x))
        slopes[self.at] = np.exp(_SHARPNESS * (self.bent(x) - x)[self.at])
        return slopes

    def carry_back(self, x: Floats, gradient: Floats, information: Floats) -> None:
        """Turn derivatives in the bent coordinates into ones in `x`, in place."""
        slopes = self.slopes(x)
        gradient *= slopes
        information *= slopes * slopes[:, None]
        information[self.at, self.at] += _SHARPNESS * (gradient * (1 - slopes))[self.at]
