"""The delta method: calibrated pointwise limits for any function of the coordinates.

Each point of a band is written as a function of a few *parts* whose estimates are nearly normal, such as the
predictors of a row. Its limits are the least and the greatest value of that function over the parts'
confidence ellipsoid, as the profile of a quadratic likelihood would give. With one part this is the Wald
interval on that part's scale, which `StandardErrors.limits` gives without a search.

Every reported error comes from `wald_covariance` and `wald_calibration`, which are robust if the fit is.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.calibration import Calibrated, calibrate
from tlsmixed.numerics import complex_step
from tlsmixed.numerics.functions import Numeric

#: From parts with the shape (..., points, parts) to values with the shape (..., points). It must be analytic.
OfParts = Callable[[Numeric], Numeric]

#: Times a half-width for each point, it gives the two sides along a new first axis.
SIDES = np.array([[-1], [1]])

_MOST_STEPS = 25
_SMALLEST_TURN = 1e-7  # squared, in radians on the unit sphere: the search for an extreme ends below it
_SUFFICIENT_GAIN = 0.01  # the share of its expected gain below which a step is halved


class StandardErrors(NamedTuple):
    """Calibrated standard errors and their degrees of freedom.

    An error is infinite where the data do not determine the quantity, and NaN where it rests on a limit.
    """

    error: Floats
    df: Floats

    @np.errstate(all="ignore")
    def limits(self, values: Floats, alpha: float | Floats, inverse: Callable[[Floats], Floats]) -> Floats:
        """The lower and upper Wald limits of these values, carried back by the monotone `inverse`."""
        return np.sort(inverse(values - SIDES * special.stdtrit(self.df, alpha / 2) * self.error), axis=0)


def wald_covariance(fit: Fit) -> Floats:
    """The uncalibrated covariance of the coordinates: the model's own, or the cluster-robust one."""
    return fit.sandwich.covariance(fit.calibration) if fit.sandwich else fit.covariance


def wald_calibration(fit: Fit, jacobian: Floats) -> Calibrated:
    """The factors on the variances that `wald_covariance` gives, and their degrees of freedom."""
    if not fit.sandwich:
        return calibrate(fit, jacobian)
    return Calibrated(np.ones(len(jacobian)), fit.sandwich.df(jacobian, fit.calibration))


@np.errstate(all="ignore")
def wald_variance(fit: Fit, jacobian: Floats) -> Floats:
    """As `Fit.variance`, by `wald_covariance`. It is also infinite for what a single cluster decides."""
    own = fit.variance(jacobian)
    if not fit.sandwich:
        return own
    covariance = wald_covariance(fit)
    moving = np.where(covariance.diagonal() > 0, jacobian, 0.0)
    robust = np.where(fit.sandwich.is_unseen(jacobian), np.inf, ((moving @ covariance) * moving).sum(axis=-1))
    return np.where((own > 0) & (own < np.inf), robust, own)


def standard_errors(fit: Fit, jacobian: Floats) -> StandardErrors:
    """Those of the quantities whose gradients in the coordinates are the rows of `jacobian`."""
    inflation, df = wald_calibration(fit, jacobian)
    return StandardErrors(np.sqrt(inflation * wald_variance(fit, jacobian)), df)


def critical_values(fit: Fit, jacobian: Floats, alpha: float) -> Floats:
    """How many of its uncalibrated standard errors each quantity's interval reaches."""
    calibrated = wald_calibration(fit, jacobian)
    return calibrated.quantile(alpha) * np.sqrt(calibrated.inflation)


def parts_covariance(fit: Fit, jacobian: Floats) -> Floats:
    """The uncalibrated covariance of each point's parts, from a jacobian of points, parts and coordinates."""
    product = jacobian.reshape(-1, len(fit.x)) @ wald_covariance(fit)
    return np.einsum("nap,nbp->nab", product.reshape(jacobian.shape), jacobian)


def quadratic(matrices: Numeric, vectors: Floats) -> Numeric:
    """``v' M v`` at each point."""
    return np.einsum("...nab,na,nb->...n", matrices, vectors, vectors)


@dataclass(frozen=True, eq=False)
class Ellipsoids:
    """At each point, the parts ``centre + shift`` with ``shift' matrix^-1 shift <= 1``.

    A matrix may be singular, as where a part is held.
    """

    centre: Floats
    matrix: Floats

    @property
    def half_widths(self) -> Floats:
        """How far each part can move."""
        return np.sqrt(np.maximum(np.einsum("naa->na", self.matrix), 0))

    def scaled(self, factors: Floats) -> Self:
        """The same, with each part's half-width multiplied by its factor."""
        return replace(self, matrix=self.matrix * factors[:, :, None] * factors[:, None, :])

    @np.errstate(all="ignore")
    def with_half_widths(self, half_widths: Floats) -> Self:
        """The same correlations with other half-widths. A part that had no width is uncorrelated."""
        correlation = np.nan_to_num(self.scaled(1 / self.half_widths).matrix, posinf=0, neginf=0)
        np.einsum("naa->na", correlation)[:] = 1
        return replace(self, matrix=correlation).scaled(half_widths)

    def limits(self, function: OfParts) -> Floats:
        """The least and the greatest value of a function of the parts."""
        return np.array([self.limit(function, side) for side in (-1, 1)])

    def limit(self, function: OfParts, side: int) -> Floats:
        """The least (`side` -1) or the greatest (1) value."""
        return function(self.centre + self.extreme_shift(function, side))

    @np.errstate(all="ignore")
    def extreme_shift(self, function: OfParts, side: int) -> Floats:
        """The shift from the centre at which a function has its `limit`.

        There the surface's normal is the function's gradient, so each step turns the normal towards the
        gradient. The search also starts along each axis, since a plateau has no slope towards its edge.
        """

        def unit(normal: Floats) -> Floats:
            normal = normal / np.abs(normal).max(axis=1, keepdims=True)
            return np.nan_to_num(
                normal / np.sqrt(quadratic(self.matrix, normal))[:, None], posinf=0, neginf=0
            )

        def shift(normal: Floats) -> Floats:
            return np.einsum("nab,nb->na", self.matrix, normal)

        def uphill(normal: Floats) -> Floats:
            return unit(side * complex_step.row_gradients(function, self.centre + shift(normal)))

        def attempt(normal: Floats) -> Floats:
            """Keep a normal at the points where it is better, and return the gains."""
            value = side * function(self.centre + shift(normal))
            gain = np.where(value > height, value - height, 0.0)
            best[gain > 0], height[gain > 0] = normal[gain > 0], value[gain > 0]
            return gain

        best, start = np.zeros_like(self.centre), side * function(self.centre)
        height, axes, share = start.copy(), np.eye(best.shape[1]), np.ones(len(best))
        attempt(uphill(best))
        for axis in (*axes, *-axes):
            attempt(unit(np.broadcast_to(axis, best.shape)))
        for _ in range(_MOST_STEPS):
            turn = uphill(best) - best
            angle = quadratic(self.matrix, turn)
            if not (share**2 * angle > _SMALLEST_TURN).any():
                break
            gain = attempt(unit(best + share[:, None] * turn))
            share[gain <= _SUFFICIENT_GAIN * share * angle * (height - start)] /= 2
        return shift(best)
