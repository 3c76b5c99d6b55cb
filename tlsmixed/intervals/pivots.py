"""Confidence limits from bootstrap refits.

Percentiles of the refits are too narrow with few groups, and too low for a variance. So limits come from the
quantiles of ``(refit - estimate) / the refit's standard error``, on the link scale or, for an SD, that of its
square. In a balanced normal model this pivot is Student's t for a mean, and a function of a chi-square for a
variance. Percentiles remain for a target whose refits often have no standard error.

A variance that stops at zero puts a floor under the standard error. The pivot's tails then depend on how near
zero the truth is, which few groups cannot tell, and refits drawn from a low estimate make them too short. So
where refits stop there, the pivot's range is stretched to that of the calibrated t, which allows for this.
"""

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.engine.newton import UNDETERMINED
from tlsmixed.fitting.fit import Fit
from tlsmixed.fitting.regions import FARTHEST
from tlsmixed.intervals.band import critical_values
from tlsmixed.intervals.bootstrap import Refits
from tlsmixed.intervals.interval import (
    Interval,
    depends_on,
    limit_status,
    natural_limits,
    trivial_interval,
    within_priors,
)
from tlsmixed.likelihood.predictors import AT_LIMIT
from tlsmixed.numerics import complex_step
from tlsmixed.targets.target import Target

#: The shares of refits without an estimate from which an interval is warned of, and given up.
SOME_FAILURES, MOST_FAILURES = 0.01, 0.1
_AT_PRIOR_END = 1e-2  # in SDs of the refits
_RIDGE = 1e-7  # a curvature, over a plausible step, that keeps an undetermined refit's information invertible
_RUN_OFF = FARTHEST / 10  # in assayed ranges
_INFINITE = 1e30
_PREFER_PROFILE = "Prefer method='profile'"


@np.errstate(all="ignore")
def bootstrap_interval(fit: Fit, refits: Refits, target: Target, alpha: float) -> Interval:
    """The interval of any target, without further fitting."""
    if fit.sandwich:
        plain = bootstrap_interval(fit.with_sandwich(None), refits, target, alpha)
        note = f"the bootstrap draws from the model, so its interval is not cluster-robust. {_PREFER_PROFILE}"
        return plain._replace(note=note)
    if row := trivial_interval(fit, target, "bootstrap"):
        return row
    estimate = float(target.value(fit.x))

    def without_limits(status: str, note: str) -> Interval:
        return Interval(estimate, np.nan, np.nan, "bootstrap", np.nan, status, status, note)

    if not fit.optimum.converged:
        return without_limits("failed", "the fit did not converge, so resampling from it means nothing")
    if np.isinf(fit.variance(complex_step.gradient(target.linked, fit.x))):
        note = "the data do not determine it, so its refits would only echo an arbitrary estimate"
        return without_limits("unavailable", f"{note}. {_PREFER_PROFILE}")
    nboot = len(refits.x) + refits.failures
    kept = ~np.isnan(target.value(refits.x)) if len(refits.x) else np.zeros(0, dtype=bool)
    lost = nboot - int(kept.sum())
    losses = f"{lost} of {nboot} refits failed or gave it no value"
    if lost > MOST_FAILURES * nboot:
        return without_limits("failed", losses)

    point = fit.optimum.point
    fits = Refits(
        np.concatenate([point.x[None], refits.x[kept]]),
        np.concatenate([point.gradient[None], refits.gradient[kept]]),
        np.concatenate([point.information[None], refits.information[kept]]),
        np.concatenate([fit.optimum.free[None], refits.free[kept]]),
        lost,
    )
    is_variance = (
        target.kind in ("variance", "dispersion") and target.natural(np.float64(0)) in target.link.limits
    )
    rule = _variance_limits if is_variance else _studentised_limits
    if _rests_on_prior(fit, fits, target):
        rule = _percentile_limits
    limits, caution = rule(fit, fits, target, alpha)
    notes = [
        caution,
        target.limit_at(estimate) is not None
        and f"its estimate rests on a limit, where the bootstrap is rough. {_PREFER_PROFILE}",
        fit.penalty is not None
        and fit.penalty.is_kept(depends_on(fit, target))
        and f"its prior pulls every refit the same way, so the interval may run short. {_PREFER_PROFILE}",
        lost > SOME_FAILURES * nboot and f"{losses}, and are left out",
        len(fits.x) * alpha < 2 and f"{nboot} refits are too few for this level. Raise nboot",
    ]
    sides = [(float(end), target.limit_at(end)) for end in np.sort(limits)]
    (lower, lower_status), (upper, upper_status) = (
        (end, "crossed") if limit is None else (limit, limit_status(limit)) for end, limit in sides
    )
    remark = "; ".join(each for each in notes if isinstance(each, str)) or None
    row = Interval(estimate, lower, upper, "bootstrap", np.nan, lower_status, upper_status, remark)
    row = within_priors(fit, target, row)
    return row if fit.is_smooth else _opened(fit, target, row)


def _opened(fit: Fit, target: Target, row: Interval) -> Interval:
    """The interval of a curve's limit is unbounded on a side where it only echoes refits that ran off."""
    others = depends_on(fit, target)
    for limit in fit.likelihood.curve.limits:
        others[fit.likelihood.predictors[limit.name].span] = False
    far = np.inf if others.any() else _RUN_OFF * fit.pieces[0].region.span
    if row.lower < row.estimate - far:
        row = row._replace(lower=-np.inf, lower_status="unbounded")
    if row.upper > row.estimate + far:
        row = row._replace(upper=np.inf, upper_status="unbounded")
    return row


def _tails(values: Floats, alpha: float) -> Floats:
    """The order statistics beyond each of which one more draw falls with a chance of at most alpha / 2."""
    rank = max(int((len(values) + 1) * alpha / 2 + 1e-9), 1)
    return np.sort(values)[[rank - 1, -rank]]


def _rests_on_prior(fit: Fit, fits: Refits, target: Target) -> bool:
    """Whether some refit rests on the end of a prior's support, where it has no standard error."""
    if not fit.penalty:
        return False
    values, (lower, upper) = target.value(fits.x), natural_limits(fit.penalty, fit.x, target)
    return bool(np.minimum(values - lower, upper - values).min() < _AT_PRIOR_END * values.std())


def _percentile_limits(fit: Fit, fits: Refits, target: Target, alpha: float) -> tuple[Floats, str | None]:
    caution = f"refits rest on the end of its prior, so these are plain percentiles. {_PREFER_PROFILE}"
    return _tails(target.value(fits.x[1:]), alpha), caution


def _solve(fit: Fit, information: Floats, moving: Flags, gradient: Floats) -> Floats:
    """Each covariance among the `moving` coordinates, times its row of `gradient`."""
    ridge = np.where(moving, _RIDGE / fit.scale**2, 1.0)[:, None] * np.eye(len(fit.x))
    inner = np.where(moving[:, None] & moving[..., None], information, 0.0) + ridge
    return np.asarray(np.linalg.solve(inner, np.where(moving, gradient, 0.0)[..., None])[..., 0], np.float64)


def _studentised_limits(fit: Fit, fits: Refits, target: Target, alpha: float) -> tuple[Floats, str | None]:
    """Bootstrap-t limits. Here and below, the first row of `fits` is the fit itself."""
    linked, gradient = target.linked(fits.x), complex_step.row_gradients(target.linked, fits.x)
    on_limit = ~np.isfinite(linked) | ~(np.abs(gradient[:, fit.estimated]) < _INFINITE).all(axis=1)
    gradient = np.where(fits.free & ~on_limit[:, None], gradient, 0.0)
    variance = (_solve(fit, fits.information, fits.free, gradient) * gradient).sum(axis=1)
    vague = variance > UNDETERMINED**2 * ((gradient * fit.scale) ** 2).sum(axis=1)
    usable = (variance > 0) & ~vague
    if usable[0] and np.mean(~usable) < alpha / 4:
        gaps, errors = linked[1:] - linked[0], np.sqrt(variance)
        tails = _tails(np.where(usable[1:], gaps / errors[1:], np.copysign(np.inf, gaps)), alpha)
        shortfall = np.fmax(_least_range(fit, fits, gradient[0], alpha) - np.ptp(tails), 0)
        return target.link.inverse(linked[0] - errors[0] * (tails + shortfall * np.array([-0.5, 0.5]))), None

    values = target.value(fits.x[1:])
    if (
        target.kind != "derived" and target.link.name == "identity"
    ):  # a coefficient whose link is at its limit
        values = np.where(on_limit[1:] & (np.abs(values) > AT_LIMIT / 2), values * np.inf, values)
    caution = None
    if vague.mean() > alpha / 2:
        caution = f"{vague.mean():.0%} of the refits did not determine it, so a limit may be arbitrary"
    elif target.kind in ("derived", "correlation") and not gradient[:, fit.likelihood.problem.is_mean].any():
        caution = (
            "many refits rest on a limit, so these are plain percentiles, which run short with few groups"
        )
    return _tails(values, alpha), caution and f"{caution}. {_PREFER_PROFILE}"


def _least_range(fit: Fit, fits: Refits, gradient: Floats, alpha: float) -> float:
    """The calibrated interval's width in standard errors, if enough refits put a variance on its limit."""
    resting = ~fits.free & fit.estimated & ~fit.likelihood.problem.is_mean
    if resting.any(axis=1).mean() < alpha / 2:
        return 0.0
    return float(2 * critical_values(fit.calibrated("auto"), gradient[None], alpha)[0])


def _variance_limits(fit: Fit, fits: Refits, target: Target, alpha: float) -> tuple[Floats, str | None]:
    """Bootstrap-t limits on a working scale that is a variance, such as an SD's square or 1 / phi.

    How far below zero a refit would go is what sets the upper limit. So one that stopped at zero is carried
    on by a Newton step, and its standard error along the line that the other refits' follow.
    """
    variances, gradient = target.working(fits.x), complex_step.row_gradients(target.working, fits.x)
    solved = _solve(fit, fits.information, fits.free | (fit.estimated & (gradient != 0)), gradient)
    errors = np.sqrt((solved * gradient).sum(axis=1))
    percentiles, inside = _tails(variances[1:], alpha), (variances > 0) & (errors > 0)
    if np.count_nonzero(inside) < 4 or not errors[0] > 0:
        return target.natural(percentiles), f"these are plain percentiles, which run low. {_PREFER_PROFILE}"
    steps = np.where(
        gradient != 0, gradient * fits.gradient / np.abs(fits.information.diagonal(0, 1, 2)), 0.0
    )
    beyond = np.where(variances > 0, 0, np.minimum(steps.sum(axis=1), 0))
    gaps, carried = (
        variances + beyond - variances[0],
        errors + _error_slope(variances[inside], errors[inside]) * beyond,
    )
    pivots = np.where(carried > 0, gaps / carried, np.copysign(np.inf, gaps))[1:]
    upper, lower = variances[0] - errors[0] * _tails(pivots, alpha)
    return target.natural(np.clip([lower, max(upper, percentiles[1])], 0, None)), None


def _error_slope(variances: Floats, errors: Floats) -> float:
    """The slope of the standard error in the variance. Medians resist the odd wild one."""
    halves = np.array_split(np.argsort(variances), 2)
    (v0, e0), (v1, e1) = (np.median([variances[half], errors[half]], axis=1) for half in halves)
    return max((e1 - e0) / (v1 - v0), 0.0)
