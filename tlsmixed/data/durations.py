"""Times, in the unit of a model's duration column."""

import datetime
import re
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.errors import DataError

_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3_600, "days": 86_400}
_STATE_THE_UNIT = "Pass time_unit='seconds', 'minutes', 'hours' or 'days'"
_SPELLINGS = {
    1e-3: "ms millisecond milliseconds",
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3_600: "h hr hrs hour hours",
    86_400: "d day days",
    604_800: "w week weeks",
}
_SECONDS_IN = {word: seconds for seconds, words in _SPELLINGS.items() for word in words.split()}
_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_AMOUNT = re.compile(rf"({_NUMBER})\s*([a-zA-Z]+)(?:,\s)?\s*")
_CLOCK = re.compile(r"(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)")


def one_hour(unit: str | None, purpose: str) -> float:
    """An hour in the model's unit. `purpose` says what needs it."""
    if unit is None:
        raise DataError(f"{purpose} needs to know the unit of the durations. {_STATE_THE_UNIT}.")
    return _SECONDS["hours"] / _SECONDS[unit]


def _seconds(text: str) -> float:
    """The length of "1h 30min", "2 days 01:30:00" or "PT90M", or else NaN.

    pandas is no help here: it drops what it cannot read, so that "0,5h" and "1 5h" are 5 and 15 hours.
    """
    if iso := re.fullmatch(r"P([\d.WD]*)(?:T([\d.HMS]+))?", text):
        text = "".join(iso.groups("")).lower()
    seconds, at, previous = 0.0, 0, np.inf
    while amount := _AMOUNT.match(text, at):
        size = _SECONDS_IN.get(amount[2].lower(), np.nan)
        if amount[2] == "M" or not size < previous:  # M may be months or minutes
            return np.nan
        seconds, at, previous = seconds + float(amount[1]) * size, amount.end(), size
    if previous >= _SECONDS["days"] and (clock := _CLOCK.fullmatch(text, at)):
        return seconds + 3_600 * float(clock[1]) + 60 * float(clock[2]) + float(clock[3])
    return seconds if 0 < at == len(text) else np.nan


def has_unit(given: Any) -> bool:
    """Whether a time is more than a bare number, or the text of one."""
    if isinstance(given, str):
        return not re.fullmatch(rf"[-+]?{_NUMBER}", given.strip())
    return isinstance(given, datetime.timedelta | np.timedelta64)


def read_time(given: Any, unit: str | None, name: str) -> float:
    """A positive time, from a number in the model's unit, from text such as "4h", or from a timedelta."""
    if has_unit(given):
        is_text = isinstance(given, str)
        seconds = _seconds(given.strip()) if is_text else pd.Timedelta(given) / pd.Timedelta(seconds=1)
        if np.isnan(seconds):
            mend = " Write decimals with a point, and thousands with no mark." * ("," in str(given))
            raise DataError(
                f"{name}={given!r} is not a time. Give a number, or text such as '4h', '0.5h' or "
                f"'1h 30min'.{mend}"
            )
        span = seconds / _SECONDS["hours"] * one_hour(unit, f"{name}={given!r}")
    else:
        span = float(given)
    if not 0 < span < np.inf:
        raise DataError(f"{name} must be a positive, finite time, not {given!r}.")
    return span


def reference_time(tref: Any, unit: str | None) -> float:
    """The exposure at which CTmax is stated. It is one hour by default, if the unit is known."""
    if tref is None and unit is None:
        raise DataError(
            "CTmax is stated at a reference time, and a guessed unit would move it by degrees. "
            f"Pass tref= in the duration column's unit, such as tref=60 for minutes. "
            f"Or {_STATE_THE_UNIT.lower()}."
        )
    return one_hour(unit, "tref") if tref is None else read_time(tref, unit, "tref")


def read_rate(text: str, unit: str | None) -> float:
    """A ramp's degrees per unit time, from a number or from text such as "0.25/min" or "1/10min"."""
    degrees, slash, per = (part.strip() for part in text.partition("/"))
    try:
        rate = float(degrees)
    except ValueError:
        rate = np.nan
    if not 0 < rate < np.inf:
        raise DataError(
            f"rate={text!r} is not a ramp's speed. Give positive degrees per unit time, under cold as well, "
            "such as 0.25 or 0.25/min."
        )
    return rate / read_time(f"1{per}" if per[:1].isalpha() else per if slash else 1, unit, "rate's time")
