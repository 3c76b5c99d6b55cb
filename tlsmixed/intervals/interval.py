"""What every kind of interval reports, and the Wald interval."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.fitting.fit import Fit
from tlsmixed.fitting.penalised import Penalty
from tlsmixed.intervals.band import StandardErrors, standard_errors
from tlsmixed.targets.gradients import gradient
from tlsmixed.targets.target import Target

ON_LIMIT = "its estimate rests on a limit, where a Wald interval means nothing. Use method='profile'"
UNDETERMINED = "the data do not determine it, so a Wald interval is unusable. Use method='profile'"

_AT_PRIOR_END = 1e-3  # the share of its width within which an interval has reached the end of a prior
_ELSEWHERE = 0.01  # a move in every coordinate, to a point where no gradient is zero by chance


class Interval(NamedTuple):
    """One row of `confint`. `note` says what the caller should be warned of."""

    estimate: float
    lower: float
    upper: float
    method: str
    df: float
    lower_status: str
    upper_status: str
    note: str | None = None


def trivial_interval(fit: Fit, target: Target, method: str) -> Interval | None:
    """The row of a target that needs no method: one that has no estimate or no robust error, or is held."""
    estimate = float(target.value(fit.x))
    if np.isnan(estimate):
        note = target.refusal or "it cannot be attained at the estimates"
        return Interval(np.nan, np.nan, np.nan, method, np.nan, "unavailable", "unavailable", note)
    if fit.sandwich and fit.sandwich.is_unseen(gradient(target.working, fit.x)):
        note = "a single cluster decides it, so it has no robust interval"
        return Interval(estimate, np.nan, np.nan, method, np.nan, "unavailable", "unavailable", note)
    if depends_on(fit, target).any():
        return None
    return Interval(estimate, estimate, estimate, method, np.nan, "fixed", "fixed")


def depends_on(fit: Fit, target: Target) -> Flags:
    """The estimated coordinates that move a target."""
    moves = (gradient(target.working, fit.x) != 0) & fit.estimated
    if moves.any():
        return moves
    # A zero gradient may be chance, as for a correlation whose SD is zero. A held target is flat everywhere.
    elsewhere = fit.x + _ELSEWHERE * fit.estimated * np.where(fit.x < fit.likelihood.problem.upper, 1, -1)
    return (gradient(target.working, elsewhere) != 0) & fit.estimated


def linked_errors(fit: Fit, targets: Sequence[Target]) -> StandardErrors:
    """The targets' standard errors on their link scales."""
    gradients = np.reshape([target.linked_gradient(fit.x) for target in targets], (-1, len(fit.x)))
    return standard_errors(fit, gradients)


def wald_interval(fit: Fit, target: Target, alpha: float, errors: StandardErrors | None = None) -> Interval:
    """The delta-method interval, formed on the target's link scale. A table passes its `linked_errors`."""
    if row := trivial_interval(fit, target, "wald"):
        return row
    errors, estimate = errors or linked_errors(fit, [target]), float(target.value(fit.x))
    error, limit = errors.error[0], target.limit_at(estimate)
    if limit is not None and not np.isinf(error):
        ends = [
            (limit, limit_status(limit)) if limit == end else (np.nan, "unavailable")
            for end in target.link.limits
        ]
        return Interval(estimate, ends[0][0], ends[1][0], "wald", np.nan, ends[0][1], ends[1][1], ON_LIMIT)
    if not 0 < error < np.inf:
        note = UNDETERMINED if np.isinf(error) or not fit.optimum.converged else ON_LIMIT
        return Interval(estimate, np.nan, np.nan, "wald", np.nan, "unavailable", "unavailable", note)
    lower, upper = errors.limits(target.linked(fit.x), alpha, target.link.inverse)[:, 0]
    statuses = ("crossed" if np.isfinite(end) else "unbounded" for end in (lower, upper))
    return Interval(estimate, lower, upper, "wald", errors.df[0], *statuses)


def natural_limits(penalty: Penalty, x: Floats, target: Target) -> Floats:
    """The range to which priors confine a target, rounded so that it shows the limits as they were given."""
    ends = np.array(penalty.limits(x, target.working))
    natural = np.where(np.isfinite(ends), target.natural(ends), ends * target.direction)
    return np.array([float(f"{end:.12g}") for end in natural[:: target.direction]])


def within_priors(fit: Fit, target: Target, row: Interval) -> Interval:
    """An interval that ends where the support of a prior does, if it reaches that far."""
    if not fit.penalty:
        return row
    lower, upper = natural_limits(fit.penalty, fit.x, target)
    near = np.nan_to_num(_AT_PRIOR_END * (row.upper - row.lower), posinf=0.0)
    if lower > -np.inf and row.lower <= lower + near:
        row = row._replace(lower=lower, lower_status="boundary")
    if upper < np.inf and row.upper >= upper - near:
        row = row._replace(upper=upper, upper_status="boundary")
    return row


def limit_status(limit: float) -> str:
    """The status of an endpoint that is a limit of the target's range."""
    return "boundary" if np.isfinite(limit) else "unbounded"
