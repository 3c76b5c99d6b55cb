"""What `performance` returns for loggers."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from tlsmixed.data.trace import Trace
from tlsmixed.display import Card, Displayed
from tlsmixed.models.field.sensors import readings, traces_by_group
from tlsmixed.plots import canvas
from tlsmixed.plots.trace_panels import draw_along
from tlsmixed.storage import Saveable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class TracePerformance(Displayed, Saveable, kind="trace_performance"):
    """The rate and its sum along a trace, as `performance` returns them.

    Attributes
    ----------
    frame : DataFrame
        One row for each group and time: any `sensor`, the group's covariates, then `time`, `temp`, `rate` and
        `cumulative`. The last two have limits, as in `rate_lower` and `rate_upper`.
    final : DataFrame
        One row for each group. `mean_rate` is the mean over time, and `constant_temp` the constant
        temperature that gives it, on the same side of the peak as the trace's mean. `cumulative` is the whole
        sum. `development_time` is the time from the first reading until that reaches 1, in the unit of `per`,
        or NaN if it does not. All but `constant_temp` have limits.
    diagnostics : DataFrame
        One row for each diagnostic, with the columns `code`, `message` and `action`.
    groups : tuple of str
        The groups' labels, in the order of the frame.
    alpha : float
        The bands are pointwise, at the level ``1 - alpha``.
    assayed : pair of float
        The lowest and the highest temperature of the assays.
    time_unit : str or None
        The unit of the trace's index, if that is numeric.
    trace : Trace or tuple of Trace
        The readings, cleaned and sorted: their `time` and `temp`. Several loggers have one each.
    temp_unit : str or None
        The model's unit of temperature, if it was stated.
    """

    frame: pd.DataFrame
    final: pd.DataFrame
    diagnostics: pd.DataFrame
    groups: tuple[str, ...]
    alpha: float
    assayed: tuple[float, float]
    time_unit: str | None
    trace: Trace | tuple[Trace, ...]
    temp_unit: str | None

    def plot(self, ax: Any = None) -> "Figure":
        """Plot temperature, the rate and its sum, with their bands, against time.

        Parameters
        ----------
        ax : Axes or three Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        Figure
            With three panels, one above the other.
        """
        traces, outcomes = traces_by_group(self.trace, self.groups), ("rate", "cumulative")
        figure, (_, middle, bottom) = draw_along(
            self.frame, traces, self.groups, outcomes, self.assayed, None, self.time_unit, self.temp_unit, ax
        )
        if self.frame["cumulative"].max() > 1:
            bottom.axhline(1, color=canvas.GREY, linestyle=":", linewidth=1)
        for panel, name in ((middle, "Rate"), (bottom, "Cumulative")):
            panel.set_ylim(bottom=0)
            panel.set_ylabel(f"{name},\n{canvas.percent(self.alpha)} band")
        return figure

    def _card(self) -> Card:
        return Card(f"Performance over {readings(self.trace)}", self.final, list(self.diagnostics["message"]))
