"""The profile-likelihood interval of any target."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tlsmixed.curves.survival import Survival
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals import calibration
from tlsmixed.intervals.bracket import FAILED, Endpoint
from tlsmixed.intervals.cusp_endpoints import endpoint_across_cusps
from tlsmixed.intervals.endpoints import find_endpoint
from tlsmixed.intervals.interval import (
    Interval,
    depends_on,
    limit_status,
    trivial_interval,
    within_priors,
)
from tlsmixed.intervals.poles import poles_within
from tlsmixed.intervals.robust_profile import robust_cutoff, variance_cutoff
from tlsmixed.intervals.slices import HigherPoint, Slicer
from tlsmixed.numerics import complex_step
from tlsmixed.targets.target import Target

_RESTARTS = 4
#: A likelihood that rises without a maximum, as while a slope runs to infinity, is level up to this gain.
#: An interval measured from the fit's lower height can only be the wider for it.
_SLACK = 0.25
# A slice at the end of a prior: the share of the way that it aims short, must come, and is held within.
_SHORT, _REACHED, _WIDTH = 2e-3, 0.99, 1 / 30
_AT_LIMIT = 1e-2  # the share of the way to the target's limit that an endpoint at that limit may leave
_UNTRUSTED = "the refits could not be trusted, so an endpoint is NaN. See confint_inspect"
_NO_MAXIMUM = "the profile met a likelihood above the fit's that leads to no maximum, so an endpoint is NaN"

#: Which of a fit's variances can vanish. A table of correlations asks that of each many times.
_vanishing: WeakKeyDictionary[Fit, dict[tuple[str, float, float], bool]] = WeakKeyDictionary()


class Profile(NamedTuple):
    """An interval, with how it was found. `ends` are the endpoints below and above on the working scale.

    `fit` is the one that was profiled, or the higher maximum that has taken its place.
    """

    interval: Interval
    slicer: Slicer
    cutoff: float
    ends: tuple[Endpoint, Endpoint]
    fit: Fit


class _Found(NamedTuple):
    slicer: Slicer
    cutoff: float
    df: float
    ends: tuple[Endpoint, Endpoint]


def profile_interval(fit: Fit, target: Target, alpha: float) -> Interval:
    """The values of a target at which the deviance has risen by the calibrated cutoff."""
    return profile_intervals(fit, [target], alpha)[0]


def profile_intervals(fit: Fit, targets: Sequence[Target], alpha: float) -> list[Interval]:
    """The rows of one table. If some profile meets a higher maximum, all of them come from there."""
    best, rows, restarts = fit, list[Interval](), 0
    while len(rows) < len(targets):
        target = targets[len(rows)]
        if row := trivial_interval(best, target, "profile"):
            rows.append(row)
        elif (found := profile(best, target, alpha)).fit is best or len(targets) == 1:
            best, rows = found.fit, [*rows, found.interval]
        elif restarts < _RESTARTS:
            best, rows, restarts = found.fit, [], restarts + 1
        else:
            rows.append(_failed(best, target))
    rows = [row._replace(method="robust profile") for row in rows] if fit.sandwich else rows
    return [with_optimum_note(row, fit, best) for row in rows]


def with_optimum_note(row: Interval, fit: Fit, best: Fit) -> Interval:
    """A row that says so if it comes from another maximum than the fit's."""
    if best.optimum is fit.optimum:
        return row
    note = (
        f"a profile found a log likelihood {best.llf - fit.llf:.3g} above the fit's, and the estimate and "
        "interval come from there. Refit with other start_params"
    )
    return row._replace(note=note)


def _failed(fit: Fit, target: Target) -> Interval:
    return Interval(
        float(target.value(fit.x)), np.nan, np.nan, "profile", np.nan, "failed", "failed", _UNTRUSTED
    )


def profile(fit: Fit, target: Target, alpha: float, base: Fit | None = None) -> Profile:
    """Profile a target that has an estimate. A higher maximum met on the way takes the fit's place.

    Fixed effects are profiled on the full likelihood. ML puts variances too low, so under the automatic
    calibration those are profiled on the restricted one, unless that fails. It can, far from the estimates
    at which its adjustment is taken. A `base` is a better maximum of the likelihood that is profiled.
    """
    is_variance = target.is_share or not (depends_on(fit, target) & fit.likelihood.problem.is_mean).any()
    restricts = is_variance and fit.calibration == "auto" and fit.is_restrictable
    first = fit.restricted if restricts else fit if is_variance else fit.full
    found = _search(first, base or first, target, alpha, is_variance)
    if restricts and first is not fit and any(end.outcome == "failed" for end in found.ends):
        first, found = fit, _search(fit, fit, target, alpha, is_variance)

    slicer, cutoff, df, ends = found
    top = slicer.fit
    if top is not first and top.optimum.converged:
        fit = top if first is fit else fit.or_higher(top.optimum.point)
    estimate = float(target.value(fit.x))
    (lower, lower_status), (upper, upper_status) = _natural(slicer, ends, estimate)
    note = _pole_note(fit, ends)
    if "failed" in (lower_status, upper_status):
        note = _UNTRUSTED if top is first or top.optimum.converged else _NO_MAXIMUM
    interval = Interval(estimate, lower, upper, "profile", df, lower_status, upper_status, note)
    return Profile(within_priors(fit, target, interval), slicer, cutoff, ends, fit)


def _search(first: Fit, base: Fit, target: Target, alpha: float, is_variance: bool) -> _Found:
    """Both endpoints, from `base` or from any higher maximum that is met on the way."""

    def attempt(top: Fit, slack: float | None = None) -> _Found:
        slicer, (cutoff, df) = Slicer(top, target, slack), profile_cutoff(top, target, alpha, is_variance)
        below, above = _endpoints(slicer, cutoff)
        if not top.optimum.converged:  # a crossing means nothing without the height of the maximum
            below, above = (FAILED if end.outcome == "crossed" else end for end in (below, above))
        return _Found(slicer, cutoff, df, (below, above))

    for _ in range(_RESTARTS):
        if not (base.optimum.converged or base is first):
            break
        try:
            return attempt(base)
        except HigherPoint as higher:
            base = base.improved(higher.point)
    if first.optimum.converged and base.llf < first.llf + _SLACK:
        with suppress(HigherPoint):
            return attempt(first, _SLACK)
    return _Found(
        Slicer(base, target, np.inf), *profile_cutoff(base, target, alpha, is_variance), (FAILED, FAILED)
    )


def _pole_note(fit: Fit, ends: tuple[Endpoint, Endpoint]) -> str | None:
    """What to tell the user if a pole leaves the interval open."""
    name = next((end.pole for end in ends if end.pole), None)
    if name not in ("low", "up") or not isinstance(curve := fit.likelihood.curve, Survival):
        return (
            name and f"the interval is open, because the data allow values of `{name}` at which it has none"
        )
    return (
        f"the interval is open, because the data allow `{name}` to reach this level of survival, which then "
        f'no exposure gives. If you know the asymptote, hold it, as with fixed={{"{name}": '
        f"{curve.bounds[name == 'up']:g}}}"
    )


def _endpoints(slicer: Slicer, cutoff: float) -> tuple[Endpoint, Endpoint]:
    if any(_can_vanish(slicer, variance, cutoff) for variance in slicer.target.divides_by):
        lower, upper = slicer.target.link.limits
        return Endpoint(lower, "limit"), Endpoint(upper, "limit")
    poles = {} if slicer.target.in_params else poles_within(slicer, cutoff)
    below, above = (
        Endpoint(side * np.inf, "open", pole=poles[side].parameter(slicer.fit))
        if side in poles
        else _at_prior_end(slicer, side, cutoff) or _endpoint(slicer, side, cutoff)
        for side in (-1, 1)
    )
    return below, above


def _at_prior_end(slicer: Slicer, side: int, cutoff: float) -> Endpoint | None:
    """The end of a prior's support, if the interval reaches it. The ordinary search would meet a cliff."""
    fit, start = slicer.fit, slicer.start
    if not fit.penalty or np.isinf(end := fit.penalty.limits(fit.x, slicer.target.working)[side > 0]):
        return None
    gap = end - start.value
    if not fit.is_pinned(complex_step.gradient(slicer.target.working, fit.x)) or abs(gap) > slicer.spread:
        piece = slicer.at(end - _SHORT * gap, start, width=_WIDTH * abs(gap))
        if not (piece.rise < cutoff and (piece.value - start.value) / gap > _REACHED):
            return None
    return Endpoint(end, "limit")


def _endpoint(slicer: Slicer, side: int, cutoff: float) -> Endpoint:
    if slicer.fit.pieces and not slicer.target.divides_by:  # no cusp affects a correlation
        return endpoint_across_cusps(slicer.fit, slicer.target, side, cutoff)
    return find_endpoint(slicer, side, cutoff) if slicer.spread > 0 else FAILED


def _can_vanish(slicer: Slicer, variance: Target, cutoff: float) -> bool:
    """Whether a variance's own interval reaches zero."""
    fit = slicer.fit
    if variance.working(fit.x) == 0:
        return True
    if not depends_on(fit, variance).any():
        return False
    known, key = _vanishing.setdefault(fit, {}), (variance.label, slicer.slack, cutoff)
    if key not in known:
        known[key] = find_endpoint(Slicer(fit, variance, slicer.slack), -1, cutoff).outcome == "limit"
    return known[key]


def profile_cutoff(fit: Fit, target: Target, alpha: float, is_variance: bool) -> tuple[float, float]:
    """The rise in deviance at the endpoints, and the degrees of freedom behind it."""
    gradient = complex_step.gradient(target.working, fit.x) * fit.optimum.free
    if is_variance and fit.calibration == "auto":
        df = calibration.variance_df(fit, depends_on(fit, target))
        return variance_cutoff(fit, gradient, df, alpha), df
    if fit.sandwich:
        return robust_cutoff(fit, gradient, alpha)
    return calibration.cutoff(fit, gradient, alpha), float(calibration.calibrate(fit, gradient[None]).df[0])


def _natural(slicer: Slicer, ends: tuple[Endpoint, Endpoint], estimate: float) -> list[tuple[float, str]]:
    """The endpoints on the natural scale with their statuses, the lower first."""
    target, found = slicer.target, []
    for end, limit in zip(ends[:: target.direction], target.link.limits, strict=True):
        value = float(target.natural(np.float64(end.value)))
        if end.outcome == "failed":
            found.append((np.nan, "failed"))
        elif end.outcome == "crossed":
            found.append((value, "crossed"))
        elif (
            end.outcome == "open"
            or value == limit
            or (target.in_params and target.kind == "derived")  # the bounds of a range stand for its limits
            or abs(value - limit) <= _AT_LIMIT * abs(estimate - limit) < np.inf
        ):
            found.append((limit, limit_status(limit)))
        else:  # arithmetic on bounded parameters has limits of its own
            found.append((value, "boundary"))
    return found
