"""Times, in the unit of a model's duration column."""

import datetime
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.errors import DataError

_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3_600, "days": 86_400}
_STATE_THE_UNIT = "Pass time_unit='seconds', 'minutes', 'hours' or 'days'"


def one_hour(unit: str | None, purpose: str) -> float:
    """An hour in the model's unit. `purpose` says what needs it."""
    if unit is None:
        raise DataError(f"{purpose} needs to know the unit of the durations. {_STATE_THE_UNIT}.")
    return _SECONDS["hours"] / _SECONDS[unit]


def read_time(given: Any, unit: str | None, name: str) -> float:
    """A positive time, from a number in the model's unit, from text such as "4h", or from a timedelta."""
    try:
        span = given if isinstance(given, datetime.timedelta | np.timedelta64) else float(given)
    except ValueError:
        span = given
    if not isinstance(span, float):
        try:
            hours = pd.Timedelta(span) / pd.Timedelta(hours=1)
        except ValueError:
            raise DataError(
                f"{name}={given!r} is not a time. Give a number, or text such as '4h' or '30min'."
            ) from None
        span = hours * one_hour(unit, f"{name}={given!r}")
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
    degrees, _, per = (part.strip() for part in text.partition("/"))
    try:
        rate = float(degrees)
    except ValueError:
        rate = np.nan
    if not 0 < rate < np.inf:
        raise DataError(
            f"rate={text!r} is not a ramp's speed. Give positive degrees per unit time, under cold as well, "
            "such as 0.25 or 0.25/min."
        )
    return rate / read_time(f"1{per}" if per[:1].isalpha() else per or 1, unit, "rate's time")
