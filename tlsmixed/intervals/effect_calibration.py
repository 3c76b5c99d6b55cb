"""The calibration of a prediction, whose variance comes from the random effects as well as the parameters."""

from collections.abc import Callable

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.calibration import Calibrated, calibrate
from tlsmixed.numerics import complex_step
from tlsmixed.numerics.functions import Numeric


def pooled(first: Calibrated, second: Calibrated, share: Floats) -> Calibrated:
    """Satterthwaite's rule for two variances that move together. `share` is the first one's, of their sum."""
    share = np.nan_to_num(share).clip(0, 1)
    spread = share / np.sqrt(first.df) + (1 - share) / np.sqrt(second.df)
    return Calibrated(share * first.inflation + (1 - share) * second.inflation, spread**-2.0)


def calibrate_effects(
    fit: Fit, between: Callable[[Numeric, bool], Numeric], conditional: Floats, of_family: Calibrated
) -> Calibrated:
    """The calibration of the variance that random effects add to each of some predictions.

    ``between(x, seen)`` is their variance over all groups, from the terms whose level is seen or is not.
    `conditional` is the variance c of the seen levels' effects given the data. It comes from the variance v
    between groups and the family's variance s as 1 / c = 1 / v + n / s. So the share c / v of it acts as v
    does, and the rest as s does.
    """
    like_between = np.nan_to_num(conditional / between(fit.x, True)).clip(0, 1)
    theta = np.flatnonzero(fit.likelihood.problem.is_theta)[:, None] == np.arange(len(fit.x))
    slopes = complex_step.derivative(lambda x: between(x, False) + between(x, True), fit.x, theta)
    # A variance is calibrated by which terms it involves, so each pattern of them is needed only once.
    keys = np.sqrt(np.arange(len(theta)) + np.pi) @ (slopes != 0)
    _, firsts, patterns = np.unique(keys, return_index=True, return_inverse=True)
    inflation, df = calibrate(fit, slopes[:, firsts].T @ theta)
    share = conditional * (1 - like_between) / (conditional + between(fit.x, False))
    return pooled(of_family, Calibrated(inflation[patterns], df[patterns]), share)
