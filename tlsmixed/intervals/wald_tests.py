"""Wald tests of linear hypotheses on the coefficients, one at a time or jointly."""

from typing import NamedTuple

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.calibration import calibrate


class Joint(NamedTuple):
    """An F statistic, its denominator's degrees of freedom, and the mean factor on the variances."""

    statistic: float
    df: float
    inflation: float


def errors_and_df(fit: Fit, slopes: Floats) -> tuple[Floats, Floats]:
    """Calibrated standard errors and degrees of freedom; NaN for what is on a limit or undetermined."""
    variance = fit.variance(slopes)
    usable = (variance > 0) & (variance < np.inf)
    inflation, df = calibrate(fit, slopes)
    return np.sqrt(np.where(usable, inflation * variance, np.nan)), np.where(usable, df, np.nan)


def joint_test(fit: Fit, gaps: Floats, slopes: Floats) -> Joint:
    """Test that some linearly independent quantities, whose estimates are `gaps`, are all zero.

    The test is split into independent t tests, whose degrees of freedom Fai and Cornelius's (1996) rule
    pools. They are the principal axes of the covariance in the engine's coordinates, where the design is
    orthonormal. So they separate the strata of the design, and do not depend on how the hypothesis or the
    factors are written.
    """
    if np.isfinite(fit.variance(slopes)).all() and (slopes * fit.optimum.free).any(axis=1).all():
        basis, triangle = np.linalg.qr((slopes * fit.optimum.free).T)
        axes = np.linalg.eigh(basis.T @ fit.covariance @ basis)[1].T
        errors, df = errors_and_df(fit, axes @ basis.T)
        squares = (axes @ np.linalg.solve(triangle.T, gaps) / errors) ** 2
        with np.errstate(divide="ignore"):
            pooled = 2 + 1 / np.mean(1 / (df - 2)) if df.min() > 2 else df.min()
        return Joint(squares.mean(), pooled, float(np.mean(errors**2 / fit.variance(axes @ basis.T))))
    return Joint(np.nan, np.nan, np.nan)


def f_tail(statistic: float, count: int, df: float) -> float:
    """The p-value of an F statistic, whose denominator may have infinite degrees of freedom."""
    return float(
        special.chdtrc(count, count * statistic) if np.isinf(df) else special.fdtrc(count, df, statistic)
    )
