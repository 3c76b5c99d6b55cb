"""A target's profile, beside its profile and Wald limits."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlsmixed.plots import canvas

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw_profile(
    curve: pd.DataFrame,
    bounds: pd.DataFrame,
    parm: str,
    estimate: float,
    cutoff: float,
    alpha: float,
    flags: Sequence[str],
    ax: Any,
) -> "Figure":
    """Draw the rise in deviance along a target. The arguments are the attributes of an `Inspection`."""
    figure, (panel,) = canvas.panels(ax)
    curve = curve.sort_values("value")
    value, rise, trusted = (curve[name].to_numpy() for name in ("value", "deviance", "converged"))
    blue, red = canvas.COLOURS[:2]
    level = canvas.percent(alpha)
    panel.plot(value, np.where(trusted, rise, np.nan), ".-", color=blue, ms=4, label="Profile")
    if np.isfinite(cutoff):
        panel.axhline(cutoff, color=canvas.GREY, lw=0.8, label=f"{level} cutoff")
    for column, colour, dashes in (("profile", blue, "--"), ("wald", red, ":")):
        if len(ends := bounds[column][np.isfinite(bounds[column])]):
            panel.vlines(ends, 0, cutoff, colour, ls=dashes, label=f"{column.capitalize()} limits")
    if not trusted.all():
        heights = np.where(np.isfinite(rise), rise, 0.0)[~trusted]
        panel.plot(value[~trusted], heights, "x", color="black", label="Refit failed")
    panel.plot(estimate, 0, "o", color=blue, mfc="white", mew=1.3, label="Estimate")
    if np.isfinite(cutoff):
        panel.set_ylim(np.min(rise[np.isfinite(rise)], initial=0) - 0.06 * cutoff, 2.2 * cutoff)
    panel.set(xlabel=canvas.literal(parm), ylabel="Rise in deviance")
    panel.set_title(canvas.literal(", ".join(flags)), fontsize="small", wrap=True)
    panel.legend(frameon=False, fontsize="small")
    return figure
