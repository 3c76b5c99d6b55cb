"""Smooths with their bands."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.plots import canvas

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class SmoothPanel(NamedTuple):
    """`lines` has a curve for each level of `by`, with the values of the covariate that were observed."""

    title: str
    x: str
    y: str
    by: str | None
    lines: Mapping[str, tuple[canvas.FittedLine, Floats]]


def draw_smooths(smooths: Sequence[SmoothPanel], alpha: float, ax: Any) -> "Figure":
    """Each curve is drawn over its own data, which a rug marks."""
    figure, axes = canvas.panels(ax, len(smooths), size=(5.5, 3.8) if len(smooths) == 1 else (4.4, 3.3))
    for panel, smooth in zip(axes, smooths, strict=True):
        styles = canvas.styles(len(smooth.lines))
        for (line, seen), style in zip(smooth.lines.values(), styles, strict=True):
            step, seen = line.at[1] - line.at[0], np.unique(seen)
            at, estimate, *limits = np.array(line)[
                :, (line.at > seen[0] - step) & (line.at < seen[-1] + step)
            ]
            panel.fill_between(at, *limits, color=style.color, alpha=canvas.BAND_ALPHA, lw=0)
            panel.plot(at, estimate, color=style.color, ls=style.linestyle, lw=1.6)
            rug: dict[str, Any] = {
                "transform": panel.get_xaxis_transform(),
                "color": style.color,
                "alpha": 0.5,
            }
            panel.plot(
                seen, np.full(len(seen), 0.015), "|", rasterized=len(seen) > canvas.MOST_VECTORS, **rug
            )
        panel.set(xlabel=canvas.literal(smooth.x), ylabel=canvas.literal(smooth.y))
        panel.set_title(
            f"{canvas.literal(smooth.title)}, with its {canvas.percent(alpha)} band", fontsize="medium"
        )
        if smooth.by:
            canvas.key([panel], [style._replace(marker="") for style in styles], smooth.lines, smooth.by)
    return figure
