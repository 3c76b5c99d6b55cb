"""Quantiles of a new response: the family's distribution, mixed over what is uncertain in its predictors."""

from collections.abc import Callable

import numpy as np
from scipy import special

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.curves.links import IDENTITY, Link
from tlsmixed.formula import NewRows
from tlsmixed.intervals.row_predictors import distribution
from tlsmixed.likelihood import Likelihood
from tlsmixed.numerics.roots import find_root
from tlsmixed.targets.rows import response_scale, take

#: How far a value's probability lies above the wanted one, for some of the rows.
Gap = Callable[[Floats, Integers], Floats]

_NODE_COUNTS = (9, 17, 33, 65, 129)
_NODES_PER_SD = 7  # times the ratio of the mixture's SD to the family's own
_MARGIN = 2.5  # how far the nodes reach beyond the limits' own normal quantile
_HERMITE_NODES = 7  # for each other predictor that varies
_MOST_VALUES = 1_000_000  # rows times nodes, at one time
_PRECISION = 1e-8  # of a quantile, in first steps of its search
_FAR = 700.0  # on a log or logit scale, beyond every positive number


def response_quantiles(
    likelihood: Likelihood, rows: NewRows, centre: Floats, shifts: Floats, others: Floats, tail: float
) -> Floats:
    """The lower and upper limits that each leave out `tail`, on the scale of the expectation.

    Parameters
    ----------
    shifts
        The two moves of the predictors that put the mean at its own limits. They make a split normal.
    others
        The SD of each predictor that varies besides, independently, such as a new group's dispersion.
    """
    family, z = likelihood.family, -special.ndtri(tail)
    ends = distribution(likelihood, rows, centre + shifts)
    # The trapezoid rule needs nodes about as close as the family's own SD.
    ratio = np.ptp(family.expectation(*ends), axis=0) / (2 * z) / np.sqrt(family.variance(*ends).min(axis=0))
    tiers = np.searchsorted(_NODE_COUNTS[:-1], _NODES_PER_SD * np.hypot(1, np.nan_to_num(ratio)))
    usable = np.isfinite(centre).all(axis=1) & ~np.isnan(
        family.variance(*distribution(likelihood, rows, centre))
    )
    limits = np.full((2, len(centre)), np.nan)
    for tier in np.unique(tiers[usable]):
        nodes, weights = _rule(_NODE_COUNTS[tier], z + _MARGIN, others.max(axis=0) > 0)
        members = np.flatnonzero(usable & (tiers == tier))
        for at in np.array_split(members, 1 + len(members) * len(weights) // _MOST_VALUES):
            share = nodes[:, :1, None] / z
            moved = (
                centre[at]
                + np.abs(share) * np.where(share < 0, *shifts[:, at])
                + nodes[:, None, 1:] * others[at]
            )
            limits[:, at] = _quantiles(likelihood, take(rows, at), moved, weights, tail)
    return limits


def _rule(count: int, reach: float, varying: Flags) -> tuple[Floats, Floats]:
    """Standard normal nodes, one a row, for the mean and then for each predictor; and their weights."""
    even = np.linspace(-reach, reach, count)
    rules = [(even, np.exp(-(even**2) / 2))]
    rules += [np.polynomial.hermite_e.hermegauss(_HERMITE_NODES if varies else 1) for varies in varying]
    nodes, weights = (np.reshape(np.meshgrid(*part), (len(rules), -1)).T for part in zip(*rules, strict=True))
    return nodes, weights.prod(axis=1) / weights.prod(axis=1).sum()


def _quantiles(likelihood: Likelihood, rows: NewRows, moved: Floats, weights: Floats, tail: float) -> Floats:
    family, (mean, values) = likelihood.family, distribution(likelihood, rows, moved)
    values = {name: np.broadcast_to(value, mean.shape) for name, value in values.items()}
    counts, trials = family.counted, values["trials"][0]
    scale = IDENTITY if counts or family.is_unbounded else response_scale(likelihood)
    expected = family.expectation(mean, values)
    middle = weights @ expected
    spread = np.sqrt(weights @ (family.variance(mean, values) + (expected - middle) ** 2))
    limits = []
    for z in special.ndtri([tail, 1 - tail]):

        def gap(t: Floats, at: Integers, z: float = z) -> Floats:
            own = {name: value[:, at] for name, value in values.items()}
            below = weights @ family.cdf(scale.inverse(t), mean[:, at], own)[1]
            return special.ndtri(np.clip(below, 1e-300, 1 - 1e-16)) - z

        if counts:
            least = family.response_limits[0]
            start = np.clip(np.nan_to_num(middle + z * spread) * trials, least, 1e15).round()
            limits.append(_least_count(gap, start, np.clip(spread * trials // 8, 1, 1e15), least) / trials)
        elif scale is IDENTITY:
            limits.append(_root(gap, middle + z * spread, spread / 4, np.inf))
        else:
            limits.append(scale.inverse(_root(gap, _start(scale, expected), np.ones_like(middle), _FAR)))
    return np.array(limits)


def _start(scale: Link, expected: Floats) -> Floats:
    return np.clip(np.nan_to_num(scale.forward(np.median(expected, axis=0))), -_FAR, _FAR)


def _bracket(gap: Gap, start: Floats, step: Floats, far: float) -> tuple[Floats, Floats]:
    """Points with a negative gap and with none, found by doubling steps. One beyond `far` is infinite."""
    lower, upper = np.full(len(start), -np.inf), np.full(len(start), np.inf)
    at, trial, step = np.arange(len(start)), start.copy(), np.fmax(step, 1e-300)
    while len(at):
        reached = gap(trial[at], at) >= 0
        upper[at[reached]], lower[at[~reached]] = trial[at[reached]], trial[at[~reached]]
        trial[at] += np.where(reached, -step[at], step[at])
        step[at] *= 2
        at = at[np.isinf(upper[at] - lower[at]) & (np.abs(trial[at]) < far)]
    return lower, upper


def _least_count(gap: Gap, start: Floats, step: Floats, least: float) -> Floats:
    """The first whole number from `least` up without a negative gap."""
    lower, upper = _bracket(
        lambda y, at: np.where(y < least, -1, gap(np.maximum(y, least), at)), start, step, 2.0**52
    )
    lower = np.maximum(lower, least - 1)
    while len(at := np.flatnonzero((upper - lower > 1) & np.isfinite(upper))):
        trial = (lower[at] + upper[at]) // 2
        reached = gap(trial, at) >= 0
        upper[at[reached]], lower[at[~reached]] = trial[reached], trial[~reached]
    return upper


def _root(gap: Gap, start: Floats, step: Floats, far: float) -> Floats:
    """Where the gap crosses zero. It is infinite where the quantile is an atom at the end of the range."""
    lower, upper = _bracket(gap, start, step, far)
    is_bracketed = np.isfinite(upper - lower)

    def where_searching(t: Floats) -> Floats:
        values, at = np.full(len(t), np.nan), np.flatnonzero(is_bracketed & ~np.isnan(t))
        values[at] = gap(t[at], at)
        return values

    if not is_bracketed.any():
        return lower + upper
    return np.where(is_bracketed, find_root(where_searching, lower, upper, _PRECISION * step), lower + upper)
