"""Wald tests of linear hypotheses on the coefficients, one at a time or jointly."""

from typing import NamedTuple

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.band import StandardErrors, standard_errors, wald_covariance, wald_variance


class JointTest(NamedTuple):
    """An F statistic, its denominator's degrees of freedom, and the mean factor on the variances."""

    statistic: float
    df: float
    inflation: float


def errors_and_df(fit: Fit, jacobian: Floats) -> StandardErrors:
    """The standard errors and degrees of freedom of t tests, one for each row of `jacobian`.

    Both are NaN for a quantity that has no test: one that is held, on a limit or undetermined.
    """
    error, df = standard_errors(fit, jacobian)
    has_test = (error > 0) & (error < np.inf)
    return StandardErrors(np.where(has_test, error, np.nan), np.where(has_test, df, np.nan))


def joint_test(fit: Fit, estimates: Floats, jacobian: Floats) -> JointTest:
    """Test that some linearly independent quantities, whose gradients are the rows of `jacobian`, are zero.

    The F statistic is the mean square of independent t statistics. Those are taken along the principal axes
    of the covariance in the engine's coordinates, where the design is orthonormal. So they separate the
    strata of the design, and do not depend on how the hypothesis or the factors are written.
    All is NaN if some quantity has no test.
    """
    free = jacobian * fit.optimum.free
    if not (np.isfinite(wald_variance(fit, jacobian)).all() and free.any(axis=1).all()):
        return JointTest(np.nan, np.nan, np.nan)
    basis, triangle = np.linalg.qr(free.T)
    if fit.sandwich:
        return _robust_test(fit, np.linalg.solve(triangle.T, estimates), basis.T)
    axes = np.linalg.eigh(basis.T @ fit.covariance @ basis)[1].T
    contrasts = axes @ basis.T
    errors, df = errors_and_df(fit, contrasts)
    t = axes @ np.linalg.solve(triangle.T, estimates) / errors
    return JointTest(np.mean(t**2), _pooled_df(df), float(np.mean(errors**2 / fit.variance(contrasts))))


def _robust_test(fit: Fit, estimates: Floats, jacobian: Floats) -> JointTest:
    """Hotelling's test, for a covariance that is estimated from few clusters. NaN if they are too few."""
    assert fit.sandwich
    count, scale, df = len(estimates), 1.0, fit.sandwich.df(jacobian, fit.calibration)[0]
    if fit.calibration == "auto":
        wishart = max(fit.sandwich.joint_df(jacobian), 1.0)
        df = wishart - count + 1
        scale = df / wishart
    if count > fit.sandwich.most_df or not df > 0 or np.isinf(wald_variance(fit, jacobian)).any():
        return JointTest(np.nan, np.nan, np.nan)
    square = estimates @ np.linalg.solve(jacobian @ wald_covariance(fit) @ jacobian.T, estimates)
    return JointTest(float(scale * square / count), float(df), 1.0)


@np.errstate(divide="ignore")
def _pooled_df(df: Floats) -> float:
    """Fai and Cornelius's (1996) denominator, which gives F the mean of the squared t statistics.

    That mean is infinite if some t has at most 2 degrees of freedom. The fewest are then taken.
    """
    return float(2 + 1 / np.mean(1 / (df - 2)) if df.min() > 2 else df.min())


def f_tail(statistic: float, count: int, df: float) -> float:
    """The p-value of an F statistic, whose denominator may have infinite degrees of freedom."""
    return float(
        special.chdtrc(count, count * statistic) if np.isinf(df) else special.fdtrc(count, df, statistic)
    )
