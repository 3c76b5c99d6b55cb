"""What `heat_injury` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from tlsmixed.data.trace import Trace
from tlsmixed.display import Card, Displayed
from tlsmixed.models.field.sensors import last_rows, readings, traces_by_group
from tlsmixed.plots.injury_plot import draw_injury
from tlsmixed.storage import Saveable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Injury(Displayed, Saveable, kind="injury"):
    """Dose and survival along a trace, as `heat_injury` returns them.

    Attributes
    ----------
    frame : DataFrame
        One row for each group and time: any `sensor`, the group's covariates, then `time`, `temp`, `dose`
        (1 is the lethal dose), `survival`, `survival_lower` and `survival_upper`.
    diagnostics : DataFrame
        One row for each diagnostic, with the columns `code`, `message` and `action`.
    groups : tuple of str
        The groups' labels, in the order of the frame.
    alpha : float
        The bands are pointwise, at the level ``1 - alpha``.
    cutoff : float or None
        The temperature on whose mild side no damage was done.
    assayed : pair of float
        The lowest and the highest temperature of the assays.
    time_unit : str or None
        The unit of the trace's index, if that is numeric.
    trace : Trace or tuple of Trace
        The readings, cleaned and sorted: their `time` and `temp`. Several loggers have one each.
    temp_unit : str or None
        The model's unit of temperature, if it was stated.

    Examples
    --------
    >>> import pandas as pd
    >>> import tlsmixed as tm
    >>> formula = "survived | trials(total) ~ time(duration) + temp(temp)"
    >>> res = tm.tls(formula, tm.simulate_tls(seed=1), "binomial", time_unit="minutes").fit()
    >>> trace = pd.Series([30.0, 34, 35, 31], pd.to_timedelta([0, 1, 2, 3], "h"))
    >>> injury = res.heat_injury(trace)
    >>> injury.frame[["temp", "dose", "survival"]].round(2)
       temp  dose  survival
    0  30.0  0.00      0.98
    1  34.0  0.12      0.97
    2  35.0  0.53      0.77
    3  31.0  0.74      0.64
    >>> figure = injury.plot()
    """

    frame: pd.DataFrame
    diagnostics: pd.DataFrame
    groups: tuple[str, ...]
    alpha: float
    cutoff: float | None
    assayed: tuple[float, float]
    time_unit: str | None
    trace: Trace | tuple[Trace, ...]
    temp_unit: str | None = None

    @property
    def final(self) -> pd.DataFrame:
        """The dose and survival at the end of the trace.

        Returns
        -------
        DataFrame
            Each group's last row of `frame`.
        """
        return last_rows(self.frame, traces_by_group(self.trace, self.groups))

    def plot(self, ax: Any = None) -> "Figure":
        """Plot temperature, dose, and survival with its band, against time.

        Parameters
        ----------
        ax : Axes or three Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        Figure
            With three panels, one above the other.
        """
        return draw_injury(
            self.frame,
            traces_by_group(self.trace, self.groups),
            self.groups,
            self.alpha,
            self.assayed,
            self.cutoff,
            self.time_unit,
            self.temp_unit,
            ax,
        )

    def _card(self) -> Card:
        title = f"Injury after {readings(self.trace)}"
        return Card(title, self.final, list(self.diagnostics["message"]))
