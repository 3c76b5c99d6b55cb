"""Survival over the plane of temperature and time."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.models.tls.lethal_time import log_lethal_time, survival_at
from tlsmixed.plots import assay_rows, canvas

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tlsmixed.results.results import Results

_CONTOURS = {0.1: ":", 0.5: "-", 0.9: "--"}


def plot_surface(
    self: "Results",
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    ax: Any = None,
) -> "Figure":
    """Shade fitted survival over temperature and time, with contours at 10%, 50% and 90%.

    Each assay is a dot in the colour of its observed survival, so a dot that stands out fits badly. Random
    effects are at zero.

    Parameters
    ----------
    by, at
        As in `plot_survival`. Each group is a panel.
    ax : Axes or sequence of Axes, optional

    Returns
    -------
    Figure
    """
    groups, everything = assay_rows.groups(self, by, at), assay_rows.observations(self)
    coolest, warmest = assay_rows.temperatures(everything)
    margin = 0.04 * (warmest - coolest)
    temps, times = np.linspace(coolest - margin, warmest + margin, 80), assay_rows.time_grid(everything, 80)
    size = (5.5, 3.8) if len(groups) == 1 else (3.3, 2.6)
    figure, axes = canvas.panels(ax, len(groups), size=size, sharex=True, sharey=True)
    full = assay_rows.unharmed(self)
    scale: dict[str, Any] = {"cmap": "viridis", "vmin": 0, "vmax": full}
    for panel, group in zip(axes, groups, strict=True):
        fitted = _survival(self, group, temps, times)
        shading = panel.pcolormesh(temps, times, fitted, shading="gouraud", rasterized=True, **scale)
        for level, dashes in _CONTOURS.items():
            if (fitted < level * full).any() and (fitted > level * full).any():
                look: dict[str, Any] = {"colors": "black" if level > 0.6 else "white", "linestyles": dashes}
                panel.contour(temps, times, fitted / full, [level], linewidths=1, **look)
        if "survival" in everything and len(exposed := assay_rows.exposed(group.data)):
            cells = assay_rows.pooled(exposed, ["temp", "time"])
            panel.scatter(
                cells["temp"], cells["time"], 22, cells["survival"], ec="white", lw=0.6, zorder=3, **scale
            )
        panel.set(xlim=temps[[0, -1]], ylim=times[[0, -1]])
        panel.set_title(canvas.literal(group.label), fontsize="medium")
        canvas.log_axis(panel, "y")
    canvas.label_edges(
        axes, canvas.temperature(self.model), canvas.with_unit("Exposure", self.model.design.time_unit)
    )
    bar = axes[0].figure.colorbar(shading, ax=axes, label="Survival", aspect=20 + 2 * len(axes), pad=0.02)
    for level, dashes in _CONTOURS.items():
        bar.ax.axhline(level * full, color="black" if level > 0.6 else "white", ls=dashes, lw=1)
    return figure


def _survival(results: "Results", group: assay_rows.Group, temps: Floats, times: Floats) -> Floats:
    model: Any = results.model
    values = assay_rows.curve_values(results, group, temps)
    excess = np.log10(times)[:, None] - log_lethal_time(model.curve, model.family, values, temps)
    return survival_at(model.curve, model.family, values, excess)
