"""Model-averaged tail areas (Fletcher and Turek 2011).

A model's intervals at every level make a distribution of the target, whose tails are its one-sided p-values.
The average's limits are the values at which the weighted mean of those tails is alpha / 2. Each model's
distribution is interpolated, on the scale of the normal quantile z, between the intervals that it has given.

Akaike weights are too sure of themselves for this. Where no model is true, the noise that moves the estimates
also moves the weight to the model that errs the same way. So the tails are weighted by their square roots.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.numerics.roots import find_root

#: From alpha to the lower and the upper limits, with the points along a second axis.
Limits = Callable[[float], Floats]

#: A band's models give their limits at its own z and, if heavier than a share of alpha, at multiples.
_BAND_LEVELS, _LIGHT = (0.35, 0.7, 1.3, 1.7), 0.02
_ROUNDS = 5
#: A model gives another interval while its tail may be wrong by this share of the whole tail.
_WRONG = 2e-3
_SNAP = 4.0  # the multiple of its tolerance within which a limit is the end of a tail
_LEAST_Z, _MOST_Z = 0.02, 5.0


class Tails:
    """One model's distribution of a target, or of each point of a band. A failed limit counts as open."""

    def __init__(self, estimate: Floats, limits: Limits) -> None:
        self._estimate, self._limits = estimate, limits
        self._reaches: dict[float, Floats] = {0.0: np.zeros((2, len(estimate)))}

    def add(self, alpha: float) -> None:
        """Take in the interval that leaves out this share."""
        reach = (self._limits(alpha) - self._estimate) * [[-1], [1]]
        self._reaches[-special.ndtri(alpha / 2)] = np.where(np.isnan(reach), np.inf, reach)
        levels = sorted(self._reaches)
        self._nodes = np.array(levels), np.maximum.accumulate([self._reaches[each] for each in levels])

    def outermost(self, side: int) -> Floats:
        """A value on this `side` (-1 or 1) beyond which it puts next to nothing, unless it is open there."""
        levels, reaches = self._nodes
        known = np.where(np.isfinite(reaches), reaches, 0)[:, int(side > 0)].max(axis=0)
        return self._estimate + side * known * 2 * _MOST_Z / levels[-1]

    def end(self, side: int) -> Floats:
        """The limit of its widest interval on this side."""
        return self._estimate + side * self._nodes[1][-1, int(side > 0)]

    @np.errstate(all="ignore")
    def z(self, value: Floats) -> Floats:
        """The signed z of the interval that ends at each value. Towards an open end it stays level."""
        (levels, reaches), distance = self._nodes, np.abs(value - self._estimate)
        reaches = np.where(value > self._estimate, reaches[:, 1], reaches[:, 0])
        after = (reaches < distance).sum(axis=0).clip(1, len(levels) - 1)
        near, far = np.take_along_axis(reaches, np.array([after - 1, after]), axis=0)
        z = levels[after - 1] + (distance - near) / (far - near) * np.diff(levels)[after - 1]
        return np.where(distance > 0, np.sign(value - self._estimate) * z, 0.0)

    def next_level(self, value: Floats) -> tuple[float, float]:
        """The z whose interval would tell most about the tail at one value, and how wrong that may be."""
        (levels, reaches), z = self._nodes, abs(float(self.z(value)[0]))
        is_open = np.isinf(reaches[:, int(value[0] > self._estimate[0]), 0])
        if is_open.any() and z >= (last := levels[is_open.argmax() - 1]):
            first = levels[is_open.argmax()]
            return (last + first) / 2, special.ndtr(-last) - special.ndtr(-first)
        z = float(np.clip(z, _LEAST_Z, _MOST_Z))
        nearest = levels[np.abs(levels - z).argmin()]
        # Interpolation is good to a small share of the way to the nearest interval.
        return z, abs(special.ndtr(-z) - special.ndtr(-(z + (nearest - z) / 4)))


def tail_weights(akaike: Floats) -> Floats:
    """The models' weights in the tails, from their Akaike weights."""
    return np.sqrt(akaike) / np.sqrt(akaike).sum()


def _limit(models: Sequence[Tails], weights: Floats, alpha: float, side: int) -> Floats:
    def excess(value: Floats) -> Floats:
        return weights @ [special.ndtr(-side * each.z(value)) for each in models] - alpha / 2

    inner, outer = np.sort([each.outermost(end) for each in models for end in (-1, 1)], axis=0)[[0, -1]][
        ::side
    ]
    margin = 1e-9 * np.abs(outer - inner) + np.spacing(np.abs(outer))
    limit = find_root(excess, inner - side * margin, outer + side * margin, margin)
    for each in models:  # a tail may end all at once, as that of a rate does at zero
        limit = np.where(np.abs(limit - each.end(side)) <= _SNAP * margin, each.end(side), limit)
    limit = np.where(excess(outer + side * margin) > 0, side * np.inf, limit)
    return np.where(np.isnan(inner + outer), np.nan, limit)


def averaged_band(models: Sequence[Tails], akaike: Floats, alpha: float) -> Floats:
    """The lower and the upper limits of every point. They are NaN where some model has no estimate."""
    weights = tail_weights(akaike)
    for each, weight in zip(models, weights, strict=True):
        each.add(alpha)
        for share in _BAND_LEVELS if weight > _LIGHT * alpha else ():
            each.add(2 * special.ndtr(share * special.ndtri(alpha / 2)))
    return np.array([_limit(models, weights, alpha, side) for side in (-1, 1)])


def averaged_interval(models: Sequence[Tails], akaike: Floats, alpha: float) -> Floats:
    """The limits of one target. Intervals are dear, so each model gives only those that could move them."""
    weights = tail_weights(akaike)
    for each in models:
        each.add(alpha)
    for side in (-1, 1):
        for _ in range(_ROUNDS):
            limit = np.nan_to_num(_limit(models, weights, alpha, side), posinf=1e300, neginf=-1e300)
            levels, errors = np.transpose([each.next_level(limit) for each in models])
            if not (doubtful := np.flatnonzero(weights * errors > _WRONG * alpha / 2)).size:
                break
            for k in map(int, doubtful):
                models[k].add(2 * special.ndtr(-levels[k]))
    return np.concatenate([_limit(models, weights, alpha, side) for side in (-1, 1)])
