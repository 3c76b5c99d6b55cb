"""One logger or a frame of several, and the long table of their outcomes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.data.trace import Trace, read_trace
from tlsmixed.data.trace_readings import Assayed
from tlsmixed.errors import DataError, Diagnostic, listing

_ONE_A_COLUMN = (
    "A DataFrame of traces is indexed by time, and has one logger in each column. For one logger, pass the "
    "Series log.set_index('time')['temp']; from a long table, "
    "log.pivot(index='time', columns='id', values='temp')."
)


class Sensor(NamedTuple):
    """A logger's readings, and its `name` as a column of the results. A single Series has none."""

    name: dict[str, Any]
    trace: Trace


def read_sensors(trace: Any, assayed: Assayed, freq: str | None, reading: Mapping[str, Any]) -> list[Sensor]:
    """Read a Series, or each column of a DataFrame, with the options of `read_trace`."""
    if freq is not None:
        raise ValueError(
            "freq= is for a map. Pass an xarray DataArray, as in trace.rename_axis('time').to_xarray()."
        )
    if not isinstance(trace, pd.DataFrame):
        return [Sensor({}, read_trace(trace, assayed, **reading))]
    is_unindexed = isinstance(trace.index, pd.RangeIndex) and reading["time_unit"] is None
    if trace.empty or is_unindexed or any(dtype.kind in "mM" for dtype in trace.dtypes):
        raise DataError(_ONE_A_COLUMN)
    if trace.columns.has_duplicates:
        raise DataError(f"Two loggers share the name {trace.columns[trace.columns.duplicated()][0]!r}.")
    sensors = []
    for name, column in trace.items():
        try:
            sensors.append(Sensor({"sensor": name}, read_trace(column, assayed, **reading)))
        except DataError as error:
            raise DataError(f"In the column {name!r}: {error}") from None
    return sensors


def sensor_concerns(sensors: Sequence[Sensor]) -> list[Diagnostic]:
    """One diagnostic for each code: that of the first logger, and the names of all that have one."""
    by_code: dict[str, list[tuple[Diagnostic, str]]] = {}
    for name, trace in sensors:
        for concern in trace.concerns:
            by_code.setdefault(concern.code, []).append((concern, repr(name.get("sensor"))))
    found = []
    for (first, label), *others in by_code.values():
        also = f" Likewise in {listing([each for _, each in others])}." if others else ""
        found.append(
            replace(first, message=f"In {label}: {first.message}{also}") if sensors[0].name else first
        )
    return found


def named(sensor: Sensor, group: Mapping[str, Any]) -> dict[str, Any]:
    """What names a group under a logger."""
    return sensor.name | {f"at_{name}" if name in sensor.name else name: each for name, each in group.items()}


def long_frame(
    sensors: Sequence[Sensor],
    groups: Sequence[Mapping[str, Any]],
    names: Sequence[str],
    outcomes: Sequence[Floats],
) -> pd.DataFrame:
    """A row for each logger, group and time. Each logger's `outcomes` are `names` by groups by readings."""
    keys, frames = [named(sensor, group) for sensor in sensors for group in groups], []
    for (_, trace), own in zip(sensors, outcomes, strict=True):
        reading = np.tile(np.arange(len(trace.time)), len(groups))
        columns = {"time": trace.time.take(reading), "temp": trace.temp[reading]}
        frames.append(
            pd.DataFrame(columns | dict(zip(names, own.reshape(len(names), -1), strict=True)), copy=False)
        )
    frame = pd.concat(frames, ignore_index=True)
    key = np.repeat(np.arange(len(keys)), [len(trace.time) for _, trace in sensors for _ in groups])
    for place, name in enumerate(keys[0]):
        values = pd.Index([each[name] for each in keys], tupleize_cols=False).take(key)
        frame.insert(place, f"at_{name}" if name in frame else name, values)
    return frame


def kept_traces(sensors: Sequence[Sensor]) -> Trace | tuple[Trace, ...]:
    """A result's `trace`."""
    return tuple(each.trace for each in sensors) if sensors[0].name else sensors[0].trace


def traces_by_group(trace: Trace | tuple[Trace, ...], groups: Sequence[str]) -> list[Trace]:
    """The trace of each of a result's groups."""
    traces = (trace,) if isinstance(trace, Trace) else trace
    return [each for each in traces for _ in range(len(groups) // len(traces))]


def last_rows(frame: pd.DataFrame, traces: Sequence[Trace]) -> pd.DataFrame:
    """The last row of each group in a `long_frame`."""
    return frame.iloc[np.cumsum([len(each.time) for each in traces]) - 1].reset_index(drop=True)


def readings(trace: Trace | tuple[Trace, ...]) -> str:
    """The size of a result's `trace`, in words."""
    if isinstance(trace, Trace):
        return f"{len(trace.time):,} readings"
    return f"{sum(len(each.time) for each in trace):,} readings of {len(trace):,} loggers"
