"""A path of temperatures, linear between readings, as the stretches over which its dose has a closed form."""

from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Flags, Floats, Integers


class Stretches(NamedTuple):
    """Linear pieces of a path, each from `start` to `end` degrees.

    `stops` counts the pieces before each reading.
    """

    duration: Floats
    start: Floats
    end: Floats
    stops: Integers

    @property
    def middle(self) -> Floats:
        return (self.start + self.end) / 2


def cut(temp: Floats, steps: Floats, at: Floats) -> Stretches:
    """Cut a path wherever it crosses one of the sorted temperatures `at`. `steps` are its durations."""
    first, last = temp[:-1], temp[1:]
    lowest = np.searchsorted(at, np.minimum(first, last), "right")
    crossings = np.maximum(np.searchsorted(at, np.maximum(first, last), "left") - lowest, 0)
    stops = np.concatenate([[0], np.cumsum(crossings + 1)])
    step = np.repeat(np.arange(len(first)), crossings + 1)
    rank, count, rise = np.arange(stops[-1]) - stops[step], crossings[step], (last - first)[step]
    crossed = at.take(lowest[step] + np.where(rise > 0, rank, count - 1 - rank), mode="clip")
    end = np.where(rank < count, crossed, last[step])
    start = np.concatenate([first[:1], end[:-1]])
    share = np.divide(end - start, rise, out=np.ones(len(end)), where=count > 0)
    return Stretches(steps[step] * share, start, end, stops)


class Exposure(NamedTuple):
    """Stretches, placed among the knots between which the log of the damage rate is linear.

    Attributes
    ----------
    cell, start, end
        The knot below each stretch, and the stretch's ends as shares of the way to the next knot.
    duration
        The time for which it does damage.
    elapsed
        The time that it lasts.
    repair
        The lethal doses that it could repair.
    stops
        The number of stretches before each reading.
    resets
        The readings after which the dose starts again from zero, in an unhurt animal.
    """

    cell: Integers
    start: Floats
    end: Floats
    duration: Floats
    elapsed: Floats
    repair: Floats
    stops: Integers
    resets: Flags

    @classmethod
    def of(cls, stretches: Stretches, knots: Floats) -> "Exposure":
        """The exposure without repair. The knots span the stretches, and lie inside none of them."""
        cell = np.clip(np.searchsorted(knots, stretches.middle) - 1, 0, len(knots) - 2)
        origin, width = knots[cell], np.diff(knots)[cell]
        start, end = (stretches.start - origin) / width, (stretches.end - origin) / width
        time, stops = stretches.duration, stretches.stops
        return cls(cell, start, end, time, time, np.zeros(len(cell)), stops, np.zeros(len(stops), bool))
