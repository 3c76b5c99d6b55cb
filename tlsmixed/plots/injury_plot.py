"""A trace, its dose and the survival that it leaves, one above the other."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from tlsmixed.data.trace import Trace
from tlsmixed.plots import canvas
from tlsmixed.plots.trace_panels import draw_along

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw_injury(
    frame: pd.DataFrame,
    traces: Sequence[Trace],
    groups: Sequence[str],
    alpha: float,
    assayed: tuple[float, float],
    cutoff: float | None,
    time_unit: str | None,
    temp_unit: str | None,
    ax: Any,
) -> "Figure":
    """Draw temperature, dose and survival against time. `traces` has one for each of the `groups`."""
    figure, (_, middle, bottom) = draw_along(
        frame, traces, groups, ("dose", "survival"), assayed, cutoff, time_unit, temp_unit, ax
    )
    middle.axhline(1, color=canvas.GREY, linestyle=":", linewidth=1)
    if frame["dose"].max() > 20:
        middle.set_yscale("symlog", linthresh=1)
    middle.set_ylim(bottom=0)
    middle.set_ylabel("Dose (1 is lethal)")
    bottom.set_ylim(0, max(1.02, bottom.get_ylim()[1]))
    bottom.set_ylabel(f"Survival, {canvas.percent(alpha)} band")
    return figure
