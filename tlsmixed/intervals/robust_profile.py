"""The cutoffs that make a profile interval cluster-robust.

If a model is wrong, the deviance of one target is a chi-square times the ratio of the robust variance to the
model's (Kent 1982). So the cutoff is raised by that ratio. The interval then is the robust Wald interval
wherever the likelihood is that of a normal mean, and otherwise keeps the profile's shape and limits.
"""

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals import calibration
from tlsmixed.intervals.band import standard_errors


@np.errstate(all="ignore")
def _squared_reach(fit: Fit, gradient: Floats, alpha: float) -> tuple[float, float]:
    """The robust Wald half-width, squared, over the model's variance; and its degrees of freedom.

    A target on a limit has neither variance. It takes the mean ratio of the others, but at least 1.
    """
    assert fit.sandwich
    (error,), (df,) = standard_errors(fit, gradient[None])
    ratio = error**2 / fit.variance(gradient)
    if not 0 < ratio < np.inf:
        ratio = max(fit.sandwich.design_effect, 1.0)
    return ratio * special.stdtrit(df, alpha / 2) ** 2, float(df)


def robust_cutoff(fit: Fit, gradient: Floats, alpha: float) -> tuple[float, float]:
    """The cutoff of a fixed effect, and its degrees of freedom."""
    reach, df = _squared_reach(fit, gradient, alpha)
    if fit.calibration != "auto":
        return reach, df
    # The profile levels off, because the model's variances grow to meet a misfit.
    count = calibration.profile_size(fit, gradient)
    return float(count * np.log1p(reach / count)), df


def variance_cutoff(fit: Fit, gradient: Floats, df: float, alpha: float) -> float:
    """The cutoff of a variance on `df` degrees of freedom.

    A robust one is never below the model's, since a few clusters tend to understate a variance's scatter.
    """
    own = calibration.variance_cutoff(df, alpha)
    if not fit.sandwich:
        return own
    return max(own, float(df * np.log1p(_squared_reach(fit, gradient * fit.optimum.free, alpha)[0] / df)))
