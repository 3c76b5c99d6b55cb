"""The named traces that the rows of an assay were exposed to."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.data.durations import one_hour
from tlsmixed.data.trace import Trace, read_trace
from tlsmixed.data.trace_readings import Assayed
from tlsmixed.errors import DataError, Diagnostic

#: How far from a trace's median its assays may lie, when its readings are judged for being possible.
_SPREAD = 25.0


class Regimes:
    """Traces as `traces=` gives them, with their times counted from each one's start, in the model's unit.

    Attributes
    ----------
    given
        Copies of the caller's Series, from which a saved model is built again.
    origins
        The index value at which each trace starts.
    """

    def __init__(self, traces: Any, unit: str, sign: int) -> None:
        if not isinstance(traces, Mapping) or not traces:
            raise DataError(
                "trace() needs traces=, a dict from each regime's name to a Series of temperatures indexed "
                "by time, as in {name: part.set_index('time')['temp'] for name, part in log.groupby('id')}."
            )
        read = {name: _read(name, series, unit, sign) for name, series in traces.items()}
        self.given = {name: series.copy() for name, series in traces.items()}
        self.names, self.origins = list(read), [each.time[0] for each in read.values()]
        self.times = [_elapsed(each, unit) for each in read.values()]
        self.temps = [each.temp for each in read.values()]
        self.diagnostics = tuple(
            Diagnostic(each.code, f"In the trace {name!r}: {each.message}", each.action, each.category)
            for name, trace in read.items()
            for each in trace.concerns
        )

    @property
    def lengths(self) -> Floats:
        """How long each trace lasts."""
        return np.array([time[-1] for time in self.times])

    @property
    def needs_unit(self) -> bool:
        """Whether some trace is indexed by datetimes or timedeltas."""
        return any(isinstance(origin, pd.Timestamp | pd.Timedelta) for origin in self.origins)


def _read(name: Any, series: Any, unit: str, sign: int) -> Trace:
    """A trace is taken as it stands, so that its steps may be long. Only impossible readings are refused."""
    is_series = isinstance(series, pd.Series)
    usual = (
        pd.to_numeric(series, errors="coerce").median() if is_series and series.dtype.kind in "iufO" else 0
    )
    numeric_unit = unit if is_series and series.index.dtype.kind in "iuf" else None
    try:
        return read_trace(series, Assayed(usual - _SPREAD, usual + _SPREAD, sign), numeric_unit, exact=True)
    except DataError as error:
        raise DataError(f"In traces[{name!r}]: {error}") from None


def _elapsed(trace: Trace, unit: str) -> Floats:
    elapsed = trace.time - trace.time[0]
    if isinstance(elapsed, pd.TimedeltaIndex):
        return (elapsed / pd.Timedelta(hours=1)).to_numpy() * one_hour(unit, "A trace")
    return elapsed.to_numpy(float)
