"""Fitted curves with their bands and data."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlsmixed.plots import assay_rows, canvas

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw_curves(
    groups: Sequence[assay_rows.Group],
    lines: Sequence[canvas.FittedLine],
    data: pd.DataFrame,
    labels: tuple[str, str],
    from_zero: bool,
    ax: Any,
) -> "Figure":
    """Draw each group's curve and its rows. `data` has the `x` and `response` of all the fitted rows."""
    overlaid, highest = len(groups) <= canvas.MOST_OVERLAID, data["response"].max()
    lowest = min(data["response"].min(), 0 if from_zero else np.inf)
    extent = highest - lowest
    count, size = (1, (6.2, 3.8)) if overlaid else (len(groups), (3.2, 2.4))
    figure, axes = canvas.panels(ax, count, size=size, sharex=True, sharey=True)
    styles = canvas.styles(len(groups)) if overlaid else canvas.styles(1) * count
    for k, (group, (grid, mean, *limits), style) in enumerate(zip(groups, lines, styles, strict=True)):
        panel, rows = axes[0 if overlaid else k], group.data
        first, last = (rows if len(rows) else data)["x"].agg(["min", "max"])
        band = np.clip(
            limits, lowest - 1e3 * extent, highest + 1e3 * extent
        )  # an infinite one would not show
        panel.fill_between(grid, *band, color=style.color, alpha=canvas.BAND_ALPHA, lw=0)
        panel.plot(grid, mean, color=style.color, lw=1, ls="--")
        panel.plot(grid, np.where((grid >= first) & (grid <= last), mean, np.nan), color=style.color, lw=1.6)
        look: dict[str, Any] = {
            "color": style.color,
            "ms": 4,
            "mew": 0,
            "alpha": 0.8 if len(rows) < 100 else 0.3,
        }
        many = len(rows) > canvas.MOST_VECTORS
        panel.plot(*rows[["x", "response"]].to_numpy().T, style.marker, rasterized=many, **look)
        margin = 0 if from_zero else 0.03 * np.ptp(grid)  # a performance curve has its own
        panel.set_xlim(grid[0] - margin, grid[-1] + margin)
        if not overlaid or len(groups) == 1:
            panel.set_title(canvas.literal(group.label), fontsize="medium")
    for panel in axes:  # a band can be vast where the data end
        bottom, top = panel.get_ylim()
        bottom = lowest - 0.04 * extent if from_zero else max(bottom, lowest - extent / 2)
        panel.set_ylim(bottom, min(top, highest + extent / 2))
    canvas.label_edges(axes, *labels)
    if overlaid and len(groups) > 1:
        canvas.key(axes, styles, [group.label for group in groups], None)
    return figure
