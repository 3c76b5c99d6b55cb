"""Signs that a record mixes several loggers: shared times, overlapping parts, two clocks, or a zigzag.

Each is told from a set programme, which may also zigzag. Thresholds are in Celsius degrees and in hours.
"""

from collections.abc import Iterator

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.data.trace_readings import FEW, IF_EXACT, USUAL_Z, Assayed, Readings, runs, usual_step
from tlsmixed.errors import DataError

_ONE_LOGGER = (
    "Mixing loggers understates the injury at the harsher one. Pass each alone, as from "
    "logger.groupby('sensor'), or average them first if they measure one place."
)
# The SD among readings of one time from which their mean misleads: the dose is then a fifth too small.
_DISAGREEMENT = 0.35
# The hours at which clocks go back.
_NIGHT = (22, 23, 0, 1, 2, 3)
# A part of a record is a logger's own if it has this many readings, less than this many hours apart.
_SHORTEST_PART, _SLOWEST_PART = 5, 5
# The steps in which a zigzag is sought, and the cycles of it that they must hold.
_BLOCKS, _CYCLES = (96, 512), 8
# A zigzag's correlation from step to step is below these, as read and detrended.
_REVERSAL, _DETRENDED_REVERSAL = -0.3, -0.85
# Its correlation from cycle to cycle is above this.
_REPETITION = 0.75
# A cycle of over this many hours may be the day's own, and a programme's step lasts a quarter of an hour.
_SLOW_CYCLE, _QUICKEST_SET_STEP = 6, 0.249


def refuse_mixed_loggers(given: Readings, record: Readings, spread: Floats, assayed: Assayed) -> None:
    """`record` is the `given` readings in order, and `spread` the SD of those that it has averaged."""
    _refuse_disagreement(record, spread, assayed, "different readings share their times")
    _refuse_stacked(given, record, assayed)
    _refuse_off_clock(record, assayed)
    _refuse_interleaved(record, assayed)


def _refuse_disagreement(record: Readings, spread: Floats, assayed: Assayed, what: str) -> None:
    """Refuse means that understate the dose. `spread` is the SD of the readings behind each."""
    spread = np.where(_clocks_went_back(record, spread > 0), 0.0, spread)
    if not spread.any():
        return
    spans = np.gradient(record.hours)
    if len(rows := np.flatnonzero(spread)) >= FEW and np.ptp(record.hours[rows]) > np.ptp(record.hours) / 2:
        # A second logger that reads seldom must not hide among the first's readings.
        spans = spans * (spread > 0)
    means, harsher = assayed.damage(record.temp + assayed.sign * np.outer([0, 1], spread)) * spans
    if harsher.sum() > means.sum() * 10 ** (_DISAGREEMENT / USUAL_Z):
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
        starts, stops = runs(np.diff(record.hours[rows]) > 24)
        for first, last in zip(rows[starts], rows[stops - 1], strict=True):
            at_night = record.time[first].hour in _NIGHT
            brief = record.hours[last] - record.hours[first] < 1.001
            found[first : last + 1] = at_night and brief and first > 0 and last < len(found) - 1
    return found


def _refuse_stacked(given: Readings, record: Readings, assayed: Assayed) -> None:
    """Where the `given` order starts again on a logger's clock, the parts must agree as they overlap."""
    parts = [slice(*ends) for ends in zip(*runs(np.diff(given.hours) < 0), strict=True)]
    if len(parts) < 2 or _SHORTEST_PART * len(parts) > len(given.temp):
        return
    count, total, squares = np.zeros((3, len(record.hours)))
    for hours, temp in ((given.hours[part], given.temp[part]) for part in parts):
        usual, regular = usual_step(np.diff(hours)) if len(hours) >= _SHORTEST_PART else (0, False)
        if regular and usual < _SLOWEST_PART:  # not the same hour of each day, as from a melted table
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
    _refuse_disagreement(record._replace(temp=record.temp + mean), spread, assayed, what)


def _refuse_off_clock(record: Readings, assayed: Assayed) -> None:
    """Lone readings between a logger's ticks, or moments after them, must agree with those."""
    steps, rises = np.diff(record.hours), np.diff(record.temp)
    tick = np.quantile(steps, 0.75)
    if tick >= 3 or np.mean(rises[steps >= tick] == 0) >= 0.9:  # a programme's holds
        return
    spans = steps[:-1] + steps[1:]
    off_chord = (rises[:-1] * steps[1:] - rises[1:] * steps[:-1]) / np.where(spans > 0, spans, np.inf)
    for extra, offset in ((steps < tick / 8, rises), (spans < 1.1 * tick, off_chord)):
        lone = np.flatnonzero(extra & ~np.r_[False, extra[:-1]] & ~np.r_[extra[1:], False])
        if len(lone) >= FEW:
            own = record.take(lone + 1)
            # An SD would be half the offset. It is taken as less, since one noisy logger has offsets too.
            middles, spread = own._replace(temp=own.temp - offset[lone] / 2), np.abs(offset[lone]) / 4
            _refuse_disagreement(middles, spread, assayed, "readings come on two clocks")


def _refuse_interleaved(record: Readings, assayed: Assayed) -> None:
    """Loggers that take turns make steps that reverse at once, as noise does, but in a fixed pattern."""
    steps = np.diff(record.temp) / assayed.unit.degree
    if len(steps) < (FEW - 1 if record.is_dated else 2 * FEW):
        return
    # Less the day's own rise and fall, a zigzag shows sooner, but any sharp edge reverses a little too.
    detrended = np.diff(np.r_[steps[0], steps, steps[-1]], 2) / -4
    for size in sorted({min(size, len(steps)) for size in _BLOCKS}):
        for moves, reversal in ((steps, _REVERSAL), (detrended, _DETRENDED_REVERSAL)):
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
    for cycle in range(2, max(size // _CYCLES, 2) + 1):
        yield from ((first, cycle) for first in firsts[_lagged(blocks, cycle) > _REPETITION * energy])


def _lagged(blocks: Floats, lag: int) -> Floats:
    return np.einsum("ij,ij->i", blocks[:, lag:], blocks[:, :-lag])


def _is_set_cycle(record: Readings, cycle: int) -> bool:
    """Whether a zigzag is as slow as the day, or returns exactly to set points."""
    if np.median(record.hours[cycle:] - record.hours[:-cycle]) > _SLOW_CYCLE:
        return True
    steady = [np.ptp(record.temp[phase::cycle]) == 0 for phase in range(cycle)]
    if record.is_dated:
        return all(steady) and np.diff(record.hours).min() > _QUICKEST_SET_STEP
    return any(steady)
