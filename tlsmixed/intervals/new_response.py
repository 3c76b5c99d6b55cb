"""Quantiles of a new response: the family's distribution, mixed over what is uncertain in its predictors."""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np
from scipy import special

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.curves.linear import Linear
from tlsmixed.curves.links import IDENTITY
from tlsmixed.formula import NewRows
from tlsmixed.intervals.count_quantiles import CountMixture
from tlsmixed.intervals.row_predictors import distribution
from tlsmixed.likelihood import Likelihood
from tlsmixed.numerics import complex_step
from tlsmixed.numerics.roots import find_root
from tlsmixed.targets.rows import response_scale, take

#: How far a value's probability lies above the wanted one, for some of the rows.
Gap = Callable[[Floats, Integers], Floats]

_NODE_COUNTS = (9, 17, 33, 65, 129)
_NODES_PER_SD = 7  # times the ratio of the mixture's SD to the family's own
_SLIGHT, _FEW_NODES = 0.2, 4  # the ratio below which so many Gauss-Hermite nodes do for a linear predictor
_MARGIN = 2.5  # how far the nodes reach beyond the limits' own normal quantile
_HERMITE_NODES = 7  # for each other predictor that varies
_MOST_VALUES = 100_000  # rows times nodes, at one time
_PRECISION = 1e-8  # of a quantile, in first steps of its search
_FAR = 700.0  # on a log or logit scale, beyond every positive number
_LEAST_SD = 1e-6  # on that scale, for the first step of a search
_BEFORE_FAR = 2  # steps, after which a search that still falls looks for an atom at the end of the range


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
    three = distribution(likelihood, rows, np.array([centre + shifts[0], centre, centre + shifts[1]]))
    expected, variance = np.broadcast_arrays(family.expectation(*three), family.variance(*three))
    # The trapezoid rule needs nodes about as close as the family's own SD.
    ratio = np.nan_to_num(np.abs(expected[2] - expected[0]) / (2 * z) / np.sqrt(variance[::2].min(axis=0)))
    counts = np.take(_NODE_COUNTS, np.searchsorted(_NODE_COUNTS[:-1], _NODES_PER_SD * np.hypot(1, ratio)))
    if family.counted and family.expects_its_mean and isinstance(likelihood.curve, Linear):
        counts[ratio < _SLIGHT] = _FEW_NODES
    usable = np.isfinite(centre).all(axis=1) & ~np.isnan(variance[1])
    limits, varying = np.full((2, len(centre)), np.nan), others.max(axis=0) > 0
    for count in np.flatnonzero(np.bincount(counts[usable])).tolist():
        nodes, weights = _rule(count, z + _MARGIN, varying)
        members, share = np.flatnonzero(usable & (counts == count)), nodes[:, 0] / z
        moves = np.column_stack([np.ones(len(share)), -share.clip(max=0), share.clip(min=0)])
        for at in np.array_split(members, 1 + len(members) * len(weights) // _MOST_VALUES):
            # Each predictor's values lie together in memory.
            moved = np.moveaxis(moves @ np.array([centre[at], *shifts[:, at]]).transpose(2, 0, 1), 0, -1)
            if varying.any():
                moved += nodes[:, None, 1:] * others[at]
            mean, values = distribution(likelihood, take(rows, at), moved)
            if family.counted:
                mixture = CountMixture(family, mean, values, weights)
                limits[:, at] = mixture.quantiles(tail, expected[:, at], variance[:, at])
            else:
                limits[:, at] = _quantiles(likelihood, mean, values, weights, tail)
    return limits


def _rule(count: int, reach: float, varying: Flags) -> tuple[Floats, Floats]:
    """Standard normal nodes, one a row, for the mean and then for each predictor; and their weights."""
    even = np.linspace(-reach, reach, count)
    rules = [_hermite(count) if count == _FEW_NODES else (even, np.exp(-(even**2) / 2))]
    rules += [_hermite(_HERMITE_NODES if varies else 1) for varies in varying]
    nodes, weights = (np.reshape(np.meshgrid(*part), (len(rules), -1)).T for part in zip(*rules, strict=True))
    return nodes, weights.prod(axis=1) / weights.prod(axis=1).sum()


@cache
def _hermite(count: int) -> tuple[Floats, Floats]:
    return np.polynomial.hermite_e.hermegauss(count)


def _quantiles(
    likelihood: Likelihood, mean: Floats, values: Mapping[str, Floats], weights: Floats, tail: float
) -> Floats:
    """Those of a response that is not counted."""
    family, values = likelihood.family, {name: np.broadcast_to(v, mean.shape) for name, v in values.items()}
    scale = IDENTITY if family.is_unbounded else response_scale(likelihood)
    expected = family.expectation(mean, values)
    middle = weights @ expected
    spread = np.sqrt(weights @ (family.variance(mean, values) + (expected - middle) ** 2))
    limits = []
    for z in special.ndtri([tail, 1 - tail]):

        def gap(t: Floats, at: Integers, z: float = z) -> Floats:
            own = {name: value[:, at] for name, value in values.items()}
            below = weights @ family.cdf(scale.inverse(t), mean[:, at], own)[1]
            return special.ndtri(np.clip(below, 1e-300, 1 - 1e-16)) - z

        if scale is IDENTITY:
            limits.append(_root(gap, middle + z * spread, spread / 4, np.inf))
        else:
            start = np.clip(np.nan_to_num(scale.forward(np.median(expected, axis=0))), -_FAR, _FAR)
            sd = np.fmin(np.abs(complex_step.derivative(scale.forward, middle, spread)), 1).clip(_LEAST_SD)
            limits.append(scale.inverse(_root(gap, start + z * sd, sd / 2, _FAR)))
    return np.array(limits)


def _bracket(gap: Gap, start: Floats, step: Floats, far: float) -> tuple[Floats, Floats]:
    """Points with a negative gap and with none, found by doubling steps, and their gaps.

    A point beyond `far` is infinite.
    """
    ends, gaps = np.outer([-np.inf, np.inf], np.ones(len(start))), np.full((2, len(start)), np.nan)
    at, trial, step, count = np.arange(len(start)), start.copy(), np.fmax(step, 1e-300), 0
    while len(at):
        found = gap(trial[at], at)
        reached, count = found >= 0, count + 1
        ends[1 * reached, at], gaps[1 * reached, at] = trial[at], found
        trial[at] += np.where(reached, -step[at], step[at])
        step[at] *= 2
        at = at[np.isinf(ends[1, at] - ends[0, at]) & (np.abs(trial[at]) < far)]
        if count == _BEFORE_FAR and far < np.inf and len(falling := at[np.isinf(ends[0, at])]):
            at = np.setdiff1d(at, falling[gap(np.full(len(falling), -far), falling) >= 0], assume_unique=True)
    return ends, gaps


def _root(gap: Gap, start: Floats, step: Floats, far: float) -> Floats:
    """Where the gap crosses zero. It is infinite where the quantile is an atom at the end of the range."""
    (lower, upper), gaps = _bracket(gap, start, step, far)
    is_bracketed = np.isfinite(upper - lower)

    def where_searching(t: Floats) -> Floats:
        if t is lower or t is upper:
            return np.where(is_bracketed, gaps[int(t is upper)], np.nan)
        values, at = np.full(len(t), np.nan), np.flatnonzero(is_bracketed & ~np.isnan(t))
        values[at] = gap(t[at], at)
        return values

    if not is_bracketed.any():
        return lower + upper
    return np.where(is_bracketed, find_root(where_searching, lower, upper, _PRECISION * step), lower + upper)
