"""`RidgeCoordinates` that keep a temperature in order with a curve's limits, and still as those run off."""

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Numeric

_LEAST_GAP = 1e-12


def margins(lowest: Numeric, highest: Numeric, coolest: float, hottest: float) -> tuple[Numeric, Numeric]:
    """The parts of a range, below and above, that are too far from the data to hold Topt."""
    span = hottest - coolest
    return _eased(coolest - span - lowest, span), _eased(highest - hottest - span, span)


def _eased(excess: Numeric, span: float) -> Numeric:
    """The positive part of an excess, rounded off. Most often there is none."""
    if not (is_positive := excess.real > 0).any():
        return 0.0
    excess = excess * is_positive
    return excess**2 / (excess + span)


class BelowTmax:
    """The coordinate is the log of the parameter's distance below Tmax."""

    def __init__(self, name: str) -> None:
        self.parameters = (name,)

    def _top(self, reads: Numeric, assayed: tuple[float, float]) -> Numeric:
        return reads[..., 2] - margins(reads[..., 1], reads[..., 2], *assayed)[1]

    def linked(self, which: Integers, reads: Numeric, assayed: tuple[float, float]) -> Numeric:
        return self._top(reads, assayed) - np.ptp(assayed) * np.exp(reads[..., 0])

    def straightened(self, which: Integers, reads: Floats, assayed: tuple[float, float]) -> Floats:
        return np.log(np.maximum((self._top(reads, assayed) - reads[..., 0]) / np.ptp(assayed), _LEAST_GAP))


class InUpperHalf:
    """The coordinate is the logit of the parameter's place between the middle of the limits and Tmax."""

    def __init__(self, name: str) -> None:
        self.parameters = (name,)

    def _ends(self, reads: Numeric, assayed: tuple[float, float]) -> tuple[Numeric, Numeric]:
        middle = (reads[..., 1] + reads[..., 2]) / 2
        return middle + margins(middle, middle, *assayed)[0], reads[..., 2]

    def linked(self, which: Integers, reads: Numeric, assayed: tuple[float, float]) -> Numeric:
        lower, upper = self._ends(reads, assayed)
        return lower + (upper - lower) * functions.expit(reads[..., 0])

    def straightened(self, which: Integers, reads: Floats, assayed: tuple[float, float]) -> Floats:
        lower, upper = self._ends(reads, assayed)
        return functions.logit(np.clip((reads[..., 0] - lower) / (upper - lower), _LEAST_GAP, 1 - _LEAST_GAP))
