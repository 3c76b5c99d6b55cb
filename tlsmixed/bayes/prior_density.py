"""The density of a prior on one quantity. Penalised fits, prior draws and the sampler all evaluate this one.

A whole prior is a product of such densities. A fit reads each at its target's own value, so that the estimate
is the mode on the scale on which the prior was stated. Draws read it on the link scale, with the Jacobian.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.bayes.distributions import Distribution
from tlsmixed.curves.links import Link
from tlsmixed.numerics import complex_step
from tlsmixed.numerics.functions import Numeric

# Beyond this factor from 1, the derivative of a link has lost its digits.
_STEEPEST = 1e100


@dataclass(frozen=True)
class PriorDensity:
    """A distribution's density to the power `weight`, for a quantity with this link, cut off at `window`.

    The weight is below 1 where a bare name stands for more cells than it has coefficients. Those cells share
    the weight of the coefficients, so that each is about as uncertain as stated.
    """

    distribution: Distribution
    link: Link
    weight: float = 1.0
    window: tuple[float, float] = (-np.inf, np.inf)

    @property
    def limits(self) -> tuple[float, float]:
        """The range that the link, the distribution and the window all allow."""
        lower, upper = zip(self.link.limits, self.distribution.support, self.window, strict=True)
        return float(max(lower)), float(min(upper))

    @property
    @np.errstate(all="ignore")
    def linked_limits(self) -> tuple[float, float]:
        """The same range on the link scale."""
        lower, upper = sorted(self.link.forward(np.array(self.limits)))
        return float(lower), float(upper)

    def log_density(self, value: Numeric) -> Numeric:
        """The log density within `limits`, less a constant. It takes a complex step."""
        return self.weight * self.distribution.log_kernel(value)

    @np.errstate(all="ignore")
    def linked_log_density(self, linked: Floats) -> Floats:
        """The log density of the link-scale value. It is NaN where rounding leaves it inaccurate."""
        value, derivative = complex_step.value_and_derivative(self.link.inverse, linked)
        jacobian = np.abs(derivative)
        accurate = (jacobian > 1 / _STEEPEST) & (jacobian < _STEEPEST)
        for limit in filter(np.isfinite, self.limits):
            accurate &= np.abs(value - limit) > 1e-9 * abs(limit) + 1e-100
        for limit in filter(np.isfinite, self.linked_limits):
            accurate &= np.abs(linked - limit) > 1e-9 * abs(limit)
        return np.where(accurate, self.log_density(value) + self.weight * np.log(jacobian), np.nan)


@dataclass(frozen=True)
class PriorFactor:
    """One factor of a joint prior: the density of a quantity with the link-scale value ``row @ y + offset``.

    `name` and `description` are what tables show of it, and `source` is "stated", "default" or "held".
    """

    name: str
    description: str
    source: str
    density: PriorDensity
    row: Floats
    offset: float = 0.0


def rank_of(factors: Sequence[PriorFactor]) -> int:
    """How many of these factors' quantities are linearly independent."""
    rows = [each.row / np.linalg.norm(each.row) for each in factors]
    return int(np.linalg.matrix_rank(rows, 1e-9)) if rows else 0
