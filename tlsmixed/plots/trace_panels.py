"""A trace and two of its outcomes, one above the other."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.data.trace import Trace
from tlsmixed.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_VISIBLE = 1e-3  # as a share of a band's greatest height


def draw_along(
    frame: pd.DataFrame,
    traces: Sequence[Trace],
    groups: Sequence[str],
    outcomes: tuple[str, str],
    assayed: tuple[float, float],
    cutoff: float | None,
    time_unit: str | None,
    temp_unit: str | None,
    ax: Any,
) -> tuple["Figure", Sequence["Axes"]]:
    """Draw temperature and two columns of the frame, with any bands. Each group comes with its trace."""
    figure, axes = canvas.panels(ax, 3, columns=1, size=(7.0, 2.1), sharex=True)
    time, label = _time_axis(pd.Index(frame["time"]), time_unit)
    stops, lines = np.cumsum([len(trace.time) for trace in traces]), []
    for g, (trace, stop, look) in enumerate(zip(traces, stops, canvas.styles(len(groups)), strict=True)):
        rows, own = frame.iloc[stop - len(trace.time) : stop], time[stop - len(trace.time) : stop]
        if g == 0 or trace is not traces[g - 1]:
            _draw_trace(axes[0], own, trace, "k" if traces[0] is traces[-1] else look.color)
        for panel, name in zip(axes[1:], outcomes, strict=True):
            lines += panel.plot(own, rows[name].to_numpy(), color=look.color, linestyle=look.linestyle)
            if f"{name}_lower" in rows:
                band = rows[[f"{name}_lower", f"{name}_upper"]].to_numpy().T
                kept = _corners(band)
                panel.fill_between(
                    own[kept], *band[:, kept], color=look.color, alpha=canvas.BAND_ALPHA, linewidth=0
                )

    marks: dict[str, Any] = {"Assayed": axes[0].axhspan(*assayed, color=canvas.GREY, alpha=0.15, linewidth=0)}
    if cutoff is not None:
        marks["Cutoff"] = axes[0].axhline(cutoff, color=canvas.GREY, linestyle="--", linewidth=1)
    canvas.legend(axes[0], list(marks.values()), marks, outside=True)
    if any(groups):
        canvas.legend(axes[1], lines[::2], groups, outside=True)
    axes[0].set_ylabel(canvas.temperature(temp_unit))
    axes[2].set_xlabel(label)
    for panel in axes:
        panel.margins(x=0)
        if isinstance(traces[0].time, pd.DatetimeIndex):
            _date_ticks(panel, traces[0].time.tz)
        if panel is not axes[2]:
            panel.xaxis.get_offset_text().set_visible(False)
    return figure, axes


def _time_axis(index: pd.Index, unit: str | None) -> tuple[Any, str]:
    if isinstance(index, pd.DatetimeIndex):
        if index.tz is None:
            return index.to_numpy(), "Time"
        return index.tz_convert(None).to_numpy(), canvas.with_unit("Time", str(index.tz))
    if isinstance(index, pd.TimedeltaIndex):
        unit = "days" if index.max() - index.min() > pd.Timedelta(days=4) else "hours"
        index = index / pd.Timedelta(**{unit: 1})
    return index.to_numpy(float), canvas.with_unit("Time", unit)


def _date_ticks(ax: "Axes", zone: Any) -> None:
    from matplotlib import dates

    locator = dates.AutoDateLocator(tz=zone)
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, tz=zone))


def _draw_trace(ax: "Axes", time: Any, trace: Trace, color: Any) -> None:
    """The readings, broken at skipped gaps."""
    breaks = np.flatnonzero((trace.steps == 0) & (time[1:] > time[:-1])) + 1
    temp = np.insert(trace.temp, breaks, np.nan)
    ax.plot(np.insert(time, breaks, time[breaks]), temp, color=color, linewidth=0.8)


def _corners(band: Floats) -> Any:
    """The readings around each visible move of a band. Matplotlib simplifies long lines, but not areas."""
    heights = np.nan_to_num(band, posinf=0)
    moved = np.flatnonzero(np.diff(np.floor(heights / (heights.max() or 1) / _VISIBLE + 0.5)).any(axis=0))
    return np.unique(np.concatenate([[0, band.shape[1] - 1], moved, moved + 1]))
