"""The thermal death time line."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.plots import assay_rows, canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOVING = "ramp or trace,\nby equal dose"


def draw_tdt(
    groups: Sequence[assay_rows.Group],
    lines: Sequence[canvas.FittedLine],
    assays: Sequence[pd.DataFrame],
    times: Floats,
    survival: float | None,
    tref: float,
    scales: assay_rows.AssayScales,
    ax: Any,
) -> "Figure":
    """Draw each group's lethal time against temperature, with its data.

    `assays` holds each group's `temp` and `time`, and whether survival was `below` the line's level there. It
    is empty for event times. The view includes `times`.
    """
    from matplotlib.markers import MarkerStyle

    overlaid = 1 < len(groups) <= canvas.MOST_OVERLAID
    moves = any(group.data["moves"].any() for group in groups)
    size = (
        (7.0, 3.8)
        if overlaid or (moves and len(groups) == 1)
        else (5.0, 3.8)
        if len(groups) == 1
        else (3.2, 2.4)
    )
    figure, axes = canvas.panels(ax, 1 if overlaid else len(groups), size=size, sharex=True, sharey=True)
    styles = canvas.styles(len(groups)) if overlaid else canvas.styles(1) * len(groups)
    labels = [
        group.label + " (not attained)" * bool(np.isnan(line.estimate).all())
        for group, line in zip(groups, lines, strict=True)
    ]
    for k, (group, line, style) in enumerate(zip(groups, lines, styles, strict=True)):
        panel = axes[0 if overlaid else k]
        panel.fill_between(line.at, line.lower, line.upper, color=style.color, alpha=canvas.BAND_ALPHA, lw=0)
        panel.plot(line.at, line.estimate, **style._asdict(), markevery=[0, -1] if overlaid else [], ms=4)
        if "cens" in group.data:
            _event_times(panel, group.data, style)
        if not overlaid:
            panel.set_title(canvas.literal(labels[k]), fontsize="medium")
            for other in (*lines[:k], *lines[k + 1 :]):
                panel.plot(other.at, other.estimate, color=canvas.GREY, alpha=0.25, lw=0.6, zorder=0)
            if assays:
                _assays(panel, assays[k])
    level = "halfway"
    if survival is not None:
        level = f"{100 * survival:g}%" if scales.unharmed == 1 else f"{survival:g}"
    marks = dict(zip(labels, styles, strict=True)) if overlaid else {}
    if assays and not overlaid:
        marks[f"below {level}"] = canvas.Style(canvas.GREY, MarkerStyle("o", "full"), "none")
        marks["above"] = canvas.Style(canvas.GREY, MarkerStyle("o", "none"), "none")
    if moves and not (assays and overlaid):
        marks[_MOVING] = canvas.Style(canvas.GREY, MarkerStyle("D", "none"), "none")
    if marks:
        canvas.key(
            axes, list(marks.values()), list(marks), "Assayed survival" if assays and not overlaid else None
        )
    view = _view(lines, np.r_[times, tref])
    for panel in axes:
        panel.axhline(tref, color=canvas.GREY, lw=0.7, ls=":", zorder=0)
        panel.set_ylim(view)
        canvas.log_axis(panel, "y")
    name = "Lethal time" if survival is None else f"Time to {level} survival"
    canvas.label_edges(axes, canvas.temperature(scales.temp_unit), canvas.with_unit(name, scales.time_unit))
    return figure


def _view(lines: Sequence[canvas.FittedLine], times: Floats) -> tuple[float, float]:
    """The lines and these times, and the bands as far as a decade beyond those."""
    _, estimate, lower, upper = np.hstack(lines)
    least, most = np.nanmin(np.r_[estimate, times]), np.nanmax(np.r_[estimate, times])
    bottom, top = np.clip(np.nanmin(lower), least / 10, least), np.clip(np.nanmax(upper), most, most * 10)
    return bottom / 1.2, top * 1.2


def _event_times(ax: "Axes", data: pd.DataFrame, style: canvas.Style) -> None:
    """Exact times are dots, intervals are bars, and a censored time points the way that the event lies."""
    data = data.drop_duplicates(["temp", "time", "cens", "end", "moves"])
    look: dict[str, Any] = {
        "color": style.color,
        "alpha": 0.45,
        "rasterized": len(data) > canvas.MOST_VECTORS,
    }
    markers = np.select([data["cens"] == 0, data["cens"] == 1, data["cens"] == -1], ["o", "^", "v"], "")
    markers[(markers == "o") & data["moves"]] = "D"
    for marker, face in (("o", style.color), ("^", "none"), ("v", "none"), ("D", "none")):
        ax.plot("temp", "time", marker, data=data[markers == marker], ms=3.5, mew=0.6, mfc=face, **look)
    spans = data[data["end"] > data["time"]]
    ax.vlines(spans["temp"], spans["time"], spans["end"], lw=1.5, **look)


def _assays(ax: "Axes", cells: pd.DataFrame) -> None:
    if cells.empty:
        return
    below, moves = cells["below"].to_numpy(), cells["moves"].to_numpy()
    for which, face in ((below, canvas.GREY), (~below, "none")):
        for marker, part in (("o", cells[which & ~moves]), ("D", cells[which & moves])):
            if marker == "o" or len(part):
                ax.plot(part["temp"], part["time"], marker, color=canvas.GREY, mfc=face, ms=3.5, mew=0.7)
