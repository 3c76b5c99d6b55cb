"""The delta method: calibrated pointwise limits for any function of the coordinates.

Each point of a band is written as a function of a few *parts* whose estimates are nearly normal, such as the
predictors of a row. Its limits are the least and the greatest value of that function over the parts'
confidence ellipsoid (`ellipsoids`), as the profile of a quadratic likelihood would give. With one part this
is the Wald interval on that part's scale, which `StandardErrors.limits` gives without a search.

Every reported error comes from `wald_covariance` and `wald_calibration`, which are robust if the fit is.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.calibration import Calibrated, calibrate
from tlsmixed.numerics.functions import Numeric

#: Times a half-width for each point, it gives the two sides along a new first axis.
SIDES = np.array([[-1], [1]])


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
    product = wald_covariance(fit) @ jacobian.T.reshape(len(fit.x), -1)
    return np.einsum("pan,pbn->abn", product.reshape(jacobian.T.shape), jacobian.T).T


def quadratic(matrices: Numeric, vectors: Floats) -> Numeric:
    """``v' M v`` at each point."""
    return np.einsum("...na,na->...n", np.einsum("...nab,nb->...na", matrices, vectors), vectors)
