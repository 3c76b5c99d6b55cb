"""The periods of a trace, after each of which the dose starts again."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.data.durations import one_hour
from tlsmixed.data.trace import in_hours, read_clock

_INSTANT = 1e-7  # hours: times this close differ only by rounding
_MOST_EMPTY_PERIODS = 100_000


def period_ends(time: pd.Index, time_unit: str | None, period: Any) -> Floats:
    """The hours from the first of some rising times to the end of each period that ends before the last.

    Periods are counted from the first day's midnight by the local clock, or from 0 if there are no dates.
    """
    length, span = in_hours(period, time_unit, "reset"), read_clock(time[[0, -1]], time_unit)[1][-1]
    if span / length > len(time) + _MOST_EMPTY_PERIODS:
        raise ValueError(f"reset={period!r} is much shorter than the time between the trace's readings.")
    ends = length * np.arange(1, (span + 25) // length + 2)
    if isinstance(time, pd.DatetimeIndex):
        clock = time[:1].tz_localize(None).normalize()[0] + pd.to_timedelta(ends, "h").round("us")
        clock = clock.tz_localize(time.tz, ambiguous=np.ones(len(ends), bool), nonexistent="shift_forward")
        ends = ((clock - time[0]) / pd.Timedelta(hours=1)).to_numpy()
    else:
        first = time[0] / (one_hour(time_unit, "reset") if time_unit else pd.Timedelta(hours=1))
        ends -= first % length
    return np.unique(ends[(ends > _INSTANT) & (ends < span - _INSTANT)])


class Periods(NamedTuple):
    """A clock with a reading added wherever a period ends between two.

    `place` is each reading's position among the given ones, which is fractional for those that were added.
    """

    place: Floats
    steps: Floats
    is_end: Flags

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, hours: Floats, steps: Floats, ends: Floats) -> "Periods":
        after = np.searchsorted(hours, ends - _INSTANT)
        share = np.where(hours[after] - ends > _INSTANT, (hours[after] - ends) / np.diff(hours)[after - 1], 0)
        place = np.union1d(np.arange(len(hours), dtype=float), after - share)
        return cls(place, steps[place[:-1].astype(int)] * np.diff(place), np.isin(place, after - share))

    def filled(self, temp: Floats) -> Floats:
        """The temperatures along the first axis, with those of the added readings."""
        if len(self.place) == len(temp):
            return temp
        added = self.place[self.place % 1 > 0]
        before, share = added.astype(int), (added % 1).reshape((-1,) + (1,) * (temp.ndim - 1))
        between = temp[before] + share * (temp[before + 1] - temp[before].astype(float))
        return np.insert(temp.astype(float, copy=False), before + 1, between, axis=0)

    def runs(self, pieces: Sequence[Floats]) -> Iterator[tuple[Floats, Floats, Integers]]:
        """For temperatures that come in pieces of time: `filled` runs, their steps and the steps' periods."""
        period, first = np.cumsum(self.is_end[:-1], dtype=np.intp), 0
        joints = (np.array([early[-1], late[0]]) for early, late in pairwise(pieces))
        for temp in (pieces[0], *chain.from_iterable(zip(joints, pieces[1:], strict=True))):
            start, end = np.searchsorted(self.place, [first, first + len(temp) - 1])
            own = self._replace(place=self.place[start : end + 1] - first)
            yield own.filled(temp), self.steps[start:end], period[start:end]
            first += len(temp) - 1
