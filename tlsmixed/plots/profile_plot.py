"""A target's profile, beside its profile and Wald limits."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tlsmixed.plots import canvas

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_profile(inspection: Any, ax: Any = None) -> "Figure":
    """Draw the rise in deviance along the target, with the cutoff and the profile and Wald limits.

    Refits that did not converge are crosses, and the title lists the flags.

    Parameters
    ----------
    ax : Axes, optional

    Returns
    -------
    Figure
    """
    figure, (panel,) = canvas.panels(ax)
    curve, bounds, cutoff = inspection.curve.sort_values("value"), inspection.bounds, inspection.cutoff
    value, rise, trusted = (curve[name].to_numpy() for name in ("value", "deviance", "converged"))
    blue, red = canvas.COLOURS[:2]
    level = canvas.percent(inspection.alpha)
    panel.plot(value, np.where(trusted, rise, np.nan), ".-", color=blue, ms=4, label="Profile")
    if np.isfinite(cutoff):
        panel.axhline(cutoff, color=canvas.GREY, lw=0.8, label=f"{level} cutoff")
    for column, colour, dashes in (("profile", blue, "--"), ("wald", red, ":")):
        if len(ends := bounds[column][np.isfinite(bounds[column])]):
            panel.vlines(ends, 0, cutoff, colour, ls=dashes, label=f"{column.capitalize()} limits")
    if not trusted.all():
        heights = np.where(np.isfinite(rise), rise, 0.0)[~trusted]
        panel.plot(value[~trusted], heights, "x", color="black", label="Refit failed")
    panel.plot(inspection.estimate, 0, "o", color=blue, mfc="white", mew=1.3, label="Estimate")
    if np.isfinite(cutoff):
        panel.set_ylim(np.min(rise[np.isfinite(rise)], initial=0) - 0.06 * cutoff, 2.2 * cutoff)
    panel.set(xlabel=canvas.literal(inspection.parm), ylabel="Rise in deviance")
    panel.set_title(canvas.literal(", ".join(inspection.diagnostics)), fontsize="small", wrap=True)
    panel.legend(frameon=False, fontsize="small")
    return figure
