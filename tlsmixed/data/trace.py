"""A logger's record, cleaned into temperatures at rising times."""

import datetime
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Flags, Floats
from tlsmixed.data import trace_checks
from tlsmixed.data.durations import has_unit, one_hour, read_time
from tlsmixed.data.trace_mixing import refuse_mixed_loggers
from tlsmixed.data.trace_readings import IF_EXACT, Assayed, Readings
from tlsmixed.errors import DataError, DataWarning, Diagnostic, listing
from tlsmixed.storage import Stored

_UNITS = ("seconds", "minutes", "hours", "days")
_BRIDGES = {"linear": "crossed by a straight line", "skip": "counted as doing nothing"}
# By default a step is a gap if it is longer than both of these.
_GAP_HOURS, _GAP_STEPS = 2.0, 4


@dataclass(frozen=True, eq=False)
class Trace(Stored, kind="trace"):
    """Readings at rising times. `steps` holds the hours between them, with 0 for a jump or a skipped gap."""

    time: pd.Index
    temp: Floats
    steps: Floats
    concerns: tuple[Diagnostic, ...]


def read_trace(
    series: Any,
    assayed: Assayed,
    time_unit: str | None = None,
    gaps: str = "raise",
    max_gap: Any = None,
    valid: Any = None,
    exact: bool = False,
) -> Trace:
    """Clean a Series of temperatures, and refuse one that cannot give the dose. See `heat_injury`."""
    if not isinstance(series, pd.Series):
        raise DataError(
            f"The trace must be a Series of temperatures indexed by time, not a {type(series).__name__}. "
            "From a frame, pass logger.set_index('time')['temp']."
        )
    check_options(gaps, valid)
    temp = _temperatures(series, assayed.plausible, valid)
    stamps, hours = read_clock(series.index, time_unit)
    given = Readings(stamps, hours, temp).take(~np.isnan(hours + temp))
    if not len(given.hours) or np.ptp(given.hours) == 0:
        raise DataError("The trace needs usable readings at two or more different times.")
    record, spread = _merged(given, exact)
    concerns = _omissions(len(given.temp), len(temp), record.time[spread > 0])
    if not exact:
        refuse_mixed_loggers(given, record, spread, assayed)
        if valid is None:
            trace_checks.refuse_other_scale(record, assayed)
        trace_checks.refuse_codes(record, assayed, valid is not None)
        concerns += trace_checks.check_spacing(record, assayed, max_gap is not None)

    steps, clock = np.diff(record.hours), np.diff(np.unique(hours[~np.isnan(hours)]))
    gapless = max_gap is None and (exact or (gaps == "raise" and trace_checks.is_programme(record)))
    longest = np.inf if gapless else longest_step(max_gap, time_unit, clock)
    long = steps > longest * (1 + 1e-9)
    if long.any():
        concerns.append(bridged(record.time, steps, long, longest, gaps))
    return Trace(record.time, record.temp, np.where(long & (gaps == "skip"), 0.0, steps), tuple(concerns))


def check_options(gaps: str, valid: Any) -> None:
    if gaps not in ("raise", *_BRIDGES):
        raise ValueError(f"gaps must be 'raise', 'linear' or 'skip', not {gaps!r}.")
    if valid is not None and (np.shape(valid) != (2,) or not -np.inf < valid[0] < valid[1] < np.inf):
        raise ValueError(f"valid must be a rising pair of finite temperatures, not {valid!r}.")


def read_clock(index: pd.Index, time_unit: str | None) -> tuple[pd.Index, Floats]:
    """An index as datetimes, timedeltas or numbers, and the hours from its earliest time."""
    stamps = _stamps(index, time_unit)
    return stamps, _hours(stamps, time_unit)


def _merged(given: Readings, exact: bool) -> tuple[Readings, Floats]:
    """The readings in order of time, and the SD of those that share a time and were averaged.

    They are kept apart if they are the two sides of a programme's jump, to or from a held temperature.
    """
    ordered = given.take(np.argsort(given.hours, kind="stable"))
    distinct = ordered.take(np.r_[True, (np.diff(ordered.hours) > 0) | (np.diff(ordered.temp) != 0)])
    jumps, held = np.diff(distinct.hours) == 0, np.r_[False, np.diff(distinct.temp) == 0, False]
    in_order = (np.diff(given.hours) >= 0).all()
    if not jumps.any() or (in_order and (exact or (held[:-2] | held[2:])[jumps].all())):
        return distinct, np.zeros(len(distinct.temp))
    if exact:
        raise DataError(
            f"The trace has two temperatures at {distinct.time[jumps.argmax()]}, and is not in order. "
            "For a programme's jump, give the corners in their order. Pass each logger alone."
        )
    shared = pd.Series(ordered.temp).groupby(ordered.hours)
    firsts = ordered.take(np.r_[True, np.diff(ordered.hours) > 0])
    return firsts._replace(temp=shared.mean().to_numpy()), shared.std(ddof=0).to_numpy()


def _stamps(index: pd.Index, time_unit: str | None) -> pd.Index:
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    elif index.dtype.kind not in "iuf" and not isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        index = _parsed(index)
    if index.dtype.kind not in "iuf":
        if time_unit is not None:
            raise ValueError("time_unit is for a numeric index. This trace's index already holds times.")
        return index
    if time_unit not in _UNITS:
        raise DataError(
            "The trace has a numeric index, whose unit must be stated. Pass time_unit='seconds', 'minutes', "
            f"'hours' or 'days', not {time_unit!r}; or index the trace by its time stamps."
        )
    numbers = index.to_numpy(float, na_value=np.nan)
    return index if np.isfinite(numbers).all() else pd.Index(np.where(np.isinf(numbers), np.nan, numbers))


def _parsed(index: pd.Index) -> pd.Index:
    """Times held as objects. Stamps with several UTC offsets, as across daylight saving, become UTC."""
    values = list(index)
    present = [value for value in values if pd.notna(value)]
    if all(isinstance(value, datetime.timedelta) for value in present):
        return pd.TimedeltaIndex(values)
    if all(isinstance(value, datetime.datetime) for value in present):
        zones = {value.tzinfo for value in present}
        if len(zones) == 1 or None not in zones:
            return pd.DatetimeIndex(pd.to_datetime(values, utc=len(zones) > 1))
    raise DataError(
        f"The trace's index must hold datetimes, timedeltas or numbers, all of one kind; it begins with "
        f"{present[0]!r}. Convert it with pd.to_datetime, stating the format, and utc=True if offsets differ."
    )


def _hours(index: pd.Index, time_unit: str | None) -> Floats:
    """Elapsed time, which a change of the clocks does not touch."""
    elapsed = index - index.min() if len(index) else pd.TimedeltaIndex([])
    if isinstance(elapsed, pd.TimedeltaIndex):
        return (elapsed / pd.Timedelta(hours=1)).to_numpy()
    return elapsed.to_numpy(float, na_value=np.nan) / one_hour(time_unit, "The trace")


def _temperatures(series: pd.Series, plausible: tuple[float, float], valid: Any) -> Floats:
    def reject(bad: Flags, problem: str, remedy: str) -> None:
        if bad.any():
            shown = [f"{value!r} at {time}" for time, value in series[bad].head(3).items()]
            raise DataError(f"The trace {problem}: {listing(shown, int(bad.sum()))}. {remedy}")

    if series.dtype.kind in "bmM":
        raise DataError("The trace's values must be temperatures, and its index the times.")
    temp = pd.to_numeric(series, errors="coerce").to_numpy(float, na_value=np.nan)
    reject(
        np.isnan(temp) & series.notna().to_numpy(),
        "holds values that are not numbers",
        "Convert them, as with pd.to_numeric(trace, errors='coerce').",
    )
    if valid is None:
        reject(
            (temp < plausible[0]) | (temp > plausible[1]),
            "has readings that look like error codes, or another temperature scale than the assay's",
            "Convert it to the assay's scale, or blank those readings. In heat_injury and performance, "
            "valid=(lowest, highest) blanks all outside that range.",
        )
        return temp
    return np.where((temp >= valid[0]) & (temp <= valid[1]), temp, np.nan)


def _omissions(kept: int, given: int, averaged: pd.Index) -> list[Diagnostic]:
    concerns = []
    if kept < given:
        message = f"{given - kept:,} of {given:,} readings lack a time or a valid temperature."
        action = "They were left out, and the readings on either side joined."
        concerns.append(Diagnostic("missing_readings", message, action, DataWarning))
    if len(averaged):
        shown = listing([str(time) for time in averaged[:3]], len(averaged))
        message = f"Different readings share the times {shown}."
        action = "They were averaged. If the clocks went back, give the stamps their zone with tz_localize."
        concerns.append(Diagnostic("repeated_times", message, action, DataWarning))
    return concerns


def longest_step(max_gap: Any, time_unit: str | None, steps: Floats) -> float:
    """In hours."""
    if max_gap is None:
        return max(_GAP_HOURS, _GAP_STEPS * float(np.quantile(steps, 0.5, method="lower")))
    return in_hours(max_gap, time_unit, "max_gap")


def in_hours(given: Any, time_unit: str | None, name: str) -> float:
    """The length of an option such as "6h" or "day". A bare number is in the unit of the trace's index."""
    given = f"1{given}" if isinstance(given, str) and given.isalpha() else given
    if time_unit is None and not has_unit(given):
        raise ValueError(f"{name}={given!r} has no unit. Give text such as '6h', or a timedelta.")
    return read_time(given, time_unit or "hours", name) / one_hour(time_unit or "hours", name)


def bridged(time: pd.Index, steps: Floats, long: Flags, longest: float, gaps: str) -> Diagnostic:
    """The report of the `long` steps, which is raised unless `gaps` says how to cross them."""
    shown = [f"{steps[j]:.3g} h after {time[j]}" for j in np.flatnonzero(long)[:3]]
    message = f"The trace has gaps of over {longest:.3g} h: {listing(shown, int(long.sum()))}."
    if gaps == "raise":
        raise DataError(
            f"{message} An extreme there would be missed. Pass gaps='linear' to cross them in a line, "
            f"gaps='skip' to count them as doing nothing, or a longer max_gap. {IF_EXACT}"
        )
    action = f"These {steps[long].sum():.3g} h were {_BRIDGES[gaps]}. The bands do not allow for that."
    return Diagnostic("gaps_bridged", message, action, DataWarning)
