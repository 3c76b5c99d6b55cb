"""What a prior says: its density, and the curves that it allows."""

from typing import TYPE_CHECKING

import numpy as np

from tlsmixed.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from tlsmixed.priors.distributions import Distribution


def plot_density(self: "Distribution", alpha: float = 0.05, ax: "Axes | None" = None) -> "Figure":
    """Draw the density, with its central ``1 - alpha`` shaded. Several priors can share one `ax`."""
    (lower, upper), density = self.interval(alpha), self.scipy.pdf
    figure, (panel,) = canvas.panels(ax)
    margin = 0.3 * (upper - lower)
    values = np.linspace(max(lower - margin, self.support[0]), min(upper + margin, self.support[1]), 801)[
        1:-1
    ]
    inside, colour = np.linspace(lower, upper, 401), canvas.COLOURS[len(panel.lines) % len(canvas.COLOURS)]
    label = f"{self!r}\n{canvas.percent(alpha)}: {lower:.3g} to {upper:.3g}"
    panel.plot(values, density(values), color=colour, label=label)
    panel.fill_between(inside, density(inside), color=colour, alpha=canvas.BAND_ALPHA, linewidth=0)
    top = 1.35 * max(np.quantile(np.asarray(line.get_ydata()), 0.98) for line in panel.lines)
    panel.set(xlabel="Value", ylabel="Prior density", ylim=(0, top))
    panel.legend(frameon=False, fontsize="small")
    return figure
