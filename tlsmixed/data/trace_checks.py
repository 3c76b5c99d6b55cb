"""Signs that a record cannot give the dose: error codes, mixed loggers, and readings too far apart.

Each is told from a set programme, which may also leap, zigzag and take long steps. Thresholds are in Celsius
degrees. None depends on a fit's estimates.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.data.temperature import CELSIUS, TEMP_UNITS, TempUnit
from tlsmixed.errors import DataError, DataWarning, Diagnostic, listing
from tlsmixed.numerics.functions import Numeric

#: How to overrule any of these checks.
IF_EXACT = "If the trace is right as it stands, as the corners of a programme are, pass exact=True."
_ONE_LOGGER = (
    "Mixing loggers understates the injury at the harsher one. Pass each alone, as from "
    "logger.groupby('sensor'), or average them first if they measure one place."
)
# A usual z, by which readings are weighted for the damage that they do.
_Z = 4.0
# Degrees past the mildest and the harshest assay from which no reading is believed, and past the harshest
# from which half of a long record is not.
_IMPLAUSIBLE, _OTHER_SCALE = (100.0, 40.0), 15.0
# What common sensors report on failure or at the ends of their range, also as converted from Celsius.
_CODES = [
    unit.from_celsius(code)
    for code in (85, 99, 99.9, 99.99, 125, 127, 128, -40, -55, -88.8, -99, -99.9, -99.99, -127, -128)
    for unit in TEMP_UNITS.values()
]
# The leap from which one of those is taken for a code, and from which any other reading is.
_CODE_LEAP, _ANY_LEAP = 15.0, 25.0
# Degrees beyond the assays to which a programme may well go.
_REACH = 10.0
# A programme has at most this many set points. Fewer readings than this show no pattern.
_FEW = 12
# The SD among readings of one time from which their mean misleads: the dose is then a fifth too small.
_DISAGREEMENT = 0.35
# Peaks cut by these many degrees are reported, and refused. They shrink the dose by 13% and 35%.
_CUT_NOTED, _CUT_REFUSED = 0.25, 0.75
# The steps in which a zigzag is sought, eight of its cycles at least.
_BLOCKS = (96, 512)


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
        return 10 ** ((past - past.max()) / _Z)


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


def _usual_step(steps: Floats) -> tuple[float, bool]:
    """The median step, and whether most are about that long, as by a logger's clock."""
    usual = float(np.quantile(steps, 0.5, method="lower"))
    return usual, bool(np.mean(np.abs(steps - usual) <= 0.11 * usual) > 0.6)


def _runs(changes: Flags) -> tuple[Integers, Integers]:
    """Where each run starts and stops, from whether a new one begins after each item but the last."""
    edges = np.flatnonzero(np.r_[True, changes, True])
    return edges[:-1], edges[1:]


def refuse_other_scale(record: Readings, assayed: Assayed) -> None:
    """A cool record in Fahrenheit has no single reading that Celsius rules out."""
    usual = float(np.median(record.temp))
    if record.hours[-1] >= 12 and assayed.past(usual) > _OTHER_SCALE:
        raise DataError(
            f"The trace's median is {usual:g}, and the assays ran from {assayed.coolest:g} to "
            f"{assayed.hottest:g}, so it looks like another temperature scale. Convert it to the assay's. "
            "If it is right, state the range of real readings in valid=."
        )


def refuse_codes(record: Readings, assayed: Assayed, range_stated: bool) -> None:
    """An error code is a run of one value between two leaps. With a stated range, only known ones count."""
    starts, stops = _runs(np.diff(record.temp) != 0)
    if len(starts) < 2:
        return
    value, single = record.temp[starts], stops - starts == 1
    rises = np.diff(value) / assayed.unit.degree
    before, after = np.r_[-rises[0], rises], np.r_[-rises, rises[-1]]
    leap = np.minimum(np.abs(before), np.abs(after))
    # Real heat fades, but after a code the record goes on from where it was.
    leap[(before * after < 0) | (single & (np.abs(before - after) > leap / 2))] = 0
    if len(record.temp) < _FEW / 2:  # the ends of a ramp
        leap[[0, -1]] = 0
    past = assayed.past(value)
    may_be_set = len(record.temp) < _FEW or not single.any()
    codes = leap >= _CODE_LEAP
    codes[codes] = np.isclose(value[codes, None], _CODES, rtol=0, atol=1e-3).any(axis=1)
    if may_be_set:
        codes &= np.abs(value - np.clip(value, *assayed[:2])) > _REACH * assayed.unit.degree
    elif not range_stated:
        around = np.r_[np.inf, np.inf, np.abs(rises), np.inf, np.inf]
        abrupt = leap >= np.maximum(_ANY_LEAP, 4 * np.minimum(around[:-3], around[3:]))
        codes |= abrupt & (past > np.where(single, 0, _REACH))
    if codes.any():
        rows = np.flatnonzero(np.repeat(codes, stops - starts))
        raise DataError(
            f"The trace leaps to readings that look like error codes: {record.shown(rows)}. State the range "
            "of real readings in valid=(lowest, highest), so that the rest count as missing, or blank them "
            f"with trace.mask(trace == {record.temp[rows[0]].item()!r}). {IF_EXACT}"
        )


def refuse_disagreement(record: Readings, spread: Floats, assayed: Assayed, what: str) -> None:
    """Refuse means that understate the dose. `spread` is the SD of the readings behind each."""
    spread = np.where(_clocks_went_back(record, spread > 0), 0.0, spread)
    if not spread.any():
        return
    spans = np.gradient(record.hours)
    if len(rows := np.flatnonzero(spread)) >= _FEW and np.ptp(record.hours[rows]) > np.ptp(record.hours) / 2:
        # A second logger that reads seldom must not hide among the first's readings.
        spans = spans * (spread > 0)
    means, harsher = assayed.damage(record.temp + assayed.sign * np.outer([0, 1], spread)) * spans
    if harsher.sum() > means.sum() * 10 ** (_DISAGREEMENT / _Z):
        worst = (harsher - means).argmax()
        raise DataError(
            f"The trace looks like more than one logger: {what}, and they disagree, most of all at "
            f"{record.time[worst]}. {_ONE_LOGGER} If the clocks went back, give the stamps "
            f"their zone with tz_localize. {IF_EXACT}"
        )


def _clocks_went_back(record: Readings, repeated: Flags) -> Flags:
    """The times within an hour of the night that a clock with no zone may have shown twice."""
    found = np.zeros(len(repeated), bool)
    if record.is_dated and record.time.tz is None and repeated.any():
        rows = np.flatnonzero(repeated)
        starts, stops = _runs(np.diff(record.hours[rows]) > 24)
        for first, last in zip(rows[starts], rows[stops - 1], strict=True):
            at_night = record.time[first].hour in (22, 23, 0, 1, 2, 3)
            brief = record.hours[last] - record.hours[first] < 1.001
            found[first : last + 1] = at_night and brief and first > 0 and last < len(found) - 1
    return found


def refuse_stacked(given: Readings, record: Readings, assayed: Assayed) -> None:
    """Where the `given` order starts again on a logger's clock, the parts must agree as they overlap."""
    parts = [slice(*ends) for ends in zip(*_runs(np.diff(given.hours) < 0), strict=True)]
    if len(parts) < 2 or 5 * len(parts) > len(given.temp):
        return
    count, total, squares = np.zeros((3, len(record.hours)))
    for hours, temp in ((given.hours[part], given.temp[part]) for part in parts):
        usual, regular = _usual_step(np.diff(hours)) if len(hours) >= 5 else (0, False)
        if regular and usual < 5:  # not the same hour of each day, as from a melted table
            rows = np.arange(*np.searchsorted(record.hours, hours[[0, -1]]))
            after = np.searchsorted(hours, record.hours[rows], "right").clip(1, len(hours) - 1)
            rows = rows[hours[after] - hours[after - 1] < 2 * usual]  # it says nothing within its gaps
            offset = np.interp(record.hours[rows], hours, temp) - record.temp[rows]
            count[rows] += 1
            total[rows] += offset
            squares[rows] += offset**2
    mean = total / count.clip(1)
    spread = np.sqrt(np.maximum(squares / count.clip(1) - mean**2, 0)) * (count > 1)
    what = f"it starts again at {given.time[parts[1].start]}, so that its parts overlap"
    refuse_disagreement(record._replace(temp=record.temp + mean), spread, assayed, what)


def refuse_off_clock(record: Readings, assayed: Assayed) -> None:
    """Lone readings between a logger's ticks, or moments after them, must agree with those."""
    steps, rises = np.diff(record.hours), np.diff(record.temp)
    tick = np.quantile(steps, 0.75)
    if tick >= 3 or np.mean(rises[steps >= tick] == 0) >= 0.9:  # a programme's holds
        return
    spans = steps[:-1] + steps[1:]
    off_chord = (rises[:-1] * steps[1:] - rises[1:] * steps[:-1]) / np.where(spans > 0, spans, np.inf)
    for extra, offset in ((steps < tick / 8, rises), (spans < 1.1 * tick, off_chord)):
        lone = np.flatnonzero(extra & ~np.r_[False, extra[:-1]] & ~np.r_[extra[1:], False])
        if len(lone) >= _FEW:
            own = record.take(lone + 1)
            # An SD would be half the offset. It is taken as less, since one noisy logger has offsets too.
            middles, spread = own._replace(temp=own.temp - offset[lone] / 2), np.abs(offset[lone]) / 4
            refuse_disagreement(middles, spread, assayed, "readings come on two clocks")


def refuse_interleaved(record: Readings, assayed: Assayed) -> None:
    """Loggers that take turns make steps that reverse at once, as noise does, but in a fixed pattern."""
    steps = np.diff(record.temp) / assayed.unit.degree
    if len(steps) < (_FEW - 1 if record.is_dated else 2 * _FEW):
        return
    # Less the day's own rise and fall, a zigzag shows sooner, but any sharp edge reverses a little too.
    detrended = np.diff(np.r_[steps[0], steps, steps[-1]], 2) / -4
    for size in sorted({min(size, len(steps)) for size in _BLOCKS}):
        for moves, reversal in ((steps, -0.3), (detrended, -0.85)):
            for first, cycle in _zigzags(moves, size, reversal):
                if not _is_set_cycle(record.take(first + np.arange(size + 1)), cycle):
                    start = min(first + np.abs(moves[first : first + size]).argmax(), len(steps) - 3)
                    raise DataError(
                        "The trace looks like more than one logger, taking turns: it zigzags in a fixed "
                        f"pattern, as in {record.shown(start + np.arange(4))}. {_ONE_LOGGER} {IF_EXACT}"
                    )


def _zigzags(moves: Floats, size: int, reversal: float) -> Iterator[tuple[int, int]]:
    """The start and the cycle of each block whose moves are large, repeat, and correlate below `reversal`."""
    firsts = np.r_[0 : len(moves) - size : size // 2, len(moves) - size]
    blocks = moves[firsts[:, None] + np.arange(size)]
    energy = (blocks**2).sum(axis=1)
    rough = (energy > size * (2 * _DISAGREEMENT) ** 2) & (_lagged(blocks, 1) < reversal * energy)
    firsts, blocks, energy = firsts[rough], blocks[rough], energy[rough]
    for cycle in range(2, max(size // 8, 2) + 1):
        yield from ((first, cycle) for first in firsts[_lagged(blocks, cycle) > 0.75 * energy])


def _lagged(blocks: Floats, lag: int) -> Floats:
    return np.einsum("ij,ij->i", blocks[:, lag:], blocks[:, :-lag])


def _is_set_cycle(record: Readings, cycle: int) -> bool:
    """Whether a zigzag is as slow as the day, or returns exactly to set points."""
    if np.median(record.hours[cycle:] - record.hours[:-cycle]) > 6:
        return True
    steady = [np.ptp(record.temp[phase::cycle]) == 0 for phase in range(cycle)]
    if record.is_dated:
        return all(steady) and np.diff(record.hours).min() > 0.249
    return any(steady)


def check_spacing(record: Readings, assayed: Assayed, long_steps_meant: bool) -> Iterator[Diagnostic]:
    """Refuse readings too far apart to follow the day, and report those that only just do."""
    steps = np.diff(record.hours)
    step, regular = _usual_step(steps[steps > 0])
    if step < 1.9 or _is_corners(record, step, regular, record.is_dated and not long_steps_meant):
        return
    message = f"The trace's readings are {step:.3g} h apart"
    action = "Pass readings that are at most an hour or two apart."
    if step < 7:
        # A chord lies below a parabola by a twelfth of the second difference, on average.
        near = (steps[1:] < 1.5 * step) & (steps[:-1] < 1.5 * step)
        curvature = -assayed.sign * np.diff(record.temp, 2) * near / assayed.unit.degree
        cut = np.average(curvature / 12, weights=assayed.damage(record.temp[1:-1]))
        message += f", which cuts about {cut * assayed.unit.degree:.2g} degrees off its extremes"
        if cut < _CUT_REFUSED or step < 2.1:
            if cut > _CUT_NOTED:
                yield Diagnostic(
                    "sparse_readings", f"{message}.", f"Injury is understated. {action}", DataWarning
                )
            return
    raise DataError(
        f"{message}. That is too coarse to give the dose, which comes mostly from each day's extreme. "
        f"{action} Daily means will not do; from daily minima and maxima, make hourly values first. "
        + IF_EXACT
    )


def _is_corners(record: Readings, step: float, regular: bool, dated: bool) -> bool:
    """Whether long steps look like a programme's corners rather than a logger's readings or their means."""
    count = len(record.temp)
    if regular and step > 22:
        return count < 3 or (not dated and (count < 4 or _is_holds_and_ramps(record)))
    points = np.unique(record.temp)
    typed = not dated and np.allclose(points, points.round(2), rtol=0, atol=1e-9)  # unlike computed means
    few_set_points = len(points) <= _FEW and (typed or not regular)
    return count < 8 or few_set_points or _is_holds_and_ramps(record)


def _is_holds_and_ramps(record: Readings) -> bool:
    """Whether the trace bends only where a hold starts or ends."""
    steps, rises = np.diff(record.hours), np.diff(record.temp)
    straight = np.isclose(rises[1:] * steps[:-1], rises[:-1] * steps[1:], rtol=1e-9, atol=0)
    return bool((straight | (rises[1:] == 0) | (rises[:-1] == 0)).all())


def is_programme(record: Readings) -> bool:
    """Whether a trace is the corners of holds and ramps by turns, so that it has no gaps."""
    held = np.diff(record.temp) == 0
    return len(held) > 1 and bool((held[1:] != held[:-1]).all())
