"""Temperatures on a grid: an xarray DataArray's clock, unit and spans, read without touching its values."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tlsmixed.arrays import Flags, Floats
from tlsmixed.data.temperature import TEMP_UNITS, TempUnit
from tlsmixed.data.trace import bridged, check_options, longest_step, read_clock
from tlsmixed.data.trace_readings import Assayed, usual_step
from tlsmixed.errors import DataError, DataWarning, Diagnostic

# Steps of over these many hours are reported, and refused.
_NOTED_STEP, _REFUSED_STEP = 2.1, 3.1
_UNIT_NAMES = {"c": "C", "celsius": "C", "k": "K", "kelvin": "K", "f": "F", "fahrenheit": "F"}


def is_grid(trace: Any) -> bool:
    """Whether this is an object of xarray, which is then imported already."""
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(trace, xarray.DataArray | xarray.Dataset)


def grid_unit(array: Any) -> TempUnit | None:
    """The unit in the attribute `units`, in any of CF's spellings."""
    if (given := array.attrs.get("units")) is None:
        return None
    word = str(given).lower().replace("_", "").replace(" ", "")
    for prefix in ("°", "degrees", "degree", "deg"):
        word = word.removeprefix(prefix)
    if word not in _UNIT_NAMES:
        raise DataError(f"The array's units are {given!r}. Those of a temperature are 'K', 'degC' or 'degF'.")
    return TEMP_UNITS[_UNIT_NAMES[word]]


class CellRules(NamedTuple):
    """How each cell's values are read.

    Attributes
    ----------
    scale, shift
        The model's temperature is ``scale * value + shift``.
    least, most, is_valid
        The range of real values. Others are missing if the user stated it, and else refused.
    longest, gaps
        The hours of the longest step that is not a gap, and what a gap does.
    """

    scale: float
    shift: float
    least: float
    most: float
    is_valid: bool
    longest: float
    gaps: str

    def counted(self, steps: Floats) -> Floats:
        """The hours for which steps count. A gap that may not be bridged makes its cell NaN."""
        share = {"raise": np.nan, "skip": 0.0, "linear": 1.0}[self.gaps]
        return np.where(self.is_gap(steps), share * steps, steps)

    def is_gap(self, steps: Floats) -> Flags:
        return steps > self.longest * (1 + 1e-9)

    def usable(self, values: Floats) -> Flags:
        inside = (values >= self.least) & (values <= self.most)
        if not self.is_valid and (wrong := ~inside & ~np.isnan(values)).any():
            raise DataError(
                f"The array holds values such as {values[wrong][0]:g}, which look like fill values, or "
                "another temperature scale than the assay's. Give it the attribute units, as in "
                "array.assign_attrs(units='K'), or state the range of real temperatures, in the assay's "
                "unit, in valid=(lowest, highest)."
            )
        return inside


class Grid(NamedTuple):
    """An `array` with time first and in order. `time` is its clock as pandas holds one, in `hours` too."""

    array: Any
    time: pd.Index
    hours: Floats
    rules: CellRules
    concerns: list[Diagnostic]

    def spans(self, freq: str) -> tuple[Any, list[slice]]:
        """The label and the readings of each span. It runs on to the next one's first, but for a gap."""
        clock = self.array["time"]
        if clock.dtype.kind in "iuf":
            raise ValueError("freq= needs dates or timedeltas in the coordinate time, not numbers.")
        counts = clock.copy(data=np.ones(len(clock))).resample(time=freq).sum().fillna(0)
        stops = np.cumsum(counts.to_numpy().astype(int))
        is_joined = np.append(~self.rules.is_gap(np.diff(self.hours)), False)
        spans = [slice(a, b + int(is_joined[b - 1])) for a, b in zip([0, *stops], stops, strict=False)]
        kept = [k for k, span in enumerate(spans) if span.stop - span.start > 1]
        if not kept:
            raise ValueError(f"freq={freq!r} leaves no span with two readings.")
        return counts["time"][kept].variable, [spans[k] for k in kept]


def read_grid(array: Any, assayed: Assayed, reading: Mapping[str, Any]) -> Grid:
    """Check a DataArray's clock, under the options of `read_trace`."""
    if hasattr(array, "data_vars"):
        raise DataError(f"Pass one variable of the Dataset, such as ds[{next(iter(array), 'tas')!r}].")
    if "time" not in array.dims or "time" not in array.indexes:
        raise DataError(
            f"The array needs a dimension named time, with a coordinate. It has {array.dims}. "
            "Rename it, as in array.rename(valid_time='time')."
        )
    if array.dtype.kind not in "iuf":
        raise DataError(f"The array's values must be temperatures, not of the type {array.dtype}.")
    gaps, valid, max_gap, exact = (reading[name] for name in ("gaps", "valid", "max_gap", "exact"))
    check_options(gaps, valid)
    if not array.indexes["time"].is_monotonic_increasing:
        array = array.sortby("time")
    time, hours = read_clock(_without_calendar(array.indexes["time"]), reading["time_unit"])
    steps = np.diff(hours)
    if not (len(steps) and (steps > 0).all()):
        raise DataError(
            "The array needs two or more times, none missing or repeated. See its drop_duplicates."
        )

    unit = grid_unit(array) or assayed.unit
    scale = assayed.unit.degree / unit.degree
    shift = assayed.unit.freezing - scale * unit.freezing
    least, most = (np.asarray(assayed.plausible if valid is None else valid, float) - shift) / scale
    longest = np.inf if exact and max_gap is None else longest_step(max_gap, reading["time_unit"], steps)
    rules = CellRules(scale, shift, least, most, valid is not None, longest, gaps)
    return Grid(array.transpose("time", ...), time, hours, rules, [] if exact else _spacing(steps))


def refuse_gaps(time: pd.Index, hours: Floats, rules: CellRules) -> None:
    """A gap in the clock is one in every cell, so it raises as a logger's does."""
    steps = np.diff(hours)
    if (long := rules.is_gap(steps)).any():
        bridged(time, steps, long, rules.longest, rules.gaps)


def _without_calendar(index: pd.Index) -> pd.Index:
    """Dates of cftime, in whatever calendar, as the time since their first midnight."""
    if not hasattr(index, "calendar") or index.empty:
        return index
    midnight = index[0].replace(hour=0, minute=0, second=0, microsecond=0)
    return pd.TimedeltaIndex([each - midnight for each in index])


def _spacing(steps: Floats) -> list[Diagnostic]:
    step = usual_step(steps)[0]
    message = f"The array's times are {step:.3g} h apart, which cuts off each day's extremes."
    if step > _REFUSED_STEP:
        raise DataError(
            f"{message} Daily means will not do; from daily minima and maxima, make hourly values first, as "
            "with xclim's make_hourly_temperature. If the temperature is linear between these times, pass "
            "exact=True."
        )
    action = "Their effect is understated. Pass hourly values."
    return [Diagnostic("sparse_readings", message, action, DataWarning)] if step > _NOTED_STEP else []
