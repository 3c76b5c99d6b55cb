"""Survival over many periods, each with its own dose, in a form that a band can evaluate quickly."""

from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine.dose import UNHURT
from tlsmixed.models.tls.lethal_time import DoseResponse
from tlsmixed.numerics import complex_step
from tlsmixed.numerics.functions import Numeric

# Periods are ranked from the harshest, and a class starts at each of these ranks.
_RANKS = np.array([0, 1, 2, 3, 5, 8, 14, 26, 52, 120])
_LEAST_SHARE = 1e-250  # of survivors, so that its log is finite


def _hazard(response: DoseResponse, argument: Numeric) -> Numeric:
    return -np.log(response.at_argument(argument) / response.up + _LEAST_SHARE)


class PeriodDoses(NamedTuple):
    """At each of some points, the sigmoid's arguments of several periods.

    Attributes
    ----------
    weights, argument
        How much survival depends on each period's argument, as shares, and the mean argument by those.
    offsets, counts
        Classes of similar periods. Each kills as many as `counts` periods at `offsets` from the mean would.
    """

    weights: Floats
    argument: Floats
    offsets: Floats
    counts: Floats

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, response: DoseResponse, arguments: Floats) -> "PeriodDoses":
        """From an array of points by periods."""
        slopes = complex_step.derivative(lambda at: _hazard(response, at), arguments)
        weights = np.maximum(slopes, 0) + 1e-200 * (arguments == arguments.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        mean = np.maximum((weights * arguments).sum(axis=1), UNHURT)

        ranked, firsts = -np.sort(-arguments, axis=1), _RANKS[arguments.shape[1] > _RANKS]
        hazards = np.maximum(_hazard(response, ranked), 0) + 1e-200
        total = np.add.reduceat(hazards, firsts, axis=1)
        centres = np.add.reduceat(hazards * ranked, firsts, axis=1) / total
        counts = total / (np.maximum(_hazard(response, centres), 0) + 1e-200)
        return cls(
            weights,
            mean,
            centres - mean[:, None],
            np.minimum(counts, np.diff([*firsts, ranked.shape[1]]) * 2),
        )

    def survival(self, response: DoseResponse, argument: Numeric, steeper: Numeric) -> Numeric:
        """Survival if the mean `argument` were this, and k were `steeper` by this factor."""
        each = zip(self.offsets.T, self.counts.T, strict=True)
        hazard = sum(count * _hazard(response, argument + steeper * offset) for offset, count in each)
        return response.up * np.exp(-hazard)
