"""Small-sample calibration: how much to widen each target's variance, and its degrees of freedom.

Let v be a target's variance given the variance parameters theta, C the fixed effects' covariance given
theta, and V the covariance of theta. With ``a = grad log v``, the ML estimate of v is too low by the factor

    r = 1 / (1 - a' V grad(log det C) / 2),    and has    nu = 2 / (r a' V a)

degrees of freedom (Satterthwaite's). Both are exact for a balanced normal model. Under REML r is 1.
In least squares they are n / (n - p) and n - p. Those are used as they stand, since a curve's information
misses the parameters that lie on a cusp or a ridge, which take up their rows all the same.

With few groups a variance that is not zero is often estimated so, and leaving it out of theta then gives far
too narrow an interval. So the rule is applied a second time, as if that variance could go negative: a scoring
step past the bound scales v by ``rho = 1 + a' V gradient``. That is close to the exact analysis-of-variance
interval of a balanced model. The wider of the two intervals is reported.

Last come the allowances of `overfitting`, which matter only if the model has a loose zero model.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from tlsmixed.arrays import Flags, Floats
from tlsmixed.covariance.between_levels import independent_levels
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.overfitting import overfitted_deviance, overfitting_factor
from tlsmixed.intervals.sensitivity import Sensitivity, at_zero, is_least_squares, sensitivity
from tlsmixed.numerics.combinations import exceeds
from tlsmixed.numerics.interpolation import MANY_VALUES, interpolated

CALIBRATIONS = ("auto", "residual", "none")
#: The ceiling on r, which is a first-order correction and runs to infinity where its terms are large.
_MOST_INFLATION = 4.0
#: The level at which two intervals are compared, so that a standard error and its df do not depend on alpha.
_REFERENCE_ALPHA = 0.05


@np.errstate(divide="ignore")
def _t_quantile(df: Floats, alpha: float | Floats) -> Floats:
    if np.ndim(alpha) or np.size(df) < MANY_VALUES:
        return -special.stdtrit(df, alpha / 2)
    return np.exp(interpolated(lambda inverse: np.log(-special.stdtrit(1 / inverse, alpha / 2)), 1 / df))


class Calibrated(NamedTuple):
    """The factor on each target's Wald variance, and its degrees of freedom."""

    inflation: Floats
    df: Floats

    def quantile(self, alpha: float | Floats) -> Floats:
        """The two-sided critical value of Student's t."""
        return _t_quantile(self.df, alpha)


class _Satterthwaite(NamedTuple):
    """The r, nu and rho of each target."""

    inflation: Floats
    df: Floats
    rho: Floats

    def half_width(self, alpha: float) -> Floats:
        """That of the Wald interval, in uncalibrated standard errors."""
        return np.sqrt(self.rho * self.inflation) * _t_quantile(self.df, alpha)

    def deviance(self, alpha: float) -> Floats:
        """The deviance at the t limits of a normal mean whose variance is `rho` times its lower bound."""
        variance = self.rho * (1 + special.stdtrit(self.df, alpha / 2) ** 2 / self.df)
        return self.inflation * self.df * (np.where(variance > 1, np.log(variance) + 1, variance) - self.rho)


def check_alpha(alpha: float) -> None:
    """Refuse a significance level that is not a probability."""
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, as in 0.05 for a 95% interval, not {alpha!r}.")


def each_alpha(alpha: float | Floats, count: int) -> list[float]:
    """A checked significance level for each of `count` targets, from one for all or one for each."""
    for own in np.ravel(alpha).tolist():
        check_alpha(own)
    return np.broadcast_to(alpha, count).tolist()


@np.errstate(all="ignore")
def calibrate(fit: Fit, jacobian: Floats) -> Calibrated:
    """Calibrate, by the fit's rule, the targets whose gradients are the rows of `jacobian`."""
    if fit.calibration != "auto":
        return _unadjusted(fit, len(jacobian))
    within, beyond = _within_and_beyond(fit, jacobian)
    inflation, df = within.inflation.copy(), within.df.copy()
    if beyond:
        # The standard error never falls below that within the bounds. The df make up the rest of the width.
        half_width = beyond.half_width(_REFERENCE_ALPHA)
        wider = half_width > within.half_width(_REFERENCE_ALPHA)
        inflation[wider] = np.maximum(beyond.rho * beyond.inflation, inflation)[wider]
        logs = np.log(half_width / np.sqrt(inflation))[wider]
        df[wider] = 1 / interpolated(
            lambda at: 1 / special.stdtridf(1 - _REFERENCE_ALPHA / 2, np.exp(at)), logs
        )
    inflation *= overfitting_factor(fit, jacobian, _REFERENCE_ALPHA)
    rows = np.flatnonzero(_is_variance(fit, jacobian))
    moved = np.asarray(jacobian if len(rows) else ()) != 0
    for row in rows:
        df[row] = variance_df(fit, moved[row])
        inflation[row] = 1 if fit.reml else 1 + 1 / df[row]
    return Calibrated(inflation, df)


@np.errstate(all="ignore")
def cutoff(fit: Fit, gradient: Floats, alpha: float) -> float:
    """The rise in deviance at which a fixed effect's profile ends.

    In a normal linear model the profile then gives the calibrated Wald interval.
    """
    if fit.calibration != "auto":
        return float(_unadjusted(fit, 1).quantile(alpha)[0] ** 2)
    factor = overfitting_factor(fit, gradient[None], _REFERENCE_ALPHA)
    rules = _within_and_beyond(fit, gradient[None])
    rise = max(float((factor * rule.deviance(alpha))[0]) for rule in rules if rule)
    return rise + overfitted_deviance(fit, gradient[None])


@np.errstate(all="ignore")
def profile_size(fit: Fit, gradient: Floats) -> float:
    """The n for which a fixed effect's deviance is about ``n log(1 + d^2 / n)``, at d standard errors."""
    if not sensitivity(fit):
        return 1e12
    within = _within_and_beyond(fit, gradient[None])[0]
    return float(within.inflation[0] * within.df[0])


def variance_df(fit: Fit, moved: Flags) -> float:
    """The degrees of freedom of a target of variance parameters: one less than the levels behind them.

    Those are the levels of its own random terms, and of any in the formula of a dispersion that it reads.
    `moved` marks the coordinates that it depends on.
    """
    problem, moved = fit.likelihood.problem, moved & fit.estimated
    theta, owners = moved[problem.n_fixed :], set(problem.owners[moved[: problem.n_fixed]].tolist())
    terms = (
        (term, t in fit.likelihood.design.smooths)
        for t, term in enumerate(problem.terms)
        if theta[problem.covariance.span(t)].any() or owners.intersection(term.predictors)
    )
    levels = (  # a smooth's bends count as levels that have no mean to estimate
        term.width + 1 if is_smooth else independent_levels(term.known, problem.levels[term.grouping])
        for term, is_smooth in terms
    )
    return max(min([fit.df_resid, *(count - 1.0 for count in levels)]), 1.0)


def variance_cutoff(df: float, alpha: float) -> float:
    """The rise in deviance at a variance's limits: chi-square, with Bartlett's factor for a normal one."""
    return float(special.chdtri(1, alpha) * (1 + 1 / (3 * df)))


def _is_variance(fit: Fit, jacobian: Floats) -> Flags:
    """Which targets depend on variance parameters alone."""
    is_mean = fit.likelihood.problem.is_mean
    return exceeds(jacobian, fit.estimated & ~is_mean) & ~exceeds(jacobian, fit.estimated & is_mean)


def _unadjusted(fit: Fit, count: int) -> Calibrated:
    """Plain standard errors, on the residual degrees of freedom unless there is no calibration at all."""
    df = np.inf if fit.calibration == "none" else max(fit.df_resid, 1.0)
    return Calibrated(np.ones(count), np.full(count, df))


def _within_and_beyond(fit: Fit, jacobian: Floats) -> tuple[_Satterthwaite, _Satterthwaite | None]:
    """The rule within the bounds and, if a variance is estimated at zero, the rule with it free to pass."""
    zero, ones = at_zero(fit) & fit.likelihood.problem.is_theta, np.ones(len(jacobian))
    if is_least_squares(fit) and not fit.penalty:
        df = ones * max(fit.df_resid, 1.0)
        return _Satterthwaite(ones if fit.reml else fit.n_observations / df, df, ones), None
    within, beyond = sensitivity(fit), sensitivity(fit, zero) if zero.any() else None
    inflation, df = _satterthwaite(fit, within, jacobian)[:2] if within else _unadjusted(fit, len(jacobian))
    return _Satterthwaite(inflation, df, ones), _satterthwaite(fit, beyond, jacobian) if beyond else None


def _satterthwaite(fit: Fit, to_theta: Sensitivity, jacobian: Floats) -> _Satterthwaite:
    """The formulas of the module's docstring, with nu at most the rows less the fixed effects."""
    most_df = max(fit.n_observations - np.count_nonzero(fit.estimated & fit.likelihood.problem.is_mean), 1)
    variance, gradient = to_theta.variances(jacobian)
    a = gradient / variance[:, None]
    a[~np.isfinite(a)] = 0
    most = max(_MOST_INFLATION, fit.n_observations / most_df)  # least squares itself may need more
    inflation = np.ones(len(a)) if fit.reml else 1 / np.clip(1 - a @ to_theta.bias, 1 / most, 1)
    df = np.clip(2 / (inflation * np.einsum("nk,nk->n", a @ to_theta.covariance, a)), 1, most_df)
    return _Satterthwaite(inflation, df, np.clip(1 + a @ to_theta.step, 0, 1))
