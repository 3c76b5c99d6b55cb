"""Survival over the plane of temperature and time."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tlsmixed.arrays import Floats
from tlsmixed.plots import assay_rows, canvas

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_CONTOURS = {0.1: ":", 0.5: "-", 0.9: "--"}


def draw_surface(
    groups: Sequence[assay_rows.Group],
    temps: Floats,
    times: Floats,
    surfaces: Sequence[Floats],
    scales: assay_rows.AssayScales,
    ax: Any,
) -> "Figure":
    """Shade each group's survival, an array of times by temperatures, under its assays."""
    size = (5.5, 3.8) if len(groups) == 1 else (3.3, 2.6)
    figure, axes = canvas.panels(ax, len(groups), size=size, sharex=True, sharey=True)
    full = scales.unharmed
    scale: dict[str, Any] = {"cmap": "viridis", "vmin": 0, "vmax": full}
    for panel, group, fitted in zip(axes, groups, surfaces, strict=True):
        shading = panel.pcolormesh(temps, times, fitted, shading="gouraud", rasterized=True, **scale)
        for level, dashes in _CONTOURS.items():
            if (fitted < level * full).any() and (fitted > level * full).any():
                look: dict[str, Any] = {"colors": "black" if level > 0.6 else "white", "linestyles": dashes}
                panel.contour(temps, times, fitted / full, [level], linewidths=1, **look)
        if "survival" in group.data and len(exposed := assay_rows.exposed(group.data)):
            cells = assay_rows.pooled(exposed, ["temp", "time"])
            panel.scatter(
                cells["temp"], cells["time"], 22, cells["survival"], ec="white", lw=0.6, zorder=3, **scale
            )
        panel.set(xlim=temps[[0, -1]], ylim=times[[0, -1]])
        panel.set_title(canvas.literal(group.label), fontsize="medium")
        canvas.log_axis(panel, "y")
    canvas.label_edges(
        axes, canvas.temperature(scales.temp_unit), canvas.with_unit("Exposure", scales.time_unit)
    )
    bar = axes[0].figure.colorbar(shading, ax=axes, label="Survival", aspect=20 + 2 * len(axes), pad=0.02)
    for level, dashes in _CONTOURS.items():
        bar.ax.axhline(level * full, color="black" if level > 0.6 else "white", ls=dashes, lw=1)
    return figure
