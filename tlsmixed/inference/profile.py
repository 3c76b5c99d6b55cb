"""The profile-likelihood interval of any target."""

from functools import singledispatch
from typing import NamedTuple

import numpy as np
from scipy import special

from tlsmixed.inference import calibration
from tlsmixed.inference.endpoints import Endpoint, find_endpoint
from tlsmixed.inference.fit import Fit
from tlsmixed.inference.intervals import Interval, depends_on, limit_status, settled
from tlsmixed.inference.penalised import natural_limits
from tlsmixed.inference.slices import HigherPoint, Slicer
from tlsmixed.inference.target import Target, slopes

_RESTARTS = 4


class Profile(NamedTuple):
    """An interval, with how it was found. `ends` are the endpoints below and above on the working scale."""

    interval: Interval
    slicer: Slicer
    cutoff: float
    ends: tuple[Endpoint, Endpoint]
    improved: bool


def profile_interval(fit: Fit, target: Target, alpha: float) -> Interval:
    return settled(fit, target, "profile") or profile(fit, target, alpha).interval


def profile(fit: Fit, target: Target, alpha: float, base: Fit | None = None) -> Profile:
    """Profile a target that has an estimate. A higher maximum met on the way takes the fit's place.

    Fixed effects are profiled on the full likelihood. ML puts variances too low, so under the automatic
    calibration those are profiled on the restricted one. A `base` is a better maximum of that likelihood.
    """
    is_variance = not (depends_on(fit, target) & fit.likelihood.problem.is_mean).any()
    first = (
        fit.full
        if not is_variance
        else fit.restricted
        if fit.calibration == "auto" and fit.is_restrictable
        else fit
    )
    base, ends = base or first, (Endpoint(np.nan, "failed"),) * 2
    for _ in range(_RESTARTS):
        cutoff, df = _cutoff(base, target, alpha, is_variance)
        try:
            slicer = Slicer(base, target)
            if base.optimum.converged or base is first:
                ends = _endpoints(slicer, cutoff)
            break
        except HigherPoint as higher:
            base = base.improved(higher.point)
    else:
        slicer = Slicer(base, target)
    if not base.optimum.converged:  # a crossing means nothing without the height of the maximum
        ends = tuple(end._replace(outcome="failed") if end.outcome == "crossed" else end for end in ends)  # type: ignore[assignment]

    improved = base is not first
    estimate = float(target.value(base.x if improved else fit.x))
    (lower, lower_status), (upper, upper_status) = _natural(slicer, ends, estimate)
    note = None
    if improved:
        note = (
            f"the profile found a log likelihood {base.llf - first.llf:.3g} above the fit's, and the "
            "estimate and interval come from there. Refit with other start_params"
        )
    elif "failed" in (lower_status, upper_status):
        note = "the refits could not be trusted, so an endpoint is NaN. See confint_inspect"
    interval = Interval(estimate, lower, upper, "profile", df, lower_status, upper_status, note)
    return Profile(confined(fit, target, interval), slicer, cutoff, ends, improved)


def confined(fit: Fit, target: Target, row: Interval) -> Interval:
    """An interval that ends where the support of a prior does, if it reaches that far."""
    if not fit.penalty:
        return row
    lower, upper = natural_limits(fit.penalty, fit.x, target)
    near = np.nan_to_num(1e-3 * (row.upper - row.lower), posinf=0.0)
    if lower > -np.inf and row.lower <= lower + near:
        row = row._replace(lower=lower, lower_status="boundary")
    if upper < np.inf and row.upper >= upper - near:
        row = row._replace(upper=upper, upper_status="boundary")
    return row


def _endpoints(slicer: Slicer, cutoff: float) -> tuple[Endpoint, Endpoint]:
    if any(_can_vanish(slicer.fit, variance, cutoff) for variance in slicer.target.lost_with):
        lower, upper = slicer.target.link.limits
        return Endpoint(lower, "limit"), Endpoint(upper, "limit")
    below, above = (_at_wall(slicer, s, cutoff) or endpoint(slicer.fit, slicer, s, cutoff) for s in (-1, 1))
    return below, above


def _at_wall(slicer: Slicer, side: int, cutoff: float) -> Endpoint | None:
    """The end of a prior's support, if the interval reaches it. The ordinary search would meet a cliff."""
    fit, start = slicer.fit, slicer.start
    if not fit.penalty or np.isinf(wall := fit.penalty.limits(fit.x, slicer.target)[side > 0]):
        return None
    gap = wall - start.value
    if not fit.is_pinned(slopes(slicer.target.working, fit.x)) or abs(gap) > slicer.spread:
        piece = slicer.at(wall - 2e-3 * gap, start, width=abs(gap) / 30)
        if not (piece.rise < cutoff and (piece.value - start.value) / gap > 0.99):
            return None
    return Endpoint(wall, "limit")


@singledispatch
def endpoint(fit: Fit, slicer: Slicer, side: int, cutoff: float) -> Endpoint:
    """One end of a profile. A kind of fit whose likelihood is not smooth registers its own search."""
    return find_endpoint(slicer, side, cutoff) if slicer.spread > 0 else Endpoint(np.nan, "failed")


def _can_vanish(fit: Fit, variance: Target, cutoff: float) -> bool:
    if variance.working(fit.x) == 0:
        return True
    if not depends_on(fit, variance).any():
        return False
    return find_endpoint(Slicer(fit, variance), -1, cutoff).outcome == "limit"


def _cutoff(fit: Fit, target: Target, alpha: float, is_variance: bool) -> tuple[float, float]:
    """The rise in deviance at the endpoints, and the degrees of freedom behind it."""
    if is_variance and fit.calibration == "auto":  # chi-square, with Bartlett's factor for a normal variance
        df = calibration.variance_df(fit, depends_on(fit, target))
        return float(special.chdtri(1, alpha) * (1 + 1 / (3 * df))), df
    slope = slopes(target.working, fit.x) * fit.optimum.free
    return calibration.cutoff(fit, slope, alpha), float(calibration.calibrate(fit, slope[None]).df[0])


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
            or abs(value - limit) <= 1e-2 * abs(estimate - limit) < np.inf
        ):
            found.append((limit, limit_status(limit)))
        else:  # arithmetic on bounded parameters has limits of its own
            found.append((value, "boundary"))
    return found
