"""Each row's weighted sum of fitted effects: one level's own, or those around a new time or place."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine.conditional import Conditional
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula import NewRows
from tlsmixed.targets.new_points import correlation_at, new_points

_NUDGE = 1e-5  # in a correlation's coordinate
_FEW_PAIRS = 4  # up to which covariances are looked up one by one
_MOST_VALUES = 2_000_000  # rows times effects, at one time


class EffectSum(NamedTuple):
    """It adds to one `predictor`. `places` among all effects and their `weights` have a row for each row."""

    predictor: int
    places: Integers
    weights: Floats

    def of(self, effects: Floats) -> Floats:
        """The sums of values that have the effects along their last axis."""
        return np.einsum("...ik,ik->...i", effects[..., self.places], self.weights)

    def covariance(self, other: "EffectSum", conditional: Conditional) -> Floats:
        """Each row's covariance of two sums, given the parameters."""
        if self.places.shape[1] * other.places.shape[1] <= _FEW_PAIRS:
            weights = self.weights[:, :, None] * other.weights[:, None]
            row, first, second = used = weights.nonzero()
            pairs = conditional.covariance(self.places[row, first], other.places[row, second])
            return np.bincount(row, weights[used] * pairs, len(weights)).astype(float, copy=False)
        if len(self.places) and (self.places == self.places[0]).all():  # as a smooth's are
            units = (self.places[0, :, None] == np.arange(len(conditional.mean))) * 1.0
            shared = conditional.times(units)
            if (other.places == other.places[0]).all():
                return (self.weights @ shared[:, other.places[0]] * other.weights).sum(axis=1)
            return (other.of(shared).T * self.weights).sum(axis=1)
        if len(self.places) and (other.places == other.places[0]).all():
            return other.covariance(self, conditional)
        covariance, size = np.empty(len(self.places)), 1 + _MOST_VALUES // len(conditional.mean)
        for at in (slice(first, first + size) for first in range(0, len(covariance), size)):
            row = np.arange(len(self.places[at]))[:, None]
            sums = np.zeros((len(row), len(conditional.mean)))
            np.add.at(sums, (row, self.places[at]), self.weights[at])
            covariance[at] = (conditional.times(sums)[row, other.places[at]] * other.weights[at]).sum(axis=1)
        return covariance


class Kriged(NamedTuple):
    """One term's effects at new points. The arrays cover all rows.

    Attributes
    ----------
    slope
        The derivative of the sum, through its weights, in the correlation's `coordinate`.
    left_open
        The share of the term's variance that the fitted effects do not determine. It is 1 at other rows.
    """

    term: int
    sum: EffectSum
    coordinate: int
    slope: Floats
    left_open: Floats


def kriged_effects(fit: Fit, rows: NewRows) -> Iterator[Kriged]:
    for term, at, points in new_points(rows):
        block, count = fit.likelihood.blocks[term], len(rows.random[term].matrix)
        coordinate, conditional = block.span.stop - 1, fit.conditional
        here, nudged = (
            correlation_at(block, fit.x + step * (np.arange(len(fit.x)) == coordinate)).kriging(points)
            for step in (0.0, _NUDGE)
        )
        places, weights = (np.zeros((count, here.levels.shape[1]), kind) for kind in (np.intp, float))
        slope, left_open, unit = np.zeros(count), np.ones(count), block.transform[0, 0]
        places[at], weights[at] = conditional.places[term][here.levels, 0], unit * here.weights
        slope[at] = (
            ((nudged.weights - here.weights) * conditional.mean[places[at]]).sum(axis=1) * unit / _NUDGE
        )
        left_open[at] = here.variance
        predictor = list(fit.likelihood.predictors).index(block.parameters[0])
        yield Kriged(term, EffectSum(predictor, places, weights), coordinate, slope, left_open)
