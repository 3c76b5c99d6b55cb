"""Thermal performance curves with their bands and data."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlsmixed.plots import assay_rows, canvas

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw_performance(
    groups: Sequence[assay_rows.Group],
    lines: Sequence[canvas.FittedLine],
    data: pd.DataFrame,
    name: str,
    temp_unit: str | None,
    ax: Any,
) -> "Figure":
    """Draw each group's curve and its rows. `data` has the `temp` and `response` of all the fitted rows."""
    overlaid, highest = len(groups) <= canvas.MOST_OVERLAID, data["response"].max()
    count, size = (1, (6.2, 3.8)) if overlaid else (len(groups), (3.2, 2.4))
    figure, axes = canvas.panels(ax, count, size=size, sharex=True, sharey=True)
    styles = canvas.styles(len(groups)) if overlaid else canvas.styles(1) * count
    for k, (group, (grid, mean, *limits), style) in enumerate(zip(groups, lines, styles, strict=True)):
        panel, rows = axes[0 if overlaid else k], group.data
        coolest, warmest = (rows if len(rows) else data)["temp"].agg(["min", "max"])
        band = np.minimum(limits, 1e3 * highest)  # an infinite one would not show
        panel.fill_between(grid, *band, color=style.color, alpha=canvas.BAND_ALPHA, lw=0)
        panel.plot(grid, mean, color=style.color, lw=1, ls="--")
        panel.plot(
            grid, np.where((grid >= coolest) & (grid <= warmest), mean, np.nan), color=style.color, lw=1.6
        )
        look: dict[str, Any] = {
            "color": style.color,
            "ms": 4,
            "mew": 0,
            "alpha": 0.8 if len(rows) < 100 else 0.3,
        }
        many = len(rows) > canvas.MOST_VECTORS
        panel.plot(*rows[["temp", "response"]].to_numpy().T, style.marker, rasterized=many, **look)
        panel.set_xlim(grid[0], grid[-1])
        if not overlaid or len(groups) == 1:
            panel.set_title(canvas.literal(group.label), fontsize="medium")
    for panel in axes:  # a band can be vast where the data end
        panel.set_ylim(
            min(data["response"].min(), 0) - 0.04 * highest, min(panel.get_ylim()[1], 1.5 * highest)
        )
    canvas.label_edges(axes, canvas.temperature(temp_unit), canvas.literal(name))
    if overlaid and len(groups) > 1:
        canvas.key(axes, styles, [group.label for group in groups], None)
    return figure
