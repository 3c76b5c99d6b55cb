"""What a prior says: its density, and the curves that it allows."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def draw_density(
    density: Callable[[Floats], Floats],
    interval: tuple[float, float],
    support: tuple[float, float],
    name: str,
    alpha: float,
    ax: "Axes | None",
) -> "Figure":
    """Draw a density, with its central ``1 - alpha`` `interval` shaded. Several can share one `ax`."""
    lower, upper = interval
    figure, (panel,) = canvas.panels(ax)
    margin = 0.3 * (upper - lower)
    values = np.linspace(max(lower - margin, support[0]), min(upper + margin, support[1]), 801)[1:-1]
    inside, colour = np.linspace(lower, upper, 401), canvas.COLOURS[len(panel.lines) % len(canvas.COLOURS)]
    label = f"{name}\n{canvas.percent(alpha)}: {lower:.3g} to {upper:.3g}"
    panel.plot(values, density(values), color=colour, label=label)
    panel.fill_between(inside, density(inside), color=colour, alpha=canvas.BAND_ALPHA, linewidth=0)
    top = 1.35 * max(np.quantile(np.asarray(line.get_ydata()), 0.98) for line in panel.lines)
    panel.set(xlabel="Value", ylabel="Prior density", ylim=(0, top))
    panel.legend(frameon=False, fontsize="small")
    return figure


def draw_curves(
    values: Floats, curves: Floats, labels: tuple[str, str], alpha: float, shown: int, ax: "Axes | None"
) -> "Figure":
    """Some curves, one a row, over the pointwise median and central band of them all."""
    figure, (panel,) = canvas.panels(ax, size=(6.8, 3.8))
    lower, middle, upper = np.nanquantile(curves, [alpha / 2, 0.5, 1 - alpha / 2], axis=0)
    band = panel.fill_between(
        values, lower, upper, color=canvas.COLOURS[0], alpha=canvas.BAND_ALPHA, linewidth=0
    )
    lines = panel.plot(values, curves[:shown].T, color=canvas.GREY, alpha=0.35, linewidth=0.6)
    (median,) = panel.plot(values, middle, color=canvas.COLOURS[0], linewidth=2)
    margin = 0.08 * (np.nanmax(upper) - np.nanmin(lower)) or 1.0
    panel.set(xlabel=canvas.literal(labels[0]), ylabel=canvas.literal(labels[1]), xlim=values[[0, -1]])
    panel.set_ylim(np.nanmin(lower) - margin, np.nanmax(upper) + margin)
    texts = ["prior draws", "median", f"central {100 * (1 - alpha):g}%"]
    canvas.legend(panel, [lines[0], median, band], texts, outside=True)
    return figure
