"""A trace, its dose and the survival that it leaves, one above the other."""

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


_VISIBLE = 1e-3  # as a share of the highest survival


def draw_injury(
    frame: pd.DataFrame,
    trace: Trace,
    groups: Sequence[str],
    alpha: float,
    assayed: tuple[float, float],
    cutoff: float | None,
    time_unit: str | None,
    temp_unit: str | None,
    ax: Any,
) -> "Figure":
    """Draw temperature, dose and survival against time. The arguments are the attributes of an `Injury`."""
    figure, (top, middle, bottom) = canvas.panels(ax, 3, columns=1, size=(7.0, 2.1), sharex=True)
    time, label = _time_axis(trace.time, time_unit)
    _draw_trace(top, time, trace, assayed, cutoff)
    top.set_ylabel(canvas.temperature(temp_unit))

    lines, looks = [], canvas.styles(len(groups))
    for g, look in enumerate(looks):
        rows = frame.iloc[g * len(time) : (g + 1) * len(time)]
        style = {"color": look.color, "linestyle": look.linestyle}
        lines += middle.plot(time, rows["dose"].to_numpy(), **style)
        bottom.plot(time, rows["survival"].to_numpy(), **style)
        band = rows[["survival_lower", "survival_upper"]].to_numpy().T
        kept = _corners(band)
        bottom.fill_between(
            time[kept], *band[:, kept], color=look.color, alpha=canvas.BAND_ALPHA, linewidth=0
        )

    middle.axhline(1, color=canvas.GREY, linestyle=":", linewidth=1)
    if frame["dose"].max() > 20:
        middle.set_yscale("symlog", linthresh=1)
    middle.set_ylim(bottom=0)
    middle.set_ylabel("Dose (1 is lethal)")
    bottom.set_ylim(0, max(1.02, bottom.get_ylim()[1]))
    bottom.set(xlabel=label, ylabel=f"Survival, {canvas.percent(alpha)} band")
    if any(groups):
        canvas.legend(middle, lines, groups, outside=True)
    for panel in (top, middle, bottom):
        panel.margins(x=0)
        if isinstance(trace.time, pd.DatetimeIndex):
            _date_ticks(panel, trace.time.tz)
        if panel is not bottom:
            panel.xaxis.get_offset_text().set_visible(False)
    return figure


def _time_axis(index: pd.Index, unit: str | None) -> tuple[Any, str]:
    if isinstance(index, pd.DatetimeIndex):
        if index.tz is None:
            return index.to_numpy(), "Time"
        return index.tz_convert(None).to_numpy(), canvas.with_unit("Time", str(index.tz))
    if isinstance(index, pd.TimedeltaIndex):
        unit = "days" if index[-1] - index[0] > pd.Timedelta(days=4) else "hours"
        index = index / pd.Timedelta(**{unit: 1})
    return index.to_numpy(float), canvas.with_unit("Time", unit)


def _date_ticks(ax: "Axes", zone: Any) -> None:
    from matplotlib import dates

    locator = dates.AutoDateLocator(tz=zone)
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, tz=zone))


def _draw_trace(
    ax: "Axes", time: Any, trace: Trace, assayed: tuple[float, float], cutoff: float | None
) -> None:
    """The readings, broken at skipped gaps, over the assayed range and the cutoff."""
    breaks = np.flatnonzero((trace.steps == 0) & (time[1:] > time[:-1])) + 1
    ax.plot(np.insert(time, breaks, time[breaks]), np.insert(trace.temp, breaks, np.nan), "k", linewidth=0.8)
    marks: dict[str, Any] = {"Assayed": ax.axhspan(*assayed, color=canvas.GREY, alpha=0.15, linewidth=0)}
    if cutoff is not None:
        marks["Cutoff"] = ax.axhline(cutoff, color=canvas.GREY, linestyle="--", linewidth=1)
    canvas.legend(ax, list(marks.values()), marks, outside=True)


def _corners(band: Floats) -> Any:
    """The readings around each visible move of a band. Matplotlib simplifies long lines, but not areas."""
    heights = np.nan_to_num(band)
    moved = np.flatnonzero(np.diff(np.floor(heights / (heights.max() or 1) / _VISIBLE + 0.5)).any(axis=0))
    return np.unique(np.concatenate([[0, band.shape[1] - 1], moved, moved + 1]))
