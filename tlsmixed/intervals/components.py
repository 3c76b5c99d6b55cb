"""The limits that a summary gives to SDs, correlations and dispersions.

Wald limits of a variance cover only if it is well determined, and a profile can cost many fits. So a closed
form stands in for the profile wherever the two agree, and also where the profile would be slow or fails.

In a balanced normal model a variance v enters the restricted likelihood through t = v + c, where c is the
sampling variance of one level's effect. With S the estimate of t on nu degrees of freedom, the deviance is
``nu (log t + S / t)``. The closed form gives that curve the fit's own slope and curvature at the estimate.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from tlsmixed.arrays import Flags, Floats
from tlsmixed.engine.problem import Objective, Point
from tlsmixed.fitting.cost import restricted_step_cost
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.band import StandardErrors
from tlsmixed.intervals.calibration import variance_df
from tlsmixed.intervals.interval import Interval, depends_on, limit_status, wald_interval, within_priors
from tlsmixed.intervals.profile import profile_interval
from tlsmixed.intervals.robust_profile import variance_cutoff
from tlsmixed.intervals.sensitivity import at_zero, sensitivity
from tlsmixed.numerics import complex_step
from tlsmixed.targets.target import Target

# The standard error of a log variance on 30 degrees of freedom. Below it the closed form is the profile.
_PRECISE = np.sqrt(2 / 30)
_MOST_WORK = 6e6  # rows visited by the profiles of all of a fit's variance parameters: about a second
_FEW_STEPS, _MOST_STEPS = 40, 400  # of one profile, which usually takes under 20


class _Quadratic(NamedTuple):
    """A target's working value near the estimate: its error, ML's bias, a step past zero, its gradient."""

    value: float
    error: float
    bias: float
    step: float
    gradient: Floats


class _TooSlow(Exception):
    """A profile has used up its steps."""


class _Budgeted:
    """An objective that raises `_TooSlow` after so many calls."""

    def __init__(self, objective: Objective, calls: int) -> None:
        self.problem, self.exact, self.resolution = objective.problem, objective.exact, objective.resolution
        self._objective, self._calls = objective, calls

    def __call__(self, x: Floats, near: Point | None = None, lean: bool = False) -> Point:
        self._calls -= 1
        if self._calls < 0:
            raise _TooSlow
        return self._objective(x, near, lean)


@np.errstate(all="ignore")
def summary_interval(
    fit: Fit, target: Target, alpha: float, errors: StandardErrors | None = None
) -> Interval:
    """A Wald interval or, for variance parameters under the automatic calibration, one like the profile's."""
    plain = wald_interval(fit, target, alpha, errors)
    if (
        fit.calibration != "auto"
        or target.kind not in ("variance", "correlation", "dispersion")
        or np.isnan(plain.estimate)
        or not (moved := depends_on(fit, target)).any()
        or _varies_between_groups(fit, moved)
    ):
        return plain
    row, is_accurate = _closed_form(fit, target, plain, alpha)
    return row if is_accurate else _profiled(fit, target, alpha) or row


def _varies_between_groups(fit: Fit, moved: Flags) -> bool:
    """Whether these are coefficients of a dispersion with random effects, which act as fixed effects do."""
    likelihood = fit.likelihood
    return any(moved[likelihood.predictors[name].span].any() for name in likelihood.mixed)


def _profiled(fit: Fit, target: Target, alpha: float) -> Interval | None:
    """The profile interval, if it is quick and ends well."""
    profiles = np.count_nonzero(fit.estimated & ~fit.likelihood.problem.is_mean)
    if not (profiles and fit.optimum.converged and fit.is_determined):
        return None
    steps = int(_MOST_WORK / (profiles * restricted_step_cost(fit)))
    if steps < _FEW_STEPS or not (base := fit.restricted).optimum.converged:
        return None
    budgeted = replace(base, objective=_Budgeted(base.objective, min(steps, _MOST_STEPS)))
    try:
        row = profile_interval(budgeted, target, alpha)
    except _TooSlow:
        return None
    return None if row.note else row._replace(estimate=float(target.value(fit.x)))


def _quadratic(fit: Fit, target: Target) -> _Quadratic | None:
    """None if the likelihood says nothing about the target near the estimate."""
    gradient = complex_step.gradient(target.working, fit.x) * fit.estimated
    curvature = sensitivity(fit, at_zero(fit) & (gradient != 0))
    if curvature is None or np.isinf(fit.variance(gradient)) or fit.is_pinned(gradient):
        return None
    own, value = gradient[curvature.spread], float(target.working(fit.x))
    error = np.sqrt(own @ curvature.covariance @ own)
    step = own @ curvature.step if target.limit_at(float(target.value(fit.x))) is not None else 0.0
    return (
        _Quadratic(value, float(error), float(own @ curvature.bias), float(step), gradient)
        if 0 < error < np.inf
        else None
    )


def _closed_form(fit: Fit, target: Target, plain: Interval, alpha: float) -> tuple[Interval, bool]:
    """An interval that needs no search, and whether it is as good as the profile's."""
    moved = depends_on(fit, target)
    df, local, power = variance_df(fit, moved), _quadratic(fit, target), _variance_power(fit, moved)
    if any(
        not _closed_form(fit, sd, wald_interval(fit, sd, alpha), alpha)[0].lower > 0
        for sd in target.divides_by
    ):
        ends, error = np.array(target.link.limits), np.inf
    elif local is None:
        return plain, False
    elif target.kind == "correlation" and abs(local.value) == 1:  # its distance from there acts as a variance
        sign, error = local.value, np.inf
        distance = local._replace(value=0.0, bias=0.0, step=-sign * local.step)
        ends = sign * np.maximum(1 - _variance_limits(fit, distance, _total(fit, distance, df), alpha), -1)
    elif target.kind == "correlation":
        ends, error = np.array([plain.lower, plain.upper]), max(local.error / (1 - local.value**2), df**-0.5)
    elif target.natural(np.float64(0)) in target.link.limits:  # the working value is a variance
        error = local.error / local.value if local.value else np.inf
        ends = target.natural(_variance_limits(fit, local, _total(fit, local, df + 1), alpha))
    elif target.link.name == "log":  # a dispersion whose working value is its log
        error, bias = abs(power) * local.error, power * local.bias
        ratios = _variance_limits(fit, _Quadratic(1.0, error, bias, 0.0, local.gradient), 1.0, alpha)
        ends = plain.estimate * ratios ** (1 / power)
    else:  # a coefficient, whose limits agree with its test
        return plain, abs(power) * local.error < _PRECISE and (fit.reml or abs(local.bias) < local.error / 4)

    lower, upper = np.sort(ends).tolist()
    statuses = (limit_status(end) if end in target.link.limits else "crossed" for end in (lower, upper))
    row = Interval(plain.estimate, lower, upper, "closed form", df, *statuses)
    return within_priors(fit, target, row) if lower < upper else plain, error < _PRECISE


def _variance_power(fit: Fit, moved: Flags) -> float:
    """The power of a dispersion that is a variance: 2 for an SD, and -1 for a precision."""
    own = (each.parameter.spread for each in fit.likelihood.predictors.values() if moved[each.span].any())
    return -1.0 if next(own, 2) == 1 else 2.0


def _total(fit: Fit, local: _Quadratic, levels: float) -> float:
    """The estimate of t, whose variance is 2 t^2 / nu. Under REML the fixed effects use up some levels."""
    lost = max(local.bias / local.error, 0.0) / np.sqrt(2) * fit.reml
    count = max((np.sqrt(lost**2 + levels) - lost) ** 2, 1.0)
    return max(local.value, local.error * np.sqrt(count / 2))


def _variance_limits(fit: Fit, local: _Quadratic, total: float, alpha: float) -> Floats:
    """Where the deviance of a variance reaches its cutoff, if `total` is the estimate of t."""
    floor, count = total - local.value, 2 * (total / local.error) ** 2
    df = count if fit.reml else max(count * min(1 - local.bias / total, 1), min(count, 1))
    square = max(total + min(local.step, 0), 1e-6 * total) * count / df  # S
    best = square / max(square, floor)
    # With u = S / t the deviance is nu (u - log u), whose two solutions are the branches of Lambert's W.
    height = best - np.log(best) + variance_cutoff(fit, local.gradient, df, alpha) / df
    ratios = -special.lambertw(-np.exp(-height), [-1, 0], tol=1e-12).real
    return np.maximum(square / ratios - floor, 0.0)
