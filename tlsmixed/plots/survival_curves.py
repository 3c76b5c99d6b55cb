"""Survival curves with their bands and data."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.plots import assay_rows, canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Normalize
    from matplotlib.figure import Figure


OTHER_AXIS = {"time": "temp", "temp": "time"}
_CONTROL = canvas.Style("black", "x", ":")
_MOST_LISTED = 15  # curves in a legend


class CurveLevel(NamedTuple):
    """Where one curve is read on the other axis, and the range there of the data that go with it."""

    value: float
    least: float
    most: float

    @property
    def label(self) -> str:
        value, least, most = (f"{float(f'{number:.4g}'):g}" for number in self)
        return value if least == most else f"{least} to {most}"

    def rows(self, group: assay_rows.Group, axis: str) -> pd.DataFrame:
        """A group's data within the range."""
        exposed = assay_rows.exposed(group.data)
        return exposed[exposed[axis].between(self.least, self.most)]


def draw_survival(
    groups: Sequence[assay_rows.Group],
    lines: Sequence[Mapping[CurveLevel, canvas.FittedLine]],
    curves: Sequence[CurveLevel],
    x: str,
    grid: Floats,
    whose: str | None,
    scales: assay_rows.AssayScales,
    ax: Any,
) -> "Figure":
    """Draw a panel for each group, with its `lines` for some of the `curves`, and its data.

    A line is survival along `grid`, on the axis `x`. For event times it is the time to each level of
    survival. `whose` says how random groups enter, if there are any.
    """
    other = OTHER_AXIS[x]
    scale = _colour_scale(curves, other)
    shares = scale([curve.value for curve in curves]) if scale else np.linspace(0, 1, len(curves))
    styles = dict(zip(curves, canvas.shaded_styles(np.asarray(shares)), strict=True))
    figure, axes = _panels(groups, x, grid, ax)
    for panel, group, own in zip(axes, groups, lines, strict=True):
        for curve, line in own.items():
            if "cens" in group.data:
                _event_curve(panel, line, curve.rows(group, other), styles[curve])
            else:
                _assay_curve(panel, line, styles[curve])
                _points(panel, curve.rows(group, other), x, styles[curve])
    listed = {} if scale else styles
    looks, labels = list(listed.values()), [curve.label for curve in listed]
    if any(len(assay_rows.exposed(group.data)) < len(group.data) for group in groups):
        _controls(axes, groups, x, grid)
        looks, labels = [*looks, _CONTROL._replace(linestyle="none")], [*labels, "control"]
    names = _finish(axes, x, "Survival", whose, scales)
    if scale:
        _colour_bar(axes, scale, names[other], bool(labels))
    else:
        canvas.key(axes, looks, labels, names[other])
    return figure


def draw_one_axis(
    groups: Sequence[assay_rows.Group],
    lines: Sequence[canvas.FittedLine],
    x: str,
    name: str,
    whose: str | None,
    scales: assay_rows.AssayScales,
    ax: Any,
) -> "Figure":
    """As `draw_survival`, with one curve in each panel. Each row is a faint dot behind the pooled points."""
    figure, axes = _panels(groups, x, lines[0].at, ax)
    style = canvas.Style(canvas.COLOURS[0], "o", "-")
    for panel, group, line in zip(axes, groups, lines, strict=True):
        data = assay_rows.exposed(group.data)
        _assay_curve(panel, line, style)
        _points(panel, data, x, style)
        distinct = data[[x, "survival"]].drop_duplicates().sort_values([x, "survival"]).to_numpy()
        panel.plot(*distinct.T, ".", color=canvas.GREY, ms=3, alpha=0.6, rasterized=True)
    if any((group.data["time"] == 0).any() for group in groups):
        _controls(axes, groups, x, lines[0].at)
    _finish(axes, x, canvas.literal(name), whose, scales)
    return figure


def _panels(
    groups: Sequence[assay_rows.Group], x: str, grid: Floats, ax: Any
) -> "tuple[Figure, Sequence[Axes]]":
    size = (6.2, 3.8) if len(groups) == 1 else (3.3 + 1.2 / np.sqrt(len(groups)), 2.6)
    figure, axes = canvas.panels(ax, len(groups), size=size, sharex=True, sharey=True)
    for panel, group in zip(axes, groups, strict=True):
        panel.set_title(canvas.literal(group.label), fontsize="medium")
        if x == "time":
            panel.set_xlim(grid[0], grid[-1])
            canvas.log_axis(panel, "x")
    return figure, axes


def _finish(
    axes: "Sequence[Axes]", x: str, name: str, whose: str | None, scales: assay_rows.AssayScales
) -> dict[str, str]:
    """Set the heights and the labels, and return the label of each axis."""
    full = scales.unharmed
    heights = [0, full, *(y for panel in axes for y in panel.dataLim.intervaly if np.isfinite(y))]
    for panel in axes:
        panel.set_ylim(min(heights) - 0.04 * full, max(heights) + 0.04 * full)
    names = {
        "time": canvas.with_unit("Exposure", scales.time_unit),
        "temp": canvas.temperature(scales.temp_unit),
    }
    canvas.label_edges(axes, names[x], f"{name}\n({whose})" if whose else name)
    return names


def _colour_scale(curves: Sequence[CurveLevel], axis: str) -> "Normalize | None":
    """The scale of a colour bar, if there are too many curves for a legend."""
    from matplotlib.colors import LogNorm, Normalize

    if len(curves) <= _MOST_LISTED:
        return None
    return (LogNorm if axis == "time" else Normalize)(curves[0].value, curves[-1].value)


def _colour_bar(axes: "Sequence[Axes]", scale: "Normalize", name: str, controls: bool) -> None:
    from matplotlib.cm import ScalarMappable

    label = name + "\n\N{MULTIPLICATION SIGN} marks controls" * controls
    place = canvas.corner(axes).inset_axes((1.04, 0, 0.04, 1))
    place.figure.colorbar(ScalarMappable(scale, canvas.shades()), place, label=label, format="{x:g}")


def _assay_curve(ax: "Axes", line: canvas.FittedLine, style: canvas.Style) -> None:
    ax.fill_between(line.at, line.lower, line.upper, color=style.color, alpha=canvas.BAND_ALPHA, lw=0)
    ax.plot(line.at, line.estimate, color=style.color, lw=1.4)


def _points(ax: "Axes", data: pd.DataFrame, x: str, style: canvas.Style) -> None:
    if len(data):
        points = assay_rows.pooled(data, [x])
        look: dict[str, Any] = {"color": style.color, "mec": "black", "mew": 1 if style is _CONTROL else 0.4}
        ax.plot(points[x].to_numpy(), points["survival"].to_numpy(), style.marker, ms=5, zorder=3, **look)


def _event_curve(ax: "Axes", line: canvas.FittedLine, data: pd.DataFrame, style: canvas.Style) -> None:
    """The band runs across time: it joins the intervals of the time to each survival level."""
    ax.fill_betweenx(line.at, line.lower, line.upper, color=style.color, alpha=canvas.BAND_ALPHA, lw=0)
    ax.plot(line.estimate, line.at, color=style.color, lw=1.4)
    if len(data):
        steps, share = assay_rows.share_surviving(data)
        last = data["end"].max()
        steps, share = (
            np.r_[steps[:1], steps, last],
            np.r_[np.ones(len(steps[:1])), share, share.min(initial=1)],
        )
        look: dict[str, Any] = {"marker": style.marker, "ms": 3.5, "markevery": 0.25, "lw": 0.8}
        ax.step(steps, share, where="post", color=style.color, **look)


def _controls(axes: "Sequence[Axes]", groups: Sequence[assay_rows.Group], x: str, grid: Floats) -> None:
    """A log axis has no zero, so controls get a place of their own, left of a dotted line."""
    span = grid[-1] / grid[0] if x == "time" else 1.0
    zero = grid[0] / span**0.07
    for panel, group in zip(axes, groups, strict=True):
        controls = group.data[group.data["time"] == 0]
        _points(panel, controls.assign(time=zero), x, _CONTROL)
        if x == "time":
            panel.axvline(grid[0], color=canvas.GREY, lw=0.6, ls=":")
            for minor in (True, False):
                ticks = [tick for tick in panel.get_xticks(minor=minor) if grid[0] <= tick <= grid[-1]]
                panel.set_xticks(ticks, minor=minor)
            panel.set_xticks([zero, *ticks], ["0", *(f"{tick:g}" for tick in ticks)])
            panel.set_xlim(grid[0] / span**0.12, grid[-1])
