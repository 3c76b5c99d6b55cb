"""Signs that one logger's record cannot give the dose: another scale, error codes, or too few readings.

Each is told from a set programme, which may also leap and take long steps. Thresholds are in Celsius degrees
and in hours. None depends on a fit's estimates.
"""

from collections.abc import Iterator

import numpy as np

from tlsmixed.data.temperature import TEMP_UNITS
from tlsmixed.data.trace_readings import FEW, IF_EXACT, Assayed, Readings, runs, usual_step
from tlsmixed.errors import DataError, DataWarning, Diagnostic

# A record is on another scale if it lasts this long, and half of it is this far past the harshest assay.
_LONG_RECORD, _OTHER_SCALE = 12, 15.0
# What common sensors report on failure or at the ends of their range, also as converted from Celsius.
_CODES = [
    unit.from_celsius(code)
    for code in (85, 99, 99.9, 99.99, 125, 127, 128, -40, -55, -88.8, -99, -99.9, -99.99, -127, -128)
    for unit in TEMP_UNITS.values()
]
# The leap from which one of those is taken for a code, and from which any other reading is.
_CODE_LEAP, _ANY_LEAP = 15.0, 25.0
# Degrees beyond the assays to which a programme may well go.
_PROGRAMME_MARGIN = 10.0
# Steps are judged from about 2 hours, may be refused above that, and always are from 7. 22 is a day's.
_JUDGED_STEP, _REFUSABLE_STEP, _REFUSED_STEP, _DAILY_STEP = 1.9, 2.1, 7, 22
# Peaks cut by these many degrees are reported, and refused. They shrink the dose by 13% and 35%.
_CUT_NOTED, _CUT_REFUSED = 0.25, 0.75


def refuse_other_scale(record: Readings, assayed: Assayed) -> None:
    """A cool record in Fahrenheit has no single reading that Celsius rules out."""
    usual = float(np.median(record.temp))
    if record.hours[-1] >= _LONG_RECORD and assayed.past(usual) > _OTHER_SCALE:
        raise DataError(
            f"The trace's median is {usual:g}, and the assays ran from {assayed.coolest:g} to "
            f"{assayed.hottest:g}, so it looks like another temperature scale. Convert it to the assay's. "
            "If it is right, state the range of real readings in valid=."
        )


def refuse_codes(record: Readings, assayed: Assayed, range_stated: bool) -> None:
    """An error code is a run of one value between two leaps. With a stated range, only known ones count."""
    starts, stops = runs(np.diff(record.temp) != 0)
    if len(starts) < 2:
        return
    value, single = record.temp[starts], stops - starts == 1
    rises = np.diff(value) / assayed.unit.degree
    before, after = np.r_[-rises[0], rises], np.r_[-rises, rises[-1]]
    leap = np.minimum(np.abs(before), np.abs(after))
    # Real heat fades, but after a code the record goes on from where it was.
    leap[(before * after < 0) | (single & (np.abs(before - after) > leap / 2))] = 0
    if len(record.temp) < FEW / 2:  # the ends of a ramp
        leap[[0, -1]] = 0
    past = assayed.past(value)
    may_be_set = len(record.temp) < FEW or not single.any()
    codes = leap >= _CODE_LEAP
    codes[codes] = np.isclose(value[codes, None], _CODES, rtol=0, atol=1e-3).any(axis=1)
    if may_be_set:
        codes &= np.abs(value - np.clip(value, *assayed[:2])) > _PROGRAMME_MARGIN * assayed.unit.degree
    elif not range_stated:
        around = np.r_[np.inf, np.inf, np.abs(rises), np.inf, np.inf]
        abrupt = leap >= np.maximum(_ANY_LEAP, 4 * np.minimum(around[:-3], around[3:]))
        codes |= abrupt & (past > np.where(single, 0, _PROGRAMME_MARGIN))
    if codes.any():
        rows = np.flatnonzero(np.repeat(codes, stops - starts))
        raise DataError(
            f"The trace leaps to readings that look like error codes: {record.shown(rows)}. State the range "
            "of real readings in valid=(lowest, highest), so that the rest count as missing, or blank them "
            f"with trace.mask(trace == {record.temp[rows[0]].item()!r}). {IF_EXACT}"
        )


def check_spacing(record: Readings, assayed: Assayed, long_steps_meant: bool) -> Iterator[Diagnostic]:
    """Refuse readings too far apart to follow the day, and report those that only just do."""
    steps = np.diff(record.hours)
    step, regular = usual_step(steps[steps > 0])
    if step < _JUDGED_STEP or _is_corners(record, step, regular, record.is_dated and not long_steps_meant):
        return
    message = f"The trace's readings are {step:.3g} h apart"
    action = "Pass readings that are at most an hour or two apart."
    if step < _REFUSED_STEP:
        # A chord lies below a parabola by a twelfth of the second difference, on average.
        near = (steps[1:] < 1.5 * step) & (steps[:-1] < 1.5 * step)
        curvature = -assayed.sign * np.diff(record.temp, 2) * near / assayed.unit.degree
        cut = np.average(curvature / 12, weights=assayed.damage(record.temp[1:-1]))
        message += f", which cuts about {cut * assayed.unit.degree:.2g} degrees off its extremes"
        if cut < _CUT_REFUSED or step < _REFUSABLE_STEP:
            if cut > _CUT_NOTED:
                yield Diagnostic(
                    "sparse_readings", f"{message}.", f"Their effect is understated. {action}", DataWarning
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
    if regular and step > _DAILY_STEP:
        return count < 3 or (not dated and (count < 4 or _is_holds_and_ramps(record)))
    points = np.unique(record.temp)
    typed = not dated and np.allclose(points, points.round(2), rtol=0, atol=1e-9)  # unlike computed means
    few_set_points = len(points) <= FEW and (typed or not regular)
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
