"""Quantiles of a new response: the family's distribution, mixed over what is uncertain in its predictors."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.curves.linear import Linear
from tlsmixed.curves.links import IDENTITY
from tlsmixed.families.shared.extra_zeros import ExtraZeros
from tlsmixed.formula import NewRows
from tlsmixed.intervals.count_quantiles import CountMixture
from tlsmixed.intervals.row_predictors import distribution_of
from tlsmixed.likelihood import Likelihood
from tlsmixed.numerics import complex_step
from tlsmixed.numerics.roots import find_root
from tlsmixed.targets.rows import response_scale, take

#: How far a value's probability lies above the wanted one, for some of the rows.
Gap = Callable[[Floats, Integers], Floats]
#: A family's mean, and its other values.
Arguments = tuple[Floats, Mapping[str, Floats]]

_NODE_COUNTS = (9, 17, 33, 65, 129)
_NODES_PER_SD = 7  # times the ratio of the mixture's SD to the family's own
_SLIGHT, _FEW_NODES = 0.2, 4  # the ratio below which so many Gauss-Hermite nodes do for a linear predictor
_MOST_EVEN, _STEEP = 33, 2.0  # the nodes, and the ratio at a limit, above which they are graded
_GRADING, _GAP = 0.35, 1.1  # the step of graded nodes in t, and their least gap in the family's SDs
_MOST_HALVINGS = 16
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
    path, limits = _Path(likelihood, rows, centre, shifts / z), np.full((2, len(centre)), np.nan)
    three = path.at(np.array([-z, 0, z]))
    expected, variance = np.broadcast_arrays(family.expectation(*three), family.variance(*three))
    varying, rules = others.max(axis=0) > 0, _choose_rules(path, three, tail)
    usable = np.isfinite(centre).all(axis=1) & ~np.isnan(variance[1])
    for sides, (count, focus), members in _alike(rules, usable):
        nodes, weights = _rule(count, focus, z + _MARGIN, varying)
        for at in np.array_split(members, 1 + len(members) * len(weights) // _MOST_VALUES):
            mean, values = path.of(at).at(
                nodes[:, 0], nodes[:, None, 1:] * others[at] if varying.any() else None
            )
            if family.counted:
                mixture = CountMixture(family, mean, values, weights)
                found = mixture.quantiles(tail, expected[:, at], variance[:, at], sides)
            else:
                found = _quantiles(likelihood, mean, values, weights, np.take([-z, z], sides))
            limits[np.c_[sides], at] = found
    return limits


class _Path(NamedTuple):
    """The predictors that go with a standard normal node: they move by one of two `steps` for each unit."""

    likelihood: Likelihood
    rows: NewRows
    centre: Floats
    steps: Floats

    def of(self, at: Integers) -> "_Path":
        return _Path(self.likelihood, take(self.rows, at), self.centre[at], self.steps[:, at])

    def at(self, nodes: Floats, added: Floats | None = None) -> Arguments:
        """The family's arguments, as arrays of nodes by rows. A value that no node moves has one row."""
        moves = np.column_stack([np.ones(len(nodes)), -nodes.clip(max=0), nodes.clip(min=0)])
        parts = np.array([self.centre, *self.steps]).transpose(2, 0, 1)
        moved = [moves @ each if each[1:].any() else each[:1] for each in parts]
        if added is not None:
            moved = [each + more for each, more in zip(moved, np.moveaxis(added, -1, 0), strict=True)]
        mean, values = distribution_of(self.likelihood, self.rows, moved)
        return np.broadcast_to(mean, (len(nodes), len(self.centre))), values


def _choose_rules(path: _Path, three: Arguments, tail: float) -> Integers:
    """For each side and row, the `count` and the `focus` of its `_rule`.

    Nodes must be about as close as the family's own SD, wherever the limit lies within reach of their means.
    If that takes many, they are close only there. Extra zeros move that place, and do not widen that SD.
    """
    family, z, rules = (
        path.likelihood.family,
        -special.ndtri(tail),
        np.zeros((2, 2, len(path.centre)), np.intp),
    )
    own = family.base if isinstance(family, ExtraZeros) else family

    def ratios(mean: Floats, values: Mapping[str, Floats], width: float) -> Floats:
        """The slope of the mean from the first node to the last, in the family's least SD at those."""
        expected, variance = np.broadcast_arrays(own.expectation(mean, values), own.variance(mean, values))
        sd = np.sqrt(np.minimum(variance[0], variance[-1]))
        return np.nan_to_num(np.abs(expected[-1] - expected[0]) / width / sd)

    ratio, is_linear = ratios(*three, 2 * z), isinstance(path.likelihood.curve, Linear)
    # A curve that leaves a plateau is much steeper at one limit than on the way there.
    at = np.flatnonzero(_even_count(ratio) > _MOST_EVEN if is_linear else ratio > _SLIGHT)
    part = path.of(at)
    local = np.array([ratios(*part.at(end * np.array([0.9, 1.1])), 0.2 * z) for end in (-z, z) if len(at)])
    ratio[at] = np.maximum(ratio[at], local.max(axis=0, initial=0))
    rules[:, 0] = counts = _even_count(ratio)
    if family.counted and family.expects_its_mean and is_linear:
        rules[:, 0, ratio < _SLIGHT] = _FEW_NODES
    zeros = three[1][family.share] if isinstance(family, ExtraZeros) else 0.0
    zeros = np.broadcast_to(zeros, (3, len(counts)))[1, at]
    for rule, steepness, share in zip(rules, local, (tail, 1 - tail), strict=False):
        place = special.ndtri(np.clip((share - zeros) / (1 - zeros), tail / 100, 1))
        halvings = np.ceil(np.log2(np.clip(steepness / _GAP * _GRADING, 1, 2.0**_MOST_HALVINGS)))
        graded = (counts[at] > _MOST_EVEN) & (steepness > _STEEP) & np.isfinite(place)
        rule[:, at[graded]] = -halvings[graded], np.rint(place * 2 ** (halvings + 1))[graded]
    return rules


def _even_count(ratio: Floats) -> Integers:
    return np.take(_NODE_COUNTS, np.searchsorted(_NODE_COUNTS[:-1], _NODES_PER_SD * np.hypot(1, ratio)))


def _alike(rules: Integers, usable: Flags) -> Iterator[tuple[list[int], list[int], Integers]]:
    """Some sides, a rule, and the rows that have that rule on just those sides."""
    keys = rules[:, 0] + 2 * _NODE_COUNTS[-1] * rules[:, 1]
    is_shared = keys[0] == keys[1]
    for sides, chosen in ([0, 1], is_shared), ([0], ~is_shared), ([1], ~is_shared):
        at = np.flatnonzero(chosen & usable)
        while len(at):
            is_same = keys[sides[0], at] == keys[sides[0], at[0]]
            yield sides, rules[sides[0], :, at[0]].tolist(), at[is_same]
            at = at[~is_same]


def _rule(count: int, focus: int, reach: float, varying: Flags) -> tuple[Floats, Floats]:
    """Standard normal nodes, one a row, for the mean and then for each predictor; and their weights.

    The mean has a `count` of them, or if that is not positive, those of `_graded` with the width 2^count,
    around `focus` half widths.
    """
    if count <= 0:
        rules = [_graded(focus * 2.0 ** (count - 1), 2.0**count, reach)]
    else:
        even = np.linspace(-reach, reach, count)
        rules = [_hermite(count) if count == _FEW_NODES else (even, np.exp(-(even**2) / 2))]
    rules += [_hermite(_HERMITE_NODES if varies else 1) for varies in varying]
    nodes, weights = (np.reshape(np.meshgrid(*part), (len(rules), -1)).T for part in zip(*rules, strict=True))
    return nodes, weights.prod(axis=1) / weights.prod(axis=1).sum()


def _graded(place: float, width: float, reach: float) -> tuple[Floats, Floats]:
    """The trapezoid rule in t, for the nodes ``place + width sinh(t)``. They spread out from that place."""
    first, last = np.arcsinh((np.array([-reach, reach]) - place) / width) / _GRADING
    t = _GRADING * np.arange(np.floor(first), np.ceil(last) + 1)
    nodes = place + width * np.sinh(t)
    weights = _GRADING * width * np.cosh(t) * np.exp(-(nodes**2) / 2) / np.sqrt(2 * np.pi)
    weights[weights.argmax()] += 1 - weights.sum()  # the rule errs where it is coarse, and not in the tail
    return nodes, weights


@cache
def _hermite(count: int) -> tuple[Floats, Floats]:
    return np.polynomial.hermite_e.hermegauss(count)


def _quantiles(
    likelihood: Likelihood, mean: Floats, values: Mapping[str, Floats], weights: Floats, scores: Floats
) -> Floats:
    """Those with these normal `scores`, of a response that is not counted."""
    family, values = likelihood.family, {name: np.broadcast_to(v, mean.shape) for name, v in values.items()}
    scale = IDENTITY if family.is_unbounded else response_scale(likelihood)
    expected = family.expectation(mean, values)
    middle = weights @ expected
    spread = np.sqrt(weights @ (family.variance(mean, values) + (expected - middle) ** 2))
    limits = []
    for z in scores:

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
