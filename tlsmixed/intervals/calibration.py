"""Small-sample calibration: how much to widen each target's variance, and its degrees of freedom.

Let v be a target's variance given the variance parameters theta, C the fixed effects' covariance given
theta, and V the covariance of theta. With ``a = grad log v``, the ML estimate of v is too low by the factor

    r = 1 / (1 - a' V grad(log det C) / 2),    and has    nu = 2 / (r a' V a)

degrees of freedom (Satterthwaite's). Both are exact for a balanced normal model. Under REML r is 1.

With few groups a variance that is not zero is often estimated so, and leaving it out of theta then gives far
too narrow an interval. So the rule is applied a second time, as if that variance could go negative: a scoring
step past the bound scales v by ``rho = 1 + a' V gradient``. That is close to the exact analysis-of-variance
interval of a balanced model. The wider of the two intervals is reported.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from tlsmixed.arrays import Flags, Floats
from tlsmixed.covariance.known import independent_levels
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.sensitivity import Sensitivity, at_zero, sensitivity

CALIBRATIONS = ("auto", "residual", "none")
_MOST_INFLATION = 4.0


class Calibrated(NamedTuple):
    """The factor on each target's Wald variance, and its degrees of freedom."""

    inflation: Floats
    df: Floats

    def quantile(self, alpha: float) -> Floats:
        """The two-sided critical value."""
        return -special.stdtrit(self.df, alpha / 2)


def check_alpha(alpha: float) -> None:
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, as in 0.05 for a 95% interval, not {alpha!r}.")


@np.errstate(all="ignore")
def calibrate(fit: Fit, slopes: Floats) -> Calibrated:
    """Calibrate targets by the fit's rule, from one row of `slopes` in the coordinates for each."""
    within, beyond, rho = _rules(fit, slopes)
    if beyond is not None:
        # The standard error never falls below the plain one. The degrees of freedom make up the 95% width.
        reach = np.sqrt(rho * beyond.inflation) * beyond.quantile(0.05)
        wider = reach > np.sqrt(within.inflation) * within.quantile(0.05)
        inflation = np.maximum(rho * beyond.inflation, within.inflation)[wider]
        within.inflation[wider] = inflation
        within.df[wider] = special.stdtridf(0.975, reach[wider] / np.sqrt(inflation))
    for row in np.flatnonzero(_is_variance(fit, slopes)) if fit.calibration == "auto" else ():
        within.df[row] = variance_df(fit, slopes[row] != 0)
        within.inflation[row] = 1 if fit.reml else 1 + 1 / within.df[row]
    return within


@np.errstate(all="ignore")
def cutoff(fit: Fit, slope: Floats, alpha: float) -> float:
    """The rise in deviance at which a fixed effect's profile ends: the Wald interval's, in a normal model."""
    within, beyond, rho = _rules(fit, slope[None])
    if fit.calibration != "auto":
        return float(within.quantile(alpha)[0] ** 2)
    rise = _normal_deviance(within, np.ones(1), alpha)
    return rise if beyond is None else max(rise, _normal_deviance(beyond, rho, alpha))


def _normal_deviance(rule: Calibrated, rho: Floats, alpha: float) -> float:
    """The deviance at the t limits of a normal mean, whose variance is estimated at `rho` times its floor."""
    count, there = rule.inflation * rule.df, rho * (1 + rule.quantile(alpha) ** 2 / rule.df)
    return float((count * (np.where(there > 1, np.log(there) + 1, there) - rho))[0])


def variance_df(fit: Fit, moved: Flags) -> float:
    """The degrees of freedom of a target of variance parameters: one less than the levels behind them.

    Those are the levels of its own random terms, and of any in the formula of a dispersion that it reads.
    """
    problem, moved = fit.likelihood.problem, moved & fit.estimated
    theta, owners = moved[problem.n_fixed :], set(problem.owners[moved[: problem.n_fixed]].tolist())
    terms = (
        term
        for t, term in enumerate(problem.terms)
        if theta[problem.covariance.span(t)].any() or owners.intersection(term.predictors)
    )
    levels = (independent_levels(term.known, problem.levels[term.grouping]) for term in terms)
    return max(min([fit.df_resid, *(count - 1.0 for count in levels)]), 1.0)


def variance_cutoff(df: float, alpha: float) -> float:
    """The rise in deviance at a variance's limits: chi-square, with Bartlett's factor for a normal one."""
    return float(special.chdtri(1, alpha) * (1 + 1 / (3 * df)))


def _is_variance(fit: Fit, slopes: Floats) -> Flags:
    moved = (slopes != 0) & fit.estimated
    return moved.any(axis=1) & ~moved[:, fit.likelihood.problem.is_mean].any(axis=1)


def _rules(fit: Fit, slopes: Floats) -> tuple[Calibrated, Calibrated | None, Floats]:
    """The rule within the bounds; and if a variance is zero, the rule beyond them, with its rho."""
    ones = np.ones(len(slopes))
    plain = Calibrated(ones.copy(), ones * (np.inf if fit.calibration == "none" else max(fit.df_resid, 1.0)))
    if fit.calibration != "auto":
        return plain, None, ones
    zero = at_zero(fit) & fit.likelihood.problem.is_theta
    within, beyond = sensitivity(fit), sensitivity(fit, zero) if zero.any() else None
    plain = _satterthwaite(fit, within, slopes)[0] if within else plain
    return (plain, *_satterthwaite(fit, beyond, slopes)) if beyond else (plain, None, ones)


def _satterthwaite(fit: Fit, link: Sensitivity, slopes: Floats) -> tuple[Calibrated, Floats]:
    rows = max(fit.n_observations - np.count_nonzero(fit.estimated & fit.likelihood.problem.is_mean), 1)
    variance, gradient = link.variances(slopes)
    a = gradient / variance[:, None]
    a[~np.isfinite(a)] = 0
    most = max(_MOST_INFLATION, fit.n_observations / rows)  # least squares itself may need more
    inflation = np.ones(len(a)) if fit.reml else 1 / np.clip(1 - a @ link.bias, 1 / most, 1)
    df = np.clip(2 / (inflation * ((a @ link.covariance) * a).sum(axis=1)), 1, rows)
    return Calibrated(inflation, df), np.clip(1 + a @ link.step, 0, 1)
