"""Small-sample calibration: how much to widen each target's variance, and its degrees of freedom.

Let v be a target's variance given the variance parameters theta, C the fixed effects' covariance given
theta, and V the covariance of theta. With ``a = grad log v``, the ML estimate of v is too low by the factor

    r = 1 / (1 - a' V grad(log det C) / 2),    and has    nu = 2 / (r a' V a)

degrees of freedom (Satterthwaite's). Both are exact for a balanced normal model. Under REML r is 1.

With few groups a variance is often estimated at zero that is not, and leaving it out of theta then gives far too
narrow an interval. So the rule is applied a second time, as if that variance could go negative: a scoring
step past the bound scales v by ``rho = 1 + a' V gradient``. That is the exact analysis-of-variance interval
of a balanced model. The wider of the two intervals is reported.

A family's other parameters, such as the share of extra zeros, are often weakly determined, and their
information is then a small difference that changes erratically with theta. So C is taken part by part: the
curve's coefficients given those parameters, and theirs given the curve. Their own variances follow only the
random terms in their formulas, and each of them biases theta no more than a coefficient of the curve does.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import special

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.engine.rounding import least_step
from tlsmixed.inference.fit import UNDETERMINED, Fit, invert

CALIBRATIONS = ("auto", "residual", "none")
#: A random factor with fewer levels has a poorly determined variance.
ENOUGH_LEVELS = 8
_MOST_INFLATION = 4.0


class Calibrated(NamedTuple):
    """The factor on each target's Wald variance, and its degrees of freedom."""

    inflation: Floats
    df: Floats

    def quantile(self, alpha: float) -> Floats:
        """The two-sided critical value."""
        return -special.stdtrit(self.df, alpha / 2)


class _Sensitivity(NamedTuple):
    fixed: Integers
    spread: Integers
    conditional: Floats  # C
    changes: Floats  # the derivative of C^-1 in each variance parameter
    covariance: Floats  # V
    bias: Floats  # V grad(log det C) / 2
    step: Floats  # V gradient


# For each fit: the sensitivity to its free variance parameters, and to those with the variances at zero.
_sensitivities: WeakKeyDictionary[Fit, tuple[_Sensitivity | None, _Sensitivity | None]] = WeakKeyDictionary()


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
    """The degrees of freedom of a target of variance parameters: one less than the levels behind them."""
    problem = fit.likelihood.problem
    theta = (moved & fit.estimated)[problem.n_fixed :]
    terms = (term for t, term in enumerate(problem.terms) if theta[problem.covariance.span(t)].any())
    return min([max(fit.df_resid, 1.0), *(problem.levels[term.grouping] - 1.0 for term in terms)])


def _is_variance(fit: Fit, slopes: Floats) -> Flags:
    moved = (slopes != 0) & fit.estimated
    return moved.any(axis=1) & ~moved[:, fit.likelihood.problem.is_mean].any(axis=1)


def _rules(fit: Fit, slopes: Floats) -> tuple[Calibrated, Calibrated | None, Floats]:
    """The rule within the bounds; and if a variance is zero, the rule beyond them, with its rho."""
    ones = np.ones(len(slopes))
    plain = Calibrated(ones.copy(), ones * (np.inf if fit.calibration == "none" else max(fit.df_resid, 1.0)))
    if fit.calibration != "auto":
        return plain, None, ones
    if fit not in _sensitivities:
        _sensitivities[fit] = _both_sensitivities(fit)
    within, beyond = _sensitivities[fit]
    plain = _satterthwaite(fit, within, slopes)[0] if within else plain
    return (plain, *_satterthwaite(fit, beyond, slopes)) if beyond else (plain, None, ones)


def _satterthwaite(fit: Fit, sensitivity: _Sensitivity, slopes: Floats) -> tuple[Calibrated, Floats]:
    fixed, spread, conditional, changes, covariance, bias, step = sensitivity
    rows = max(fit.n_observations - np.count_nonzero(fit.estimated & fit.likelihood.problem.is_mean), 1)
    solved, own = slopes[:, fixed] @ conditional, slopes[:, spread]
    variance = (solved * slopes[:, fixed]).sum(axis=1) + ((own @ covariance) * own).sum(axis=1)
    a = -((solved @ changes) * solved).sum(axis=2).T / variance[:, None]
    a[~np.isfinite(a)] = 0
    most = max(_MOST_INFLATION, fit.n_observations / rows)  # least squares itself may need more
    inflation = np.ones(len(a)) if fit.reml else 1 / np.clip(1 - a @ bias, 1 / most, 1)
    df = np.clip(2 / (inflation * ((a @ covariance) * a).sum(axis=1)), 1, rows)
    return Calibrated(inflation, df), np.clip(1 + a @ step, 0, 1)


def _both_sensitivities(fit: Fit) -> tuple[_Sensitivity | None, _Sensitivity | None]:
    optimum, problem = fit.optimum, fit.likelihood.problem
    if not np.isfinite(fit.covariance).all():
        return None, None
    free = optimum.free & ~problem.is_mean
    zero = fit.estimated & problem.is_theta & (fit.x == problem.lower)
    fixed, spread = (optimum.free & problem.is_mean).nonzero()[0], (free | zero).nonzero()[0]
    if not len(spread):
        return None, None
    block = (fixed[:, None], fixed)
    # Without random effects, little curvature means a nearly flat ridge, along which C changes erratically.
    least = 1e-7 if fit.likelihood.is_linear else UNDETERMINED**-2 if problem.terms else 4.0
    information, scale = optimum.point.information[block], fit.scale[fixed]
    conditional = joint = invert(information, scale, least)[0]
    changes = np.array([_change(fit, j, fixed, joint)[block] for j in spread])
    in_family = problem.owners[fixed] >= len(fit.likelihood.curve.parameters)
    if in_family.any():
        same_part = in_family == in_family[:, None]
        conditional, changes = invert(information * same_part, scale, least)[0], changes * same_part
    losses = (changes * conditional).sum(axis=2)  # each coefficient's part of -grad log det C
    if in_family.any() and not in_family.all():
        apart = ~_varies_family(fit)[spread, None] & in_family
        losses, changes = _at_most_the_curves(losses, apart, in_family), changes * ~apart[:, None]

    def among(kept: Flags, covariance: Floats) -> _Sensitivity:
        covariance = _determined_part(covariance, fit.scale[spread[kept]])
        bias = -covariance @ losses[kept].sum(axis=1) / 2
        step = covariance @ optimum.point.gradient[spread[kept]]
        return _Sensitivity(fixed, spread[kept], conditional, changes[kept], covariance, bias, step)

    within = among(free[spread], fit.covariance[free][:, free]) if free.any() else None
    if not zero.any():
        return within, None
    # Past a bound only the expected information is positive. A point's own is that in the variances.
    expected = optimum.point.information[spread[:, None], spread]
    if not fit.likelihood.is_linear:  # but only there is it so between a variance and a dispersion
        expected = expected * (problem.is_theta[spread] == problem.is_theta[spread, None])
    return within, among(np.ones(len(spread), dtype=bool), invert(expected, fit.scale[spread])[0])


def _determined_part(covariance: Floats, scale: Floats) -> Floats:
    """A covariance without the directions that the data do not determine, along which a slope is noise."""
    if (covariance.diagonal() / scale**2).sum() < UNDETERMINED**2:
        return covariance
    roots, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
    vectors *= scale[:, None]
    return (vectors * np.where(roots < UNDETERMINED**2, roots, 0)) @ vectors.T


def _varies_family(fit: Fit) -> Flags:
    """The coordinates of the random terms that have an effect on a parameter of the family."""
    problem, count = fit.likelihood.problem, len(fit.likelihood.curve.parameters)
    flags = np.zeros(len(fit.x), dtype=bool)
    for t, term in enumerate(problem.terms):
        flags[problem.n_fixed :][problem.covariance.span(t)] = max(term.predictors) >= count
    return flags


def _at_most_the_curves(losses: Floats, apart: Flags, in_family: Flags) -> Floats:
    """In each row, put the mean of the losses that are `apart` between zero and that of the curve's."""
    curve, family = (losses[:, part].mean(axis=1, keepdims=True) for part in (~in_family, in_family))
    return np.where(apart, np.clip(family, np.minimum(curve, 0), np.maximum(curve, 0)), losses)


def _change(fit: Fit, j: int, fixed: Integers, conditional: Floats) -> Floats:
    """The derivative of a point's own information in one variance parameter.

    A dispersion trades off against a curve's shape, so the fixed effects follow it to their best values.
    """
    optimum, problem = fit.optimum, fit.likelihood.problem
    point, follows = optimum.point, not (problem.is_theta[j] or fit.likelihood.is_linear)
    size = 1e-4 if fit.likelihood.is_linear else max(1e-4, least_step(fit.marginal, point))
    if j in optimum.changes and not follows and size < 1e-3:
        return optimum.changes[j]
    direction = np.eye(len(fit.x))[j]
    direction[fixed] = -conditional @ optimum.information[fixed, j] * follows
    step = size / np.sqrt(abs(point.information[j, j]) + fit.scale[j] ** -2)
    ahead, behind = (
        np.clip(fit.x + each * direction, problem.lower, problem.upper) for each in (step, -step)
    )
    there, back = (fit.marginal(x, point) if x[j] != fit.x[j] else point for x in (ahead, behind))
    return (there.information - back.information) / (ahead[j] - behind[j])
