"""A trace's raw readings, and the assays against which they are judged."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.data.temperature import CELSIUS, TempUnit
from tlsmixed.errors import listing
from tlsmixed.numerics.functions import Numeric

#: How to overrule any check of a trace.
IF_EXACT = "If the trace is right as it stands, as the corners of a programme are, pass exact=True."
#: The z by which readings are weighted for the damage that they do.
USUAL_Z = 4.0
#: A programme has at most this many set points. Fewer readings than this show no pattern.
FEW = 12
# Celsius degrees past the mildest and the harshest assay from which no reading is believed.
_IMPLAUSIBLE = (100.0, 40.0)
# A logger's clock keeps this share of its steps within this share of the median.
_MOST_STEPS, _JITTER = 0.6, 0.11


class Assayed(NamedTuple):
    """What a trace is judged against: the assays' range, their `sign` (-1 under cold), and their unit."""

    coolest: float
    hottest: float
    sign: int = 1
    unit: TempUnit = CELSIUS

    @property
    def plausible(self) -> tuple[float, float]:
        below, above = _IMPLAUSIBLE[:: self.sign]
        return self.coolest - below * self.unit.degree, self.hottest + above * self.unit.degree

    def past(self, temp: Numeric) -> Numeric:
        """Celsius degrees beyond the harshest assay."""
        return (temp - self.hottest if self.sign > 0 else self.coolest - temp) / self.unit.degree

    def damage(self, temp: Floats) -> Floats:
        """A rough rate of damage, as a share of the greatest."""
        past = self.past(temp)
        return 10 ** ((past - past.max()) / USUAL_Z)


class Readings(NamedTuple):
    """Temperatures, their times as given, and the hours from the first of those."""

    time: pd.Index
    hours: Floats
    temp: Floats

    def take(self, rows: Integers | Flags) -> "Readings":
        return Readings(self.time[rows], self.hours[rows], self.temp[rows])

    def shown(self, rows: Integers) -> str:
        return listing([f"{self.temp[row]:g} at {self.time[row]}" for row in rows[:4]], len(rows))

    @property
    def is_dated(self) -> bool:
        return isinstance(self.time, pd.DatetimeIndex)


def usual_step(steps: Floats) -> tuple[float, bool]:
    """The median step, and whether most are about that long, as by a logger's clock."""
    usual = float(np.quantile(steps, 0.5, method="lower"))
    return usual, bool(np.mean(np.abs(steps - usual) <= _JITTER * usual) > _MOST_STEPS)


def runs(changes: Flags) -> tuple[Integers, Integers]:
    """Where each run starts and stops, from whether a new one begins after each item but the last."""
    edges = np.flatnonzero(np.r_[True, changes, True])
    return edges[:-1], edges[1:]
