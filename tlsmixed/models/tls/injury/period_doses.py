"""Survival over many periods, each with its own dose, in a form that a band can evaluate quickly."""

from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine.dose import UNHURT
from tlsmixed.models.tls.lethal_time import DoseResponse
from tlsmixed.numerics import functions

# Periods are ranked from the harshest, and a class starts at each of these ranks.
_RANKS = np.array([0, 1, 2, 3, 5, 8, 14, 26, 52, 120])
_LEAST_SHARE = 1e-250  # of survivors, so that its log is finite


def _hazard(response: DoseResponse, argument: Floats) -> Floats:
    return -np.log(_share(response, response.sigmoid.surviving(functions, argument)))


def _share(response: DoseResponse, fraction: Floats) -> Floats:
    """The share of survivors, without background mortality, where the sigmoid has this value."""
    floor = response.low / response.up
    return (1 - floor) * fraction + (floor + _LEAST_SHARE)


class PeriodDoses(NamedTuple):
    """At each of some points, the sigmoid's arguments of several periods.

    Attributes
    ----------
    argument
        The mean argument, by how much survival depends on each.
    offsets, counts
        Classes of similar periods. Each kills as many as `counts` periods at `offsets` from the mean would.
    """

    argument: Floats
    offsets: Floats
    counts: Floats

    def survival(self, response: DoseResponse, argument: Floats, steeper: Floats) -> Floats:
        """Survival if the mean `argument` were this, and k were `steeper` by this factor."""
        each = zip(self.offsets.T.copy(), self.counts.T.copy(), strict=True)
        hazard = sum(count * _hazard(response, argument + steeper * offset) for offset, count in each)
        return response.up * np.exp(-hazard)


@np.errstate(all="ignore")
def over_periods(response: DoseResponse, arguments: Floats) -> tuple[Floats, Floats, PeriodDoses]:
    """From an array of points by periods: survival, each period's weight in the mean, and the classes."""
    sigmoid, ranked = response.sigmoid, -np.sort(-arguments, axis=1)
    weights = sigmoid.density(arguments) / _share(response, sigmoid.surviving(functions, arguments))
    weights += 1e-200 * (arguments == ranked[:, :1])
    weights *= 1 / weights.sum(axis=1, keepdims=True)
    mean = np.maximum(np.einsum("ap,ap->a", weights, arguments), UNHURT)

    firsts, hazards = _RANKS[arguments.shape[1] > _RANKS], np.maximum(_hazard(response, ranked), 1e-200)
    total = np.add.reduceat(hazards, firsts, axis=1)
    centres = np.add.reduceat(hazards * ranked, firsts, axis=1) / total
    counts = total / np.maximum(_hazard(response, centres), 1e-200)
    counts = np.minimum(counts, np.diff([*firsts, ranked.shape[1]]) * 2)
    return (
        response.up * np.exp(-total.sum(axis=1)),
        weights,
        PeriodDoses(mean, centres - mean[:, None], counts),
    )
